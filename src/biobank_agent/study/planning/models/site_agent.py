"""A model that maps one site's columns to a study's fields. It sees the protected profile, and never a row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from pydantic import ValidationError

from biobank_agent.core.documents import Model, explain
from biobank_agent.core.errors import UserError
from biobank_agent.llm import ask_model
from biobank_agent.study.model.fields import Adapter, Field, Lookup
from biobank_agent.study.model.profile import FieldCheck, Profile
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.models.prompts import prompt, shown
from biobank_agent.study.planning.models.scrutiny import contradictions, settled


class CodeMeaning(Model):
    code: str
    level: str | None


class ProposedLookup(Model):
    table: str
    codes: list[str]
    take: Literal["ever", "first", "last"]


class ProposedAdapter(Model):
    """Lists stand in for maps, which providers cannot enforce."""

    field: str
    columns: list[str] = []
    values: list[CodeMeaning] = []
    missing: list[str] = []
    multiplier: float = 1
    offset: float = 0
    since: str | None = None
    lookup: ProposedLookup | None = None

    def adapter(self) -> Adapter:
        try:
            return Adapter(
                column=self.columns[0] if len(self.columns) == 1 else self.columns or None,
                values={pair.code: pair.level for pair in self.values} or None,
                missing=list(self.missing),
                multiplier=self.multiplier,
                offset=self.offset,
                since=self.since,
                lookup=Lookup(**self.lookup.model_dump()) if self.lookup else None,
            )
        except ValidationError as error:
            raise UserError(explain(error)) from None


class SiteAnswer(Model):
    adapters: list[ProposedAdapter]


def propose_adapters(
    fields: Mapping[str, Field],
    profile: Profile,
    model: str,
    *,
    verify: Callable[[dict[str, Adapter]], Mapping[str, FieldCheck]] = lambda adapters: {},
    keep_prompt: Callable[[str], None] = lambda text: None,
    guidance: Sequence[str] = (),
    findings: Findings | None = None,
) -> dict[str, Adapter]:
    """The model's adapters that agree with the site's metadata and pass `verify`.

    `findings` gets the reason for each that does not, and a question for each coding or unit that the metadata leaves
    open. Without `findings` nobody can be asked, so those fields are left out.
    """
    asked = {name: field for name, field in fields.items() if field.type != "panel"}
    notes = findings or Findings({})

    def judged(answer: SiteAnswer, notes: Findings) -> tuple[dict[str, Adapter], dict[str, list[str]]]:
        adapters, faults = {}, {}
        for proposed in answer.adapters:
            name, open_before = proposed.field, len(notes.questions)
            try:
                if name not in asked:
                    raise UserError("There is no such field.")
                faults[name] = contradictions(name, asked[name], proposed.adapter(), profile)
            except UserError as error:
                faults[name] = [str(error)]
            adapter = None if faults[name] else settled(name, asked[name], proposed.adapter(), profile, notes)
            if adapter and len(notes.questions) == open_before:
                adapters[name] = adapter
            elif adapter and findings:
                waiting[name] = adapter
        faults |= {name: check.problems for name, check in verify(adapters).items() if name in adapters}
        return {name: adapter for name, adapter in adapters.items() if not faults[name]}, faults

    def faults_of(answer: SiteAnswer) -> list[str]:
        _, faults = judged(answer, Findings(notes.answers))
        return [f"{name}: {fault}" for name, listed in faults.items() for fault in listed]

    waiting: dict[str, Adapter] = {}
    described = {name: field.model_dump(exclude_defaults=True, exclude={"derive"}) for name, field in asked.items()}
    text = prompt("site_agent", fields=described, guidance=list(guidance), profile=shown(profile))
    answer = ask_model(model, text, SiteAnswer, check=faults_of, insist=False, keep_prompt=keep_prompt)
    waiting.clear()
    adapters, faults = judged(answer, notes)
    for name in (name for name in asked if faults.get(name)):
        reason = f"The model's adapter was refused. {' '.join(faults[name])}"
        notes.unavailable[f"{asked[name].label or name} at {profile.display_name}"] = reason
    return adapters | waiting | _panels(fields, profile)


def _panels(fields: Mapping[str, Field], profile: Profile) -> dict[str, Adapter]:
    """Members go by their names, so no model is needed."""
    columns = {
        name.casefold(): name for name in (*(column.name for column in profile.columns), *profile.further_columns)
    }
    return {
        name: Adapter(
            panel={
                member: columns[member.casefold()] for member in field.members if columns[member.casefold()] != member
            }
        )
        for name, field in fields.items()
        if field.members and all(member.casefold() in columns for member in field.members)
    }
