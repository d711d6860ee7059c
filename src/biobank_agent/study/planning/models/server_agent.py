"""Planning with a model. It writes a script, which passes the same compiler as a person's.

Its faults go back to it. For a variable that the compiler cannot find, each site's agent maps a column.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Literal

from biobank_agent.core.documents import Model, parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.llm import ask_model, check_model_name
from biobank_agent.study.contract import Contract
from biobank_agent.study.language.request import Request, SavedVariable
from biobank_agent.study.language.script import script_text
from biobank_agent.study.language.understood import AS_RECORDED
from biobank_agent.study.model.contract import OpenQuestion, Revision, Unavailable
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.profile import FieldCheck, Profile
from biobank_agent.study.planning.compile import compile_request, site_variables
from biobank_agent.study.planning.english import guidance
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.inputs import PlannerInputs
from biobank_agent.study.planning.models.prompts import named_variables, prompt, script_guide, shown
from biobank_agent.study.planning.models.script_checks import guessed_codes, passed_over
from biobank_agent.study.planning.models.site_agent import propose_adapters


class Line(Model):
    name: str
    code: str


class NewVariable(Model):
    name: str
    label: str
    type: Literal["number", "category"]
    unit: str | None = None
    levels: list[str] = []


class ScriptAnswer(Model):
    """A model can set no mapping, privacy rule, status or approval here."""

    new_variables: list[NewVariable] = []
    define: list[Line] = []
    where: str | None = None
    analyses: list[Line]
    excluded_sites: list[str] = []
    assumptions: list[str] = []
    unavailable: list[Unavailable] = []
    not_understood: list[str] = []
    questions: list[OpenQuestion] = []
    recommendation: str | None = None


def plan_with_model(inputs: PlannerInputs, model: str) -> tuple[Request, Contract]:
    check_model_name(model)
    return _ModelPlanner(inputs, model).plan()


class _ModelPlanner:
    def __init__(self, inputs: PlannerInputs, model: str) -> None:
        self.inputs, self.model, self.numbers = inputs, model, count(1)
        self.findings = Findings(inputs.request.answers)
        self.start, self.guidance = inputs.request, []
        for sentence in guidance.sentences(inputs.guidance):
            if changed := guidance.with_setting(self.start, sentence, inputs.profiles, self.findings):
                self.start = changed
            else:
                self.guidance.append(sentence)

    def plan(self) -> tuple[Request, Contract]:
        profiles, findings = self.inputs.profiles, self.findings
        if self.start.analyses and not self.guidance:
            return self.start, compile_request(self.start, profiles, findings)
        answer = ask_model(
            self.model, self.prompt(), ScriptAnswer, check=self.faults, keep_prompt=self._keeper("server")
        )
        request, unsettled = self._mapped(answer)
        refused = [
            Revision(point=f"{what}: {why}", guidance=f"Look again for {what}. {why}")
            for what, why in findings.unavailable.items()
        ]

        findings.assumptions[:0] = answer.assumptions
        findings.unavailable |= {gap.concept: gap.reason for gap in answer.unavailable}
        findings.questions |= {
            question.id: question for question in answer.questions if question.id not in request.answers
        }
        if not self.start.analyses:
            explained = " ".join([answer.model_dump_json(exclude={"recommendation"}), *self.guidance])
            silent = passed_over(request, site_variables(request, profiles), explained)
            request = request.changed(not_understood=[*request.not_understood, *silent])
        contract = compile_request(request, profiles, findings)
        # The recommendation was written before the sites answered.
        is_whole = len(contract.analyses) == len(request.analyses) and not refused
        stated = {
            "recommendation": answer.recommendation if is_whole else None,
            "revisions": refused + contract.revisions,
        }
        return _without_guesses(request, unsettled), contract.model_copy(update=stated)

    def prompt(self) -> str:
        start, profiles = self.start, self.inputs.profiles
        so_far = start if start.analyses else self.inputs.previous
        return prompt(
            "server_agent",
            script_guide(),
            question=start.question,
            script_so_far=so_far
            and script_text(Request(define=so_far.define, where=so_far.where, analyses=so_far.analyses)),
            guidance=self.guidance,
            answers=start.answers,
            variables=named_variables(site_variables(start, profiles, " ".join(self.guidance))),
            profiles=[shown(profile) for profile in profiles],
        )

    def faults(self, answer: ScriptAnswer) -> list[str]:
        sites = [profile.site for profile in self.inputs.profiles]
        if strays := [site for site in answer.excluded_sites if site not in sites]:
            return [f"There is no site {listed(strays, 'or')}. The sites are {listed(sites)}."]
        if not (answer.analyses or answer.unavailable or answer.not_understood or answer.questions):
            return ["The script has no analysis, and gives no reason."]
        request = self._request(answer)
        compile_request(request, self.inputs.profiles)
        return list(guessed_codes(request, site_variables(request, self.inputs.profiles)))

    def _request(self, answer: ScriptAnswer) -> Request:
        start = self.start
        every_site = [profile.site for profile in self.inputs.profiles]
        sites = [site for site in start.sites or every_site if site not in answer.excluded_sites]
        for lines in (answer.define, answer.analyses, answer.new_variables):
            if len({line.name for line in lines}) < len(lines):
                raise UserError("A name is given to two lines.")
        declared = {
            it.name: it.model_dump(exclude={"name"}) | {"sites": dict.fromkeys(sites)} for it in answer.new_variables
        }
        written = {
            "define": {line.name: line.code for line in answer.define},
            "where": answer.where or None,
            "analyses": {line.name: line.code for line in answer.analyses},
            "sites": sites if answer.excluded_sites else start.sites,
            "variables": declared,
        }
        script = parse_document(written, Request, source="The script")
        return start.changed(
            **{key: getattr(script, key) for key in ("define", "where", "analyses", "sites")},
            variables=script.variables | start.variables,
            labels={
                name: label for name, label in start.labels.items() if name not in start.define or name in script.define
            },
            not_understood=[*start.not_understood, *answer.not_understood],
        )

    def _mapped(self, answer: ScriptAnswer) -> tuple[Request, set[str]]:
        """With the sites' agents' adapters. Also gives the sites at which a question about them is open."""
        request, unsettled = self._request(answer), set()
        new = {name: saved.field for name, saved in request.variables.items() if name not in self.start.variables}
        for profile in site_variables(request, self.inputs.profiles).profiles.values() if request.analyses else ():
            if profile.withheld:
                fields = new | dict(_read_from_columns(compile_request(request, self.inputs.profiles)))
                adapters = self._adapters_from_home(profile, fields)
            else:
                fields, asked_before = new, len(self.findings.questions)
                adapters = self._adapters_from_agent(profile, fields) if fields else {}
                if len(self.findings.questions) > asked_before:
                    unsettled.add(profile.site)
            variables = dict(request.variables)
            for name, field in fields.items():
                saved = variables.get(name) or SavedVariable(**dict(field))
                variables[name] = saved.model_copy(update={"sites": saved.sites | {profile.site: adapters.get(name)}})
            request = request.changed(variables=variables)
        return request, unsettled

    def _adapters_from_agent(self, profile: Profile, fields: dict[str, Field]) -> dict[str, Adapter]:
        def verify(adapters: dict[str, Adapter]) -> Mapping[str, FieldCheck]:
            trial = Contract(question="", fields=fields, adapters={profile.site: {}}, cohorts={}, analyses={})
            trial = trial.model_copy(update={"adapters": {profile.site: adapters}})
            return self.inputs.verify(trial).get(profile.site, {}) if adapters else {}

        keep = self._keeper(f"site-{profile.site}")
        return propose_adapters(
            fields, profile, self.model, verify=verify, keep_prompt=keep, guidance=self.guidance, findings=self.findings
        )

    def _adapters_from_home(self, profile: Profile, fields: dict[str, Field]) -> dict[str, Adapter]:
        if self.inputs.adapt_at_home is None:
            raise UserError(f"{profile.display_name} keeps its profile at home, and cannot be asked from here.")
        self.findings.assume(f"{profile.display_name} keeps its profile at home; its own model proposed its adapters.")
        return self.inputs.adapt_at_home(profile.site, fields)

    def _keeper(self, who: str) -> Callable[[str], None]:
        return lambda text: self.inputs.keep_prompt(f"{next(self.numbers):02d}-{who}", text)


def _read_from_columns(contract: Contract) -> Iterator[tuple[str, Field]]:
    for name, field in contract.fields.items():
        if not (field.derive or field.genotype or field.members):
            yield name.removesuffix(AS_RECORDED), field


def _without_guesses(request: Request, unsettled: set[str]) -> Request:
    """An edit must not turn a coding that is still in question into a settled one."""
    variables = {}
    for name, saved in request.variables.items():
        sites = {site: adapter for site, adapter in saved.sites.items() if site not in unsettled}
        variables[name] = saved.model_copy(update={"sites": sites})
    return request.changed(variables=variables)
