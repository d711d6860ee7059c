"""The coordinator's end of a transport: typed messages out, typed answers back."""

from collections.abc import Iterable
from itertools import count
from typing import TypeVar

from pydantic import ValidationError

from biobank_agent.core.approvals import own_key
from biobank_agent.core.errors import UserError
from biobank_agent.study.messages import Answer, Body, Findings, Progress, Refused, Released, Reply, Task, Transport
from biobank_agent.study.pooling.keys import KeyPair, unseal

A = TypeVar("A", bound=Answer)


class Link:
    def __init__(self, transport: Transport, progress: Progress = lambda site, code: None) -> None:
        self.sites = list(transport.sites)
        self._transport, self._progress = transport, progress
        self._session, researcher = KeyPair(), own_key()
        self.session = self._session.public
        self._credential = {
            "session": self.session,
            "researcher": researcher.public,
            "signature": researcher.sign("session", self.session),
        }
        self._sequence = count()

    def unsealed(self, released: Released) -> Findings:
        key = self._session.shared_with(released.public, b"findings")
        return Findings.model_validate_json(unseal(key, released.sealed_findings))

    def send(self, body: Body, sites: Iterable[str]) -> dict[str, Answer]:
        sites = sorted(sites)
        if absent := [site for site in sites if site not in self.sites]:
            raise UserError(
                f"The contract names the site '{absent[0]}', but the sites here are {', '.join(self.sites)}. "
                "Correct 'adapters' or the sites root."
            )
        task = Task(**self._credential, sequence=next(self._sequence), body=body)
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
