"""Words that may describe every patient, such as "breast cancer" or "women", at sites that have no column for it."""

from collections.abc import Sequence
from dataclasses import replace

from biobank_agent.cohorts.bounds import Text
from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.pieces import Piece
from biobank_agent.cohorts.predicates import Comparison
from biobank_agent.cohorts.words import name_words, words_of
from biobank_agent.core.text import listed
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.columns.holdings import Holdings
from biobank_agent.study.planning.columns.matching import meaningful
from biobank_agent.study.planning.columns.naming import root, telling
from biobank_agent.study.planning.findings import Findings

_KINDS = ("cause", "type", "mechanism", "etiology", "aetiology", "subtype")
_ONE = {"child": "a child", "adult": "an adult"}
_OF_A_DISEASE = frozenset(
    words_of("disease severity site subtype etiology cause stage class duration treatment outcome control onset")
)


def with_everyone(pieces: Sequence[Piece], text: Text, holdings: Holdings, findings: Findings) -> list[Piece]:
    """The pieces, with each such word turned into a plain word for people."""
    sexes = {
        str(p.predicate.value) for p in pieces if isinstance(p.predicate, Comparison) and p.predicate.field == "sex"
    }
    generations = {piece.concept.name for piece in pieces if piece.concept} & {"child", "adult", "elderly"}
    kept = list(pieces)
    for at, piece in enumerate(pieces):
        if _is_the_operation(piece, pieces[at - 1 : at], holdings):
            kept[at] = replace(piece, role="filler", concept=None, predicate=None)
            continue
        if _only_names_the_field(pieces, at, text, holdings):
            findings.assume(
                f"No site records {text.written(piece.start, piece.end)}: every patient is taken to have it."
            )
            kept[at] = replace(piece, role="filler", concept=None, predicate=None)
            continue
        if piece.concept is None or piece.predicate is None:
            continue
        before = next((p for p in reversed(pieces[max(0, at - 3) : at]) if p.role != "filler"), piece)
        after = pieces[at + 1].role if at + 1 < len(pieces) else ""
        if before.role in ("not", "non"):
            continue
        if piece.concept.name == "sex" and text.word(piece.start) in ("woman", "women") and _sex_is_a_childs(holdings):
            findings.assume("The women are the mothers, whatever the sex of the child.")
            everyone = True
        elif piece.concept.name in _ONE:
            everyone = not holdings.sites_with(piece.concept.name) and len(generations) == 1
            if everyone:
                findings.assume(f"With no exact age to go by, every patient is taken to be {_ONE[piece.concept.name]}.")
        elif piece.concept.name == "sex":
            implied = sexes == {"female"} and before.concept is not None and before.concept.name == "menopause"
            everyone = implied or (len(sexes) == 1 and _all_of_one_sex(min(sexes), holdings, findings))
        else:
            describes = before.role in ("with", "rest", "condition", "flag", "among") and before is not piece
            describes = (
                describes and "prevalence" not in (p.role for p in pieces[max(0, at - 2) : at])
            ) or after.startswith(("person", "endpoint"))
            plural = text.written(piece.start, piece.end).casefold().endswith("cancers")
            everyone = (describes or plural) and _all_have(piece.concept, holdings, findings)
        if everyone:
            kept[at] = replace(piece, role="person", concept=None, predicate=None)
    return kept


def _is_the_operation(piece: Piece, before: Sequence[Piece], holdings: Holdings) -> bool:
    """In a table of operations, "emergency surgery" says no more than "emergency"."""
    name = piece.concept.name if piece.concept else ""
    described = any(each.predicate and each.concept and each.concept.name in holdings.own for each in before)
    return name in ("surgery", "surgery_type") and described and not holdings.sites_with(name)


def _only_names_the_field(pieces: Sequence[Piece], at: int, text: Text, holdings: Holdings) -> bool:
    """As the disease does in "asthma severity" and "pulmonary TB", where the sites record only its severity or site."""
    disease = pieces[at].concept
    if pieces[at].role == "unknown":
        # "Cause of burn" and "scald burns", where Cause is a column.
        earlier = pieces[at - 2 : at - 1] if at and text.word(pieces[at - 1].start) == "of" else pieces[at - 1 : at]
        named = (piece.concept.label.casefold() for piece in earlier if piece.concept)
        return any(label in _KINDS for label in named) and text.word(pieces[at].start).isalpha()
    if not disease or "condition" not in disease.traits or holdings.sites_with(disease.name):
        return False
    beside = [*pieces[at + 1 : at + 2], *(piece for piece in pieces[at - 1 : at] if piece.role == "condition")]
    own = (piece.concept for piece in beside if piece.concept and piece.concept.name in holdings.own)
    return any(_OF_A_DISEASE.issuperset(telling(name_words(concept.label))) for concept in own)


def _sex_is_a_childs(holdings: Holdings) -> bool:
    said = {root(word) for name in holdings.column_names().get("sex", ()) for word in name_words(name)}
    of_mothers = any("mother" in name or "parity" in name or "maternal" in name for name in holdings.own)
    return bool(said & {root("child"), root("infant")} or (of_mothers and holdings.sites_with("birth_weight")))


def _all_of_one_sex(sex: str, holdings: Holdings, findings: Findings) -> bool:
    lacking = set(holdings.profiles) - holdings.sites_with("sex")
    columns = [sources[0].column for sources in holdings.sources.get("sex", {}).values()]
    both = any(len(column.codes) > 1 or not meaningful(column) for column in columns)
    if not lacking or both:
        return False
    text = f"Sex is not recorded at {listed(holdings.site_names(lacking))}. Are all the patients {sex}?"
    choices = {"yes": "Yes: use everyone", "no": "No: use only sites that record sex"}
    return findings.ask(f"everyone.{sex}", text, choices) != "no"


def _describes_tumours(profile: Profile) -> bool:
    return any(column.filled == "most" and "tumor" in name_words(column.name) for column in profile.columns)


def _all_have(concept: Concept, holdings: Holdings, findings: Findings) -> bool:
    """A cancer registry has no column that says "cancer"."""
    is_cancer = any(code.startswith("C") for code in concept.codes.get("icd10", ())) or concept.name == "nsclc"
    if not is_cancer or "metastasis" in concept.name or holdings.sites_with(concept.name):
        return False
    if concept.name == "cancer" and all(map(_describes_tumours, holdings.profiles.values())):
        findings.assume("Every patient is taken to have cancer, since the sites describe each one's tumour.")
        return True
    organ = name_words(concept.label)[0]
    for profile in holdings.profiles.values():
        only_levels = (column.codes[0] for column in profile.columns if len(column.codes) == 1)
        if any(organ in name_words(text) for text in (profile.display_name, *only_levels)):
            findings.assume(
                f"Every patient is taken to have {concept.label.lower()}, as {profile.display_name} states."
            )
            return True
    text = f"No site records {concept.label.lower()}. Do all the patients have it?"
    return findings.ask(f"everyone.{concept.name}", text, {"yes": "Yes: use everyone", "no": "No"}) != "no"
