"""A logistic scan of 10,000 variants x 5,001 people from three VCFs, against statsmodels on the pooled array."""

import sys
import tempfile
import time
from pathlib import Path

from study_data import DEAD, SITES, contract, make_sites, run_study
from timing import timed

VARIANTS, ROWS, FITTED = 10_000, 1667, 500


def write_vcfs_and_fit(root):
    import numpy as np
    import pandas as pd
    import statsmodels.api as sm

    random, tables, dosages = np.random.default_rng(0), [], []
    frequencies = random.uniform(0.02, 0.5, (VARIANTS, 1))
    for site in SITES:
        tables.append(table := pd.read_csv(root / site / "data.csv"))
        dosages.append(copies := random.binomial(2, frequencies, (VARIANTS, ROWS)).astype(np.int8))
        header = "##fileformat=VCFv4.2\n##reference=GRCh38\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
        calls = np.array([b"\t0/0", b"\t0/1", b"\t1/1"])[copies]
        lines = (b"1\t%d\t.\tA\tG\t.\tPASS\t.\tGT%s\n" % (at + 1, row.tobytes()) for at, row in enumerate(calls))
        (root / site / "calls.vcf").write_bytes(
            (header + "\t".join(table.patient_id) + "\n").encode() + b"".join(lines)
        )
    table, dosages = pd.concat(tables), np.hstack(dosages)
    shared, dead = (
        sm.add_constant(table[["age", "tumour_size"]].to_numpy()),
        1.0 * (table.vital_status == "dead").to_numpy(),
    )
    start = time.perf_counter()
    for copies in dosages[:FITTED]:
        sm.Logit(dead, np.column_stack([shared, copies])).fit(disp=False).pvalues.sum()
    print((time.perf_counter() - start) * VARIANTS / FITTED)


def compare(root):
    loop = float(timed(sys.executable, __file__, make_sites(root, ROWS), OPENBLAS_NUM_THREADS=1).output.split()[-1])
    scan = {"tool": "association_scan", "cohorts": ["all"], "family": "binomial", "outcome": DEAD, "panel": "variants"}
    document = contract({"scan": scan | {"covariates": ["age", "tumour_size"]}})
    members = [f"1:{at + 1}:A:G" for at in range(VARIANTS)]
    document["fields"]["variants"] = {"type": "panel", "members": members, "genotype": {"build": "GRCh38"}}
    for adapters in document["adapters"].values():
        adapters["variants"] = {"vcf": True}
    print(f"run, from the VCFs      {run_study(document, root)}")
    print(f"statsmodels Logit loop  {loop:6.2f} s, scaled from {FITTED} fits")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_vcfs_and_fit(Path(sys.argv[1])) if sys.argv[1:] else compare(Path(folder))
