"""What a researcher would write if the rows could be pooled, with no privacy. Usage: study_peers.py TASK SITES_ROOT"""

import io
import math
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from study_data import COVARIATES


def pooled(root, columns):
    paths = sorted(root.glob("*/data.csv"))
    return pd.concat([pd.read_csv(path, usecols=columns).assign(site=path.parent.name) for path in paths])


def describe(root):
    table = pooled(root, ["er", "age", "tumour_size", "menopause", "chemotherapy", "follow_up", "vital_status"])
    five_methods(table, "menopause", table[table.er == "negative"].groupby("chemotherapy"))


def numbers(root):
    table = pooled(root, ["er", "age", "tumour_size", "follow_up", "vital_status"])
    five_methods(table, "vital_status", table.groupby("er"))


def five_methods(table, category, arms):
    from matplotlib.figure import Figure

    histogram, bars, curves = (Figure().add_subplot() for _ in range(3))
    for name, rows in table.groupby("er"):
        histogram.stairs(*np.histogram(rows.age.dropna(), 30), label=name)
        print(
            rows.age.median(), rows[["age", "tumour_size"]].agg(["count", "mean", "std"]), rows[category].isna().sum()
        )
    counts = pd.crosstab(table.er.to_numpy(), table[category].to_numpy())
    expected = np.outer(counts.sum(axis=1), counts.sum()) / counts.sum().sum()
    print(math.erfc(math.sqrt(((counts - expected) ** 2 / expected).sum().sum() / 2)))
    counts.T.plot.barh(ax=bars)
    for name, rows in arms:
        at = (rows.vital_status == "dead").groupby(rows.follow_up.to_numpy()).agg(["sum", "count"])
        at_risk = at["count"][::-1].cumsum()[::-1]
        survival = (1 - at["sum"] / at_risk).cumprod()
        margin = 1.96 * survival * np.sqrt((at["sum"] / (at_risk * (at_risk - at["sum"]))).cumsum())
        curves.plot(survival, label=name)
        curves.fill_between(at.index, survival - margin, survival + margin, alpha=0.2)
    for axes in (histogram, bars, curves):
        axes.legend(loc="upper right")
        axes.figure.savefig(io.BytesIO(), format="svg")


def regress(root):
    """Prints the seconds that the two fits took, with the rows already in memory."""
    import statsmodels.api as sm
    from lifelines import CoxPHFitter

    table = pooled(root, [*COVARIATES, "follow_up", "vital_status"]).dropna(subset=COVARIATES).reset_index(drop=True)
    covariates, dead = pd.get_dummies(table[COVARIATES], drop_first=True, dtype=float), table.vital_status == "dead"
    start = time.perf_counter()
    CoxPHFitter().fit(covariates.assign(t=table.follow_up, dead=dead, site=table.site), "t", "dead", strata="site")
    sm.GLM(dead.astype(float), sm.add_constant(covariates), sm.families.Binomial()).fit()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"describe": describe, "numbers": numbers, "regress": regress}[sys.argv[1]](Path(sys.argv[2]))
