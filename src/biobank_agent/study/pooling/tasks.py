"""Coroutines that await pooled totals, and the scheduler that batches their requests into rounds.

Every site runs the same coroutines on its own rows. They branch only on pooled answers, so all
sites make the same requests in the same order. A request's *label* says what is being summed.
"""

from collections import deque
from collections.abc import Coroutine, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.model.results import Withheld

T = TypeVar("T")
K = TypeVar("K")
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Request:
    """This site's part of a total. With `thresholds`, the answer is only whether each total is below its own."""

    label: str
    values: Integers | Numbers
    thresholds: Integers | None = None

    def __await__(self) -> Generator["Request", Any, Any]:
        return (yield self)


async def sum_counts(label: str, counts: ArrayLike) -> Integers:
    own = np.asarray(counts, np.int64)
    total: Integers = await Request(label, own.ravel())
    return total.reshape(own.shape)


async def sum_reals(label: str, values: ArrayLike) -> Numbers:
    own = np.asarray(values, np.float64)
    total: Numbers = await Request(label, own.ravel())
    return total.reshape(own.shape)


async def are_small(label: str, counts: Integers, thresholds: Integers) -> Mask:
    small: Mask = await Request(label, counts.ravel(), thresholds.ravel())
    return small.reshape(counts.shape)


class Task(Generic[T]):
    """A coroutine that starts when it is first awaited. Any number of others can await its outcome."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self.coroutine = coroutine
        self.started = False
        self.done = False
        self.outcome: Any = None
        self.withheld: Withheld | None = None
        self.awaited_by: list[Task[Any]] = []
        self.awaiting = 0

    def __await__(self) -> Generator[Any, Any, T]:
        yield [self]
        return self.result()

    def result(self) -> T:
        if self.withheld:
            raise self.withheld
        outcome: T = self.outcome
        return outcome


@dataclass(frozen=True)
class _AllDone:
    tasks: list[Task[Any]]

    def __await__(self) -> Generator[Any, Any, None]:
        yield self.tasks


async def gather(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run coroutines side by side, so that they share rounds."""
    tasks = [Task(coroutine) for coroutine in coroutines]
    await _AllDone(tasks)
    return [task.result() for task in tasks]


async def gather_by_key(coroutines: Mapping[K, Coroutine[Any, Any, T]]) -> dict[K, T]:
    return dict(zip(coroutines, await gather(coroutines.values()), strict=True))


async def both(first: Coroutine[Any, Any, T], second: Coroutine[Any, Any, K]) -> tuple[T, K]:
    one, other = Task(first), Task(second)
    await _AllDone([one, other])
    return one.result(), other.result()


async def attempt(coroutine: Coroutine[Any, Any, T]) -> T | Withheld:
    try:
        return await coroutine
    except Withheld as reason:
        return reason


class Scheduler(Generic[T]):
    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self.main = Task(coroutine)
        self._ready: deque[tuple[Task[Any], Any]] = deque([(self.main, None)])
        self._asking: list[Task[Any]] = []

    def advance(self, answers: Sequence[Any] = ()) -> list[Request]:
        """Hand out the last requests' answers, and run until all tasks wait again. Empty at the end."""
        self._ready.extend(zip(self._asking, answers, strict=True))
        self._asking = []
        requests = []
        while self._ready:
            task, answer = self._ready.popleft()
            try:
                with np.errstate(all="ignore"):  # what cannot be computed becomes null
                    awaited = task.coroutine.send(answer)
            except StopIteration as finished:
                task.outcome = finished.value
                self._finish(task)
            except Withheld as reason:
                task.withheld = reason
                self._finish(task)
            else:
                if isinstance(awaited, Request):
                    requests.append(awaited)
                    self._asking.append(task)
                else:
                    self._suspend(task, awaited)
        return requests

    def _suspend(self, task: Task[Any], awaited: list[Task[Any]]) -> None:
        for other in awaited:
            if not other.done:
                other.awaited_by.append(task)
                task.awaiting += 1
            if not other.started:
                other.started = True
                self._ready.append((other, None))
        if not task.awaiting:
            self._ready.append((task, None))

    def _finish(self, task: Task[Any]) -> None:
        task.done = True
        for waiting in task.awaited_by:
            waiting.awaiting -= 1
            if not waiting.awaiting:
                self._ready.append((waiting, None))


def run_alone(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run an analysis on this site's rows only, so that every total is the site's own."""
    scheduler = Scheduler(coroutine)
    answers: list[Any] = []
    while requests := scheduler.advance(answers):
        answers = []
        for request in requests:
            if request.thresholds is None:
                answers.append(request.values.copy())
            else:
                answers.append(request.values < request.thresholds)
    return scheduler.main.result()
