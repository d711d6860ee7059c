"""The coordinator's end of a transport: typed messages out, typed answers back."""

import secrets
from collections.abc import Iterable
from itertools import count
from typing import TypeVar

from pydantic import ValidationError

from biobank_agent.core.approvals import own_key
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.study.messages import Answer, Body, Progress, Refused, Reply, Task, Transport

A = TypeVar("A", bound=Answer)


class Credential(Model):
    """A researcher's signature over one session. It lets a coordinator on another machine ask in their name."""

    session: str
    researcher: str
    signature: str

    @classmethod
    def own(cls) -> "Credential":
        key, session = own_key(), secrets.token_hex(16)
        return cls(session=session, researcher=key.public, signature=key.sign("session", session))


class Link:
    def __init__(
        self, transport: Transport, progress: Progress = lambda site, code: None, credential: Credential | None = None
    ) -> None:
        self.sites = list(transport.sites)
        self._transport, self._progress = transport, progress
        self._credential = credential or Credential.own()
        self._sequence = count()

    def send(self, body: Body, sites: Iterable[str]) -> dict[str, Answer]:
        sites = sorted(sites)
        if absent := [site for site in sites if site not in self.sites]:
            raise UserError(
                f"The contract names the site '{absent[0]}', but the sites here are {', '.join(self.sites)}. "
                "Correct 'adapters' or the sites root."
            )
        task = Task(**self._credential.model_dump(), sequence=next(self._sequence), body=body)
        replies = self._transport.exchange(task.model_dump_json().encode(), sites, self._progress)
        return {site: _parse(site, replies.get(site)) for site in sites}

    def ask(self, body: Body, sites: Iterable[str], expected: type[A]) -> dict[str, A]:
        return expect(self.send(body, sites), expected)


def expect(answers: dict[str, Answer], expected: type[A]) -> dict[str, A]:
    for site, answer in answers.items():
        if isinstance(answer, Refused):
            raise UserError(f"Site {site} {'refuses' if answer.by_policy else 'stopped'}. {answer.reason}")
        if not isinstance(answer, expected):
            raise UserError(f"Site {site} sent the wrong kind of answer.")
    return {site: answer for site, answer in answers.items() if isinstance(answer, expected)}


def _parse(site: str, reply: bytes | None) -> Answer:
    if reply is None:
        raise UserError(f"No answer came from {site}.")
    try:
        return Reply.model_validate_json(reply).body
    except ValidationError:
        raise UserError(f"Site {site} sent a malformed answer. Check that it runs the same version.") from None
