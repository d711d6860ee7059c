"""Time whole commands, each in a fresh process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

COMMAND = [sys.executable, "-m", "biobank_agent"]


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} CPU s  {self.megabytes:5.0f} MB"


def timed(*command, **environment):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    variables |= {name: str(value) for name, value in environment.items()}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        if status:
            sys.exit(output.read())
        return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def best_of_each(runs, repeats=3):
    """Takes turns, so that a busy moment of the machine falls on every side alike."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    best = {name: min(round_[name] for round_ in rounds) for name in runs}
    for name, timing in best.items():
        print(f"  {name:<44}{timing}", flush=True)
    return best
