"""How a question names genotypes. Every study's discovery runs this, so it loads nothing until something matches."""

import re
from collections.abc import Callable, Collection
from functools import cache

_GENE = r"(?-i:[A-Z][A-Z0-9]{1,9}(?:orf\d+)?)"
_REGION = r"(?:chr)?(\d{1,2}|X|Y|MT?):([\d,]{1,11})\s*[-–]\s*([\d,]{0,10}\d)"
_LOCUS = rf"(?:the )?(?:region |gene )?(?P<locus>{_REGION}|{_GENE})(?: gene| region)?"
_PATHOGENIC = r"(?:(?:a |an )?(?:germline |likely )?(?:pathogenic )?(?:mutations?|variants?) )"
_GENES = rf"{_GENE}(?:(?:/| or )(?:{_GENE}|\d\b)){{0,9}}"
_ONE_VARIANT = r"(?:chr)?\w{1,2}:\d{1,9}:(?-i:[ACGT]+:[ACGT]+)|rs\d+"
_AFFECTS = "does {} affect "

CARRIERS = re.compile(
    rf"\b(?:(?P<gene>{_GENES})[ -]{_PATHOGENIC}?)?(?P<non>non-? ?)?carriers?(?: status)?"
    rf"(?(gene)| of {_PATHOGENIC}?(?:in )?(?:a )?(?:pathogenic )?(?P<gene_after>{_GENES})"
    r"(?: mutations?| variants?)?)\b",
    re.I,
)
VARIANT = re.compile(
    r"(?:(?P<carriers_of>carriers of )|(?:the )?(?:dosage|copies) of )?"
    rf"\b(?P<variant>{_ONE_VARIANT})\b"
    r"(?:(?P<carriers> carriers?)| dosage| genotype)?",
    re.I,
)
SCORE = re.compile(
    r"(?:(?:the )?polygenic (?:risk )?score (?:in |from )?)?(?<!\S)(?P<file>\S*PGS\d{6}(?:\S*\w)?)", re.I
)
_CALL = re.compile(r"\b(carrier|copies|variants|polygenic_score)\(([^()]{0,2000})\)")
FREQUENCY = re.compile(rf"\b(?:the )?allele (?:frequency|count) (?:of|for|at) (?P<variant>{_ONE_VARIANT})\b", re.I)


def in_usual_words(text: str, columns: Collection[str] = ()) -> str:
    """Other ways to speak of carriers and genotypes. If a column names a gene, its "mutation" is that column."""

    def mutation(found: re.Match[str]) -> str:
        held = any(gene.casefold() in column.casefold() for gene in genes_in(found["gene"]) for column in columns)
        return found[0] if held else f"{found['gene']} carriers"

    one, genes, kind = f"({_ONE_VARIANT})", f"({_GENES})", "(?:germline |pathogenic )"
    wordings: dict[str, str | Callable[[re.Match[str]], str]] = {
        rf"carriers (and|vs\.?|versus) non-? ?carriers of (?:{one}|{genes})": r"\2\3 carriers \1 non-carriers",
        rf"({_GENE}) (and|vs\.?|versus) ({_GENE} (?:mutation )?carriers)": r"\1 carriers \2 \3",
        rf"carr(?:y|ies|ying) (?:{one}|(?:an? )?{kind}?{genes} (?:mutation|variant)s?)": r"have \1\2 carriers",
        rf"{kind}?(?P<gene>{_GENES}) mutations?(?: status)?(?! carrier)": mutation,
        rf"{one} non-? ?carriers": r"non-carriers of \1",
        rf"(?<!ed )(?:by|across) {one}(?: genotypes?| dosage)?(?! carrier)": r"for \1 = 0 versus \1 = 1 versus \1 = 2",
        rf"heterozygous for {one}": r"\1 = 1",
        rf"carriers(?:,| and) (?={_GENE} carriers,? and non-? ?carriers)(\w+ carriers),? and": (
            r"carriers versus \1 versus"
        ),
    }
    if re.search(r"carr[iy]|mutation|rs\d|:\d", text, re.I):
        for pattern, plain in wordings.items():
            text = re.sub(rf"\b{pattern}\b", plain, text, flags=re.I)
    return text


def genes_in(written: str) -> list[str]:
    """In "BRCA1/2" the digit stands for BRCA2."""
    first, *others = re.split("/| or ", written, flags=re.I)
    return [first, *(first.rstrip("0123456789") + one if one.isdigit() else one for one in others)]


@cache
def scans() -> list[tuple[re.Pattern[str], str]]:
    """Wordings about a whole region, each with a plainer one in which {} is the region."""
    variants, within = "(?:the )?(?:variants|SNPs)", "(?:in|of|across|over)"
    wordings = {
        rf"(?:which|what) {variants} {within} {_LOCUS} (?:are associated with|affect|predict) ": _AFFECTS,
        rf"(?:association )?scan (?:{within} )?(?:{variants} in )?{_LOCUS} for (?:association with )?": _AFFECTS,
        rf"allele (?:frequenc(?:y|ies)|counts?) (?:of {variants} )?{within} {_LOCUS}": "mean {}",
        rf"test {variants} {within} {_LOCUS} for (?:an )?association with ": _AFFECTS,
    }
    return [(re.compile(rf"\b{pattern}", re.I), wording) for pattern, wording in wordings.items()]


def region_of(locus: str) -> tuple[str, int, int] | None:
    if found := re.fullmatch(_REGION, locus, re.I):
        start, end = (min(int(part.replace(",", "") or 0), 10**9 - 1) for part in found.groups()[1:])
        return {"M": "MT"}.get(found[1].upper(), found[1].upper()), start, end
    return None


def loci_in(text: str) -> list[str]:
    """What to ask sites about. An empty region asks only for their build."""
    calls = list(_CALL.finditer(text))
    is_genetic = calls or CARRIERS.search(in_usual_words(text)) or VARIANT.search(text) or SCORE.search(text)
    loci = ["1:0-0"] if is_genetic else []
    loci += [found["variant"].lower() for found in VARIANT.finditer(text) if ":" not in found["variant"]]
    scanned = [found["locus"] for pattern, _ in scans() for found in pattern.finditer(text)]
    scanned += [locus for found in calls if found[1] == "variants" for locus in re.findall(r"\w[\w:,.-]*\w", found[2])]
    for locus in scanned[:100]:
        from biobank_agent.study.planning.genetics.references import gene_region

        regions = {"": region_of(locus) or ("1", 0, 0)}
        regions |= {f"{build} ": span for build in ("GRCh37", "GRCh38") if (span := gene_region(locus, build))}
        loci += ["{}{}:{}-{}".format(build, *span) for build, span in regions.items()]
    return list(dict.fromkeys(loci))[:100]
