"""Where a study stands, worked out from its status and progress codes. Pages and `/api/study` show this."""

from typing import Literal, Self

from biobank_agent.core.documents import Model
from biobank_agent.study.coordinator.events import SERVER_CODES, Event
from biobank_agent.study.coordinator.run_folder import RunFolder, State, Status
from biobank_agent.study.model.contract import MAX_QUESTION

View = Literal["question", "working", "review", "report", "ended"]
STEPS = ("Question", "Plan", "Review", "Run", "Report")
_STEP_OF_PHASE = {"question": 0, "start": 1, "discovery": 1, "planning": 1, "approval": 2, "analysis": 3, "report": 4}
_BADGES = {
    State.WAITING_FOR_QUESTION: ("Needs a question", "warn"),
    State.WAITING_FOR_APPROVAL: ("Needs your decision", "warn"),
    State.COMPLETED: ("Completed", "good"),
    State.FAILED: ("Failed", "bad"),
    State.REJECTED: ("Rejected", "neutral"),
    State.EXPIRED: ("Expired", "neutral"),
    State.ABORTED: ("Stopped", "neutral"),
}


class SiteProgress(Model):
    site: str
    connected: bool
    working: bool
    waiting: bool
    arrow: Literal["dispatch", "return"] | None
    message: str


class ServerProgress(Model):
    planning: bool
    message: str


class Progress(Model):
    schema_version: Literal[1] = 1
    id: str
    state: State
    attempt: int
    question: str
    detail: str
    view: View
    step: int
    """A position in STEPS."""
    server: ServerProgress
    sites: list[SiteProgress]
    participants: list[str]
    connected: int
    events: list[Event]

    @property
    def stage(self) -> str:
        """Changes when the page, and not just its graph, is out of date."""
        return f"{self.view}-{self.attempt}"

    @classmethod
    def of(cls, run: RunFolder) -> Self:
        status = run.status()
        attempt = run.attempt(status.attempt)
        if not status.question and (brief := run.brief()):
            status = status.model_copy(update={"question": brief.question[:MAX_QUESTION]})
        if status.state is State.WAITING_FOR_APPROVAL:
            awaits_person = not (attempt / "decision.json").exists()
        else:
            is_new = status.state in (State.STARTING, State.WAITING_FOR_QUESTION)
            awaits_person = is_new and not (status.question or (attempt / "given.json").exists())
        return cls.at(run.path.name, status, run.participants(), run.events(), awaits_person)

    @classmethod
    def at(cls, id: str, status: Status, participants: list[str], events: list[Event], awaits_person: bool) -> Self:
        state = status.state
        own = [event for event in events if event.actor == "server" and event.phase != "end"]
        is_reporting = state is State.DISPATCHING_ANALYSIS and own and own[-1].code == "reporting"
        phase, _, message = SERVER_CODES["reporting" if is_reporting else state]
        if phase == "end":
            phase = own[-1].phase if own else "start"
        view = _view(state, awaits_person)
        sites = _sites(participants, events, view == "working", status.waiting_for)
        return cls(
            id=id,
            state=state,
            attempt=status.attempt,
            question=status.question,
            detail=status.detail,
            view=view,
            step=0 if view == "question" else _STEP_OF_PHASE[phase],
            server=ServerProgress(planning=state is State.PLANNING, message=message),
            sites=sites,
            participants=participants,
            connected=sum(site.connected for site in sites),
            events=events,
        )


def badge(state: State) -> tuple[str, str]:
    """A state in a few words, and its colour."""
    return _BADGES.get(state, ("In progress", "info"))


def _view(state: State, awaits_person: bool) -> View:
    if state.is_final:
        return "report" if state is State.COMPLETED else "ended"
    if awaits_person:
        return "review" if state is State.WAITING_FOR_APPROVAL else "question"
    return "working"


def _sites(participants: list[str], events: list[Event], busy: bool, waiting: dict[str, str]) -> list[SiteProgress]:
    latest = {event.site: event for event in events}
    # A site's reply is shown in flight until a person has had a say since.
    last_pause = max((at for at, it in enumerate(events) if it.actor == "server" and it.status == "waiting"), default=0)
    recent = {event.site for event in events[last_pause:] if event.phase != "connection"} if busy else set()

    def site_progress(site: str) -> SiteProgress:
        event = latest.get(site)
        status = event.status if event and site in recent else None
        connected = event is not None and event.code != "disconnected"
        message = event.message if event and status else "Connected" if connected else "Not connected"
        if waiting.get(site, "steward") != "steward":
            status, message = "waiting", "Waiting for another study to finish"
        return SiteProgress(
            site=site,
            connected=connected,
            working=status == "started",
            waiting=status == "waiting",
            arrow="dispatch" if status == "started" else "return" if status == "finished" else None,
            message=message,
        )

    return [site_progress(site) for site in participants]
