"""How a question names genotypes. Every study's discovery runs this, so it loads nothing until something matches."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from biobank_agent.study.language.nodes import Call, Text, call

_GENE = r"(?-i:[A-Z][A-Z0-9]{1,9}(?:orf\d+)?)"
_GENES = rf"{_GENE}(?:(?:/| or )(?:{_GENE}|\d\b)){{0,9}}"
_REGION = r"(?:chr)?(\d{1,2}|X|Y|MT?):([\d,]{1,11})\s*[-–]\s*([\d,]{0,10}\d)"
_VARIANT = r"(?:chr)?\w{1,2}:\d{1,9}:(?-i:[ACGT]+:[ACGT]+)|rs\d+"
_TARGET = rf"(?P<target>{_VARIANT}|{_GENES})"
_KIND = r"(?:an? )?(?:germline |likely )?(?:pathogenic )?"
_CHANGE = r"(?:mutations?|variants?)"
_NON = r"non-? ?"
_IN = r"(?:in|of|across|over) (?:the )?(?:region |gene )?"

_WORDINGS = (
    ("polygenic_score", r"(?:polygenic (?:risk )?score (?:in |from )?)?(?<!\S)(?P<target>\S*PGS\d{6}(?:\S*\w)?)"),
    ("variants", rf"(?:(?:variants|SNPs) {_IN})?\b(?P<target>{_REGION})"),
    (
        "carrier",
        rf"\b(?P<both>carriers (?:and|vs\.?|versus) )?(?P<non>{_NON})?carriers? of "
        rf"{_KIND}(?:{_CHANGE} in )?{_TARGET}(?: {_CHANGE})?\b",
    ),
    ("carrier", rf"\b{_TARGET}[ -]{_KIND}(?:{_CHANGE} )?(?P<non>{_NON})?carriers?(?: status)?\b"),
    ("carrier", rf"\b{_TARGET}(?= (?:and|vs\.?|versus) {_GENE} (?:mutation )?carriers)"),
    (
        "variants",
        rf"\b(?:(?:variants|SNPs) {_IN}|(?<=frequencies ){_IN}|(?<=scan )(?:{_IN})?)(?P<target>{_GENE})\b(?: gene)?",
    ),
    ("carrier", rf"(?:(?<=carry )|(?<=carries )|(?<=carrying ))(?P<target>{_VARIANT})\b"),
    ("carrier", rf"\b{_KIND}(?P<target>{_GENE}) (?P<unless_a_column>mutations?)(?: status)?\b"),
    ("copies", rf"(?:(?:dosage|copies) of )?\b(?P<target>{_VARIANT})\b(?: dosage| genotypes?)?"),
)
"""Each with the function that a script calls for it. Of two that overlap, the earlier holds."""
_CALL = re.compile(r"\b(carrier|copies|variants|polygenic_score)\(([^()]{0,2000})\)")


class Genotype(NamedTuple):
    start: int
    end: int
    call: Call
    label: str
    levels: tuple[str, ...]
    """For carriers: yes, or no, or neither if the words name the variable."""


def genotypes_in(text: str, columns: Collection[str] = ()) -> Iterator[Genotype]:
    """If a column names a gene, that gene's "mutation" is the column."""
    if not re.search(r"carr[iy]|mutation|rs\d|:\d|PGS\d|variants|SNPs|allele|scan", text, re.I):
        return
    taken: set[int] = set()
    for function, pattern in _WORDINGS:
        for found in re.finditer(pattern, text, re.I):
            target, said = found["target"], found.groupdict()
            is_a_column = said.get("unless_a_column") and any(target.casefold() in it.casefold() for it in columns)
            if is_a_column or taken.intersection(range(*found.span())):
                continue
            taken.update(range(*found.span()))
            targets = _genes_in(target) if function == "carrier" else [target]
            names_a_level = function == "carrier" and not (said.get("both") or found[0].endswith("status"))
            levels = ("no" if said.get("non") else "yes",) if names_a_level else ()
            label = f"{target} carrier" if function == "carrier" else target
            yield Genotype(*found.span(), call(function, *map(Text, targets)), label, levels)


def _genes_in(written: str) -> list[str]:
    """In "BRCA1/2" the digit stands for BRCA2."""
    first, *others = re.split("/| or ", written, flags=re.I)
    return [first, *(first.rstrip("0123456789") + one if one.isdigit() else one for one in others)]


def region_of(locus: str) -> tuple[str, int, int] | None:
    if found := re.fullmatch(_REGION, locus, re.I):
        start, end = (min(int(part.replace(",", "") or 0), 10**9 - 1) for part in found.groups()[1:])
        return {"M": "MT"}.get(found[1].upper(), found[1].upper()), start, end
    return None


def loci_in(text: str) -> list[str]:
    """What to ask sites about, for a question or a script. An empty region asks only for their build."""
    named = [(found[1], re.findall(r"\w[\w:,.-]*\w", found[2])) for found in _CALL.finditer(text)]
    for genotype in genotypes_in(text):
        named.append((genotype.call.function, [it.value for it in genotype.call.positional if isinstance(it, Text)]))
    loci = ["1:0-0"] if named else []
    loci += [rsid.lower() for rsid in re.findall(r"\brs\d+\b", text, re.I)]
    scanned = [locus for function, targets in named if function == "variants" for locus in targets]
    for locus in scanned[:100]:
        from biobank_agent.study.planning.genetics.references import gene_region

        regions = {"": region_of(locus) or ("1", 0, 0)}
        regions |= {f"{build} ": span for build in ("GRCh37", "GRCh38") if (span := gene_region(locus, build))}
        loci += ["{}{}:{}-{}".format(build, *span) for build, span in regions.items()]
    return list(dict.fromkeys(loci))[:100]
