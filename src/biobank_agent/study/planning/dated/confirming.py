"""Codes mean what each site's own vocabulary makes of them, so a plan with records is tried at the sites.

Their answers give each concept its name and each result its unit, and show up a name that nobody has.
"""

from collections.abc import Mapping

from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.dated_records import CHANGE, KEEP, VALUE_TAKES, Code, Records, name_question_id
from biobank_agent.study.model.field_words import code_words
from biobank_agent.study.model.fields import Field, FromRecords
from biobank_agent.study.model.limits import used_as_numbers
from biobank_agent.study.model.profile import CodeCheck, FieldCheck
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.inputs import PlannerInputs
from biobank_agent.study.planning.limits import ask_for_a_stand_in

_MOST_LISTED = 12


def confirmed(contract: Contract, inputs: PlannerInputs) -> Contract:
    if not any(field.records for field in contract.fields.values()):
        return contract
    places = {profile.site: profile.display_name for profile in inputs.profiles}
    answers, fields, findings = inputs.verify(contract), dict(contract.fields), Findings(contract.answers)
    as_numbers = used_as_numbers(contract)

    def is_settled(name: str) -> bool:
        return all(adapters[name].limits for adapters in contract.adapters.values() if name in adapters)

    for name, field in contract.fields.items():
        checks = {places[site]: by_field[name] for site, by_field in answers.items() if name in by_field}
        if field.records and checks:
            records = _with_names(field.records, checks, findings)
            unit = field.unit or _unit(contract.label(name), name, checks, findings)
            fields[name] = field.model_copy(update={"records": records, "unit": unit})
            limits = sorted({limit for check in checks.values() for limit in check.limits})
            if limits and name in as_numbers and not is_settled(name):
                ask_for_a_stand_in(contract, name, limits, findings)
    for name, field in fields.items():
        if isinstance(field.derive, FromRecords) and field.derive.take in VALUE_TAKES:
            fields[name] = _in_unit(field, fields[field.derive.records].unit)
    assumptions = [*contract.assumptions, *findings.assumptions]
    questions = [*contract.questions, *findings.questions.values()]
    return contract.model_copy(update={"fields": fields, "assumptions": assumptions, "questions": questions})


def _in_unit(field: Field, unit: str | None) -> Field:
    return field.model_copy(update={"unit": unit})


def _with_names(records: Records, checks: Mapping[str, FieldCheck], findings: Findings) -> Records:
    names = {}
    for title, codes in records.by_title().items():
        matches = {place: check.matches[title] for place, check in checks.items() if title in check.matches}
        if not codes[0].codelist:
            names[title] = next((match.name for match in matches.values() if match.name), codes[0].name)
            codes = [codes[0].model_copy(update={"name": names[title]})]
        subject = title if codes[0].codelist else code_words(codes[0])
        for place, match in matches.items():
            if not match.is_common:
                findings.assume(f"At {place}, few or no people have {subject}.")
            elif match.takes_in and match.takes_in != [subject]:
                findings.assume(f"At {place}, {subject} takes in {_some(match.takes_in)}, and any rarer code of it.")
        _ask_if_misspelt(codes[0], list(matches.values()), findings)
    named = [code if code.codelist else code.model_copy(update={"name": names[code.title]}) for code in records.codes]
    return records.model_copy(update={"codes": named})


def _ask_if_misspelt(code: Code, matches: list[CodeCheck], findings: Findings) -> None:
    """It would otherwise pass for something that nobody has."""
    if not matches or any(match.is_common or match.near is None for match in matches):
        return
    near = dict.fromkeys(name for match in matches for name in match.near or ())
    choices = {name: name for name in near} | {KEEP: "Keep it: it is right, but rare"}
    if not near:
        choices[CHANGE] = "No: I will change the script"
    text = f'No site has a common record called "{code.code}". What is meant?'
    id = name_question_id(str(code.code))
    if findings.answers.get(id) == CHANGE:
        findings.answers = {key: answer for key, answer in findings.answers.items() if key != id}  # it stays open
    findings.ask(id, text, choices)


def _unit(label: str, name: str, checks: Mapping[str, FieldCheck], findings: Findings) -> str | None:
    units = sorted({unit for check in checks.values() for unit in check.units})
    if len(units) < 2:
        return units[0] if units else None
    id = name_question_id(name).replace("code.", "unit.", 1)
    text = f"The {label} are in {listed(units)}. Which unit do the script's numbers mean?"
    return findings.ask(id, text, {unit: unit for unit in units}) or units[0]


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
    return "; ".join([*names[:_MOST_LISTED], *more])
