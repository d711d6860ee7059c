"""A study's conversation at the terminal. Prompts go to standard error, so that `--json` stays clean."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import typer

from biobank_agent.cli.output import emit, say, working
from biobank_agent.core.documents import parse_document
from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.core.home import home
from biobank_agent.core.text import inert
from biobank_agent.flare.engine import FederationEngine, FlareEngine, SimulatorEngine, engine_of
from biobank_agent.study import api
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.run_folder import Decision, RunFolder, State, Status
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.script import script_text
from biobank_agent.study.language.understood import as_understood
from biobank_agent.study.messages import Transport
from biobank_agent.study.model.contract import OpenQuestion, at_any_site
from biobank_agent.study.review import Review

Place = Path | FlareEngine
"""Where the sites are: a sites root for the embedded engine, or behind NVFlare."""


def place(sites_root: Path | None, admin_kit: Path | None, engine: str | None = None) -> Place:
    if admin_kit and not sites_root and engine != "embedded":
        return FederationEngine(admin_kit)
    if sites_root and not admin_kit:
        return SimulatorEngine(home("simulator"), sites_root) if engine == "nvflare" else sites_root
    raise typer.BadParameter("give --sites-root for sites on this machine, or --admin-kit for an NVFlare federation")


def connect(sites: Place, run: RunFolder | None = None) -> AbstractContextManager[Transport]:
    return nullcontext(api.connect(sites)) if isinstance(sites, Path) else sites.connect(run)


def create(sites: Place, path: Path) -> RunFolder:
    return RunFolder.create(path, sites) if isinstance(sites, Path) else sites.create(path)


@contextmanager
def new_study(sites: Place, path: Path) -> Iterator[Coordinator]:
    """The sites are reached first, so that a wrong address leaves no folder behind."""
    connection = connect(sites, RunFolder(path))
    run = create(sites, path)
    with connection as transport:
        yield Coordinator(run, transport, on_status=tell_of_waits)


def prompt(text: str) -> str | None:
    """None when there is nobody to ask."""
    print(inert(text), end=" ", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not sys.stdin.isatty():
        say("")
    return line.strip() if line else None


def confirm(yes: bool) -> None:
    if not yes and prompt("Type APPROVE to approve:") != "APPROVE":
        raise UserError("Not approved. To approve, type APPROVE or pass --yes.")


def parse_answers(pairs: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in pairs or []):
        raise UserError("Write each answer as QUESTION=CHOICE, with the ids that the review shows.")
    return {question: choice for question, _, choice in (pair.partition("=") for pair in pairs or [])}


def script(question: str, file: Path | None, variables: Path | None) -> str | None:
    if bool(question) == bool(file):
        raise typer.BadParameter("give either a question, or --file with a study script")
    return api.script_from(file, variables)


def brief(
    question: str,
    script: str | None,
    planner: str,
    consent: bool,
    purpose: str | None,
    ethics_reference: str | None,
    min_cell: int | None,
    guidance: list[str] | None,
    answers: list[str] | None,
    protected: bool,
    researcher: str = "researcher",
) -> Brief:
    if planner != "builtin" and not consent and sys.stdin.isatty():
        text = f"{planner} will be sent your question and each site's profile (no patient's row). Go on? [y/N]"
        consent = (prompt(text) or "").lower() in ("y", "yes")
    stated = {
        "question": question,
        "script": script,
        "planner": planner,
        "consent": consent,
        "purpose": purpose,
        "researcher": researcher,
        "protected": protected,
    }
    options = {"ethics_reference": ethics_reference, "min_cell": min_cell, "guidance": guidance or []}
    asked = parse_document({**stated, **options, "answers": parse_answers(answers)}, Brief, source="The request")
    asked.request()  # a fault in the script is told before any site is reached
    return asked


def conduct(brief: Brief, sites: Place, output: Path | None, yes: bool, as_json: bool) -> None:
    with new_study(sites, output or api.new_run_path()) as coordinator:
        coordinator.run.submit_brief(brief)
        see_through(coordinator, brief.researcher, yes)
        show_outcome(coordinator.run, as_json)


def see_through(coordinator: Coordinator, by: str, yes: bool) -> None:
    """Drive a study to its end, putting each review to the researcher."""
    run = coordinator.run
    while True:
        with working("Working with the sites"):
            status = coordinator.drive(until=[State.WAITING_FOR_APPROVAL])
        if status.state is not State.WAITING_FOR_APPROVAL:
            return api.require_completed(status)
        review = run.review()
        say(review.script_as_text() if review.questions else review.as_text())
        decision = _decision(review, by, yes)
        if decision is None:
            reasons = " ".join(review.blockers) or "It was not approved."
            if review.questions:
                say("\n".join(_with_choices(review.questions)))
                reasons = "Answer the questions above with --answer."
            raise UserError(
                f"Nothing was run. {reasons} The study waits in {run.path} for `biobank-agent approve-run`."
            )
        run.submit_decision(decision)


def _decision(review: Review, by: str, yes: bool) -> Decision | None:
    if review.questions:
        answers: dict[str, str] = {}
        for question in review.questions:
            alike = [other.id for other in review.questions if other.id not in answers and _alike(question, other)]
            if question.id in answers:
                continue
            if (chosen := _choose(question, alike)) is None:
                return None
            answers |= chosen
        return Decision.stated(review, "revise", by, answers=answers)
    if yes:
        return Decision.approving(review, by) if review.approvable else None
    while True:
        typed = prompt(f"Type {'APPROVE, ' * review.approvable}REVISE or REJECT:")
        if typed == "APPROVE" and review.approvable:
            return Decision.approving(review, by)
        if typed is None or typed.upper() == "REJECT":
            return None if typed is None else Decision.stated(review, "reject", by)
        if typed.upper() == "REVISE" and ((guidance := prompt("What should change?")) or review.revision_points):
            return Decision.stated(review, "revise", by, reason=guidance or "")
        if typed.split()[1:]:
            return Decision.stated(review, "revise", by, reason=typed)


def _alike(question: OpenQuestion, other: OpenQuestion) -> bool:
    """The same question, at any site."""
    return (at_any_site(question.id), question.choices) == (at_any_site(other.id), other.choices)


def _choose(question: OpenQuestion, alike: list[str]) -> dict[str, str] | None:
    say("\n".join([question.text, *(f"  {at}. {choice.label}" for at, choice in enumerate(question.choices, 1))]))
    numbered = {str(at): choice.id for at, choice in enumerate(question.choices, 1)}
    hint = f", with a * after it if that holds at all {len(alike)} sites" * (len(alike) > 1)
    while (typed := prompt(f"Choose 1 to {len(numbered)}{hint}:")) is not None:
        if choice := numbered.get(typed.rstrip("* ")):
            return dict.fromkeys(alike if typed.endswith("*") else [question.id], choice)
    return None


def _with_choices(questions: list[OpenQuestion]) -> Iterator[str]:
    """A question that several sites raise is put once."""
    for question in questions:
        alike = [other for other in questions if _alike(question, other)]
        if alike[0] is question:
            id = at_any_site(question.id) if alike[1:] else question.id
            sites = ", ".join(other.id.split(".")[1] for other in alike[1:])
            again = f" The same goes for {sites}; write a site in place of * to answer for it alone." * bool(sites)
            options = (f"  --answer {shlex.quote(f'{id}={choice.id}')}  {choice.label}" for choice in question.choices)
            yield "\n".join([question.text + again, *options])


def decide_waiting(
    run: RunFolder, decision: str, by: str, reason: str, answers: dict[str, str], script: str | None, yes: bool
) -> None:
    review = run.awaited_review()
    say(review.as_text())
    if decision == "approve" and review.approvable:
        confirm(yes)
    approving = decision == "approve"
    run.submit_decision(
        Decision.approving(review, by)
        if approving
        else Decision.stated(review, decision, by, reason=reason, answers=answers, script=script)
    )


def place_of(run: RunFolder) -> Place | None:
    root = run.status().sites_root
    return Path(root) if root else engine_of(run)


def take_up(run: RunFolder) -> None:
    """Act on a decision here, if the study's own process has gone."""
    if not run.is_driven() and (sites := place_of(run)):
        with connect(sites, run) as transport:
            status = Coordinator(run, transport, on_status=tell_of_waits).drive(until=[State.WAITING_FOR_APPROVAL])
        if status.state is State.WAITING_FOR_APPROVAL:
            say(run.review().as_text())
        elif status.state is not State.REJECTED:
            api.require_completed(status)


def resume(run: RunFolder, by: str, yes: bool) -> None:
    if (status := run.status()).state.is_final:
        return api.require_completed(status)
    if run.is_driven():
        raise BusyError(f"Another process is running the study in {run.path}.")
    if (sites := place_of(run)) is None:
        raise UserError(f"{run.path} does not say where its sites are. Start the study again.")
    with connect(sites, run) as transport:
        see_through(Coordinator(run, transport, on_status=tell_of_waits), by, yes)


def tell_of_waits(status: Status) -> None:
    for whom, words in (("steward", "the steward of"), ("another study", "another study at")):
        if sites := [site for site, awaited in status.waiting_for.items() if awaited == whom]:
            say(f"Waiting for {words} {', '.join(sites)}.")


def show_outcome(run: RunFolder, as_json: bool) -> None:
    status = run.status()
    outcome: dict[str, Any] = {"state": status.state, "run": str(run.path)}
    if status.state is not State.COMPLETED:
        unread = status.state is State.WAITING_FOR_APPROVAL and run.decision()
        standing = "The study's own process will act on it." if unread else f"The study is {status.state}."
        return emit(as_json, outcome, f"The decision is recorded. {standing}")
    results, report = run.results(), run.path / "report.html"
    sizes = [
        f"{name}: {'withheld' if size.n is None else f'{size.n:,} people'}" for name, size in results.cohorts.items()
    ]
    emit(
        as_json,
        outcome | {"report": str(report)} | dict(results),
        "\n".join([*sizes, f"The results are {results.mode or 'as first released'}.", f"Report: {report}"]),
    )


def plan_summary(contract: Contract, path: Path) -> str:
    request = as_understood(contract)
    understood = Request(define=request.define, where=request.where, analyses=request.analyses)
    lines = [script_text(understood, version=False).rstrip()] if request.analyses else []
    lines += [f"Unavailable: {gap.concept}. {gap.reason}" for gap in contract.unavailable]
    lines += [f"Not understood: {words}" for words in contract.not_understood]
    lines += [f"Open question: {text}" for text in _with_choices(contract.questions)]
    return "\n".join([*lines, f"Proposal: {path}"])
