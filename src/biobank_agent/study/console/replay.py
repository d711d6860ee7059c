"""A finished study's own events, played again with its waits shortened."""

from dataclasses import dataclass
from itertools import groupby

from biobank_agent.study.console.progress import Progress
from biobank_agent.study.coordinator.events import Event
from biobank_agent.study.coordinator.run_folder import RunFolder, State

_WORK_MILLISECONDS, _READING_MILLISECONDS = 550, 4000


@dataclass(frozen=True)
class Frame:
    number: int
    count: int
    progress: Progress
    seconds_in: float
    """When this really happened."""

    @property
    def milliseconds(self) -> int:
        return _WORK_MILLISECONDS if self.progress.view == "working" else _READING_MILLISECONDS


def frame(run: RunFolder, number: int) -> Frame:
    events, final = run.events(), run.status()
    ends = _frame_ends(events)
    number = min(max(number, 1), len(ends))
    shown = events[: ends[number - 1]]
    states = [State(event.code) for event in shown if event.code in State.__members__] or [State.STARTING]
    state, attempt = states[-1], 1 + states[:-1].count(State.REVISE)
    status = final if number == len(ends) else final.model_copy(update={"state": state, "attempt": attempt})
    awaits_person = number == 1 or state is State.WAITING_FOR_APPROVAL
    progress = Progress.at(run.path.name, status, run.participants(), shown, awaits_person)
    return Frame(
        number, len(ends), progress, (shown[-1].timestamp - shown[0].timestamp).total_seconds() if shown else 0
    )


def _frame_ends(events: list[Event]) -> list[int]:
    """The first frame is the question. After it, sites that do the same thing share a frame."""
    begun = next((at for at, it in enumerate(events) if it.phase not in ("start", "connection", "question")), 0)
    runs = groupby(range(begun, len(events)), lambda at: events[at].code)
    return [begun, *(max(positions) + 1 for _, positions in runs)]
