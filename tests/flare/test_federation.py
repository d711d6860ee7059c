"""An mTLS federation of separate processes, in folders whose names have spaces."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from every_method import every_method_contract
from nvflare.fuel.flare_api.api_spec import AuthorizationError
from nvflare.fuel.flare_api.flare_api import new_secure_session

import biobank_agent
from biobank_agent.core.approvals import SigningKey
from biobank_agent.core.errors import UserError
from biobank_agent.flare import parties
from biobank_agent.flare.definition import JOB_NAME, relay_job, write_job
from biobank_agent.flare.engine import FederationEngine
from biobank_agent.flare.local import Local, SiteSetup, write_local
from biobank_agent.flare.processes import end_trees, is_alive
from biobank_agent.flare.wire import Limits, kind_of
from biobank_agent.study import api
from biobank_agent.study import messages as m
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.run_folder import RunFolder, State
from biobank_agent.study.pooling.keys import KeyPair

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("flare")]
SITES = ["site_a", "site_b", "site_c"]


def make_exact(sites):
    """So that a copy of the sites, which has other secrets, gives the same numbers."""
    for site in SITES:
        (sites / site / "policy.yaml").write_text("results: exact\n")


def drive(engine, contract, path, at_second_round=lambda: None):
    run, rounds = engine.create(path), []
    run.submit_proposal(contract)
    with engine.connect(run) as transport:
        exchange = transport.exchange

        def watched(message, sites, progress):
            rounds.append(kind_of(message))
            if rounds[-1] == "round" and rounds.count("round") == 2:
                at_second_round()
            return exchange(message, sites, progress)

        transport.exchange = watched
        Coordinator(run, transport).drive()
    assert rounds.count("round") >= 2
    return run


def test_every_method_gives_the_same_results_on_all_three_engines(trial, sites, cli, tmp_path):
    make_exact(sites)
    api.save(api.approve(every_method_contract(noised=False), by="tester"), contract := tmp_path / "contract.json")
    engines = {
        "embedded": ["--sites-root", shutil.copytree(sites, tmp_path / "first copy")],
        "simulator": ["--sites-root", shutil.copytree(sites, tmp_path / "second copy"), "--engine", "nvflare"],
        "federation": ["--admin-kit", trial.admin_kit],
    }

    def run_on(name):
        return cli("run", "--contract", contract, "--output", tmp_path / name, *engines[name], "--json").json["state"]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run_on, engines)) == ["COMPLETED"] * 3
    assert len({(tmp_path / name / "results.json").read_bytes() for name in engines}) == 1

    run = RunFolder(tmp_path / "federation")
    api.verify(run.path)
    assert all(trial.events(site).count("released") == 1 for site in SITES)
    codes = [event.code for event in run.events() if event.site == "site_b"]
    assert codes == ["connected", "adapters_started", "adapters_finished", "analysis_started", "analysis_finished"]
    job = run.server / "benchmark_bundle" / "job"
    assert set(json.loads((job / "parties.json").read_text())["sites"]) == set(SITES)
    assert "BiobankAnalysisExecutor" in (job / "app" / "config" / "config_fed_client.json").read_text()
    executor = zipfile.ZipFile(job / "code.zip").read("biobank_agent/flare/executor.py")
    assert executor == (Path(biobank_agent.__file__).parent / "flare" / "executor.py").read_bytes()
    # Neither the researcher nor the server learns where the data is.
    files = [path for root in (run.path, trial.kit("server").folder) for path in root.rglob("*") if path.is_file()]
    assert not [path for path in files if bytes(sites) in path.read_bytes()]


def test_sites_refuse_a_forged_approval_a_swapped_key_and_an_unpinned_peer(trial, approved, tmp_path):
    write_local(
        trial.kit("site_c").folder, Local(serves={"site_c": SiteSetup(name="site_c", data=trial.sites / "site_c")})
    )
    with FederationEngine(trial.admin_kit).connect() as transport:
        link = Link(transport)
        forged = approved.model_copy(update={"approval": approved.approval.model_copy(update={"by": "someone else"})})
        for answer in link.send(m.Open(contract=forged), SITES).values():
            assert "edited or forged" in answer.reason

        assert "no key for site_a, site_b" in link.send(m.Open(contract=approved), ["site_c"])["site_c"].reason

        two = approved.model_copy(update={"adapters": {site: approved.adapters[site] for site in SITES[:2]}})
        two = api.approve(two.model_copy(update={"status": "proposed", "approval": None}), by="tester")
        ready = link.ask(m.Open(contract=two), SITES[:2], m.Ready)
        offers = {site: ready[site].offer for site in ready}
        impostor = SigningKey.at(tmp_path / "impostor.json")
        standing = offers["site_b"].standing.model_copy(update={"key": impostor.public})
        swapped = offers["site_b"].model_copy(update={"public": KeyPair().public, "standing": standing})
        statement = swapped.statement(link.session, two.approval.release, "site_b")
        signature = impostor.sign("offer", statement)
        begin = m.Begin(offers=offers | {"site_b": swapped.model_copy(update={"signature": signature})})
        assert "key relayed for site_b" in link.send(begin, ["site_a"])["site_a"].reason

        serving = [*trial.job_processes(), *(trial.kit(name).process() for name in ["server", *SITES])]
        listening = [
            connection.laddr.ip
            for process in filter(is_alive, serving)
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
    assert not any("released" in trial.events(site) for site in SITES)


def test_a_researcher_can_send_no_code_and_read_no_site_file(trial, tmp_path):
    job = write_job(tmp_path / JOB_NAME, relay_job(SITES, Limits()))
    (job / "app" / "custom").mkdir()
    (job / "app" / "custom" / "mine.py").write_text("")
    session = new_secure_session("researcher@example.org", str(trial.admin_kit), timeout=60)
    try:
        for party in ("server", "site_a"):
            with pytest.raises(AuthorizationError):
                session.cat_target(party, file="log.txt")
        job_id = session.submit_job(str(job))
        session.monitor_job(job_id, timeout=120, poll_interval=0.2)
        meta = session.get_job_meta(job_id)
    finally:
        session.close()
    assert meta["status"] == "FINISHED:FAILED_TO_RUN"
    assert "BYOC" in str(meta["job_deploy_detail"])


def test_a_killed_site_is_named_and_a_second_run_releases_once(trial, approved, sites, tmp_path):
    make_exact(sites)
    engine = FederationEngine(trial.admin_kit, limits=Limits(lost=5))
    try:
        run = drive(engine, approved, tmp_path / "cut off", lambda: end_trees([trial.kit("site_b").process().pid], 0))
        assert (run.status().state, run.status().detail[:34]) == (State.FAILED, "The connection to site_b was lost.")
        assert not (run.path / "results.json").exists()
        assert [event.site for event in run.events() if event.code == "disconnected"] == ["site_b"]
        assert trial.events("site_a")[-1] == "stopped"
    finally:
        with trial.at_the_sites():
            parties.up(trial.folder)
    again = drive(FederationEngine(trial.admin_kit), approved, tmp_path / "again")
    assert again.results() == api.run(approved, shutil.copytree(sites, tmp_path / "copy"), tmp_path / "embedded")
    assert all(trial.events(site).count("released") == 1 for site in SITES)


def test_two_studies_at_once_both_finish_though_a_site_stalls(trial, proposal, tmp_path):
    def stall():
        frozen = trial.job_processes("site_c")
        for process in frozen:
            process.suspend()
        pool.submit(lambda: (time.sleep(6), [process.resume() for process in frozen if is_alive(process)]))

    engine = FederationEngine(trial.admin_kit)
    with ThreadPoolExecutor(3) as pool:
        first = pool.submit(drive, engine, api.approve(proposal, by="first"), tmp_path / "first", stall)
        second = pool.submit(drive, engine, api.approve(proposal, by="second"), tmp_path / "second")
        runs = [first.result(), second.result()]
    assert [run.status().state for run in runs] == [State.COMPLETED] * 2
    first, second = ([row["n"] for row in run.results().analyses["menopause"].rows] for run in runs)
    assert first == second
    assert runs[0].results().mode == "protected"
    assert all(trial.events(site).count("released") == 2 for site in SITES)


def test_ctrl_c_aborts_the_study_and_ends_its_job(trial, sites, tmp_path, eventually):
    (sites / "site_a" / "policy.yaml").write_text("steward_approval: true\n")
    command = ["ask", "Mean age by menopause", "--yes", "--admin-kit", trial.admin_kit, "--output", tmp_path / "run"]
    process, run = subprocess.Popen([sys.executable, "-m", "biobank_agent", *command]), RunFolder(tmp_path / "run")
    try:
        eventually(lambda: process.poll() is not None or any(e.code == "waiting_for_steward" for e in run.events()))
        assert trial.job_processes()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
    assert (run.status().state, run.status().detail) == (State.ABORTED, "The study was interrupted.")
    eventually(lambda: not trial.job_processes())


def test_a_killed_coordinator_leaves_no_job_and_its_study_can_be_approved(trial, proposal, cli, tmp_path, eventually):
    run = FederationEngine(trial.admin_kit).create(tmp_path / "run")
    run.submit_proposal(proposal)
    script = (
        "import sys; from biobank_agent.flare.engine import *; "
        "FederationEngine(Path(sys.argv[1]), limits=Limits(lease=6)).drive(RunFolder(Path(sys.argv[2])))"
    )
    process = subprocess.Popen([sys.executable, "-c", script, trial.admin_kit, run.path], env=os.environ)
    try:
        eventually(lambda: run.status().state is State.WAITING_FOR_APPROVAL)
        orphans = trial.job_processes()
    finally:
        process.kill()
        process.wait()
    done = cli("approve-run", run.path, "--decision", "approve", "--by", "tester", "--yes", "--json")
    assert done.json["state"] == "COMPLETED"
    assert orphans
    eventually(lambda: not any(map(is_alive, orphans)))


def test_a_command_that_fails_after_logging_in_still_exits(trial, cli, tmp_path):
    done = cli("ask", "Mean age", "--admin-kit", trial.admin_kit, "--output", tmp_path, code=1, timeout=100)
    assert "already exists" in done.stderr


def test_a_kit_of_another_party_is_refused_by_name(trial, cli):
    with pytest.raises(UserError, match="is the kit of a site"):
        FederationEngine(trial.kit("site_a").folder).connect()
    assert "already serves" in cli("federation", "serve", trial.kit("server").folder, code=2).stderr
