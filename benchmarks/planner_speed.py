"""Planning from the sites' files, beside pandas merely reading them. Each side is a fresh process, best of three."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

METABRIC = Path(__file__).resolve().parents[2] / "shared" / "data" / "sites" / "metabric"
QUESTION = "Compare age between ER-positive and ER-negative patients, and describe survival by chemotherapy"
PANDAS = "import sys, pathlib, pandas; [pandas.read_csv(p) for p in pathlib.Path(sys.argv[1]).glob('*/data.csv')]"


def write_sites(root, rows, measurements):
    generator = np.random.default_rng(1)
    for site in "abc":
        columns = {
            "age": generator.normal(60, 10, rows).round(1),
            "er_status": generator.choice(["Positive", "Negative"], rows),
            "chemotherapy": generator.choice(["Yes", "No"], rows),
            "os_months": generator.exponential(80, rows).round(1),
            "vital_status": generator.choice(["Alive", "Dead"], rows),
        }
        columns |= {f"GENE{n}": generator.normal(8, 2, rows).round(3) for n in range(measurements)}
        (root / site).mkdir(parents=True)
        pl.DataFrame(columns).write_csv(root / site / "data.csv")
    return root


def seconds(command, scratch):
    times = []
    for _ in range(3):
        (scratch / "plan.json").unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cases = {"METABRIC": METABRIC} if METABRIC.is_dir() else {}
        cases["3 x 1M x 40"] = write_sites(scratch / "long", 1_000_000, 35)
        cases["3 x 300 x 20,000"] = write_sites(scratch / "wide", 300, 20_000)
        print(f"{'sites':18}{'plan, s':>9}{'pandas reads, s':>17}")
        for name, root in cases.items():
            plan = ["-m", "biobank_agent", "plan", "--question", QUESTION, "--sites-root", root]
            planning = seconds([*plan, "--output", scratch / "plan.json"], scratch)
            print(f"{name:18}{planning:9.2f}{seconds(['-c', PANDAS, root], scratch):17.2f}")


if __name__ == "__main__":
    main()
