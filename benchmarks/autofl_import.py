"""Run `autofl init` on every job.py under a folder, such as NVFlare's examples, and say how far each gets.

python benchmarks/autofl_import.py FOLDER PYTHON [PART OF A PATH ...]

PYTHON has the jobs' libraries. The jobs are run, and many download data, so use a copy of the
folder and a machine with no network. A failure counts as a lack of data or of a GPU only if it comes from
the job's own code and its words say so; read them, since this is only a match of patterns.
"""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from timing import COMMAND

SECONDS = 240
# What the examples' own READMEs tell their reader to give.
PATHS = {"cifar10/pt": "src", "cifar10/tf": "src"}
ARGUMENTS = {
    "llm_hf": "--client_ids dolly --data_path dataset",
    "08.2_llm_sft": "--client_ids dolly --data_path dataset",
    "08.3_llm_peft": "--client_ids dolly --data_path dataset --train_mode PEFT",
    "08.4_llm_quantization": "--client_ids dolly --data_path dataset",
}
MOCK_METRIC = ("hello-numpy", "hello-log-streaming")
KINDS = {
    "trains no model": r"trains no model",
    "needs an option": r"cannot run yet|arguments are required",
    "lacks a library": r"No module named|operator \S+ does not exist",
    "lacks a GPU": r"(?i)cuda|nccl|gpu|CPUAccelerator",
    "lacks its data": r"(?i)No such file|FileNotFound|not exist|URLError|URL fetch|Connect|offline",
    "ran past the time limit": r"did not finish",
}


def outcome(job, python):
    options = ["--python", python, "--timeout", str(SECONDS), "--fresh"]
    options += ["--job-args", ARGUMENTS.get(job.parent.name, "")]
    if job.parent.name in MOCK_METRIC:
        options += ["--metric", "weight_mean", "--direction", "max"]
    paths = [f"{str(job).partition(part)[0]}{part}/{name}" for part, name in PATHS.items() if part in str(job)]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))}
    done = subprocess.run([*COMMAND, "autofl", "init", job, *options], capture_output=True, text=True, env=variables)
    said = " ".join(done.stderr.split()).partition(" Its log is")[0].removeprefix("Error: ")
    if done.returncode == 0:
        return "initialised", done.stdout.strip().partition("Best: ")[2]
    return next((kind for kind, pattern in KINDS.items() if re.search(pattern, said)), "other"), said


def main(folder, python, *parts):
    counts = Counter()
    for job in sorted(Path(folder).resolve().rglob("job.py")):
        if ".nvflare" not in job.parts and (not parts or any(part in str(job) for part in parts)):
            kind, said = outcome(job, python)
            counts[kind] += 1
            print(f"{job.parent.relative_to(Path(folder).resolve())}: {kind}. {said[:400]}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
