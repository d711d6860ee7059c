"""What each release stored still opens, and what a newer one stores is refused."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from studies import release

from biobank_agent.autofl.workspace import Workspace
from biobank_agent.core.errors import UserError
from biobank_agent.desk.records import Brief
from biobank_agent.desk.store import Store as DeskStore
from biobank_agent.genome import api as genomes
from biobank_agent.study import api
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.site.steward import Steward
from biobank_agent.study.site.store import Store
from biobank_agent.trials import api as trials

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=ARCHIVES, ids=[path.stem for path in ARCHIVES])
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.setenv("BIOBANK_AGENT_HOME", str(tmp_path / "home"))
    for ledger in (tmp_path / "ledgers").iterdir():
        shutil.copytree(ledger, Store(tmp_path / "sites" / ledger.name).folder, dirs_exist_ok=True)
    return tmp_path


def open_run(stored):
    run = RunFolder(stored / "run")
    assert api.verify(run.path).approved_by == "tester"
    assert run.review().contract_digest == run.contract().digest
    assert (run.status().state, run.events()[-1].code) == ("COMPLETED", "COMPLETED")


def open_ledgers(stored):
    """The old approval gives its old results, the log still shows what left, and a new approval is exact."""
    run = RunFolder(stored / "run")
    assert release(run.contract(), stored / "sites") == run.results()
    again = release(api.approve(run.contract(), by="another"), stored / "sites")
    assert (again.min_cell, again.mode) == (6, "exact")
    assert again.analyses["it"].rows[0]["mean"] == pytest.approx(run.results().analyses["it"].rows[0]["mean"])
    assert Steward(stored / "sites" / "s0").what_left(run.contract().approval.release)["rounds"]
    api.run(run.contract(), stored / "sites", stored / "collected again")
    assert list(api.verify(stored / "collected again").site_keys) == ["s0", "s1"]


def open_genome(stored):
    findings = genomes.screen_clinvar(genomes.open_genome()).findings
    assert "DEMO1" in {gene for finding in findings for gene in finding.genes}


def open_desk(stored):
    store = DeskStore()
    with store.transaction():
        assert len(store.all(Brief)) == 2
    assert store.log.entries()


def open_trials(stored):
    assert trials.criteria("NCT99900005", session=trials.Session("replay", stored / "cache")).criteria[0].checkable


def open_campaign(stored):
    workspace = Workspace(stored / "job")
    assert workspace.record().config.job.file == "job.py"
    assert workspace.candidates()["baseline"].score > 0


@pytest.mark.parametrize("check", [open_run, open_ledgers, open_genome, open_desk, open_trials, open_campaign])
def test_it_opens(stored, check):
    check(stored)


@pytest.mark.parametrize(
    ("pattern", "check"),
    [
        ("run/manifest.json", open_run),
        ("run/server/state.json", open_run),
        ("run/contract.json", open_ledgers),
        ("run/results.json", open_ledgers),
        ("sites/s0/policy.yaml", open_ledgers),
        ("home/sites/*/ledger.sqlite", open_ledgers),
        ("home/genome/**/*.json", open_genome),
        ("home/desk/desk.sqlite", open_desk),
        ("cache/**/*.json", open_trials),
        ("job/.nvflare/autofl/campaign.json", open_campaign),
    ],
)
def test_a_newer_version_is_refused(stored, pattern, check):
    for path in stored.glob(pattern):
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA user_version = 99")
        elif isinstance(plain := json.loads(path.read_text()), dict):
            keys = plain.keys() & {"schema_version", "format_version"} or plain.keys() & {"version"}
            path.write_text(json.dumps(plain | dict.fromkeys(keys, 99)))
    with pytest.raises(UserError, match="version 99.*Upgrade"):
        check(stored)
