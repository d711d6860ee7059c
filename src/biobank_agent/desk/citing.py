"""What a sentence may name or deny, given the records that it cites."""

import re
from collections.abc import Sequence

from biobank_agent.core.errors import UserError
from biobank_agent.desk.contradictions import check_agreement
from biobank_agent.desk.records import Evidence, Gap, Observation, Record, Result
from biobank_agent.desk.spellings import names_in

NOT_CARRIED = "Not carried"
_DENIAL = re.compile(
    r"\b(?:(?:does|do|did)(?: not|n't) carry|not carried|negative for|not a carrier"
    r"|no (?:\w+ ){0,3}(?:variants?|mutations?)|rules? out|ruled out|excludes?|excluded)\b",
    re.I,
)
_HEDGE = re.compile(
    r"\b(?:cannot|can't|whether|if|not (?:be|been|mean|show|prove|rule|ruled|exclude|excluded))\b", re.I
)
_SYMBOL = re.compile(r"\b(?!(?:DNA|RNA|VCF|HPO|ACMG|SNVS?|SNPS?|CNVS?|VUS)\b)[A-Z][A-Z0-9]{2,}(?:-[A-Z0-9]+)?\b")


def _with_sites(text: str) -> set[str]:
    return {each for name in names_in(text) for each in (name, ":".join(name.split(":")[:2]))}


def _text_of(record: Record) -> str:
    match record:
        case Observation():
            return " | ".join(filter(None, (record.label, record.original_wording, record.value)))
        case Evidence():
            return " | ".join([record.statement, *(f"{each.name} | {each.text}" for each in record.items)])
        case Gap(cause="noted_by_agent"):
            return ""  # the agent's own words cannot vouch for a name
        case Result():
            return record.statement
    return ""


def check_names(text: str, cited: Sequence[Record], place: str) -> None:
    named = names_in(text)
    known = _with_sites(" | ".join(map(_text_of, cited))) if named else set()
    if unknown := [written for name, written in named.items() if name not in known]:
        raise UserError(
            f"At {place}: {', '.join(unknown)} is not in the records cited there. "
            "Cite the record that holds it, spelt as that record spells it, or leave it out."
        )


def check_denial(text: str, cited: Sequence[Record], place: str) -> None:
    """Refuses the common ways of calling absent what was only not read. It cannot know every wording."""
    genomic = [each for each in cited if isinstance(each, Evidence) and each.modality == "personal_genome"]
    unable = [*(each for each in cited if isinstance(each, Gap)), *genomic]
    if not unable:
        return
    for sentence in re.split(r"[.;]\s", text):
        if (denial := _DENIAL.search(sentence)) and not _HEDGE.search(sentence) and not _shown(sentence, genomic):
            raise UserError(
                f"At {place}: '{denial[0]}' states an absence, which {unable[0].id} does not show: what was not read "
                "is not negative. In a sentence of their own, name only variants shown not to be carried or genes "
                "wholly read. Otherwise say that it is not known."
            )


def _shown(denial: str, genomic: Sequence[Evidence]) -> bool:
    """An absence shown at one site, or in one gene, says nothing of another."""
    if named := names_in(denial):
        return _with_sites(" | ".join(map(_not_carried, genomic))).issuperset(named)
    showing = [each for each in genomic if each.shows_absence]
    read = {gene for each in showing for gene in (each.lineage or {}).get("genes", ())}
    return bool(showing) and read.issuperset(_SYMBOL.findall(denial))


def _not_carried(evidence: Evidence) -> str:
    """A gene's evidence lists what is carried. An rsID is absent only if all its alleles are."""
    if evidence.shows_absence and not evidence.lineage:
        return _text_of(evidence)
    return " | ".join(each.name for each in evidence.items if each.text.startswith(NOT_CARRIED))


def check_question(text: str, cited: Sequence[Record], place: str) -> None:
    check_names(text, cited, place)
    check_agreement(text, cited, place, asks=True)


def check_statement(text: str, cited: Sequence[Record], place: str) -> None:
    check_names(text, cited, place)
    check_denial(text, cited, place)
    check_agreement(text, cited, place)
