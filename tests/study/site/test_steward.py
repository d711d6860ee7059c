import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from studies import analysis, people

from biobank_agent.core.approvals import own_key
from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.site.steward import Steward


@pytest.fixture
def federation(sites):
    federation = sites(people())
    Steward(federation.root / "s0").init()
    return federation


@pytest.fixture
def waiting(federation, tmp_path):
    """A study that has reached the steward of s0, and its future result."""
    policy = federation.root / "s0" / "policy.yaml"
    text = policy.read_text().replace('# Their Name: "their key"', f'Me: "{own_key().public}"')
    policy.write_text(text.replace('# - "marker"', '- "marker"'))
    contract = federation.contract(
        analysis("numeric_sufficient_statistics", fields=["marker", "years"]),
        purpose="Teaching",
        ethics_reference="E-1",
    )
    del contract["adapters"]["s0"]["years"]
    run = RunFolder(tmp_path / "run")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(api.run, api.approve(contract, by="tester"), federation.root, run.path)
        while not result.done() and not any(event.code == "waiting_for_steward" for event in run.events()):
            time.sleep(0.02)
        yield run, result
        run.request_abort()


def test_after_init_nothing_is_shared(federation):
    with pytest.raises(UserError, match="s0.*does not list your key"):
        federation.one("cohort_sizes")
    assert "s0" not in api.plan("Describe marker", federation.root).adapters
    assert Steward(federation.root / "s0").check().shared.columns == []
    with pytest.raises(UserError, match="will not be overwritten"):
        Steward(federation.root / "s0").init()


def test_a_steward_reads_approves_and_sees_what_left(cli, federation, waiting):
    (run, result), site = waiting, federation.root / "s0"
    shown = cli("site", "pending", site).stdout
    assert run.status().waiting_for == {"s0": "steward"}
    assert "Teaching" in shown
    (study,) = Steward(site).pending().studies
    assert {name: list(field.sites) for name, field in study.review.fields.items()} == {"marker": ["s0"]}

    cli("site", "approve", site, study.digest[:8])
    results = result.result(60)
    entries = cli("site", "log", site, "--json").json["entries"]
    assert [entry["event"] for entry in entries] == ["set up", "reviewed", "asked", "steward approved", "released"]
    left = cli("site", "log", site, "--release", entries[-1]["details"]["release"], "--json").json
    assert left["pooled_results"] == results.model_dump(mode="json")
    assert left["site_summary"]["rows"] == 200


def test_a_steward_rejects(federation, waiting):
    (run, result), steward = waiting, Steward(federation.root / "s0")
    steward.decide(steward.pending().studies[0].digest, allow=False, reason="Outside the consent.")
    with pytest.raises(UserError, match="s0 refuses.*Outside the consent"):
        result.result(60)
    assert not (run.path / "results.json").exists()
