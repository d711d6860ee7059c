"""How soon `run` keeps a candidate with a given held-out score, beside an earlier release's `run`.

python benchmarks/autofl_search.py PATH OF THE EARLIER src [PARTITION ...]

The job is PyTorch on digits, with three sites that each train on different labels. For each partition
of the rows, the target is the highest held-out score that the earlier release keeps in 20 candidates.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
from timing import COMMAND

JOB = Path(__file__).parents[1] / "tests" / "autofl" / "jobs" / "digits"
CANDIDATES = 20


def cpu_seconds(process):
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total


def keeps(partition, source=None, target=1):
    """The held-out score, seconds and CPU seconds at each keep, until the target is reached."""
    found, environment = [], os.environ | ({"PYTHONPATH": source} if source else {})
    with tempfile.TemporaryDirectory() as scratch:
        job = shutil.copytree(JOB, Path(scratch, "job")) / "job.py"
        options = ["--job-args", f"--n_clients 3 --num_rounds 10 --partition {partition}", "--no-report"]
        command = [*COMMAND, "autofl", "run", job, "--candidates", str(CANDIDATES), *options]
        started, store = time.monotonic(), job.parent / ".nvflare" / "autofl"
        with psutil.Popen(
            command, env=environment, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        ) as run:
            for line in run.stderr:
                if ": keep " in line:
                    manifest = store / "candidates" / line.partition(":")[0] / "candidate_manifest.json"
                    first_run = store / "runs" / json.loads(manifest.read_text())["runs"][0] / "run.json"
                    held_out = json.loads(first_run.read_text())["held_out"]
                    found.append((held_out, time.monotonic() - started, cpu_seconds(run)))
                    if held_out >= target:
                        (store / "STOP").touch()
    return found


def main(earlier, *partitions):
    ratios = []
    for partition in partitions or range(5):
        theirs = keeps(partition, earlier)
        target, seconds, cpu = max(theirs, key=lambda keep: keep[0])
        ours = keeps(partition, target=target)
        for label, found in (("earlier", theirs), ("now", ours)):
            steps = ", ".join(f"{score:.3f} at {wall:.0f} s ({used:.0f} CPU s)" for score, wall, used in found)
            print(f"  Partition {partition}, {label:<8}{steps}", flush=True)
        reached = next((keep for keep in ours if keep[0] >= target), (0, float("inf"), float("inf")))
        ratios.append((reached[1] / seconds, reached[2] / cpu))
    for label, column in zip(("time", "CPU time"), zip(*ratios, strict=True), strict=True):
        print(f"  Share of the earlier {label}: median {median(column):.2f}, of", *(f"{it:.2f}" for it in column))


if __name__ == "__main__":
    main(*sys.argv[1:])
