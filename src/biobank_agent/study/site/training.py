"""A site's gate for training: the approval and the policy are checked, and the run logged, before a row is opened."""

import hashlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from biobank_agent.cohorts.evaluation import Categories, Mask, Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.methods.shared.concordance import pair_counts
from biobank_agent.study.model.profile import rounded_count
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.policy import Policy, PolicyRefusal, read_policy
from biobank_agent.study.site.records import Records, StudyRecord
from biobank_agent.study.site.store import Store
from biobank_agent.study.training import Training

METRICS = {"event": "auc", "survival": "concordance", "number": "rmse"}
_PARTS = {"training": range(6), "validation": range(6, 8), "test": range(8, 10)}
"""Each person falls in one of ten lots."""


@dataclass(frozen=True)
class Part:
    kind: str
    features: Numbers
    """People by terms. NaN is missing."""
    number: Numbers
    """The outcome, or the time to its event."""
    event: Mask

    def score(self, predicted: Numbers) -> float:
        if not np.isfinite(predicted).all():
            return float("nan")
        if self.kind == "number":
            return float(f"{np.sqrt(np.mean((predicted - self.number) ** 2)):.5g}")
        # With every event at one time and everyone else outliving it, concordance is the area under the ROC curve.
        lead, pairs = pair_counts(self.number, self.event, predicted)
        return round(float(0.5 + lead.sum() / pairs.sum() / 2), 5)


@dataclass(frozen=True)
class TrainingRows:
    training: Part
    validation: Part
    test: Part
    size: int
    """Of the training part, rounded."""
    scaling: Numbers
    """A centre and a spread for each term, then for the outcome. They are rounded, and may leave the site."""
    min_cell: int


def check_policy(folder: Path, plan: Training, researcher: str) -> Policy:
    policy = read_policy(folder)
    policy.check_researcher(researcher)
    if not policy.allow_training:
        raise PolicyRefusal("It does not allow training. Its steward can set `allow_training: true` in policy.yaml.")
    if policy.noise == "required":
        raise PolicyRefusal("It releases only noised results, and model weights are not noised.")
    if len(plan.sites) < policy.min_sites:
        raise PolicyRefusal(
            f"It takes part only among {policy.min_sites} or more sites, and this has {len(plan.sites)}."
        )
    if objections := policy.purpose_objections(plan.contract):
        raise PolicyRefusal(objections[0])
    return policy


def admit(folder: Path, site: str, plan: Training) -> bool:
    """False while the training waits for the site's steward."""
    with closing(Store(folder)) as store:
        try:
            return _record(Records(store), folder, site, plan).state != "pending"
        except UserError as refusal:
            store.log.append("refused", reason=str(refusal), digest=plan.digest)
            raise type(refusal)(f"{site} refuses. {refusal}") from None


def open_training(folder: Path, site: str, plan: Training, code: Mapping[str, str]) -> TrainingRows:
    """`code` is the digest of each of the job's files, for the log."""
    if not admit(folder, site, plan):
        raise PolicyRefusal(f"{site} waits for its steward, who can run `site approve` on {plan.digest[:12]}.")
    assert plan.approval
    policy, contract = read_policy(folder), plan.contract
    with closing(Store(folder)) as store:
        records = Records(store)
        if (record := records.study(plan.approval.release)) and record.state == "allowed":
            records.save(record, state="begun")
        store.log.append("training run", digest=plan.digest, researcher=plan.approval.key, code=dict(code))
    try:
        with closing(policy.open_data(folder)) as data:
            found = data.harmonise(contract.fields, contract.adapters[site], site)
        ids = map(str, range(found.rows.size) if found.patients is None else found.patients.to_list())
        lots = np.array([hashlib.sha256(patient.encode()).digest()[0] * 10 // 256 for patient in ids])
        return _split(found.rows, lots, site, plan, max(policy.min_cell, contract.privacy.min_cell))
    except UserError:
        raise
    except Exception as error:  # its text could quote a patient's value, and would reach the researcher's log
        raise UserError(f"{site} could not read its rows ({type(error).__name__}).") from None


def _record(records: Records, folder: Path, site: str, plan: Training) -> StudyRecord:
    approval = plan.check_approved()
    if site not in plan.sites:
        raise UserError("The approval does not name it.")
    policy = check_policy(folder, plan, approval.key)
    if objections := records.budget_objections(policy, approval.release, approval.key, 0):
        raise PolicyRefusal(objections[0])
    if (record := records.study(approval.release)) is None:
        records.store.put_json("training", plan.digest, plan.as_document())
        records.store.log.append("asked to train", digest=plan.digest, by=approval.by, researcher=approval.key)
        record = records.add(site, approval, plan.contract.question, needs_steward=policy.steward_approval)
    if record.state == "rejected":
        raise PolicyRefusal(f"Its steward rejected the training. {record.reason}".strip())
    return record


def _split(rows: Rows, lots: np.ndarray, site: str, plan: Training, k: int) -> TrainingRows:
    outcome = plan.outcome
    usable = np.logical_or.reduce([rows.truth(plan.contract.cohorts[name]).true for name in plan.cohorts])
    number, event = np.zeros(rows.size), np.zeros(rows.size, bool)
    if outcome.number:
        number = rows.numbers(outcome.number)
        usable &= number >= 0 if outcome.event else np.isfinite(number)
    if outcome.event:
        truth = rows.truth(outcome.event)
        event, usable = truth.true, usable & truth.known
    members = {part: usable & np.isin(lots, own) for part, own in _PARTS.items()}
    for part, people in members.items():
        sides = {"number": [people], "survival": [people & event], "event": [people & event, people & ~event]}
        if people.sum() < 4 * k or any(side.sum() < k for side in sides[outcome.kind]):
            raise PolicyRefusal(f"{site} has too few people or outcomes for a {part} part. Leave it out with --site.")
    blocks = [_terms(rows, name) for name in plan.features]
    features, learning = np.column_stack(blocks), members["training"]
    scaling = []
    for column in features.T:
        if _is_rare(column[learning], k):  # its weight would show that someone has it
            column[:] = np.nan
        scaling.append(_centre_and_spread(column[learning]))
    scaling.append(_centre_and_spread(number[learning]) if outcome.kind == "number" else (0.0, 1.0))
    parts = {part: Part(outcome.kind, features[it], number[it], event[it]) for part, it in members.items()}
    size = rounded_count(int(learning.sum()), k) or 10
    return TrainingRows(**parts, size=size, scaling=np.array(scaling).T, min_cell=k)


def _terms(rows: Rows, name: str) -> Numbers:
    if name in rows.panels:
        return rows.panels[name]
    if isinstance(column := rows.column(name), Categories):
        return np.asarray(column.codes[:, None] == np.arange(len(column.levels)), float)
    return column


def _is_rare(values: Numbers, k: int) -> bool:
    """Recorded for few, or the same for all but a few."""
    recorded = values[~np.isnan(values)]
    return len(recorded) < 4 * k or len(recorded) - np.unique(recorded, return_counts=True)[1].max() < k


def _centre_and_spread(values: Numbers) -> tuple[float, float]:
    """From quartiles, which no single person moves far. A yes or no is left as it is: its mean would be a count."""
    recorded = values[~np.isnan(values)]
    if np.isin(recorded, (0, 1)).all():
        return 0.0, 1.0
    low, middle, high = np.quantile(recorded, [0.25, 0.5, 0.75])
    spread = float(f"{(high - low) / 1.349:.2g}") or float(f"{abs(middle):.1g}") or 1.0
    step = 10 ** np.floor(np.log10(spread))
    return float(np.round(middle / step) * step), spread
