"""Count, mean and SD. R: mean, sd, t.test, oneway.test."""

from collections.abc import Sequence

import numpy as np

from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.disclosure.sums import Moments
from biobank_agent.study.language.signatures import DROPS_MISSING, Only, Signature, Variables
from biobank_agent.study.methods.base import Method, number_fields, withheld_note
from biobank_agent.study.methods.shared.arms import OVERLAP_NOTE
from biobank_agent.study.methods.shared.distributions import (
    is_borderline,
    special,
    t_margin,
    t_p,
    welch,
)
from biobank_agent.study.model.contract import Definitions, Inputs, Names
from biobank_agent.study.model.results import Result, Test, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    COHORT,
    FEW,
    FIELD,
    INTERVAL,
    MAIN,
    Layout,
    N,
    Row,
    estimate,
    label,
)
from biobank_agent.study.pooling.tasks import attempt, both, gather, gather_by_key

_COMPARED = Variables("fields", form="comparison")


class Means(Method):
    """Count, mean and standard deviation of numbers in each cohort, with Welch's t-test or ANOVA between cohorts."""

    fields: Names

    examples = ("mean(age)", "mean(~ age + size | stage)", "t.test(age ~ arm)")
    keywords = (
        "mean",
        "average",
        "on average",
        "typical",
        "standard deviation",
        "sd",
        "variance",
        "t test",
        "anova",
        "analysis of variance",
        "welch",
    )
    calls = (
        Signature("t.test", x=_COMPARED, group_count=2, paired=Only((False,)), var_equal=Only((False,))),
        Signature("mean", x=Variables("fields"), na_rm=DROPS_MISSING),
        Signature("oneway.test", formula=_COMPARED, var_equal=Only((False, True))),
        Signature("sd", x=Variables("fields"), na_rm=DROPS_MISSING),
    )

    def title(self, contract: Definitions) -> str:
        return f"Mean {listed(map(contract.label, self.fields))}"

    def explain(self, contract: Definitions) -> str:
        test = {1: "", 2: " and compared by Welch's t-test"}.get(len(self.cohorts), " and compared by one-way ANOVA")
        return f"Means and standard deviations of {listed(map(contract.label, self.fields))} were computed{test}."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[field] for field in number_fields(contract, *self.fields)]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        return Result.joined(await gather(describe(pool, self.cohorts, field) for field in self.fields))

    def layout(self, result: Result) -> Layout:
        difference = [FIELD, label("comparison", "Comparison"), estimate("difference", "Difference"), INTERVAL]
        means = [COHORT, FIELD, N, estimate("mean", "Mean"), INTERVAL, estimate("sd", "SD")]
        return {MAIN: means, "difference_in_means": difference}


async def describe(pool: Pool, cohorts: Sequence[str], field: str) -> Result:
    groups = {cohort: pool.cohort(cohort, [field]) for cohort in cohorts}
    measured = {cohort: group.where(has_value(field)) for cohort, group in groups.items()}
    found, (sizes, overlap) = await both(
        gather_by_key({cohort: attempt(pool.mean(group, field)) for cohort, group in groups.items()}),
        both(gather(map(pool.size, measured.values())), pool.overlap(list(measured.values()))),
    )
    rows, notes, given = [], [], {}
    for (cohort, moments), n in zip(found.items(), sizes, strict=True):
        row: Row = {"cohort": cohort, "field": field, "n": n or FEW}
        if isinstance(moments, Withheld):
            rows.append(row | dict.fromkeys(["mean", "sd", "lower", "upper"]))
            notes.append(withheld_note(f"The mean of {pool.contract.label(field)} in {cohort}", moments))
            continue
        given[cohort] = moments
        if moments.understated[0]:
            notes.append(
                f"In {cohort}, {pool.contract.label(field)} has a long tail, which protection pulled in. Its mean and "
                "SD understate that tail, and the interval is wider for it. Quantiles describe it better."
            )
        mean, margin = moments.mean[0], (t_margin(moments.n - 1) * np.sqrt(moments.squared_error))[0]
        rows.append(
            row | {"mean": mean, "sd": np.sqrt(moments.variance[0]), "lower": mean - margin, "upper": mean + margin}
        )

    described = Result(rows=rows, notes=notes)
    if len(given) < 2:
        return described
    if overlap:
        return Result.joined([described, Result(notes=[OVERLAP_NOTE])])
    compared = _t_test(field, given) if len(given) == 2 else Result(tests=_anova(field, list(given.values())))
    return Result.joined([described, compared])


def _noise_share(groups: Sequence[Moments]) -> float:
    return float(sum(it.added_variance[0] for it in groups) / sum(it.squared_error[0] for it in groups))


def _t_test(field: str, groups: dict[str, Moments]) -> Result:
    (difference,), (error,), (df,) = welch(*groups.values())
    margin, p = t_margin(df) * error, t_p(difference / error, df)
    borderline = is_borderline(p, _noise_share(list(groups.values())))
    test = Test(name="Welch's t-test", statistic=difference / error, df=df, p=p, field=field, borderline=borderline)
    row = {"field": field, "comparison": " − ".join(groups), "difference": difference}
    interval = {"lower": difference - margin, "upper": difference + margin}
    return Result(tests=[test], tables={"difference_in_means": [row | interval]})


def _anova(field: str, groups: list[Moments]) -> list[Test]:
    n, mean, squared_error = np.array([[it.n[0], it.mean[0], it.squared_error[0]] for it in groups]).T
    df, weight = len(n) - 1, 1 / squared_error
    unevenness = ((1 - weight / weight.sum()) ** 2 / (n - 1)).sum() / (len(n) ** 2 - 1)
    welch_f = weight @ (mean - weight @ mean / weight.sum()) ** 2 / (df * (1 + 2 * (df - 1) * unevenness))
    classic_f = n @ (mean - np.average(mean, weights=n)) ** 2 / df / np.average(squared_error * n, weights=n - 1)
    ratios = {"Welch's ANOVA": (welch_f, 1 / (3 * unevenness)), "ANOVA, equal variances": (classic_f, (n - 1).sum())}
    tests = []
    for name, (f, df2) in ratios.items():
        p = special().fdtrc(df, df2, f)
        borderline = is_borderline(p, _noise_share(groups))
        tests.append(Test(name=name, statistic=f, df=df, df2=df2, p=p, field=field, borderline=borderline))
    return tests
