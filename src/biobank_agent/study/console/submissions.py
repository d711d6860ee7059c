"""From a submitted form to the typed question or decision that goes into a run folder."""

from collections.abc import Sequence
from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.changes import changes_between
from biobank_agent.study.console.progress import badge
from biobank_agent.study.console.review_layout import sorted_changes
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.run_folder import Decision, RunFolder, State
from biobank_agent.study.model.contract import MAX_QUESTION
from biobank_agent.study.review import Review
from biobank_agent.web.forms import Form


def brief_from(form: Form, planners: Sequence[str]) -> Brief:
    question = form.text("question", "The question", MAX_QUESTION)
    if not question:
        raise UserError("Write your question first.")
    if not form.choice("consent"):
        raise UserError("Tick the consent box: planning with the sites needs your consent.")
    planner = form.choice("planner") or planners[0]
    if planner not in planners:
        raise UserError(f"This console plans with {' or '.join(planners)}.")
    return Brief(
        question=question,
        researcher=name_from(form),
        planner=planner,
        consent=True,
        purpose=form.text("purpose", "The purpose", 2000) or None,
        ethics_reference=form.text("ethics_reference", "The ethics reference", 200) or None,
        min_cell=min_cell_from(form),
    )


def name_from(form: Form) -> str:
    if not (name := form.text("by", "Your name", 200)):
        raise UserError("Give your name. It is recorded with your question and your decisions.")
    return name


def min_cell_from(form: Form) -> int | None:
    typed = form.text("min_cell", "The minimum cell", 10)
    if typed and not (typed.isdecimal() and 3 <= int(typed) <= 1000):
        raise UserError("The minimum cell is a whole number from 3 to 1000.")
    return int(typed) if typed else None


def plan_to_reuse(earlier: RunFolder, brief: Brief) -> Contract:
    """An earlier study's contract as a new proposal. Its approval does not carry over."""
    contract = earlier.contract()
    if brief.question != contract.question.strip():
        raise UserError("You changed the question, so the earlier plan does not answer it. Untick 'Reuse its plan'.")
    privacy = contract.privacy.model_copy(update={"min_cell": brief.min_cell or contract.privacy.min_cell})
    fresh: dict[str, Any] = {"status": "proposed", "approval": None, "tool_versions": {}, "privacy": privacy}
    return contract.model_copy(update=fresh | brief.model_dump(include={"purpose", "ethics_reference"}))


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
        if earlier is None or _meaning(earlier) != _meaning(decision):
            raise UserError(_why_too_late(run, attempt, earlier) or str(refusal)) from None


def _meaning(decision: Decision) -> tuple[object, ...]:
    return decision.model_dump(exclude={"approval", "edited"}), decision.edited and decision.edited.digest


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
        changes, _ = sorted_changes(changes_between(run.proposal(attempt), run.proposal(status.attempt)))
        return "\n• ".join([f"{said} Read proposal {status.attempt}, and decide on that. What changed:", *changes])
    return f"{said} Reload to see where the study stands."
