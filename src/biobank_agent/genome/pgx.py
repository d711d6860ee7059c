"""Star alleles and CPIC phenotypes. A site that was not read counts as reference only in `if_reference`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Literal

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.genome.alleles import REPEAT_WINDOW, Variant
from biobank_agent.genome.builds import Build
from biobank_agent.genome.calls import Call, call_variant
from biobank_agent.genome.index import Genome
from biobank_agent.genome.medicines import Guidance, Outcome, guidance_for
from biobank_agent.genome.references.guidance import read_recommendations
from biobank_agent.genome.references.pharmcat import GeneDefinition, Haplotype, Site, diplotype_key, read_definitions
from biobank_agent.genome.references.store import Answer, Sources
from biobank_agent.genome.sex import is_single_copy

MAX_DIPLOTYPES = 200
# Each gene lies in one ungapped block shared by the builds, so GRCh37 is GRCh38 plus a constant.
GRCH37_OFFSETS = {
    **{"ABCG2": 921152, "CACNA1S": -30872, "CFTR": -359946, "CYP2B6": 505905, "CYP2C19": 1759757, "CYP2C9": 1759757},
    **{"CYP3A4": -402377, "CYP3A5": -402377, "CYP4F2": 110810, "DPYD": 465556, "G6PD": -771785, "IFNL3": 490640},
    **{"NAT2": -142490, "NUDT15": 574136, "RYR1": 490640, "SLCO1B1": 152934, "TPMT": 231, "UGT1A1": 908646},
    "VKORC1": 11321,
}
# Sites where GRCh37 has the other allele as its reference.
GRCH37_BASES = {"rs3758581": "G", "rs776746": "C", "rs1801265": "G", "rs2230037": "G"}
_ASSUMPTION = (
    "These hold only if every site that the file does not list has the reference's allele. The file cannot show "
    "that: a site that was not read is not listed either, and an exome or a panel misses many."
)
_NEEDS_OTHER_TEST = {
    "CYP2D6": "its deletions, duplications and hybrids cannot be seen in a list of small variants",
    "HLA-A": "it needs HLA typing",
    "HLA-B": "it needs HLA typing",
}


class PgxGene(Model):
    """`diplotypes` is every one that fits, or empty. `phenotype` is set only if all that fit agree on it.

    `among_tested` leaves out alleles none of whose sites was read, as PharmCAT does. It gives no phenotype.
    """

    gene: str
    status: Literal["called", "ambiguous", "no_call"]
    diplotypes: list[str] = Field(default_factory=list)
    among_tested: list[str] = Field(default_factory=list)
    phenotype: str | None = None
    activity_score: str | None = None
    possible_phenotypes: list[str] = Field(default_factory=list)
    certain_alleles: list[str] = Field(default_factory=list)
    variants: list[Call] = Field(default_factory=list)
    sites: int = 0
    missing_sites: list[str] = Field(default_factory=list)
    reason: str | None = None

    @property
    def phenotype_in_words(self) -> str | None:
        """The phenotype, or the few that are left open."""
        return " or ".join(self.possible_phenotypes) if 0 < len(self.possible_phenotypes) <= 3 else self.phenotype


class IfReference(Model):
    """What would follow for the genes that the file leaves open. It is not a result."""

    assumption: str
    genes: list[PgxGene]
    guidance: list[Guidance]


class PgxResult(Answer):
    genes: list[PgxGene]
    unsettled: list[str]
    guidance: list[Guidance] = Field(default_factory=list)
    if_reference: IfReference | None = None


@dataclass
class _Reading:
    """What is known at one site: the fewest and most copies of each allele, and which copy a phased one is on."""

    copies: dict[str, tuple[int, int]]
    phased: dict[str, tuple[int, int | None]]
    ploidy: int
    complete: bool
    variants: list[Call]


def call_pgx(genome: Genome, genes: Sequence[str] = ()) -> PgxResult:
    sources = Sources(genome)
    folder = sources.folder("pgx", "no star allele was called")
    if folder is None:
        return PgxResult(**dict(sources.answer()), genes=[], unsettled=[])
    definitions = {definition.gene: definition for definition in read_definitions(folder)}
    results = []
    for gene in [gene.upper() for gene in genes] or sorted(definitions.keys() | _NEEDS_OTHER_TEST.keys()):
        reason = _NEEDS_OTHER_TEST.get(gene) or (None if gene in definitions else "the reference does not define it")
        if not reason and genome.info.build == "GRCh37" and gene not in GRCH37_OFFSETS:
            reason = "its positions on GRCh37 are not known"
        results.append(
            PgxGene(gene=gene, status="no_call", reason=reason) if reason else _call(genome, definitions[gene])
        )
    unsettled = [result.gene for result in results if result.status != "called" and not result.phenotype]
    if unsettled:
        sources.gap(f"This input cannot settle {', '.join(unsettled)}. Unsettled does not mean normal.")
    if genome.info.kind == "array" or genome.info.contents.unsequenced:
        sources.gap("A rare allele from an array or from imputation is often false. Confirm it by sequencing.")
    elif not genome.info.contents.indels:
        sources.gap("The file lists no insertions or deletions (indels), and some star alleles are made of one.")
    sources.gap("Whole-gene deletions and duplications, and alleles that PharmCAT does not define, are not seen.")
    advice = sources.folder("guidance", "CPIC's advice on medicines is not given")
    recommendations = read_recommendations(advice) if advice else []
    guidance = guidance_for(_outcomes(results), recommendations)
    if_reference = None
    if assumed := _assuming_reference(
        genome, [each for each in results if each.missing_sites and each.status != "called"], definitions
    ):
        further = [each for each in guidance_for(_outcomes(results + assumed), recommendations) if each not in guidance]
        if_reference = IfReference(assumption=_ASSUMPTION, genes=assumed, guidance=further)
    answer = dict(sources.answer())
    return PgxResult(**answer, genes=results, unsettled=unsettled, guidance=guidance, if_reference=if_reference)


def _outcomes(genes: list[PgxGene]) -> dict[str, Outcome]:
    called = (each for each in genes if each.phenotype != "Indeterminate")
    return {each.gene: Outcome(each.phenotype, each.activity_score) for each in called if each.phenotype}


def _assuming_reference(
    genome: Genome, open_genes: list[PgxGene], definitions: dict[str, GeneDefinition]
) -> list[PgxGene]:
    """Only a list of sequenced variants leaves sites out because they are the reference's."""
    if not genome.info.lists_variants_only:
        return []
    assumed = [_call(genome, definitions[each.gene], unlisted_is_reference=True) for each in open_genes]
    return [each for each, certain in zip(assumed, open_genes, strict=True) if each != certain]


def site_variants(definition: GeneDefinition, site: Site, build: Build) -> list[Variant]:
    pos, ref = site.pos, site.ref
    if build == "GRCh37":
        pos, ref = pos + GRCH37_OFFSETS[definition.gene], GRCH37_BASES.get(site.rsid or "", ref)
    return [Variant(definition.chrom, pos, ref, alt) for alt in (site.ref, *site.alts) if alt != ref]


@lru_cache(maxsize=2)
def variants_by_rsid(folder: Path, build: Build) -> dict[str, list[Variant]]:
    placed = (each for each in read_definitions(folder) if build == "GRCh38" or each.gene in GRCH37_OFFSETS)
    return {site.rsid: site_variants(each, site, build) for each in placed for site in each.sites if site.rsid}


def _read(genome: Genome, variants: list[Variant], unlisted_is_reference: bool) -> _Reading:
    calls = {variant.alt: call_variant(genome, variant) for variant in variants}
    if unlisted_is_reference:
        chrom, pos = variants[0][:2]
        one_copy = genome.info.sex == "male" and is_single_copy(genome.info.build, chrom, pos)
        absent = {"state": "not_carried", "copies": 0, "ploidy": 1 if one_copy else 2}
        calls |= {alt: call.model_copy(update=absent) for alt, call in calls.items() if call.state == "not_assayed"}
    sure = {alt: call for alt, call in calls.items() if call.state == "not_carried" or call.zygosity}
    ploidy = max((call.ploidy or 2 for call in sure.values()), default=2)
    counted = sum(call.copies or 0 for call in sure.values())
    copies = {alt: (int(call.state == "carried"), ploidy - counted) for alt, call in calls.items()}
    copies |= {alt: (call.copies or 0, call.copies or 0) for alt, call in sure.items()}
    carried = [call for call in calls.values() if call.state == "carried"]
    undefined = len(sure) == len(calls) and _has_undefined_allele(genome, variants)
    complete = len(sure) == len(calls) and not undefined
    copies[variants[0].ref] = (ploidy - counted if len(sure) == len(calls) else 0, ploidy - counted)
    if undefined:
        copies[variants[0].ref] = (0, ploidy - counted - 1)
    phased = {alt: (call.haplotype, call.phase_set) for alt, call in sure.items() if call.haplotype}
    return _Reading(copies, phased, ploidy, complete, carried)


def _has_undefined_allele(genome: Genome, variants: list[Variant]) -> bool:
    """An allele that no definition lists must not pass for the reference."""
    chrom, pos, ref, _ = variants[0]
    defined = {variant.trimmed()[1:] for variant in variants}
    snvs = all(variant.is_snv for variant in variants)
    for row in genome.rows(chrom, pos, pos):
        if row.copies and row.alt and not row.doubt and row.pos == pos:
            written = Variant(chrom, pos, row.ref or ref[0], row.alt)
            same_kind = written.is_snv if snvs else bool(written.indel_bases())
            if same_kind and written.ref != written.alt and written[1:] not in defined:
                return True
    return False


def _call(genome: Genome, definition: GeneDefinition, *, unlisted_is_reference: bool = False) -> PgxGene:
    sites = [site_variants(definition, site, genome.info.build) for site in definition.sites]
    places = [variants[0].pos for variants in sites]
    nearby = genome.held(definition.chrom, min(places) - 2 * REPEAT_WINDOW, max(places) + 2 * REPEAT_WINDOW)
    readings = [_read(nearby, variants, unlisted_is_reference) for variants in sites]
    missing = [
        site.rsid or f"{definition.chrom}:{pos}"
        for site, pos, reading in zip(definition.sites, places, readings, strict=True)
        if not reading.complete
    ]
    seen = [call for reading in readings for call in reading.variants]
    result = PgxGene(gene=definition.gene, status="no_call", sites=len(sites), missing_sites=missing, variants=seen)
    if len(missing) == len(sites) and not seen:
        return result.model_copy(update={"reason": "none of its sites was read"})
    fitting = _fitting(definition, readings)
    if not fitting:
        reason = "no pair of defined alleles explains the variants found"
        lowest = _lowest_activity(definition, readings) if definition.gene == "DPYD" and not missing else {}
        return result.model_copy(update={"reason": reason} | lowest)
    outcomes = {definition.phenotypes.get(diplotype_key(names), ("Indeterminate", None)) for names in fitting}
    phenotypes = sorted({phenotype for phenotype, _ in outcomes}) if definition.phenotypes else []
    tested = {
        haplotype.name
        for haplotype in definition.haplotypes
        if not haplotype.bases or any(readings[site].complete for site in haplotype.bases)
    }
    certain = Counter(fitting[0])
    for names in fitting:
        certain &= Counter(names)
    cause = f"{len(missing)} of its {len(sites)} sites were not read" if missing else "the variants are not phased"
    if definition.gene == "DPYD" and missing and phenotypes != ["Poor Metabolizer"]:
        # Its variants combine freely on one copy, so even two named alleles leave room for a harmful one.
        possible = sorted({*phenotypes, "Poor Metabolizer"}) if certain else []
        known = {"certain_alleles": list(certain.elements()), "possible_phenotypes": possible}
        return result.model_copy(update={"reason": cause} | known)
    status = "called" if len(fitting) == 1 else "ambiguous" if len(fitting) <= MAX_DIPLOTYPES else "no_call"
    return result.model_copy(
        update={
            "status": status,
            "diplotypes": [] if status == "no_call" else ["/".join(names) for names in fitting],
            "among_tested": ["/".join(names) for names in fitting if status != "no_call" and tested >= {*names}],
            "phenotype": phenotypes[0] if len(phenotypes) == 1 else None,
            "activity_score": next(iter(outcomes))[1] if len(outcomes) == 1 else None,
            "possible_phenotypes": phenotypes,
            "certain_alleles": list(certain.elements()),
            "reason": None if status == "called" else f"{len(fitting)} diplotypes fit, because {cause}",
        }
    )


def _fitting(definition: GeneDefinition, readings: list[_Reading]) -> list[tuple[str, ...]]:
    refs = [[site.ref] for site in definition.sites]

    def possible(site: int, bases: list[str]) -> bool:
        return any(readings[site].copies.get(base, (0, 0))[1] > 0 for base in bases)

    varied = [
        site
        for site, reading in enumerate(readings)
        if any(fewest and base != refs[site][0] for base, (fewest, _) in reading.copies.items())
        or reading.copies[refs[site][0]][1] < reading.ploidy
    ]
    candidates = [
        haplotype
        for haplotype in definition.haplotypes
        if all(possible(site, haplotype.bases.get(site, refs[site])) for site in (*haplotype.bases, *varied))
    ]
    ploidy = (
        1
        if all(reading.ploidy == 1 for reading in readings if reading.complete)
        and any(reading.complete for reading in readings)
        else 2
    )

    def fits(copies: tuple[Haplotype, ...]) -> bool:
        sides: dict[int | None, set[bool]] = {}
        for site in {*varied, *(site for haplotype in copies for site in haplotype.bases)}:
            reading = readings[site]
            options = [haplotype.bases.get(site, refs[site]) for haplotype in copies]
            picks = (
                [[a] * reading.ploidy for a in options[0]]
                if ploidy == 1
                else [[a, b] for a in options[0] for b in options[1]]
            )
            picks = [
                pick
                for pick in picks
                if all(low <= pick.count(base) <= high for base, (low, high) in reading.copies.items())
            ]
            if not picks:
                return False
            for base, (haplotype, block) in reading.phased.items():
                allowed = {pick.index(base) + 1 == haplotype for pick in picks}
                sides[block] = sides.get(block, allowed) & allowed
        return all(sides.values())

    found = {
        tuple(sorted((haplotype.name for haplotype in copies), key=_star_order))
        for copies in combinations_with_replacement(candidates, ploidy)
        if fits(copies)
    }
    return sorted(found, key=lambda names: list(map(_star_order, names)))


def _star_order(name: str) -> tuple[bool, int, str]:
    number = re.match(r"\*(\d+)", name)
    return ("reference" not in name.lower(), int(number[1]) if number else 0, name)


def _lowest_activity(definition: GeneDefinition, readings: list[_Reading]) -> dict[str, object]:
    """CPIC scores DPYD by the two least active variants, however many there are."""
    present: list[Haplotype] = []
    for haplotype in definition.haplotypes:
        counts = [sum(readings[site].copies[base][0] for base in bases) for site, bases in haplotype.bases.items()]
        within = any(
            haplotype.bases.keys() < other.bases.keys()
            and all(readings[site].copies[bases[0]][0] for site, bases in other.bases.items())
            for other in definition.haplotypes
        )
        present += [] if within else [haplotype] * min(counts, default=0)
    scored = sorted(
        (float(each.activity), each.name)
        for each in present
        if re.fullmatch(r"[\d.]+", each.activity or "") and each.activity
    )
    names = [name for _, name in scored[:2]]
    if diplotype_key(names) not in definition.phenotypes:
        return {}
    phenotype, score = definition.phenotypes[diplotype_key(names)]
    reason = f"more variants than two named alleles explain; scored by the two least active, {' and '.join(names)}"
    return {"phenotype": phenotype, "possible_phenotypes": [phenotype], "activity_score": score, "reason": reason}
