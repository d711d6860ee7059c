"""Survival estimates on sites equal R's on the pooled rows."""

import numpy as np
import pytest
from pytest import approx
from studies import analysis, column, people, where

EVENT = where("event", "eq", 1)
DATA_SETS = {
    "lung": "with(lung, data.frame(time, event = status - 1, arm = c('m', 'f')[sex]))",
    "veteran": "with(veteran, data.frame(time, event = status, arm = 'one'))",
    "colon": "with(subset(colon, etype == 2), data.frame(time, event = status, arm = rx))",
    "pbc": "with(pbc, data.frame(time, event = 1 * (status == 2), arm = ifelse(edema > 0, 'yes', 'no')))",
    "gbsg": "with(gbsg, data.frame(time = rfstime, event = status, arm = c('no', 'yes')[hormon + 1]))",
    "rotterdam in years": "with(rotterdam, data.frame(time = ceiling(dtime / 365), event = death, arm = size))",
    "flchain": "with(flchain, data.frame(time = futime, event = death, arm = sex))",
    "nwtco": "with(nwtco, data.frame(time = edrel, event = rel, arm = paste0('h', histol)))",
}


@pytest.fixture(scope="module", params=DATA_SETS)
def table(r, request):
    return r.data(DATA_SETS[request.param]).assign(site=lambda t: [f"s{row % 3}" for row in range(len(t))])


def test_curves_and_log_rank(r, sites, table):
    result = sites(table).one("federated_kaplan_meier", time="time", event=EVENT, by="arm")
    truth = r(
        """list(curves = lapply(split(d, d$arm), function(s) with(survfit(Surv(time, event) ~ 1, s),
                data.frame(time, survival = surv, lower, upper))),
             medians = lapply(split(d, d$arm), function(s)
                summary(survfit(Surv(time, event) ~ 1, s))$table[["median"]]),
             test = if (length(unique(d$arm)) > 1) survdiff(Surv(time, event) ~ arm + strata(site), d)$chisq else 0)""",
        table,
    )
    assert sum(test.statistic for test in result.tests) == approx(truth["test"], rel=1e-9)
    assert set(column(result, "group")) == set(table.arm)
    for row in result.rows:
        exact = [point for point in truth["curves"][row["group"]] if point["time"] <= row["time"]][-1]
        assert [row[key] for key in ("survival", "lower", "upper")] == approx(
            [exact[key] for key in ("survival", "lower", "upper")]
        )
    for row in result.rows + result.tables["at_risk"]:
        at_risk = ((table.arm == row["group"]) & (table.time >= row["time"])).sum()
        assert row["at_risk"] == (at_risk if at_risk >= 5 else None)
    assert {row["group"]: row["median"] for row in result.tables["median_survival"]} == truth["medians"]


def test_restricted_mean_and_named_times(r, sites, table):
    times = np.quantile(table.time, [0.3, 0.6]).round().tolist()
    endpoint = {"time": "time", "event": EVENT}
    analyses = {
        "mean": analysis("restricted_mean_survival", horizon=times[1], **endpoint),
        "at": analysis("survival_at", times=times, **endpoint),
    }
    found = sites(table).study(analyses).analyses
    mean, error, *survival = r(
        f"""f <- survfit(Surv(time, event) ~ 1, d); mean <- summary(f, rmean = {times[1]})$table
        unname(c(mean[c("rmean", "se(rmean)")], summary(f, times = c({times[0]}, {times[1]}))$surv))""",
        table,
    )
    (row,) = found["mean"].rows
    assert row["mean"] == approx(mean)
    assert row["std_error"] == approx(error)
    assert column(found["at"], "survival") == approx(survival)


def test_cumulative_incidence(r, sites):
    table = r.data(
        "with(mgus2, data.frame(time = ifelse(pstat == 1, ptime, futime), cause = ifelse(pstat == 1, 1, 2 * death)))"
    )
    causes = {"event": where("cause", "eq", 1), "competing": where("cause", "eq", 2)}
    rows = [row for row in sites(table).one("cumulative_incidence", time="time", **causes).rows if row["at_risk"] >= 30]
    times = ", ".join(str(row["time"]) for row in rows)
    truth = r(
        f"s <- summary(survfit(Surv(time, factor(cause)) ~ 1, d), times = c({times})); "
        "list(incidence = s$pstate[, 2], lower = s$lower[, 2], upper = s$upper[, 2])",
        table,
    )
    assert len(rows) >= 10
    for key, exact in truth.items():
        assert [row[key] for row in rows] == approx(exact)


def test_stated_times_and_a_trial_that_ends_on_one_day(sites):
    death = np.random.default_rng(2).exponential(100, 900).round(2)
    table = people(900).assign(time=np.minimum(death, 60), event=1 * (death <= 60))
    result = sites(table).one("federated_kaplan_meier", time="time", event=EVENT, edges=[12, 24, 36, 48])
    assert column(result, "time") == [12, 24, 36, 48]
    assert column(result, "survival") == approx([(death > time).mean() for time in (12, 24, 36, 48)])


def test_a_stated_time_after_the_last_event(sites):
    death = np.random.default_rng(2).exponential(100, 300).round(2)
    table = {"time": np.minimum(death, 60), "event": 1 * (death < 60)}
    result = sites(table).one("federated_kaplan_meier", time="time", event=EVENT, edges=[60])
    assert column(result, "survival") == approx([(death >= 60).mean()])


@pytest.mark.parametrize(("tool", "key"), [("federated_kaplan_meier", "edges"), ("survival_at", "times")])
def test_events_seen_only_at_visits(sites, tool, key):
    seen = np.ceil(np.random.default_rng(2).exponential(8, 600)) * 91.3125
    table, times = {"time": seen.clip(0, 1461), "event": 1 * (seen < 1461)}, [365.25, 730.5, 1095.75]
    result = sites(table).one(tool, time="time", event=EVENT, **{key: times})
    assert column(result, "survival") == approx([(seen > time).mean() for time in times])
    assert column(result, "at_risk") == [(seen >= time).sum() for time in times]


def test_a_curve_is_as_exact_after_other_cuts_of_the_same_times(sites):
    time = np.random.default_rng(3).exponential(100, 60).round()
    federation = sites({"time": time.clip(0, 200), "event": 1 * (time < 200)})
    federation.one("federated_kaplan_meier", time="time", event=EVENT, edges=[33, 77, 133])
    result = federation.one("federated_kaplan_meier", time="time", event=EVENT)
    assert column(result, "survival") == approx([(time > at).mean() for at in column(result, "time")])


def test_the_log_rank_test_is_exact_where_few_are_censored(r, sites):
    federation = sites(r.data("with(veteran, data.frame(time, event = status, arm = celltype))"))
    (test,) = federation.one("log_rank", time="time", event=EVENT, by="arm").tests
    assert test.statistic == approx(r("survdiff(Surv(time, event) ~ arm + strata(site), d)$chisq", federation.table))


def test_a_few_survivors_stay_survivors_and_are_not_counted(r, sites):
    table = people(40).assign(time=lambda t: t.years, event=lambda t: 1 * (t.index >= 4))
    (summary,) = sites(table).one("federated_kaplan_meier", time="time", event=EVENT).tables["median_survival"]
    assert summary["median"] == approx(r('summary(survfit(Surv(time, event) ~ 1, d))$table[["median"]]', table))
    assert summary["events"] is None


def test_early_deaths_and_late_leavers(sites):
    table = {"time": [*np.linspace(1, 10, 9), *np.linspace(131, 200, 36)], "event": [1] * 9 + [0] * 36}
    assert column(sites(table).one("survival_at", time="time", event=EVENT, times=[12, 120]), "survival") == approx(
        [0.8, 0.8]
    )


def test_a_small_arm_is_withheld_and_negative_times_are_left_out(sites):
    table = people(300).assign(time=lambda t: t.years - 100 * (t.index < 7), event=lambda t: t.index % 2)
    table.loc[20:22, "arm"] = "unusual"
    result = sites(table).one("federated_kaplan_meier", time="time", event=EVENT, by="arm")
    sizes = {row["group"]: row["n"] for row in result.tables["median_survival"]}
    assert sizes == table.query("time >= 0 and arm != 'unusual'").groupby("arm").size().to_dict()
    assert any("7 people of all are left out" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_study_with_follow_up_in_whole_years(r, sites, seed):
    random = np.random.default_rng(seed)
    federation = sites({"time": random.poisson(4, 90), "event": 1 * (random.random(90) < 0.55)})
    rows = [
        row for row in federation.one("federated_kaplan_meier", time="time", event=EVENT).rows if row["at_risk"] > 29
    ]
    times = ", ".join(str(row["time"]) for row in rows)
    truth = r(f"I(summary(survfit(Surv(time, event) ~ 1, d), times = c({times}))$surv)", federation.table)
    assert rows and [row["survival"] for row in rows] == approx(truth)
