"""Coordinator code is written as generators that yield requests and are sent the answers, so rounds can be shared."""

from collections.abc import Generator, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from biobank_agent.study.privacy.requests import Request

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Steps = Generator[list[Request], list[Any], T]
"""Yielding no request waits for a round."""


class Withheld(Exception):
    """Numbers cannot be given. The message is the plain reason that the report shows in their place."""


def ask(request: Request) -> Steps[Any]:
    (answer,) = yield [request]
    return answer


def together(tasks: Iterable[Steps[T]]) -> Steps[list[T]]:
    """Run tasks side by side, with the requests of all in each round."""
    running = dict(enumerate(tasks))
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for index, task in list(running.items()):
            try:
                asked[index] = task.send(answers[index])
            except StopIteration as finished:
                results[index] = finished.value
                del running[index]
        if not running:
            return [results[index] for index in range(len(results))]
        replies = iter((yield [request for requests in asked.values() for request in requests]))
        answers = {index: [next(replies) for _ in requests] for index, requests in asked.items()}


def each(tasks: Mapping[K, Steps[T]]) -> Steps[dict[K, T]]:
    return dict(zip(tasks, (yield from together(tasks.values())), strict=True))


def attempt(task: Steps[T]) -> Steps[T | Withheld]:
    try:
        return (yield from task)
    except Withheld as reason:
        return reason
