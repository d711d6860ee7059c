import resource
import subprocess
import sys
import time

import pytest
from every_method import EXAMPLE

from biobank_agent.study import api
from biobank_agent.study.coordinator.run_folder import RunFolder

pytestmark = pytest.mark.slow


@pytest.fixture
def command(demo_root, tmp_path):
    api.save(api.approve(EXAMPLE, by="tester"), contract := tmp_path / "approved.json")
    return ["run", "--contract", contract, "--sites-root", demo_root, "--output", tmp_path / "run"]


@pytest.fixture
def undisturbed(demo_root, tmp_path):
    return api.run(api.approve(EXAMPLE, by="another"), demo_root, tmp_path / "undisturbed")


def test_a_study_killed_in_mid_release_resumes_to_the_same_results(cli, command, undisturbed):
    process = subprocess.Popen([sys.executable, "-m", "biobank_agent", *command], stderr=subprocess.DEVNULL)
    while process.poll() is None and "analysis_started" not in [
        event.code for event in RunFolder(command[-1]).events()
    ]:
        time.sleep(0.002)
    process.kill()
    process.wait()
    cli("resume", command[-1])
    assert RunFolder(command[-1]).results() == undisturbed
    assert api.verify(command[-1]).ok


def test_a_full_disk_leaves_no_result_and_spoils_nothing(cli, command, undisturbed, demo_root, tmp_path):
    done = cli(*command, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)))
    assert "cannot be written" in done.stderr or "File too large" in done.stderr
    assert not (command[-1] / "results.json").exists()
    assert api.run(command[2], demo_root, tmp_path / "again") == undisturbed
