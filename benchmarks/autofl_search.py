"""How soon `run` keeps a candidate with a given held-out score, beside an earlier release's `run`.

python benchmarks/autofl_search.py PATH OF THE EARLIER src [PARTITION ...]

The job is PyTorch on digits, with three sites that each train on different labels. Each partition of
the rows is one trial. There are two targets: the earlier release's highest held-out score in 20
candidates, and this release's first. Where the earlier one never reaches a target, its whole time counts.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from math import inf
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
    """The held-out score, seconds and CPU seconds at each keep until the target, and the times at the end."""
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
                spent = time.monotonic() - started, cpu_seconds(run)
                if ": keep " in line:
                    manifest = store / "candidates" / line.partition(":")[0] / "candidate_manifest.json"
                    first_run = store / "runs" / json.loads(manifest.read_text())["runs"][0] / "run.json"
                    held_out = json.loads(first_run.read_text())["held_out"]
                    found.append((held_out, *spent))
                    if held_out >= target:
                        (store / "STOP").touch()
    return found, spent


def time_to(target, found, otherwise):
    return next((keep[1:] for keep in found if keep[0] >= target), otherwise)


def main(earlier, *partitions):
    shares = {"the earlier release's highest": [], "this release's first": []}
    for partition in partitions or range(5):
        theirs, whole = keeps(partition, earlier)
        ours, _ = keeps(partition, target=max(theirs)[0])
        for label, found in (("earlier", theirs), ("now", ours)):
            steps = ", ".join(f"{score:.3f} at {wall:.0f} s ({used:.0f} CPU s)" for score, wall, used in found)
            print(f"  Partition {partition}, {label:<8}{steps}")
        print(f"  The earlier release ended at {whole[0]:.0f} s ({whole[1]:.0f} CPU s)", flush=True)
        for found, target in zip(shares.values(), (max(theirs)[0], ours[0][0]), strict=True):
            now, before = time_to(target, ours, (inf, inf)), time_to(target, theirs, whole)
            found.append((now[0] / before[0], now[1] / before[1]))
    for target, found in shares.items():
        for label, column in zip(("time", "CPU time"), zip(*found, strict=True), strict=True):
            each = ", ".join(f"{share:.2f}" for share in column)
            print(f"  To {target}, share of the earlier {label}: median {median(column):.2f} ({each})")


if __name__ == "__main__":
    main(*sys.argv[1:])
