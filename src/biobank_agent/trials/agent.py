"""The research agent's three requests, as JSON in and JSON out."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from biobank_agent.core.documents import Model, parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.llm import ModelError
from biobank_agent.trials import api
from biobank_agent.trials.addresses import Resolver, resolve
from biobank_agent.trials.models import BOUNDARY, LanguageModel

_ERRORS = {api.NotFound: "not_found", api.Unavailable: "unavailable", ModelError: "model_failed"}


class _Pipeline(Model):
    type: Literal["pipeline"]
    condition: str
    outcome_keywords: list[str] = []
    statuses: list[str] = []
    phases: list[str] = []
    place: str = ""
    limit: int = 10


class _TrialCriteria(Model):
    type: Literal["trial_criteria"]
    nct_id: str


class _WebPage(Model):
    type: Literal["web_page"]
    url: str


class _Envelope(Model):
    request: Annotated[_Pipeline | _TrialCriteria | _WebPage, Field(discriminator="type")]


@dataclass(frozen=True)
class Agent:
    session: api.Session
    model: LanguageModel | None = None
    demo_seed_fake: bool = False
    with_mechanism: bool = True
    allow_hosts: Collection[str] = ()
    resolver: Resolver = resolve

    def answer(self, prompt: str) -> dict[str, Any]:
        try:
            plain = json.loads(prompt)
        except (ValueError, RecursionError):
            return failure("bad_request", 'Send JSON, such as {"type": "pipeline", "condition": "asthma"}.')
        try:
            request = parse_document({"request": plain}, _Envelope, source="The request").request
            return {"type": request.type, **self._result(request).model_dump(mode="json"), "boundary": BOUNDARY}
        except UserError as error:
            return failure(
                next((name for kind, name in _ERRORS.items() if isinstance(error, kind)), "bad_request"), error
            )

    def _result(self, request: _Pipeline | _TrialCriteria | _WebPage) -> Model:
        if isinstance(request, _TrialCriteria):
            return api.criteria(request.nct_id, model=self.model, session=self.session)
        if isinstance(request, _WebPage):
            hosts, resolver = self.allow_hosts, self.resolver
            return api.page(request.url, model=self.model, allow_hosts=hosts, resolver=resolver, session=self.session)
        return api.search(
            request.condition,
            request.outcome_keywords,
            **request.model_dump(include={"statuses", "phases", "place", "limit"}),
            model=self.model if self.with_mechanism else None,
            seed_fake=self.demo_seed_fake,
            session=self.session,
        )


def failure(error: str, detail: object) -> dict[str, Any]:
    return {"type": "error", "error": error, "detail": str(detail)}
