"""From a submitted form to the typed question or decision that goes into a run folder."""

from collections.abc import Sequence
from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.changes import changes_between
from biobank_agent.study.console.progress import badge
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.run_folder import Decision, RunFolder, State
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.script import MAX_SCRIPT_CHARACTERS, is_script, parse_script, script_text
from biobank_agent.study.model.contract import MAX_QUESTION
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.compile import compile_request, settings_of
from biobank_agent.study.review import Review
from biobank_agent.web.forms import Form


def brief_from(form: Form, planners: Sequence[str]) -> Brief:
    question = form.text(
        "question", "The question", MAX_SCRIPT_CHARACTERS if is_script(form.text("question")) else MAX_QUESTION
    )
    if not question:
        raise UserError("Write your question first.")
    if not form.choice("consent"):
        raise UserError("Tick the consent box: planning with the sites needs your consent.")
    planner = form.choice("planner") or planners[0]
    if planner not in planners:
        raise UserError(f"This console plans with {' or '.join(planners)}.")
    if is_script(question) and not (request := parse_script(question)).question:
        question = with_title(request)
    return Brief(question=question, researcher=name_from(form), planner=planner, consent=True, **settings_from(form))


def with_title(request: Request) -> str:
    """Its script. Without a question, its calls are the title by which the study is listed."""
    return script_text(request.changed(question=settings_of(request)["question"]))


def without_title(request: Request) -> Request:
    """To be edited. A title that is only its calls is left out, and `with_title` makes it again."""
    untitled = request.changed(question="")
    return untitled if request.question == settings_of(untitled)["question"] else request


def check_script(request: Request, profiles: Sequence[Profile]) -> None:
    """Raises its fault while what was typed is still on the page. Without profiles, the coordinator finds it."""
    if profiles:
        compile_request(request, profiles)


def name_from(form: Form) -> str:
    if not (name := form.text("by", "Your name", 200)):
        raise UserError("Give your name. It is recorded with your question and your decisions.")
    return name


def settings_from(form: Form) -> dict[str, Any]:
    min_cell = form.text("min_cell", "The minimum cell", 10)
    if min_cell and not (min_cell.isdecimal() and 3 <= int(min_cell) <= 1000):
        raise UserError("The minimum cell is a whole number from 3 to 1000.")
    return {
        "purpose": form.text("purpose", "The purpose", 2000) or None,
        "ethics_reference": form.text("ethics_reference", "The ethics reference", 200) or None,
        "min_cell": int(min_cell) if min_cell else None,
    }


def shown_attempt(run: RunFolder, form: Form) -> tuple[int, Review]:
    """The proposal that the person was looking at, which need not be the latest."""
    attempt = form.text("attempt", "The proposal's number", 6)
    if attempt.isdecimal() and int(attempt) and (run.attempt(int(attempt)) / "review.json").exists():
        review = run.review(int(attempt))
        if review.digest == form.choice("review"):
            return int(attempt), review
    raise UserError("That page does not match this study's proposal. Reload it, and decide again.")


def decision_from(form: Form, review: Review) -> Decision:
    kind, guidance = form.choice("decision"), form.text("guidance", "The guidance", MAX_QUESTION)
    if kind == "approve":
        if guidance:
            raise UserError("You wrote guidance, which an approval would ignore. Send it as a revision, or clear it.")
        return Decision.approving(review, name_from(form))
    if kind == "reject":
        return stated(form, review, kind, reason=form.text("reason", "The reason", MAX_QUESTION))
    chosen = {question.id: form.choice(f"answer.{at}") for at, question in enumerate(review.questions)}
    return stated(form, review, kind, reason=guidance, answers={id: it for id, it in chosen.items() if it})


def stated(form: Form, review: Review, kind: str, **details: Any) -> Decision:
    return Decision.stated(review, kind, name_from(form), **details)


def submit(run: RunFolder, attempt: int, decision: Decision) -> None:
    """Sending one decision twice is the same as sending it once."""
    try:
        # Two proposals can be alike, digest and all, so the number is checked too.
        if attempt != run.status().attempt:
            raise UserError("")
        run.submit_decision(decision)
    except UserError as refusal:
        earlier = run.decision(attempt)
        if earlier is None or earlier.model_dump(exclude={"approval"}) != decision.model_dump(exclude={"approval"}):
            raise UserError(_why_too_late(run, attempt, earlier) or str(refusal)) from None


def _why_too_late(run: RunFolder, attempt: int, earlier: Decision | None) -> str | None:
    status = run.status()
    if earlier is None:
        is_open = status.state is State.WAITING_FOR_APPROVAL
        return (
            None if is_open else f"Nothing was recorded. The study is {badge(status.state)[0].lower()}. {status.detail}"
        )
    did = {"approve": "approved", "reject": "rejected", "revise": "revised"}[earlier.decision]
    said = f"Nothing was recorded: {earlier.by} has already {did} this proposal."
    if status.attempt > attempt and (run.attempt(status.attempt) / "review.json").exists():
        names = run.review(attempt).sites | run.review(status.attempt).sites
        changes = changes_between(run.proposal(attempt), run.proposal(status.attempt), names)
        return "\n• ".join([f"{said} Read proposal {status.attempt}, and decide on that. What changed:", *changes])
    return f"{said} Reload to see where the study stands."
