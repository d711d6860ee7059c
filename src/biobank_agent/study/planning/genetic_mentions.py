"""How a question names genotypes. Every study's discovery runs this, so it loads nothing until something matches."""

import re
from functools import cache

_GENE = r"(?-i:[A-Z][A-Z0-9]{1,9}(?:orf\d+)?)"
_REGION = r"(?:chr)?(\d{1,2}|X|Y|MT?):([\d,]{1,11})\s*[-–]\s*([\d,]{0,10}\d)"
_LOCUS = rf"(?:the )?(?:region |gene )?(?P<locus>{_REGION}|{_GENE})(?: gene| region)?"
_PATHOGENIC = r"(?:(?:a |an )?(?:germline |likely )?(?:pathogenic )?(?:mutations?|variants?) )"
_AFFECTS = "does {} affect "

CARRIERS = re.compile(
    rf"\b(?:(?P<gene>{_GENE})[ -]{_PATHOGENIC}?)?(?P<non>non-? ?)?carriers?(?: status)?"
    rf"(?(gene)| of {_PATHOGENIC}?(?:in )?(?:a )?(?:pathogenic )?(?P<gene_after>{_GENE})(?: mutations?| variants?)?)\b",
    re.I,
)
VARIANT = re.compile(
    r"(?:(?P<carriers_of>carriers of )|(?:the )?(?:dosage|copies) of )?"
    r"\b(?P<variant>(?:chr)?\w{1,2}:\d{1,9}:(?-i:[ACGT]+:[ACGT]+)|rs\d+)\b"
    r"(?:(?P<carriers> carriers?)| dosage| genotype)?",
    re.I,
)
SCORE = re.compile(
    r"(?:(?:the )?polygenic (?:risk )?score (?:in |from )?)?(?<!\S)(?P<file>\S*PGS\d{6}(?:\S*\w)?)", re.I
)


@cache
def scans() -> list[tuple[re.Pattern[str], str]]:
    """Wordings about a whole region, each with a plainer one in which {} is the region."""
    variants, within = "(?:the )?(?:variants|SNPs)", "(?:in|of|across|over)"
    wordings = {
        rf"(?:which|what) {variants} {within} {_LOCUS} (?:are associated with|affect|predict) ": _AFFECTS,
        rf"(?:association )?scan (?:{within} )?(?:{variants} in )?{_LOCUS} for (?:association with )?": _AFFECTS,
        rf"allele (?:frequenc(?:y|ies)|counts?) (?:of {variants} )?{within} {_LOCUS}": "mean {}",
    }
    return [(re.compile(rf"\b{pattern}", re.I), wording) for pattern, wording in wordings.items()]


def region_of(locus: str) -> tuple[str, int, int] | None:
    if found := re.fullmatch(_REGION, locus, re.I):
        start, end = (min(int(part.replace(",", "") or 0), 10**9 - 1) for part in found.groups()[1:])
        return {"M": "MT"}.get(found[1].upper(), found[1].upper()), start, end
    return None


def loci_in(text: str) -> list[str]:
    """What to ask sites about. An empty region asks only for their build."""
    loci = ["1:0-0"] if CARRIERS.search(text) or VARIANT.search(text) or SCORE.search(text) else []
    loci += [found["variant"].lower() for found in VARIANT.finditer(text) if ":" not in found["variant"]]
    for locus in (found["locus"] for pattern, _ in scans() for found in pattern.finditer(text)):
        from biobank_agent.study.planning.genetic_references import gene_region

        regions = {"": region_of(locus) or ("1", 0, 0)}
        regions |= {f"{build} ": span for build in ("GRCh37", "GRCh38") if (span := gene_region(locus, build))}
        loci += ["{}{}:{}-{}".format(build, *span) for build, span in regions.items()]
    return list(dict.fromkeys(loci))[:100]
