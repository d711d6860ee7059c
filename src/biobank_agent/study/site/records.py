"""A site's record of the studies asked of it, and of its steward's decisions."""

import json
from base64 import b64decode
from datetime import timedelta
from typing import Any, Literal

import numpy as np
from pydantic import AwareDatetime

from biobank_agent.core.approvals import Approval
from biobank_agent.core.documents import Model, now
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure import near_copies
from biobank_agent.study.disclosure.near_copies import Question
from biobank_agent.study.model.results import Results, SiteSummary
from biobank_agent.study.site.policy import Policy
from biobank_agent.study.site.store import Store


class StudyRecord(Model):
    """One approval's way through the site."""

    release: str
    site: str
    digest: str
    researcher: str
    by: str
    question: str
    at: AwareDatetime
    state: Literal["pending", "allowed", "rejected", "begun", "finished"]
    steward_approved: bool = False
    protected: bool = False
    signs: list[str] = []
    """Why it looks crafted."""
    reason: str = ""
    epsilon: float = 0
    data: str = ""
    """The fingerprint of the site's files when the release began."""

    @property
    def has_begun(self) -> bool:
        return self.state in ("begun", "finished")


class Records:
    def __init__(self, store: Store) -> None:
        self.store = store

    def study(self, release: str) -> StudyRecord | None:
        stored = self.store.get("study", release)
        return StudyRecord.model_validate_json(stored) if stored else None

    def studies(self) -> list[StudyRecord]:
        return [StudyRecord.model_validate_json(stored) for stored in self.store.all("study").values()]

    def add(self, site: str, approval: Approval, question: str, *, needs_steward: bool) -> StudyRecord:
        return self.save(
            StudyRecord(
                release=approval.release,
                site=site,
                digest=approval.digest,
                researcher=approval.key,
                by=approval.by,
                question=question,
                at=now(),
                state="pending" if needs_steward else "allowed",
            )
        )

    def save(self, record: StudyRecord, **changes: Any) -> StudyRecord:
        record = record.model_copy(update=changes)
        self.store.put("study", record.release, record.model_dump_json().encode())
        self.store.commit()
        return record

    def keep_contract(self, contract: Contract) -> None:
        self.store.put_json("contract", contract.digest, contract.as_document())

    def contract(self, digest: str) -> Contract:
        return Contract.model_validate(self.store.get_json("contract", digest))

    def trusted_sources(self) -> list[str]:
        return [digest for digest, trusted in self.store.all("trusted source").items() if json.loads(trusted)]

    def keep_findings(self, release: str, results: Results, summary: SiteSummary) -> None:
        self.store.put("results", release, results.model_dump_json().encode())
        self.store.put("summary", release, summary.model_dump_json().encode())
        self.store.commit()

    def findings(self, release: str) -> tuple[Results, SiteSummary] | None:
        results, summary = self.store.get("results", release), self.store.get("summary", release)
        if not (results and summary):
            return None
        return Results.model_validate_json(results), SiteSummary.model_validate_json(summary)

    def keep_questions(self, record: StudyRecord, questions: list[Question]) -> None:
        asked = {"at": now().timestamp(), "questions": [question.model_dump() for question in questions]}
        self.store.put_json(f"questions {record.researcher}", record.release, asked)

    def recent_questions(self, researcher: str) -> list[Question]:
        since = (now() - timedelta(days=near_copies.DAYS)).timestamp()
        studies = map(json.loads, self.store.all(f"questions {researcher}").values())
        return [Question(**question) for study in studies if study["at"] > since for question in study["questions"]]

    def budget_objections(self, policy: Policy, release: str | None, researcher: str, epsilon: float) -> list[str]:
        limit = policy.studies_per_researcher
        if limit is None and not epsilon:
            return []
        others = [study for study in self.studies() if study.release != release and study.has_begun]
        found = []
        if limit is not None and sum(study.researcher == researcher for study in others) >= limit:
            found.append(f"You have used your budget of {limit} studies there.")
        left = policy.epsilon_budget - sum(study.epsilon for study in others)
        if epsilon and epsilon > left + 1e-9:
            found.append(f"The study needs ε = {epsilon:g}, and {max(left, 0):g} of its privacy budget is left.")
        return found

    def answered_requests(self, release: str) -> list[list[dict[str, Any]]]:
        """Round by round, from a ledger of version 1, in whose time a coordinator asked sites for their sums."""
        rounds = []
        for stored in self.store.all(f"rounds {release}").values():
            rounds.append([{"asked": asked, "answer": _decoded(answer)} for asked, answer in json.loads(stored)])
        return rounds


def _decoded(answer: Any) -> Any:
    return np.frombuffer(b64decode(answer)).tolist() if isinstance(answer, str) else answer
