"""Which genes bear on the approved question. The rest of the genome needs the patient's opt-in."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.records import Observation
from biobank_agent.desk.spellings import names_in
from biobank_agent.genome.api import Genome, current_symbol, genes_at, query
from biobank_agent.genome.references.hpo import open_hpo
from biobank_agent.genome.references.store import Sources

HOW_TO_WIDEN = (
    "Record the feature that makes it relevant, or name it in genomic_scope with genomilab_prepare_authorization; "
    "the patient then approves the change."
)


def related_genes(case: Case) -> frozenset[str]:
    """Those that the approval names, and those whose diseases have an approved feature or name."""
    # Capitals make a word a symbol. So does a digit in a longer one, as in C9orf72 or a hurried brca1.
    words = re.findall(r"\b[A-Za-z][A-Za-z0-9]+(?:-[A-Z0-9]+)?\b", _approved_words(case))
    named = {each.upper() for each in words if each.isupper() or (len(each) > 3 and not each.isalpha())}
    named.update(case.context.scope.genes)
    return genes_tied_to(case.observations, case.genome) | named | {_renamed(case, each) for each in named}


def _renamed(case: Case, symbol: str) -> str:
    return current_symbol(case.genome, symbol).upper()


def genes_tied_to(observations: list[Observation], genome: Genome) -> frozenset[str]:
    present = [each for each in observations if each.assertion == "present"]
    terms = frozenset(each.hpo_id for each in present if each.hpo_id)
    diagnoses = frozenset(
        each.label for each in present if each.label and each.modality in ("condition", "family_history")
    )
    folder = Sources(genome).folder("hpo")
    return _by_phenotype(folder, terms, diagnoses) if folder else frozenset()


def check_genes(case: Case, genes: Iterable[str]) -> None:
    if case.context.unrelated_findings:
        return
    related = related_genes(case)
    if outside := sorted({each for each in genes if each not in related and _renamed(case, each) not in related}):
        raise UserError(
            f"{', '.join(outside)}: not tied to the approved profile, and the patient has not opted in to unrelated "
            f"findings. {HOW_TO_WIDEN}"
        )


def check_variant(case: Case, target: str) -> None:
    """One refusal for all causes: "the file has no such rsID" would itself be a finding."""
    if case.context.unrelated_findings or names_in(target).keys() & names_in(_approved_words(case)).keys():
        return
    related, calls = related_genes(case), query(case.genome, [target]).calls
    if not all(related.intersection(map(str.upper, genes_at(case.genome, call))) for call in calls):
        raise UserError(f"{target} is not known to lie in a gene tied to the approved profile. {HOW_TO_WIDEN}")


def _approved_words(case: Case) -> str:
    said = (words for each in case.observations for words in (each.label, each.original_wording, each.value) if words)
    return " | ".join([case.context.question, case.context.purpose, *case.context.scope.variants, *said])


@lru_cache(maxsize=16)
def _by_phenotype(folder: Path, terms: frozenset[str], diagnoses: frozenset[str]) -> frozenset[str]:
    hpo = open_hpo(folder)
    numbers = [int(number) for term in terms for number in hpo.diseases_with(term)[0]]
    named = (pl.col("name").str.contains(rf"(?i)\b{pl.escape_regex(each)}\b") for each in diagnoses)
    return frozenset(
        hpo.diseases.filter(pl.any_horizontal(pl.col("number").is_in(numbers), *named))["gene"].str.to_uppercase()
    )
