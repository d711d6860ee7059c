import json
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from studies import analysis, people

from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.study import api
from biobank_agent.study.coordinator import outputs
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.run_folder import Decision, RunFolder, State

WAITING = [State.WAITING_FOR_APPROVAL]


@pytest.fixture
def run(demo_root, tmp_path):
    run = RunFolder.create(tmp_path / "run", demo_root)
    run.submit_brief(Brief(question="Compare TNBC with non-TNBC by age"))
    return run


@pytest.fixture
def drive(run, demo_root):
    """Each call is a new coordinator, as after a restart."""
    return lambda until=WAITING, **options: Coordinator(run, api.connect(demo_root), **options).drive(until)


def decision(run, kind, reason=""):
    return Decision(decision=kind, by="tester", review_digest=run.review().digest, reason=reason)


def has_results(run):
    return any((run.path / name).exists() for name in ("results.json", "report.html", "report.md", "figures"))


def test_revise_then_approve_across_restarts(run, drive):
    drive()
    first = run.review()
    assert first.revision_points == []
    run.submit_decision(decision(run, "revise", "drop site B"))
    assert drive().attempt == 2
    assert list(run.proposal().adapters) == ["site_a", "site_c"]
    assert "site_b" in run.proposal(1).adapters
    with pytest.raises(UserError, match="earlier review.*What changed"):
        run.submit_decision(Decision.approving(first, "tester"))
    run.submit_decision(Decision.approving(run.review(), "tester"))
    with pytest.raises(UserError, match="already decided"):
        run.submit_decision(decision(run, "reject"))
    assert drive().state is State.COMPLETED
    assert run.contract().guidance == ["drop site B"]
    assert api.verify(run.path).ok


def test_reject(run, drive):
    drive()
    run.submit_decision(decision(run, "reject", "Wrong cohort."))
    assert (drive().state, run.status().detail) == (State.REJECTED, "Rejected by tester. Wrong cohort.")
    assert not has_results(run)


def test_expire(run, drive):
    assert drive(until=[], patience=timedelta(0)).state is State.EXPIRED


def test_abort(run, drive):
    drive()
    run.request_abort()
    assert drive(until=[]).state is State.ABORTED


def test_an_unsigned_approval_written_into_the_folder_is_set_aside(run, drive):
    drive()
    (run.attempt() / "decision.json").write_text(decision(run, "approve").model_dump_json())
    assert drive().state is State.WAITING_FOR_APPROVAL
    assert run.audit.entries()[-1].event == "decision refused"


def test_a_proposal_edited_under_its_review_does_not_run(run, drive):
    drive()
    run.submit_decision(Decision.approving(run.review(), "tester"))
    path = run.attempt() / "proposal.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"privacy": {"min_cell": 3}}))
    assert drive().state is State.FAILED
    assert not has_results(run)


def test_a_failure_while_writing_leaves_no_result(run, drive, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(outputs, "write_manifest", full_disk)
    drive()
    run.submit_decision(Decision.approving(run.review(), "tester"))
    with pytest.raises(OSError):
        drive()
    assert (run.status().state, has_results(run)) == (State.FAILED, False)
    assert "No space left" in run.status().detail


def test_one_coordinator_at_a_time(run, drive):
    with RunFolder(run.path).driver_lock, pytest.raises(BusyError):
        drive()


def test_approve_run_finishes_a_study_that_was_left_waiting(cli, run, drive):
    drive()
    cli("approve-run", run.path, "--decision", "approve", "--by", "tester", input="yes\n", code=1)
    cli("approve-run", run.path, "--decision", "approve", "--by", "tester", input="APPROVE\n")
    assert run.status().state is State.COMPLETED


def test_ctrl_c_ends_the_process_and_the_study(sites, tmp_path):
    federation, run = sites(people()), RunFolder(tmp_path / "run")
    federation.policy("s0", steward_approval=True)
    api.save(api.approve(federation.contract(analysis("cohort_sizes")), by="tester"), contract := tmp_path / "c.json")
    command = ["run", "--contract", contract, "--sites-root", federation.root, "--output", run.path]
    process = subprocess.Popen([sys.executable, "-m", "biobank_agent", *command], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not any(event.code == "waiting_for_steward" for event in run.events()):
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)  # handled as Ctrl-C is, which a background test runner may be set to ignore
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert (process.returncode != 0, run.status().state, has_results(run)) == (True, State.ABORTED, False)


def test_guidance_keeps_earlier_edits(run, drive):
    def edit(change):
        plain = run.proposal().as_document()
        change(plain)
        run.submit_decision(decision(run, "revise").model_copy(update={"edited": api.load(plain)}))
        drive()

    def guide(words):
        run.submit_decision(decision(run, "revise", words))
        drive()
        return run.proposal()

    drive()
    edit(lambda plain: plain["analyses"]["age"].update(edges=[50, 60]))
    edit(lambda plain: plain["privacy"].update(min_cell=8))
    guide("drop site B")
    kept = guide("only patients over 40")
    assert (list(kept.adapters), kept.privacy.min_cell) == (["site_a", "site_c"], 8)
    assert kept.analyses["age"].edges == [50, 60]
    assert all("40" in kept.in_words(cohort) for cohort in kept.cohorts.values())
    replaced = guide("minimum cell 10")
    assert (replaced.privacy.min_cell, replaced.analyses["age"].edges) == (10, [50, 60])
