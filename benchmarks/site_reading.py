"""Reading three sites of 1M rows x 40 columns, and one of 20,000 genes, against polars and pandas alone.

Each runs three times in a fresh process. The table shows the best time, without imports, and its peak memory.
Usage: site_reading.py [ROWS]
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NUMBERS, CODES = ["n0", "n3", "n7", "n12"], ["c0", "c1", "c2", "c5", "c9", "c11"]
GENES = [f"GENE{i}" for i in range(20_000)]


def write_sites(root: Path, rows: int) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(1)
    for site in ("site_a", "site_b", "site_c"):
        columns = {"patient_id": "P" + pl.Series(random.permutation(rows)).cast(pl.String).str.zfill(8)}
        for i in range(20):
            numbers = np.where(random.random(rows) < 0.05, np.nan, random.normal(60, 10, rows).round(2))
            columns[f"n{i}"] = pl.Series(numbers, nan_to_null=True)
        for i in range(19):
            columns[f"c{i}"] = pl.Series(["Positive", "Negative", "NA"]).gather(
                random.choice(3, rows, p=[0.5, 0.45, 0.05])
            )
        (root / site).mkdir()
        pl.DataFrame(columns).write_csv(root / site / "data.csv")
    (root / "genes").mkdir()
    genes = pl.DataFrame(random.normal(8, 2, (2000, len(GENES))).round(3), schema=GENES)
    genes.with_row_index("patient_id").write_csv(root / "genes" / "data.csv")


def ours(task: str):
    from biobank_agent.study.model.fields import Adapter, Field
    from biobank_agent.study.site.data import open_site

    fields = {name: Field(type="number") for name in NUMBERS}
    fields |= {name: Field(type="category", levels=["negative", "positive"]) for name in CODES}
    adapters = {name: Adapter(column=name, multiplier=12 if name == "n0" else 1) for name in fields}
    if task == "panel":
        fields, adapters = {"genes": Field(type="panel", members=GENES)}, {"genes": Adapter(panel={})}

    def work(folder: Path):
        data = open_site(folder)
        if task == "profile":
            return data.profile(5)
        assert all(check.status == "ok" for check in data.verify(fields, adapters, 5).values())
        return data, data.harmonise(fields, adapters)

    return work


def polars_alone(task: str):
    import polars as pl

    columns = ["patient_id", *NUMBERS, *CODES] if task == "columns" else None
    return lambda folder: pl.read_csv(folder / "data.csv", columns=columns)


def pandas_alone(task: str):
    import pandas as pd

    return lambda folder: len(pd.read_csv(folder / "data.csv"))


CONTENDERS = {
    "3 sites: open, verify, harmonise 10 columns": ("site_*", ours, "columns"),
    "3 sites: polars reads those columns": ("site_*", polars_alone, "columns"),
    "3 sites: open and profile": ("site_*", ours, "profile"),
    "3 sites: pandas reads the tables": ("site_*", pandas_alone, "all"),
    "genes: open and profile": ("genes", ours, "profile"),
    "genes: open, verify, harmonise the panel": ("genes", ours, "panel"),
    "genes: polars reads the table": ("genes", polars_alone, "all"),
    "genes: pandas reads the table": ("genes", pandas_alone, "all"),
}


def measure(name: str, root: Path) -> None:
    pattern, prepare, task = CONTENDERS[name]
    work = prepare(task)
    start = time.perf_counter()
    with ThreadPoolExecutor(3) as threads:
        kept = list(threads.map(work, sorted(root.glob(pattern))))
    assert kept
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def in_fresh_process(*arguments: object) -> list[float]:
    done = subprocess.run([sys.executable, __file__, *map(str, arguments)], stdout=subprocess.PIPE, check=True)
    return [float(figure) for figure in done.stdout.split()]


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as root:
        in_fresh_process("write", root, rows)
        print(f"{'':46}{'seconds':>8}{'peak MB':>9}")
        for name in CONTENDERS:
            seconds, memory = min(in_fresh_process("measure", root, name) for _ in range(3))
            print(f"{name:46}{seconds:8.2f}{memory:9.0f}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", root, rows]:
            write_sites(Path(root), int(rows))
        case ["measure", root, name]:
            measure(name, Path(root))
        case arguments:
            main(int(arguments[0]) if arguments else 1_000_000)
