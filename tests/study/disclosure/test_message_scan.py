"""Record a whole study, and search all that left the sites. A newly registered method is covered without an edit."""

import json
import logging
import shutil

import numpy as np
import pandas as pd
import pytest
from every_method import every_method_contract
from studies import Recording

from biobank_agent.study import api
from biobank_agent.study.demo import QUESTION
from biobank_agent.study.disclosure.counts import Counts, Size
from biobank_agent.study.pooling.keys import ReleaseKeys
from biobank_agent.study.site.steward import Steward

MIN_CELL = 5
COUNT_KEYS = {"n", "observed", "missing", "events", "cases", "rows", "rows_dropped", "at_risk", "n_lower"}
PLANTED = {"Menopausal State": "Zebrastripe", "Age at Diagnosis": "117.3137", "Overall Survival (Months)": "987.6543"}


@pytest.fixture
def leaks(demo_root, tmp_path, home, capfd, caplog):
    root = shutil.copytree(demo_root, tmp_path / "sites")
    tables = {path: pd.read_csv(path, dtype=str, keep_default_na=False) for path in sorted(root.glob("*/data.csv"))}
    path, first = next(iter(tables.items()))
    first.loc[:1, list(PLANTED)] = list(PLANTED.values())
    first.to_csv(path, index=False)
    secrets = [*PLANTED.values(), *(name for table in tables.values() for name in table.iloc[::50, 0])]
    assert all(len(secret) > 5 for secret in secrets)

    def scan(contract, mode="protected"):
        for site in root.iterdir():
            (site / "policy.yaml").write_text(f"results: {mode}")
            for method in api.load(contract).analyses.values():
                if hasattr(method, "source_digest"):
                    Steward(site).trust_tool(method.source_digest)
        caplog.set_level(logging.DEBUG)
        transport, run = Recording(root), tmp_path / "run"
        api.plan(QUESTION, transport)
        api.review(contract, transport)
        results = api.run(api.approve(contract, by="tester"), transport, run)
        replies = [reply for replies in transport.received for reply in replies.values()]
        files = [path for path in [*run.rglob("*"), *home.rglob("*.jsonl")] if path.is_file()]
        texts = [
            *transport.sent,
            *replies,
            *(path.read_bytes() for path in files),
            "".join([*capfd.readouterr(), caplog.text]).encode(),
        ]
        found = {"a patient's value" for secret in secrets for text in texts if secret.encode() in text}

        exact_sizes = {len(table) for table in tables.values() if len(table) % 100}
        documents = [
            results.model_dump(),
            *map(json.loads, replies),
            *(json.loads(p.read_text()) for p in run.glob("sites/*")),
        ]
        counts = {count for document in documents for count in counts_in(document)}
        words = np.concatenate(
            [np.frombuffer(it.sums, "<i8") for shares in transport.shares() for it in shares.values()]
        )
        if (np.abs(words) < 2**24).any() or exact_sizes & counts:
            found.add("a site's own count")
        if min(counts) < MIN_CELL:
            found.add("a small count")
        return found

    return scan


def counts_in(value):
    if isinstance(value, dict):
        yield from (item for key, item in value.items() if key in COUNT_KEYS and isinstance(item, int | float))
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from counts_in(item)


def a_tiny_cohort():
    contract = every_method_contract(noised=False)
    contract["cohorts"]["tiny"] = {"field": "age", "op": "gt", "value": 100}
    return contract | {"analyses": {"it": {"tool": "cohort_sizes", "cohorts": ["tiny"]}}}


@pytest.mark.parametrize("mode", ["exact", "protected"])
def test_nothing_private_leaves(leaks, mode):
    assert leaks(every_method_contract(), mode) == set()


def test_the_scan_fails_without_masking(leaks, monkeypatch):
    monkeypatch.setattr(ReleaseKeys, "masks", lambda *_: iter(()))
    assert leaks(a_tiny_cohort()) == {"a site's own count"}


def test_the_scan_fails_without_withholding(leaks, monkeypatch):
    monkeypatch.setattr(Counts, "_exact", lambda _, count: Size(count, count))
    assert leaks(a_tiny_cohort(), "exact") == {"a small count"}
