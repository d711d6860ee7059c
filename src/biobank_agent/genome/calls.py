"""Whether a person carries an allele. Absence is claimed only where the file shows it."""

from typing import Literal

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.genome.alleles import REPEAT_WINDOW, Variant, same_indel
from biobank_agent.genome.index import Genome, Row
from biobank_agent.genome.support import NO_GENOTYPE, TOO_FEW_READS

State = Literal["carried", "not_carried", "uncertain", "not_assayed"]
Zygosity = Literal["heterozygous", "homozygous", "hemizygous"]
Parent = Literal["mother", "father", "both", "neither"]
COVERED = "a deletion or a longer change covers this site"
_METHODS = {"array": "read by an array, whose rare calls are often false", "imputed": "imputed, and not read"}


class Call(Model):
    """`copies` is what the file says, even in an uncertain call. `zygosity` is given only for a carried allele.

    A cell has many mitochondria, so an allele of theirs has a `heteroplasmy`, the share that have it, and no
    zygosity. `inherited_from` is "neither" for a de novo allele. `describe` adds the fields from `gene` on.
    """

    chrom: str | None
    pos: int | None
    ref: str | None
    alt: str | None
    state: State
    zygosity: Zygosity | None = None
    reason: str | None = None
    target: str | None = None
    id: str | None = None
    end: int | None = None
    copies: int | None = None
    ploidy: int | None = None
    bases: str | None = None
    haplotype: int | None = None
    phase_set: int | None = None
    depth: int | None = None
    quality: int | None = None
    filter: str | None = None
    read_fraction: float | None = None
    heteroplasmy: float | None = None
    method: str | None = None
    inherited_from: Parent | None = None
    gene: str | None = None
    consequence: str | None = None
    consequences: tuple[str, ...] = ()
    hgvs: str | None = None
    protein: str | None = None
    frequency: float | None = None
    clinvar: str | None = None
    written_effects: str | None = Field(None, exclude=True, repr=False)
    written_as: Variant | None = Field(None, exclude=True, repr=False)

    @property
    def name(self) -> str:
        """For people, such as "FGFR2 c.1694A>C (p.Glu565Ala)"."""
        change = self.hgvs.rpartition(":")[2] if self.hgvs else self.label
        return " ".join(filter(None, [self.gene, change, self.protein and f"({self.protein})"]))

    @property
    def label(self) -> str:
        parts = [str(part) for part in (self.chrom, self.pos, self.ref, self.alt) if part is not None]
        return ":".join(parts) or self.target or ""


def call_from_row(
    row: Row,
    variant: Variant | None = None,
    *,
    doubt: str | None = None,
    note: str | None = None,
    target: str | None = None,
) -> Call:
    """The call that `row` makes for its own allele, or for `variant` if that is the same change."""
    doubt = doubt or row.doubt
    state: State = "uncertain" if doubt else "carried" if row.copies else "not_carried"
    zygosity: Zygosity | None = None
    fraction = None if row.fraction is None else round(row.fraction, 4)
    heteroplasmy = None
    mitochondrial = row.chrom in ("MT", "hg19_chrM")
    if state == "carried" and mitochondrial and (fraction is not None or row.ploidy > 1):
        heteroplasmy = fraction
        note = "heteroplasmy not stated" if fraction is None else f"heteroplasmy {100 * fraction:.3g}%"
    elif state == "carried" and row.missing:
        note = "at least one copy: the other was not called"
    elif state == "carried":
        zygosity = _zygosity(row.copies, row.ploidy)
    if doubt in (NO_GENOTYPE, TOO_FEW_READS) and fraction is not None:
        doubt = f"{doubt}: the allele is in {100 * fraction:.3g}% of reads"
    remarks = [doubt or note, row.detail, _METHODS.get(row.method or "") if state == "carried" else None]
    chrom, pos, ref, alt = variant or (row.chrom, row.pos, row.ref, row.alt)
    return Call(
        chrom=chrom,
        pos=pos,
        ref=ref,
        alt=alt,
        state=state,
        zygosity=zygosity,
        reason="; ".join(filter(None, remarks)) or None,
        target=target,
        id=row.id,
        end=row.end if variant is None or variant.alt.startswith("<") else None,
        copies=None if row.missing == row.ploidy else row.copies,
        ploidy=row.ploidy,
        haplotype=row.haplotype if row.copies else None,
        phase_set=row.phase_set,
        depth=row.depth,
        quality=row.quality,
        filter=row.filter,
        read_fraction=fraction,
        heteroplasmy=heteroplasmy,
        method=row.method,
        inherited_from=parent_of(row),
        frequency=row.frequency,
        written_effects=row.effects,
    )


def call_variant(genome: Genome, variant: Variant) -> Call:
    """With `alt` the same base as `ref`, it asks whether the reference's own allele is carried."""
    variant = variant.trimmed()
    if variant.ref == variant.alt and genome.info.kind != "array":
        return _call_reference(genome, variant)
    margin = 0 if len(variant.ref) == len(variant.alt) else REPEAT_WINDOW
    rows = genome.rows(variant.chrom, variant.pos - margin, variant.pos + len(variant.ref) - 1 + margin)
    if len(variant.ref) == len(variant.alt) > 1 and not any(_spells(row, variant) for row in rows):
        return _call_substitution(genome, variant)
    if genome.info.kind == "array":
        return _call_on_array(variant, rows)
    return _call_on_sequence(variant, rows, gvcf=genome.info.kind == "gvcf")


def opposite_copies(one: Call | Row, other: Call | Row) -> bool | None:
    """None unless the two are phased with each other, or each is known to come from one parent."""
    if one.haplotype and other.haplotype and one.phase_set == other.phase_set:
        return one.haplotype != other.haplotype
    parents = [each.inherited_from if isinstance(each, Call) else parent_of(each) for each in (one, other)]
    if all(parent in ("mother", "father") for parent in parents):
        return parents[0] != parents[1]
    return None


def parent_of(row: Row) -> Parent | None:
    """Who passed on a carried allele, where the parents' calls leave one answer."""
    if not row.copies or row.doubt or row.missing:
        return None
    mother, father = row.mother, row.father
    if row.chrom == "MT" or (row.chrom == "X" and row.ploidy == 1):
        return None if mother is None else "mother" if mother else "neither"
    if row.chrom == "Y":
        return None if father is None else "father" if father else "neither"
    if mother is None or father is None:
        return None
    if not (mother or father):
        return "neither"
    if row.copies > 1:
        return "both" if mother and father else None
    if mother == father or (row.chrom == "X" and mother and father):
        return None
    return "mother" if mother > father else "father"


def _zygosity(copies: int, ploidy: int) -> Zygosity | None:
    if not copies:
        return None
    return "hemizygous" if ploidy == 1 else "homozygous" if copies == ploidy else "heterozygous"


def _without_record(variant: Variant, state: State, reason: str | None) -> Call:
    return Call(chrom=variant.chrom, pos=variant.pos, ref=variant.ref, alt=variant.alt, state=state, reason=reason)


def _absent(row: Row, variant: Variant, doubt: str | None = None) -> Call:
    doubt = doubt or ("no call" if row.missing else None)
    other_allele = row._replace(copies=0, id=None, fraction=None, frequency=None, effects=None, detail=None)
    return call_from_row(other_allele, variant, doubt=doubt)


def _spells(row: Row, variant: Variant) -> bool:
    return (row.pos, row.ref, row.alt) == variant[1:]


def _call_on_sequence(variant: Variant, rows: list[Row], *, gvcf: bool) -> Call:
    exact = [row for row in rows if _spells(row, variant)]
    if carrying := [row for row in exact if row.copies]:
        clash = len({row.copies for row in exact if not row.doubt}) > 1
        best = min(carrying, key=lambda row: row.doubt is not None)
        return call_from_row(best, variant, doubt="records of this site disagree" if clash else None)
    reference = {pos: base for row in rows if row.ref for pos, base in enumerate(row.ref, row.pos) if base in "ACGT"}
    if any(base != "N" and reference.get(pos, base) != base for pos, base in enumerate(variant.ref, variant.pos)):
        return _without_record(variant, "uncertain", "the file has another reference base here: check build and strand")
    if variant.indel_bases() and (shifted := _call_shifted(variant, rows, reference)):
        return shifted
    last = variant.pos + len(variant.ref) - 1
    here = [row for row in rows if row.pos <= last and row.end >= variant.pos]
    own_records = {row.line for row in exact}
    for row in here:
        if row.copies and row.line not in own_records and _hides(row, variant):
            return _without_record(variant, "uncertain", COVERED)
    if exact:
        return call_from_row(min(exact, key=lambda row: row.doubt is not None), variant)
    if variant.alt.startswith("<"):
        return _without_record(variant, "not_assayed", "the file has no such structural call")
    # A list of SNVs says nothing of indels at the same place, unless the caller reported on every base.
    able = [row for row in here if _reads_bases(row) and (variant.is_snv or gvcf or not _is_snv(row))]
    covered = {pos for row in able for pos in range(max(row.pos, variant.pos), min(row.end, last) + 1)}
    if len(covered) < len(variant.ref):
        return _without_record(variant, "not_assayed", "the file has no record of this site")
    if gvcf and any(row.others and _has_unnamed_allele(row, rows) for row in able):
        return _without_record(variant, "uncertain", "unnamed allele")
    return _absent(max(able, key=lambda row: bool(row.doubt or row.missing)), variant)


def _call_shifted(variant: Variant, rows: list[Row], reference: dict[int, str]) -> Call | None:
    possible = None
    for row in rows:
        if row.copies and row.ref and row.alt:
            written = Variant(row.chrom, row.pos, row.ref, row.alt)
            same = same_indel(variant, written, reference)
            if same:
                call = call_from_row(row, variant, note=f"written in the file as {written}")
                return call.model_copy(update={"written_as": written})
            if same is None:
                possible = call_from_row(row, variant, doubt=f"{written} is the same change if a repeat joins the two")
    return possible


def _has_unnamed_allele(row: Row, rows: list[Row]) -> bool:
    """A genotype can point to <NON_REF>, which may be any allele."""
    named = sum(each.copies for each in rows if each.line == row.line and not each.derived)
    return named < row.copies + row.others


def _is_snv(row: Row) -> bool:
    return row.alt is not None and len(row.alt) == 1 and row.pos == row.end


def _reads_bases(row: Row) -> bool:
    return row.alt is None or row.alt.isalpha()


def _hides(row: Row, variant: Variant) -> bool:
    """Whether a carried allele removes or rewrites the bases asked about."""
    if row.alt is None or row.ref is None:
        return False
    if row.alt == "*" or row.alt.startswith(("<DEL", "<CN")):
        return True
    if not row.alt.isalpha() or len(row.alt) == len(row.ref):
        return False
    if Variant(row.chrom, row.pos, row.ref, row.alt).indel_bases():
        return row.pos < variant.pos
    return True


def _call_on_array(variant: Variant, rows: list[Row]) -> Call:
    if not variant.is_snv:
        # Vendors place an indel marker anywhere in or beside the changed bases.
        near = [row for row in rows if row.alt is None and -1 <= row.pos - variant.pos <= len(variant.ref)]
        return _absent(near[0], variant) if near else _without_record(variant, "not_assayed", "not on the array")
    if not rows:
        return _without_record(variant, "not_assayed", "not on the array")
    read = [row for row in rows if row.alt] or rows
    markers = {row.line: "".join(sorted((r.alt or "") * r.copies for r in read if r.line == row.line)) for row in read}
    bases = markers[read[0].line]
    doubt = None
    if len({frozenset(each) for each in markers.values()}) > 1:
        doubt = "markers at this site disagree"
    elif bases and variant.ref != variant.alt and variant.ref not in bases and set(bases) != {variant.alt}:
        doubt = "the bases read do not fit this allele: check build and strand"
    row = next((row for row in read if row.alt == variant.alt), read[0]._replace(copies=0))
    return call_from_row(row, variant, doubt=doubt).model_copy(update={"bases": bases or None})


def _call_reference(genome: Genome, variant: Variant) -> Call:
    """The copies that have none of the other three bases."""
    others = [call_variant(genome, variant._replace(alt=base)) for base in "ACGT" if base != variant.ref]
    if unsure := next((call for call in others if call.state != "not_carried" and not call.zygosity), None):
        if unsure.state == "not_assayed" and genome.info.kind == "vcf":
            reason = "no record here: either the site was not read, or both copies have this, the reference's allele"
            return _without_record(variant, "uncertain", reason)
        return _without_record(variant, "uncertain" if unsure.state == "carried" else unsure.state, unsure.reason)
    read = max(others, key=lambda call: call.copies or 0)
    copies = max(0, (read.ploidy or 2) - sum(call.copies or 0 for call in others))
    state = {"state": "carried" if copies else "not_carried", "zygosity": _zygosity(copies, read.ploidy or 2)}
    own = {"alt": variant.alt, "copies": copies, "reason": "the reference genome's own allele"}
    others_only = dict.fromkeys(("haplotype", "inherited_from", "read_fraction", "frequency", "written_effects"))
    return read.model_copy(update=state | own | others_only)


def _call_substitution(genome: Genome, variant: Variant) -> Call:
    changes = enumerate(zip(variant.ref, variant.alt, strict=True), variant.pos)
    parts = [call_variant(genome, Variant(variant.chrom, pos, ref, alt)) for pos, (ref, alt) in changes if ref != alt]
    spelling: dict[str, object] = {"pos": variant.pos, "ref": variant.ref, "alt": variant.alt}
    spelling |= dict.fromkeys(("id", "frequency", "written_effects"))
    for state in ("not_carried", "uncertain", "not_assayed"):
        if deciding := next((part for part in parts if part.state == state), None):
            return deciding.model_copy(update=spelling)
    single = [part for part in parts if part.zygosity not in ("homozygous", "hemizygous")]
    if len(single) > 1 and (len({(part.haplotype, part.phase_set) for part in single}) > 1 or not single[0].haplotype):
        return _without_record(variant, "uncertain", "each base change is carried, but not shown to be on one copy")
    return (single or parts)[0].model_copy(update=spelling)
