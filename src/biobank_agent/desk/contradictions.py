"""Whether a sentence says of a variant what its record says.

An *assertion* is a phrase that states zygosity, classification, inheritance or frequency. Its
*subjects* are the variants named in its clause, or else the last named, or else all that are cited.
It stands if one subject bears it out. A supposition asserts nothing, and a plain denial the opposite.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from biobank_agent.core.errors import UserError
from biobank_agent.desk.records import Allele, Evidence, Item, Record
from biobank_agent.desk.spellings import names_in, names_of

_SENTENCES = re.compile(r"(?<=[.?!])(?<!\b[a-z]\.)\s+|\s\|\s")
_CLAUSES = re.compile(r";|,? (?:and|but|while|whereas|because|since|so) (?!(?:likely )?(?:pathogenic|benign))")
_CONDITION = re.compile(r"\b(?:if|whether|unless|(?:people|patients|those|carriers) (?:with|who))\b", re.I)
_SUPPOSED = re.compile(
    r"\b(?:would|could|often|usually|typically|evidence (?:for|of|towards?))\b"
    r"|\b(?:may|might|can) (?:\w+ )?be (?:an? )?$"
    r"|\b(?:needs?|requires?|supports?|possibly|second|another) (?:\w+ )?$",
    re.I,
)
_DENIED = re.compile(
    r"\b(?:not|never|neither|nor|without|(?:rather|other) than|instead of|non)[ -](?:\w+,? ){0,3}$"
    r"|\bno (?!doubt)(?:\w+,? ){0,3}$",
    re.I,
)
_PLAINLY_DENIED = r"(?:is|was)(?: not |n't | non-)(?:an? )?"
_TAKEN_AS_KNOWN = re.compile(r"\b(?:the|this|my|your|his|her|their|patient's) (?:(?!is |was )\S+ ){0,2}$", re.I)
_OF_RELATIVE = re.compile(
    r"\b(?:mother|father|parents?|sister|brother|siblings?|relatives?) (?:is |are |has |have |carr|$)", re.I
)
_OF_VARIANTS_AT_LARGE = re.compile(r"(?: \w+){0,2} (?:variants|mutations|changes)\b", re.I)
_SAME_CLASS = {
    "vus": "uncertain significance",
    "unknown significance": "uncertain significance",
    "uncertain clinical significance": "uncertain significance",
    "unknown clinical significance": "uncertain significance",
    "as uncertain": "uncertain significance",
    "disease-causing": "pathogenic",
    "disease causing": "pathogenic",
    "known to cause disease": "pathogenic",
    "p/lp": "pathogenic",
    "harmless": "benign",
}
_CLASS = "|".join([r"(?:likely[ _])?(?:pathogenic|benign)|uncertain[ _]significance|conflicting", *_SAME_CLASS])
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?"
_VARIANT = r"(?:[cp]\.|rs\d|\w+:\d)"
_OF_POPULATION = re.compile(
    r"frequen|gnomAD|population|people|individuals|Europeans|Africans|Asians|alleles|\bM?AF\b", re.I
)
_OF_OTHER_THINGS = re.compile(
    r"affects|prevalence|incidence|births|risk|chance|reads\b|heteroplasm|\b(?:people|patients) with", re.I
)
_RARE, _COMMON = 0.01, 0.005  # between the two, either word is fair
_ROUNDING = 1.5


@dataclass(frozen=True)
class _Subject:
    """One variant, as all the cited rows give it."""

    name: str
    spellings: frozenset[str]
    genes: frozenset[str]
    allele: Allele


@dataclass(frozen=True)
class _Kind:
    """`holds` judges an assertion of one variant, and `recorded` says what the record has instead.

    A kind is `deniable` if it holds only on the record's own word, and never for want of one.
    """

    pattern: str
    holds: Callable[[re.Match[str], Allele], bool]
    recorded: Callable[[Allele], str]
    deniable: bool = False


def check_agreement(text: str, cited: Sequence[Record], place: str, *, asks: bool = False) -> None:
    """Text that `asks` asserts only what it takes as known, as in "confirm the homozygous variant"."""
    rows = [item for each in cited if isinstance(each, Evidence) for item in each.items]
    variants = _variants(rows)
    all_genes = {gene for row in rows if row.allele or row.inheritance for gene in _genes(row)}
    named_anywhere = [each for each in variants if not each.spellings.isdisjoint(names_in(text))]
    subjects, genes = named_anywhere or variants, all_genes
    for sentence in _SENTENCES.split(text):
        start = 0
        for clause in _CLAUSES.split(sentence):
            start = sentence.index(clause, start)
            lead = sentence[:start]
            named_genes = all_genes.intersection(re.findall(r"[\w-]+", clause))
            if named := [each for each in variants if not each.spellings.isdisjoint(names_in(clause))]:
                subjects, genes = named, {gene for each in named for gene in each.genes}
            elif named_genes:
                genes = named_genes
                subjects = [each for each in named_anywhere if each.genes & genes]
                subjects = subjects or [each for each in variants if each.genes & genes]
            _check_variants(clause, lead, subjects, place, asks)
            if not asks:
                _check_denials(clause, lead, named, place)
                _check_modes(clause, lead, [row for row in rows if _genes(row) & genes], place)


def _check_variants(clause: str, lead: str, subjects: list[_Subject], place: str, asks: bool) -> None:
    for kind in _KINDS if subjects else ():
        for assertion in _asserted(kind.pattern, clause, lead):
            if _OF_VARIANTS_AT_LARGE.match(clause, assertion.end()) and not (
                names_in(clause) or _is_counted(assertion)
            ):
                continue
            if asks and not (_TAKEN_AS_KNOWN.search(clause[: assertion.start()]) and _qualifies_variant(assertion)):
                continue
            if not any(kind.holds(assertion, each.allele) for each in subjects):
                raise _refusal(assertion[0], kind, subjects[0], place)


def _qualifies_variant(assertion: re.Match[str]) -> bool:
    after = assertion.string[assertion.end() :]
    return bool(re.match(rf",?(?: \S+){{0,2}} (?:variant|change|mutation|{_VARIANT})", after, re.I))


def _check_denials(clause: str, lead: str, named: list[_Subject], place: str) -> None:
    """Only a denial with nothing after it: "is not pathogenic in one copy" may well be true."""
    if not named or _CONDITION.search(lead + clause) or re.search(r"\bcop(?:y|ies)\b|alone", clause):
        return
    for kind in _KINDS:
        denial = re.search(rf"{_PLAINLY_DENIED}(?:{kind.pattern})(?=(?: variant)?(?:[.,]|$))", clause, re.I)
        said = kind.deniable and denial and re.search(kind.pattern, denial[0], re.I)
        if denial and said and all(kind.holds(said, each.allele) for each in named):
            raise _refusal(denial[0], kind, named[0], place)


def _refusal(phrase: str, kind: _Kind, subject: _Subject, place: str) -> UserError:
    return UserError(
        f"At {place}: '{phrase}' is not what the cited record says. For {subject.name} it gives "
        f"{kind.recorded(subject.allele)}. Say what the record says, and name the variant that you mean."
    )


def _is_counted(assertion: re.Match[str]) -> bool:
    """The patient's own are "two pathogenic variants", or are had; "pathogenic variants cause it" are anyone's."""
    before = assertion.string[: assertion.start()]
    return bool(re.search(r"\b(?:two|three|both|these|\d|has|shows|carries) (?:\w+ )?$", before, re.I))


def _check_modes(clause: str, lead: str, rows: list[Item], place: str) -> None:
    """A gene's diseases may differ, so a disease that the clause names speaks for itself."""
    rows = [row for row in rows if row.inheritance]
    named = [row for row in rows if row.gene and not row.allele and row.name.casefold() in clause.casefold()]
    modes = sorted({mode for row in named or rows for mode in row.inheritance})
    pattern = r"(?:(?:autosomal|[XY][ -]linked)[ -])?(?:dominant|recessive)(?:ly)?(?![ -]negative)|[XY][ -]linked"
    pattern += r"|(?-i:A[DR])(?= inherit)"
    for assertion in _asserted(pattern, clause, lead) if modes else ():
        said = _mode_words(assertion[0])
        if not any(said <= _mode_words(mode) or _mode_words(mode) <= said for mode in modes):
            raise UserError(
                f"At {place}: '{assertion[0]}' is not what the cited record says. It gives the inheritance as "
                f"{', '.join(modes)}. Say what the record says, or cite one that lists the disease you mean."
            )


def _mode_words(mode: str) -> set[str]:
    spelt = {"AD": "autosomal dominant", "AR": "autosomal recessive"}.get(mode, mode.lower().replace(" link", "-link"))
    return set(re.findall(r"autosomal|[xy]-linked|dominant|recessive|mitochondrial", spelt)) or {mode}


def _asserted(pattern: str, clause: str, lead: str) -> Iterator[re.Match[str]]:
    for found in re.finditer(rf"(?<![\w.])(?:{pattern})(?!\w|-(?!inherited|derived))", clause, re.I):
        before = clause[: found.start()]
        supposed = _CONDITION.search(lead + before) or _SUPPOSED.search(before)
        if not (supposed or _DENIED.search(before) or _OF_RELATIVE.search(before)):
            yield found


def _variants(rows: list[Item]) -> list[_Subject]:
    merged: dict[str, _Subject] = {}
    for row in rows:
        if row.allele:
            subject = _Subject(row.name, frozenset(names_of(row)), frozenset(_genes(row)), row.allele)
            if other := merged.get(row.name):
                allele = other.allele.model_copy(update=row.allele.model_dump(exclude_none=True))
                subject = _Subject(row.name, subject.spellings | other.spellings, subject.genes | other.genes, allele)
            merged[row.name] = subject
    return list(merged.values())


def _genes(row: Item) -> set[str]:
    """A ranked gene is a row of its own name, with its variants under it."""
    return set((row.gene or row.under or row.name).split(", "))


def _has_zygosity(said: re.Match[str], allele: Allele) -> bool:
    words = said[0].lower()
    if words.startswith(("one", "a single", "mono")):
        return allele.zygosity != "homozygous"
    if words.startswith(("two", "both", "biallelic", "1", "2")):
        return allele.zygosity == "homozygous"
    if words.startswith("0"):
        return allele.zygosity == "heterozygous"
    return allele.zygosity is not None and allele.zygosity[:3] == words[:3]


def _classes(text: str) -> set[str]:
    found = (each.lower().replace("_", " ") for each in re.findall(rf"\b(?:{_CLASS})\b", text, re.I))
    return {_SAME_CLASS.get(each, each) for each in found}


def _has_class(said: re.Match[str], allele: Allele) -> bool:
    recorded = _classes(allele.classification or "")
    if said[0].lower() == "harmful":
        return not recorded.isdisjoint({"pathogenic", "likely pathogenic"})
    # A claim that owns up to a conflict may go on to list its sides.
    return bool(recorded & _classes(said[0])) or "conflicting" in recorded & _classes(said.string)


def _has_origin(said: re.Match[str], allele: Allele) -> bool:
    words = said[0].lower()
    if re.search("novo|neither|absent|spontaneous|new mutation", words):
        return allele.inherited_from == "neither"
    if re.search("mother|m[ou]m|maternal", words):
        return allele.inherited_from in ("mother", "both")
    if re.search("father|dad|paternal", words):
        return allele.inherited_from in ("father", "both")
    return allele.inherited_from == "both"


def _has_frequency(said: re.Match[str], allele: Allele) -> bool:
    if not _OF_POPULATION.search(said.string) or _OF_OTHER_THINGS.search(said.string):
        return True
    if allele.frequency is None:
        return False
    numbers = [float(each.replace(",", "")) for each in re.findall(_NUMBER, said[0].lower().replace("one", "1"))]
    stated = numbers[0] / 100 if re.search("%|cent", said[0]) else numbers[0]
    if len(numbers) == 2:
        stated = numbers[0] / max(numbers[1], 1)
    before = said.string[: said.start()].lower()
    if re.search(r"(?:below|under|(?:less|fewer|rarer) than|at most|<) ?$", before):
        return allele.frequency <= stated
    if re.search(r"(?:above|over|more than|at least|>) ?$", before):
        return allele.frequency >= stated
    most = allele.frequency * _ROUNDING
    if "people" in said.string:
        most *= 2  # each has two copies
    return allele.frequency / _ROUNDING <= stated <= most


def _is_as_rare(said: re.Match[str], allele: Allele) -> bool:
    if allele.frequency is None:
        return True
    if re.search("rare|uncommon", said[0], re.I):
        return allele.frequency < _RARE
    if re.search("common|frequent|widespread", said[0], re.I):
        return allele.frequency >= _COMMON
    return allele.frequency == 0


def _frequency_in_words(allele: Allele) -> str:
    return "no frequency" if allele.frequency is None else f"a population frequency of {allele.frequency:g}"


def _state_in_words(allele: Allele) -> str:
    return allele.zygosity or f"{allele.state.replace('_', ' ')}, with no zygosity"


_PARENT = "(?:mother|father|m[ou]m|dad|both parents)"
_KINDS = (
    _Kind(
        r"(?:homo|hetero|hemi)zygo(?:us(?:ly)?|te|sity)|hom|het|[01][/|]1|biallelic|monoallelic"
        r"|(?<!at least )(?:one|a single) copy|(?<=[io]n )both (?:alleles|chromosomes)"
        rf"|both (?:alleles|copies of \w+)(?= (?:carry|have) {_VARIANT})"
        r"|(?:two|2|both) copies(?! of (?:the |this )?gene| of (?-i:[A-Z][A-Z\d]+)\b(?! c\.))",
        _has_zygosity,
        _state_in_words,
        deniable=True,
    ),
    _Kind(
        rf"carries|is carried|(?:patient has|carrier of)(?= {_VARIANT})"
        r"|(?<=(?-i:[ACGT\d]) )(?:is present|was (?:detected|found))",
        lambda said, allele: allele.state == "carried",
        _state_in_words,
    ),
    _Kind(
        rf"(?:{_CLASS})(?:(?:/|,? or |,? and )(?:{_CLASS}))*|harmful(?= variant)",
        _has_class,
        lambda allele: f"ClinVar's '{allele.classification}'" if allele.classification else "no classification",
        deniable=True,
    ),
    _Kind(
        r"de[ -]novo|in neither parent|absent (?:in|from) both parents|arose spontaneously|new mutation"
        r"|[mp]aternal(?:ly)?(?=[ -](?:inherit|derived|allele|variant|origin)|[.,]|$)"
        rf"|(?:inherited(?: \S+){{0,3}}?|comes|came|passed (?:down|on)|(?<=[ACGT\d] )is) from (?:\w+ ){{0,2}}?{_PARENT}"
        rf"|(?:{_PARENT}|neither parent) (?:also )?carr(?:y|ies)(?= {_VARIANT}| it| th(?:e|is) variant)",
        _has_origin,
        lambda allele: f"the parent as '{allele.inherited_from}'" if allele.inherited_from else "no parent's result",
        deniable=True,
    ),
    _Kind(
        rf"{_NUMBER} ?(?:%|per ?cent)|(?:\d+|one) in {_NUMBER}|1/(?=[\d,]{{3}}){_NUMBER}"
        r"|0\.\d+(?:e-\d+)?(?! ?%| per ?cent)|\d(?:\.\d+)?e-\d+",
        _has_frequency,
        _frequency_in_words,
    ),
    _Kind(
        r"(?:rare|uncommon)(?! (?:\w+ )?(?:disease|disorder|condition|syndrome|cause|form))"
        r"|(?:common|frequent|widespread)"
        r"(?= (?:\w+ )?(?:variant|allele|polymorphism)| in (?:the )?(?:general )?population)"
        r"|(?<=is )(?:very |quite |fairly )?common(?=[.,]|$)|novel(?= (?:\w+ )?(?:variant|mutation))"
        r"|(?:absent (?:from|in)|(?:not|never) (?:been )?(?:seen |found |present |reported |observed )?in)"
        r" (?:gnomAD|(?:the )?population)",
        _is_as_rare,
        _frequency_in_words,
    ),
)
