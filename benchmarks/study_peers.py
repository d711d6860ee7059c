"""What a researcher would write if the rows could be pooled, with no privacy. Usage: study_peers.py TASK SITES_ROOT"""

import io
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from study_data import COVARIATES


def pooled(root):
    return pd.concat(
        [pd.read_csv(path).iloc[:, 1:12].assign(site=path.parent.name) for path in sorted(root.glob("*/data.csv"))]
    )


def describe(root):
    from matplotlib.figure import Figure
    from scipy.stats import chi2_contingency

    table = pooled(root)
    histogram, bars, curves = (Figure().add_subplot() for _ in range(3))
    for name, rows in table.groupby("er"):
        histogram.stairs(*np.histogram(rows.age.dropna(), 30), label=name)
        print(
            rows.age.median(), rows[["age", "tumour_size"]].agg(["count", "mean", "std"]), rows.menopause.isna().sum()
        )
    counts = pd.crosstab(table.er.to_numpy(), table.menopause.to_numpy())
    print(chi2_contingency(counts))
    counts.T.plot.barh(ax=bars)
    for name, rows in table[table.er == "negative"].groupby("chemotherapy"):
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

    table = pooled(root).dropna(subset=COVARIATES).reset_index(drop=True)
    covariates, dead = pd.get_dummies(table[COVARIATES], drop_first=True, dtype=float), table.vital_status == "dead"
    start = time.perf_counter()
    CoxPHFitter().fit(covariates.assign(t=table.follow_up, dead=dead, site=table.site), "t", "dead", strata="site")
    sm.GLM(dead.astype(float), sm.add_constant(covariates), sm.families.Binomial()).fit()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"describe": describe, "regress": regress}[sys.argv[1]](Path(sys.argv[2]))
