"""What plain code can tell is wrong with a model's script, beyond what the compiler finds."""

from collections.abc import Iterable, Iterator

from biobank_agent.cohorts.bounds import Text
from biobank_agent.cohorts.concepts import concepts
from biobank_agent.cohorts.lexicon import standard_lexicon
from biobank_agent.cohorts.phrases import definition_of
from biobank_agent.cohorts.predicates import fields_of
from biobank_agent.cohorts.scanner import Scanner
from biobank_agent.cohorts.words import name_words
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.study.language.nodes import Binary, Name, Number, names_in, walk
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.columns.variables import SiteVariables, Variable
from biobank_agent.study.planning.findings import Lacking


def guessed_codes(request: Request, variables: SiteVariables) -> Iterator[str]:
    """As in sex == 1, where no site says what 1 means."""
    for node in (part for each in request.nodes() for part in walk(each)):
        match node:
            case Binary(operator="==" | "!=", left=Name(name=name), right=Number()) if name not in request.define:
                twin = None if name in request.variables else _harmonised(variables, name)
                if twin and twin.field.levels and twin.findings and twin.findings.questions:
                    levels = listed((f'"{level}"' for level in twin.field.levels), "or")
                    yield f"The sites do not say what the codes of {name} mean. Compare it with {levels}."


def passed_over(request: Request, variables: SiteVariables, explained: str) -> list[str]:
    """Things that the question names and the vocabulary knows, of which the model's answer says nothing."""
    said = [explained]
    for name in {name for node in request.nodes() for name in names_in(node)}:
        if variable := _harmonised(variables, name):
            said += [variable.label, variable.identity, *variable.field.levels]
            said += [column.description or "" for column in variables.columns_of(variable).values()]
    words = f" {' '.join(name_words(' '.join(said)))} "

    def is_mentioned(names: Iterable[str]) -> bool:
        return any(f" {' '.join(name_words(name))} " in words for name in names)

    text, silent = Text(request.question), []
    for piece in Scanner(text, standard_lexicon()).pieces:
        concept, written = piece.concept, text.written(piece.start, piece.end)
        if concept is None or "cancer" in concept.name:
            continue
        parts = fields_of(definition_of(concept, concepts())) if concept.definition else []
        if not is_mentioned([written, *concept.names, *(name for part in parts for name in concepts()[part].names)]):
            silent.append(written)
    return list(dict.fromkeys(silent))


def _harmonised(variables: SiteVariables, name: str) -> Variable | None:
    try:
        return variables.harmonised(name)
    except (Lacking, UserError):
        return None
