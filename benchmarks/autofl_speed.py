"""Candidates per hour on the example job, beside NVIDIA's Auto-FL runner.

python benchmarks/autofl_speed.py [PATH of their run_job_campaign.py]
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from timing import COMMAND, timed

EXAMPLE = Path(__file__).parents[1] / "examples" / "autofl"
SEARCHED = 20
RATES = [0.01, 0.5, 0.02, 0.1]
"""One of the four is a gain, and has to be confirmed."""


def copy(folder):
    return shutil.copytree(EXAMPLE, folder) / "job.py"


def tell(label, timings, candidates):
    seconds, cpu = sum(each.seconds for each in timings), sum(each.cpu_seconds for each in timings)
    print(
        f"  {label:<52}{seconds / candidates:6.1f} s each {3600 * candidates / seconds:6.0f} an hour {cpu:6.0f} CPU s"
    )


def ours(job, rate):
    name = ["--name", f"lr-{rate}"]
    yield timed(*COMMAND, "autofl", "prepare", job, *name, "--hypothesis", "rate", "--set", f"lr={rate}")
    yield timed(*COMMAND, "autofl", "evaluate", job, *name)


def theirs(runner, job, rate):
    command, name = [sys.executable, runner], f"lr-{rate}".replace(".", "_")
    yield timed(*command, "prepare", job, "--name", name, "--hypothesis", "rate", "--run-args", f"--lr {rate}")
    manifest = job.parent / ".nvflare" / "autofl" / "candidates" / name / "candidate_manifest.json"
    yield timed(*command, "evaluate", job, "--manifest", manifest)


def main(runner=None):
    with tempfile.TemporaryDirectory() as scratch:
        own, peer, searched = (copy(Path(scratch, name)) for name in ("own", "peer", "searched"))
        for job in (own, searched):
            timed(*COMMAND, "autofl", "init", job)
        if runner:
            timed(sys.executable, runner, "initialize", peer, "--metric", "accuracy", "--env", "sim")
        own_times, peer_times = [], []
        for rate in RATES:  # in turns, so that a busy moment falls on both
            own_times += ours(own, rate)
            peer_times += theirs(runner, peer, rate) if runner else []
        if runner:
            tell("NVIDIA's runner, one run each", peer_times, len(RATES))
        tell("prepare and evaluate, with confirmation", own_times, len(RATES))
        search = timed(*COMMAND, "autofl", "run", searched, "--candidates", SEARCHED)
        tell(f"run --candidates {SEARCHED}, with confirmation and report", [search], SEARCHED)
        record = json.loads((searched.parent / ".nvflare" / "autofl" / "campaign.json").read_text())
        print(
            f"  {len(list(searched.parent.glob('.nvflare/autofl/runs/*')))} runs; on fresh seeds: {record['verdict']}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
