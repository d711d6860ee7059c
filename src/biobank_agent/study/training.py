"""A plan to train a model on a study's cohort. Weights leave the sites, so it is approved apart from the study."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from biobank_agent.cohorts.predicates import Predicate, fields_of
from biobank_agent.core.approvals import Approval
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.contract import unknown


class Outcome(Model):
    """A number, an event, or with both the time to an event."""

    number: str | None = None
    event: Predicate | None = None

    @property
    def kind(self) -> Literal["number", "event", "survival"]:
        return "number" if self.event is None else "survival" if self.number else "event"

    @property
    def fields(self) -> list[str]:
        return [*filter(None, [self.number]), *(fields_of(self.event) if self.event else ())]


class Training(Model):
    schema_version: Literal[1] = 1
    contract: Contract
    cohorts: list[str] = Field(min_length=1)
    outcome: Outcome
    features: list[str] = Field(min_length=1)
    sites: list[str] = Field(min_length=1)
    approval: Approval | None = None

    @model_validator(mode="after")
    def _stays_within_the_contract(self) -> Self:
        if self.outcome not in outcomes(self.contract).values():
            raise ValueError("the outcome is not one of the contract's")
        for what, names, known in (
            ("cohort", self.cohorts, self.contract.cohorts),
            ("field", self.features, self.contract.fields),
            ("site", self.sites, self.contract.adapters),
        ):
            if strange := [name for name in names if name not in known]:
                raise ValueError(unknown(what, strange[0], known))
        return self

    @property
    def digest(self) -> str:
        # The word keeps an approval of anything else from passing for this one.
        return digest(["training", self.contract.digest, self.model_dump(exclude={"contract", "approval"})])

    @property
    def terms(self) -> list[str]:
        """The model's inputs: a number as it is, and one for each level of a category or member of a panel."""
        fields = [(name, self.contract.fields[name]) for name in self.features]
        parts = [(name, field.levels if field.type == "category" else field.members) for name, field in fields]
        return [term for name, each in parts for term in [f"{name}={part}" for part in each] or [name]]

    def as_document(self) -> dict[str, Any]:
        return self.model_dump(mode="json") | {"contract": self.contract.as_document()}

    def check_approved(self) -> Approval:
        if self.approval is None or self.contract.approval is None:
            raise UserError("This training is not approved. `biobank-agent autofl scaffold` asks for that.")
        self.contract.approval.check_signature(self.contract.digest)
        self.approval.check(self.digest)
        return self.approval

    def as_text(self) -> str:
        contract, outcome = self.contract, self.outcome
        parts = [contract.label(outcome.number)] if outcome.number else []
        parts += [f"whether {contract.in_words(outcome.event)}"] if outcome.event else []
        people = "; or ".join(contract.in_words(contract.cohorts[name]) for name in self.cohorts)
        return "\n".join(
            [
                f"Train a model for the study: {contract.question}",
                f"  Purpose:  {contract.purpose or 'not stated'} (ethics: {contract.ethics_reference or 'not stated'})",
                f"  Predicts: {', and '.join(parts)}",
                f"  From:     {', '.join(map(contract.label, self.features))}",
                f"  People:   {people}",
                f"  Sites:    {', '.join(self.sites)}",
                "In every round of every run, each site sends what updates the model weights: its likelihood, with the",
                "gradient and curvature. It also sends its scores, baseline hazard and calibration, its rounded size,",
                "and each number's rounded median and spread. These are not masked, and the minimum cell does not",
                "cover them. The training code may be edited until the approval expires, and runs beside the rows.",
            ]
        )


def outcomes(contract: Contract) -> dict[str, Outcome]:
    """By the analysis that has it."""
    found = {}
    for name, method in contract.analyses.items():
        time, event, outcome = (getattr(method, part, None) for part in ("time", "event", "outcome"))
        if time and event:
            found[name] = Outcome(number=time, event=event)
        elif outcome:
            found[name] = Outcome(number=outcome) if isinstance(outcome, str) else Outcome(event=outcome)
    return found


def propose_training(
    contract: Contract,
    analysis: str | None = None,
    cohorts: Sequence[str] = (),
    features: Sequence[str] = (),
    sites: Sequence[str] = (),
) -> Training:
    """By default from every field that all the sites hold and that gives no outcome away."""
    contract.check_approved()
    known = outcomes(contract)
    if not known:
        raise UserError("This study has no outcome to predict. It needs a regression or a survival analysis.")
    if analysis is None and any(outcome != next(iter(known.values())) for outcome in known.values()):
        raise UserError(f"This study has several outcomes. Choose one's analysis with --outcome: {', '.join(known)}.")
    analysis = analysis or next(iter(known))
    for what, names, choices in (
        ("analysis with an outcome", [analysis], known),
        ("cohort", cohorts, contract.cohorts),
        ("field", features, contract.fields),
        ("site", sites, contract.adapters),
    ):
        if strange := [name for name in names if name not in choices]:
            raise UserError(f"The study has no {what} named '{strange[0]}'. It has: {', '.join(choices)}.")
    outcome, cohorts = known[analysis], list(dict.fromkeys(cohorts or contract.analyses[analysis].cohorts))
    if leaking := [name for name in features if _shares_a_source(contract, name, outcome.fields)]:
        raise UserError(f"'{leaking[0]}' is part of the outcome, so it cannot also predict it.")
    needed = {*outcome.fields, *features, *(name for it in cohorts for name in fields_of(contract.cohorts[it]))}
    able = [site for site in contract.adapters if needed <= contract.fields_at(site)]
    if not able or (unable := [site for site in sites if site not in able]):
        who = f"{unable[0]} does not hold" if able else "No site holds"
        raise UserError(f"{who} all of {', '.join(sorted(needed))}.")
    sites = list(dict.fromkeys(sites or able))
    telling = [name for it in known.values() if it == outcome or it.kind == "survival" for name in it.fields]
    shared = [name for name in contract.fields if all(name in contract.fields_at(site) for site in sites)]
    harmless = [name for name in shared if not _shares_a_source(contract, name, telling)]
    features = list(dict.fromkeys(features or harmless))
    if not features:
        raise UserError("Besides the outcome, no field of the study is held by all its sites. Choose with --site.")
    return Training(contract=contract, cohorts=cohorts, outcome=outcome, features=features, sites=sites)


def _shares_a_source(contract: Contract, name: str, others: Iterable[str]) -> bool:
    return not set(contract.sources_of([name])).isdisjoint(contract.sources_of(others))
