import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from biobank_agent.autofl import report, verdicts
from biobank_agent.autofl.campaign import open_campaign
from biobank_agent.autofl.config import Wishes
from biobank_agent.autofl.starting import start
from biobank_agent.autofl.workspace import Workspace
from biobank_agent.core.errors import UserError
from biobank_agent.flare.processes import end_trees, is_alive
from biobank_agent.flare.provisioning import provision

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("autofl")]

JOB = """from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
from nvflare.recipe import SimEnv

recipe = NumpyFedAvgRecipe(name="toy", min_clients=2, num_rounds=1, model=[0.0, 0.0], train_script="client.py")
recipe.execute(SimEnv(num_clients=2))
"""
# Each site's score is one of the global model's two numbers.
CLIENT = """import numpy as np
import nvflare.client as flare


def train(weights):
    return np.array([0.9, 0.5])


flare.init()
site = int(flare.get_site_name()[-1]) - 1
while flare.is_running():
    weights = flare.receive().params["numpy_key"]
    accuracy = float(weights[site])
    flare.send(flare.FLModel(params={"numpy_key": train(weights)}, metrics={"accuracy": accuracy}))
"""
RESULT = "return np.array([0.9, 0.5])"
AGGREGATOR = """from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.aggregators.model_aggregator import ModelAggregator


class Halving(ModelAggregator):
    def accept_model(self, model):
        self.last = model

    def reset_stats(self):
        pass

    def aggregate_model(self):
        return FLModel(params={"numpy_key": self.last.params["numpy_key"] / 2}, metrics={"accuracy": 1.0})
"""


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "flare" / "brisk"))


@pytest.fixture
def toy(tmp_path):
    (folder := tmp_path / "toy job").mkdir()
    (folder / "job.py").write_text(JOB)
    (folder / "client.py").write_text(CLIENT)
    return folder / "job.py"


@contextmanager
def opened(job, **wishes):
    start(workspace := Workspace(job), Wishes(**wishes))
    with open_campaign(workspace) as campaign:
        yield campaign


@pytest.fixture
def trying(edit):
    def evaluate(campaign, name, body):
        campaign.prepare(name, "idea")
        edit(campaign.workspace.draft(name) / "client.py", RESULT, body)
        return campaign.evaluate(name)

    return evaluate


def hanging(pid_file):
    """Starts a child that leaves its parent and its session."""
    if sys.platform != "linux":
        pytest.skip("needs Linux, where a process can adopt its orphans")
    child = (
        "import os, pathlib, time; os.fork() and os._exit(0); os.setsid(); "
        f"draft = pathlib.Path({str(pid_file)!r} + str(os.getpid())); draft.write_text(str(os.getpid())); "
        f"draft.replace({str(pid_file)!r}); time.sleep(600)"
    )
    return f"import subprocess, sys, time; subprocess.run([sys.executable, '-c', {child!r}]); time.sleep(600)"


def is_running(pid_file):
    pid = int(pid_file.read_text())
    return psutil.pid_exists(pid) and is_alive(psutil.Process(pid))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_failures_are_recorded_scores_are_the_baseline_s_and_even_sites_win(toy, trying, edit):
    with opened(toy) as campaign:
        assert campaign.record.first_run.sites == {"site-1": 0.9, "site-2": 0.5}
        for name, body, words in [
            ("raises", "raise KeyError('oops')", "oops"),
            ("dies", "import os; os._exit(3)", "stopped before"),
            ("nan", "return np.array([np.nan, 1])", "NaN"),
            ("unscorable", "return np.array([1.0])", "could not score"),
        ]:
            crashed = trying(campaign, name, body)
            assert crashed.status == "crash" and words in crashed.reason
        assert "KeyError" in (campaign.workspace.runs / campaign.candidates["raises"].runs[0] / "log.txt").read_text()

        with pytest.raises(UserError, match="is full"):
            trying(campaign, "full", "import errno, os; raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))")
        assert campaign.abandon() == ["full"]

        # An edit to the evaluation that reading the code does not catch.
        lie = "import sys; sys._getframe(1).f_globals.update(accuracy=1.0)"
        sly = trying(campaign, "sly", f"{lie}; {RESULT}")
        assert (sly.status, sly.score) == ("discard", pytest.approx(0.7))
        better = trying(campaign, "sly-and-better", f"{lie}; return np.array([0.9, 0.9])")
        assert better.status == "rejected" and "own evaluation gives 1" in better.reason

        campaign.prepare("server", "a new aggregator, which also claims a perfect score")
        (campaign.workspace.draft("server") / "halving.py").write_text(AGGREGATOR)
        changes = ("recipe = ", "from halving import Halving\nrecipe = ", "model=", "aggregator=Halving(), model=")
        edit(campaign.workspace.draft("server") / "job.py", *changes)
        assert campaign.evaluate("server").score == pytest.approx(0.35)

        campaign.prepare("unbuilt", "its aggregator cannot be built at the server", like="server")
        in_server = "assert 'app_server' not in __file__, 'not here'\n"
        edit(campaign.workspace.draft("unbuilt") / "halving.py", "class Halving", f"{in_server}class Halving")
        assert "not here" in campaign.evaluate("unbuilt").reason

        even = trying(campaign, "even", "return np.array([0.8, 0.8])")
        assert (even.status, even.score) == ("keep", pytest.approx(0.8))
        assert verdicts.reproduce(campaign) == pytest.approx(even.score)


def test_a_hang_or_a_kill_leaves_no_process_and_a_campaign_that_resumes(toy, edit, tmp_path):
    with opened(toy) as campaign:
        campaign.prepare("hangs", "idea")
    edit(campaign.workspace.draft("hangs") / "client.py", RESULT, hanging(pid_file := tmp_path / "pid"))
    command = [sys.executable, "-m", "biobank_agent", "autofl", "evaluate", toy, "--name", "hangs"]
    with subprocess.Popen(command, start_new_session=True) as runner:
        wait_until(pid_file.exists)
        children = psutil.Process(runner.pid).children(recursive=True)
        os.killpg(runner.pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)) and not is_running(pid_file))
    assert len(toy.with_name("results.tsv").read_text().splitlines()) == 2
    state = json.loads((toy.parent / ".nvflare/autofl/campaign_state.json").read_text())
    assert state["next_action"] == "evaluate"
    with opened(toy, timeout=3) as campaign:
        hung = campaign.evaluate("hangs")
        assert hung.status == "crash" and "did not finish" in hung.reason and not is_running(pid_file)


def test_a_script_that_cannot_score_a_model_alone_is_frozen_instead(toy, edit, trying):
    edit(toy, "num_rounds=1", "num_rounds=2")
    # It needs what it set up in the first round.
    first = (
        'got = flare.receive()\n    if got.current_round == 0:\n        one = 1\n    weights = got.params["numpy_key"]'
    )
    edit(toy.with_name("client.py"), 'weights = flare.receive().params["numpy_key"]', first, "[site])", "[site]) * one")
    with opened(toy) as campaign:
        assert (campaign.record.first_run.separable, campaign.best.score) == (False, pytest.approx(0.7))
        assert trying(campaign, "worse", "return np.array([0.1, 0.1])").score == pytest.approx(0.1)
        report.write_report(campaign)
    assert "**Partly.**" in toy.with_name("autofl_report.md").read_text()


def test_a_campaign_improves_the_example_on_fresh_seeds(example, cli):
    found = cli("autofl", "run", example, "--candidates", 1, "--seeds", 3, "--json").json
    assert found["best"] == "search-001" and found["fresh_seeds"]["gain"]["covers_rows"]
    assert found["fresh_seeds"]["held_out_gain"]["mean"] > 0 and Path(found["model"]).exists()


def test_sites_can_take_turns_in_one_thread(toy, edit):
    edit(toy, "num_rounds=1", "num_rounds=2", "num_clients=2", "num_clients=2, num_threads=1")
    with opened(toy, timeout=120) as campaign:
        assert campaign.best.score == pytest.approx(0.7)


def test_a_candidate_runs_on_a_loopback_federation(toy, trying, edit, tmp_path):
    edit(toy, "min_clients=2", "min_clients=1", "num_clients=2", "num_clients=1")
    kits, parties = provision(tmp_path / "poc", ["site-1"], ["ann@example.org"]), []
    try:
        for kit in (kit for kit in kits if kit.role != "researcher"):
            for narrowed in ("resources.json", "authorization.json"):  # NVFlare's own allow custom code
                (kit.folder / "local" / narrowed).unlink()
            kit.check_can_start()
            with kit.log.open("wb") as log:
                parties.append(subprocess.Popen(kit.command(), env=kit.environment(), stdout=log, stderr=log))
            wait_until(kit.is_reachable)
        wait_until(lambda: "Successfully registered" in kit.log.read_text())
        with opened(toy, env="poc", startup_kit=kits[-1].folder) as campaign:
            assert (campaign.record.first_run.separable, campaign.best.score) == (True, pytest.approx(0.9))
            worse = trying(campaign, "worse", "return np.array([0.25, 0.5])")
            assert (worse.status, worse.score) == ("discard", pytest.approx(0.25))
        with opened(toy, study="unknown") as campaign:
            with pytest.raises(UserError, match="Nothing was judged"):
                trying(campaign, "unserved", "return np.array([1.0, 1.0])")
            assert campaign.state.pending == ["unserved"]
    finally:
        end_trees(party.pid for party in parties)
