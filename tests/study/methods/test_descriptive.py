"""Descriptive methods on sites equal R's on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from studies import analysis, column, named, people, release, where

ARMS = {name: where("rx", "eq", name) for name in ("Obs", "Lev", "Lev+5FU")}
TWO_ARMS = dict(list(ARMS.items())[:2])


@pytest.fixture(scope="module")
def colon(r):
    kept = "rx, age, nodes, time, status, differ, obstruct"
    return r.data(
        f'`rownames<-`(transform(subset(colon, etype == 2, c({kept})), differ = c("a", "b", "c")[differ]), NULL)'
    )


def test_means_and_welchs_t_test(r, sites, colon):
    result = sites(colon).one("numeric_sufficient_statistics", TWO_ARMS, fields=["nodes"])
    truth = r(
        """x <- na.omit(d$nodes[d$rx == "Obs"]); t <- t.test(x, d$nodes[d$rx == "Lev"])
        unname(c(length(x), mean(x), sd(x), t$statistic, t$parameter, t$p.value, t$conf.int))""",
        colon,
    )
    first, test, (gap,) = result.rows[0], result.tests[0], result.tables["difference_in_means"]
    found = [first["n"], first["mean"], first["sd"], test.statistic, test.df, test.p, gap["lower"], gap["upper"]]
    assert found == approx(truth, rel=1e-9)


def test_anova(r, sites, colon):
    result = sites(colon).one("numeric_sufficient_statistics", ARMS, fields=["age"])
    truth = r("sapply(c(FALSE, TRUE), function(same) oneway.test(age ~ rx, d, var.equal = same)$p.value)", colon)
    assert [test.p for test in result.tests] == approx(truth, rel=1e-9)


def test_chi_square(r, sites, colon):
    result = sites(colon).one("categorical_contingency", ARMS, field="differ")
    truth = r("t <- chisq.test(d$rx, d$differ); unname(c(t$statistic, t$parameter, t$p.value))", colon)
    assert [result.tests[0].statistic, result.tests[0].df, result.tests[0].p] == approx(truth, rel=1e-9)


@pytest.mark.parametrize("counts", [[[6, 5], [9, 120]], [[5, 6, 7], [8, 60, 90]], [[5, 5, 6], [7, 30, 9], [6, 20, 41]]])
def test_fishers_test_comes_first_where_chi_square_does_not_hold(r, sites, counts):
    cells = [(f"r{i}", f"c{j}") for i, row in enumerate(counts) for j, n in enumerate(row) for _ in range(n)]
    table = pd.DataFrame(cells, columns=["row", "level"])
    cohorts = {name: where("row", "eq", name) for name in table.row.unique()}
    result = sites(table).one("categorical_contingency", cohorts, field="level")
    assert result.tests[0].name == "Fisher's exact test"
    assert result.tests[0].p == approx(r("fisher.test(d$row, d$level, workspace = 2e7)$p.value", table), rel=1e-6)


def test_table_one_with_standardised_differences(r, sites, colon):
    result = sites(colon).one("table_one", TWO_ARMS, fields=["age", "differ"])
    truth = r(
        """a <- subset(d, rx == "Obs"); b <- subset(d, rx == "Lev")
        p <- lapply(list(a, b), function(x) c(prop.table(table(x$differ)))[-1]); gap <- p[[1]] - p[[2]]
        spread <- Reduce(`+`, lapply(p, function(x) diag(x) - outer(x, x))) / 2
        c(abs(mean(a$age) - mean(b$age)) / sqrt((var(a$age) + var(b$age)) / 2), sqrt(gap %*% solve(spread, gap)))""",
        colon,
    )
    assert [column(result, "smd", field=name)[0] for name in ("age", "differ")] == approx(truth, rel=1e-9)


def test_correlation(r, sites, colon):
    (row,) = sites(colon).one("correlation", fields=["age", "nodes"]).rows
    truth = r("t <- cor.test(d$age, d$nodes); unname(c(t$estimate, t$conf.int, t$p.value))", colon)
    assert [row[key] for key in ("r", "lower", "upper", "p")] == approx(truth, rel=1e-9)


def test_prevalence_and_incidence(r, sites, colon):
    analyses = {
        "share": analysis("prevalence", condition=where("obstruct", "eq", 1), by="rx"),
        "rate": analysis("incidence_rate", time="time", event=where("status", "eq", 1), by="rx"),
    }
    found = sites(colon).study(analyses).analyses
    truth = r(
        """s <- subset(d, rx == "Lev"); b <- binom.test(sum(s$obstruct), nrow(s))
        p <- poisson.test(sum(s$status), sum(s$time) / 1000)
        unname(c(b$estimate, b$conf.int, p$estimate, p$conf.int))""",
        colon,
    )
    share, rate = found["share"].rows[0], found["rate"].rows[0]
    assert [*map(share.get, ("prevalence", "lower", "upper")), *map(rate.get, ("rate", "lower", "upper"))] == approx(
        truth
    )
    assert not found["rate"].notes


def test_quantiles_are_r_s_except_among_the_extremes(r, sites):
    table, probabilities = people(2000), [0.001, 0.1, 0.25, 0.5, 0.75, 0.9]
    values = column(sites(table).one("quantiles", field="marker", probabilities=probabilities), "value")
    assert values[0] is None
    assert values[1:] == approx(r("unname(quantile(d$marker, c(0.1, 0.25, 0.5, 0.75, 0.9)))", table), rel=1e-12)


@pytest.mark.parametrize(
    ("counts", "shown"),
    [
        ([40, 3, 9, 20], [40, None, None, 20]),
        ([40, 3, 3, 20], [40, None, None, 20]),
        ([40, 4, 4, 20], [40, None, None, None]),
        ([40, 1, 5, 20], [40, None, None, None]),
    ],
)
def test_a_small_cell_goes_with_the_least_that_keeps_it_from_following(sites, counts, shown):
    result = sites({"level": np.repeat(list("abcd"), counts)}).one("categorical_contingency", field="level")
    assert column(result, "level") == list("abcd")
    assert column(result, "n") == shown
    assert [row.get("small") == "n" for row in result.rows] == [count < 5 for count in counts]


def test_people_with_a_code_too_rare_to_name_stay_in_the_analysis(sites):
    table = people(300).assign(
        ward=["a"] * 150 + ["b"] * 140 + [f"rare {at // 2}" for at in range(8)] + ["unknown"] * 2
    )
    result = sites(table, levels={"ward": ["a", "b"]}).one("categorical_contingency", field="ward")
    assert [(row["level"], row["n"]) for row in result.rows] == [("a", 150), ("b", 140), ("(other)", 8)]
    assert result.rows[0]["percent"] == approx(100 * 150 / 298)


@pytest.mark.parametrize("values", [[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 2e6, 3e6], [0] * 30 + [1] * 3, [2] * 30 + [1] * 3])
def test_a_mean_that_would_show_a_few_people_is_withheld(sites, values):
    assert column(sites({"level": values}).one("numeric_sufficient_statistics", fields=["level"]), "mean") == [None]


def test_values_near_a_billion_keep_their_sd(sites):
    table = people().assign(marker=lambda t: 1e9 + t.marker / 15)
    assert column(sites(table).one("numeric_sufficient_statistics", fields=["marker"]), "sd") == approx(
        [(table.marker - 1e9).std()]
    )


def test_a_long_tail_merges_and_no_outlier_becomes_an_edge(sites):
    values = np.append(np.random.default_rng(0).lognormal(0, 1, 500).round(2), 54321)
    result = sites({"level": values}).one("federated_histogram", field="level")
    assert sum(column(result, "n")) == 501
    assert min(column(result, "n")) >= 5
    assert len(result.rows) > 10
    assert max(column(result, "lower")[1:]) <= np.sort(values)[-5]


@pytest.mark.parametrize(("centre", "step"), [(140, 1), (2012, 1), (7.4, 0.01), (3400, 10), (-120, 1)])
def test_quantiles_of_values_as_coarse_as_the_grid(sites, centre, step):
    values = (centre + step * np.random.default_rng(0).normal(0, 2, 600).round()).round(2)
    assert column(sites({"level": values}).one("quantiles", field="level"), "value") == approx(
        np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    )


def test_panel_scan(r, sites):
    random, genes = np.random.default_rng(1), [f"G{number}" for number in range(40)]
    table = people(150)
    table[genes] = random.normal(8, 1, (150, 40)) + np.outer(table.arm == "treated", np.arange(40) < 5)
    table.loc[:20, "G7"], table["G39"] = np.nan, (table.index < 2) * 1.0
    federation = sites(table)
    cohorts = {name: where("arm", "eq", name) for name in ("control", "treated")}
    contract = federation.contract(analysis("panel_scan", cohorts, panel="genes"), cohorts)
    contract["fields"]["genes"] = {"type": "panel", "members": genes}
    for adapters in contract["adapters"].values():
        adapters["genes"] = {"panel": {}}
    rows = {row["member"]: row for row in release(contract, federation.root).analyses["it"].rows}
    truth = r('unname(p.adjust(sapply(d[paste0("G", 0:38)], function(x) t.test(x ~ d$arm)$p.value), "BH"))', table)
    assert [rows[gene]["q"] for gene in genes[:-1]] == approx(truth, rel=1e-8)
    assert rows["G39"]["difference"] is None


def test_cohorts_that_share_people_are_not_tested_against_each_other(sites):
    cohorts = {"older": where("years", "gt", 40), "younger": where("years", "lt", 70)}
    result = sites(people()).one("categorical_contingency", cohorts, field="arm")
    assert len(result.rows) == 4
    assert not result.tests


def test_yates_correction_is_given_beside_pearson(r, sites, colon):
    table = colon.assign(blocked=colon.obstruct.map({0: "no", 1: "yes"}))
    result = sites(table).one("categorical_contingency", TWO_ARMS, field="blocked")
    truth = r('with(subset(d, rx != "Lev+5FU"), chisq.test(rx, blocked))$p.value', table)
    assert named(result, "Chi-square with Yates").p == approx(truth)


@pytest.mark.parametrize("tool", ["missingness_summary", "numeric_sufficient_statistics", "table_one"])
def test_several_fields_get_the_answers_that_each_gets_alone(sites, tool):
    table = people().assign(score=lambda t: t.years * t.marker)
    fields, arms = ["years", "marker", "score"], {arm: where("arm", "eq", arm) for arm in ("control", "treated")}
    table[fields] = table[fields].mask(np.random.default_rng(2).random((len(table), 3)) < 0.1)
    together = sites(table).one(tool, arms, fields=fields).rows
    assert together == [approx(row) for name in fields for row in sites(table).one(tool, arms, fields=[name]).rows]
    known = [row.get("observed", row.get("n")) for row in together]
    assert known == table.groupby("arm")[fields].count().T.to_numpy().ravel().tolist()


def test_whole_numbers_get_whole_quantiles_and_edges(sites):
    table = pd.DataFrame({"nodes": np.random.default_rng(0).poisson(1.1, 900)})
    federation = sites(table)
    assert (
        column(federation.one("quantiles", field="nodes"), "value") == table.nodes.quantile([0.25, 0.5, 0.75]).tolist()
    )
    assert column(federation.one("federated_histogram", field="nodes"), "upper")[:3] == [1, 2, 3]


@pytest.mark.parametrize(
    "cohort",
    [
        where("rx", "ne", "Lev"),
        {"not": {"any": [where("rx", "eq", "Lev"), where("age", "lt", 40)]}},
        {"all": [where("rx", "in", ["Obs", "Lev+5FU"]), where("age", "ge", 40)]},
    ],
)
def test_a_level_that_the_cohort_excludes_is_not_named(sites, colon, cohort):
    event = where("status", "eq", 1)
    analyses = {
        "level": analysis("categorical_contingency", field="rx"),
        "group": analysis("prevalence", condition=event, by="rx"),
        "term": analysis("cox", time="time", event=event, covariates=["rx"]),
    }
    found = sites(colon, levels={"rx": list(ARMS)}).study(analyses, {"all": cohort}).analyses
    assert [column(found[key], key) for key in analyses] == [["Obs", "Lev+5FU"], ["Obs", "Lev+5FU"], ["rx=Lev+5FU"]]
    assert not [note for result in found.values() for note in result.notes if "merged" in note]
