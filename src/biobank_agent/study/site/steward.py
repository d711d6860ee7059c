"""What a data steward does: set a site up, decide on studies and agent-written tools, and see what left."""

import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from biobank_agent.core.audit import Entry
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic
from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.review import Review, build_review
from biobank_agent.study.site.check import SiteCheck, check_site
from biobank_agent.study.site.data import open_site
from biobank_agent.study.site.patients import Patients
from biobank_agent.study.site.policy import policy_path, read_policy
from biobank_agent.study.site.records import Records, StudyRecord
from biobank_agent.study.site.store import Store
from biobank_agent.study.templating import render
from biobank_agent.study.training import Training

_SHORTEST_PREFIX = 8
_COLUMNS_SUGGESTED = 500


class PendingStudy(Model):
    digest: str
    by: str
    researcher: str
    """The name under which the policy lists the approver's key, or the key."""
    review: Review
    signs: list[str]
    """Why it looks crafted, if it does."""


class PendingTraining(Model):
    digest: str
    by: str
    researcher: str
    review: str


class Pending(Model):
    studies: list[PendingStudy]
    trainings: list[PendingTraining]
    tools: dict[str, Dynamic]
    """Agent-written sources that have been proposed here and are not trusted, by digest."""


class Steward:
    def __init__(self, folder: Path) -> None:
        self.folder, self.policy = folder, read_policy(folder)
        self.store = Store(folder)
        self._records = Records(self.store)

    def init(self) -> Path:
        if existing := policy_path(self.folder):
            raise UserError(f"{existing} already exists and will not be overwritten. Edit it, or move it away first.")
        with closing(open_site(self.folder)) as data:
            columns = [json.dumps(name) for name in data.column_names[:_COLUMNS_SUGGESTED]]
        write_atomic(path := self.folder / "policy.yaml", render("policy.yaml", columns=columns), overwrite=False)
        self.store.log.append("set up", key=self.store.identity.public)
        return path

    def check(self) -> SiteCheck:
        with closing(self.policy.open_data(self.folder)) as data:
            return check_site(data, self.policy.min_cell)

    def pending(self) -> Pending:
        names = {key: name for name, key in (self.policy.trusted_researchers or {}).items()}
        studies, trainings = [], []
        for study in (study for study in self._records.studies() if study.state == "pending"):
            asked = {
                "digest": study.digest,
                "by": study.by,
                "researcher": names.get(study.researcher, study.researcher),
            }
            if plan := self.store.get_json("training", study.digest):
                trainings.append(PendingTraining(**asked, review=Training.model_validate(plan).as_text()))
            else:
                studies.append(PendingStudy(**asked, review=self._own_part(study), signs=study.signs))
        trusted = self._records.trusted_sources()
        offered = {digest: tool for digest, tool in self.store.all("offered source").items() if digest not in trusted}
        tools = {digest: Dynamic.model_validate_json(tool) for digest, tool in offered.items()}
        return Pending(studies=studies, trainings=trainings, tools=tools)

    def decide(self, digest: str, allow: bool, reason: str = "") -> str:
        pending = [study for study in self._records.studies() if study.state == "pending"]
        digest = _completed(digest, (study.digest for study in pending), "pending study")
        for study in pending:
            if study.digest == digest:
                self._records.save(
                    study, state="allowed" if allow else "rejected", steward_approved=allow, reason=reason
                )
        self.store.log.append("steward approved" if allow else "steward rejected", digest=digest, reason=reason)
        return digest

    def trust_tool(self, digest: str, trust: bool = True) -> str:
        digest = digest.strip().lower()
        if len(digest) != 64 or digest.strip("0123456789abcdef"):
            digest = _completed(digest, self.store.all("offered source"), "proposed source")
        elif self.store.get("contract", digest):
            raise UserError(
                "That is a contract's digest. A tool is trusted by its source digest, which `site pending` shows."
            )
        self.store.put_json("trusted source", digest, trust)
        self.store.commit()
        self.store.log.append("tool trusted" if trust else "trust withdrawn", digest=digest)
        return digest

    def members(self, contract: Contract) -> list[dict[str, str]]:
        """Each of the site's own patients who is in a cohort, with a yes or a no for each. Nothing leaves."""
        site = self.folder.resolve().name
        if site not in contract.adapters:
            raise UserError(f"The contract has no site '{site}'. Its sites are {', '.join(contract.adapters)}.")
        with closing(self.policy.open_data(self.folder)) as data:
            patients = Patients.read(site, data, contract)
        ids = (
            patients.ids.to_list() if patients.ids is not None else [f"row {n + 1}" for n in range(patients.rows.size)]
        )
        inside = {name: patients.rows.truth(cohort).true for name, cohort in contract.cohorts.items()}
        # A funnel starts from nearly everyone, and a steward wants those whom it leaves.
        wanted = [inside["not_excluded"]] if "not_excluded" in inside else list(inside.values())
        listed = np.any([np.zeros(len(ids), bool), *wanted], axis=0)
        self.store.log.append("matches listed", digest=contract.digest)
        return [
            {"patient": ids[row]} | {name: "yes" if people[row] else "no" for name, people in inside.items()}
            for row in np.flatnonzero(listed).tolist()
        ]

    def contract(self, digest: str) -> Contract:
        return self._records.contract(_completed(digest, self.store.all("contract"), "contract"))

    def log(self) -> list[Entry]:
        return self.store.log.entries()

    def what_left(self, release: str) -> dict[str, Any]:
        """All that the researcher was given in one release."""
        release = _completed(release, (study.release for study in self._records.studies()), "release")
        return {
            "study": self._records.study(release),
            "pooled_results": self.store.get_json("results", release),
            "site_summary": self.store.get_json("summary", release),
            "rounds": self._records.answered_requests(release),
        }

    def _own_part(self, study: StudyRecord) -> Review:
        review = build_review(self._records.contract(study.digest))
        fields = {
            name: field.model_copy(update={"sites": {study.site: field.sites[study.site]}})
            for name, field in review.fields.items()
            if field.sites[study.site].status != "not_collected"
        }
        analyses = {name: analysis for name, analysis in review.analyses.items() if study.site in analysis.sites}
        # A planner's remarks can quote other sites' columns.
        others: dict[str, Any] = {key: [] for key in ("assumptions", "unavailable", "not_understood", "warnings")}
        # The steward decides on what this site would allow, though a stricter one may yet protect the results.
        others["mode"] = "protected" if study.protected else "exact"
        return review.model_copy(
            update={"fields": fields, "analyses": analyses, "recommendation": "", "revision_points": []} | others
        )


def _completed(prefix: str, digests: Iterable[str], what: str) -> str:
    prefix = prefix.strip().lower()
    matches = {digest for digest in digests if digest.startswith(prefix)}
    if len(matches) != 1 or len(prefix) < _SHORTEST_PREFIX:
        raise UserError(
            f"No single {what} here starts with '{prefix}'. Give at least {_SHORTEST_PREFIX} characters of it."
        )
    return matches.pop()
