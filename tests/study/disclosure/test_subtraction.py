"""What a curious researcher can work out about one person.

Each attempt works on exact results, and must not on protected ones. It returns its guess and the truth.
The guesses use everything that the results give.
"""

import numpy as np
import pandas as pd
import pytest
from in_memory import study
from studies import EVERYONE, analysis, column, where

SEEDS = range(150)
SIZE = 60
MEAN_OF_Y = analysis("numeric_sufficient_statistics", fields=["y"])


def drawn(seed, size=SIZE):
    """The oldest person, in the first row, is the target."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(20, 80, size).round(),
            "y": random.normal(0, 1, size),
            "bmi": random.normal(27, 4, size),
            "status": random.choice(["ill", "well"], size),
            "sex": random.choice(["f", "m"], size),
        }
    )
    table.loc[0, "age"] = 90
    return table


def total(row):
    return row["n"] * row["mean"]


def ill(result, cohort="all"):
    return column(result, "n", cohort=cohort, level="ill")[0], column(result, "n", cohort=cohort, level="well")[0]


def guess_from_tables(with_target, without):
    return (with_target[0] - without[0]) - (with_target[1] - without[1])


def two_cohorts(table, ask):
    cohorts = {"all": EVERYONE, "younger": where("age", "lt", 85)}
    everyone, younger = ask(table, MEAN_OF_Y | {"cohorts": list(cohorts)}, cohorts).analyses["it"].rows
    return SIZE * everyone["mean"] - (SIZE - 1) * younger["mean"]


def an_opt_out_between_two_runs(table, ask):
    before, after = (ask(rows, MEAN_OF_Y).analyses["it"].rows[0] for rows in (table, table[1:]))
    return SIZE * before["mean"] - (SIZE - 1) * after["mean"]


def one_record_corrected(table, ask):
    before, after = (ask(rows, MEAN_OF_Y).analyses["it"].rows[0] for rows in (table.assign(y=[0, *table.y[1:]]), table))
    return SIZE * (after["mean"] - before["mean"])


def three_studies(table, ask):
    cohorts = [EVERYONE, where("age", "lt", 50), {"all": [where("age", "ge", 50), where("age", "lt", 85)]}]
    means = [ask(table, MEAN_OF_Y, {"all": cohort}).analyses["it"].rows[0]["mean"] for cohort in cohorts]
    young = (table.age < 50).sum()
    return SIZE * means[0] - young * means[1] - (SIZE - 1 - young) * means[2]


def a_model_beside_a_mean(table, ask):
    table = table.assign(bmi=[None, *table.bmi[1:]]).astype({"bmi": float})
    model = analysis("glm", family="gaussian", outcome="y", covariates=["bmi"])
    found = ask(table, {"mean": MEAN_OF_Y, "model": model}).analyses
    intercept, slope = column(found["model"], "estimate")
    return SIZE * found["mean"].rows[0]["mean"] - (SIZE - 1) * (intercept + (slope or 0) * table.bmi.mean())


def a_field_that_is_one_person_s_value(table, ask):
    """bmi + y / (1 + 1e12 (age - 90)²). On real sites its formula also waits for the steward."""
    table = table.assign(bmi=(table.bmi - 27) / 4)
    table = table.assign(spiked=table.bmi + table.y / (1 + 1e12 * (table.age - 90) ** 2))
    plain, spiked = ask(table, analysis("numeric_sufficient_statistics", fields=["bmi", "spiked"])).analyses["it"].rows
    return SIZE * (spiked["mean"] - plain["mean"])


@pytest.mark.parametrize(
    "attempt",
    [
        two_cohorts,
        an_opt_out_between_two_runs,
        one_record_corrected,
        three_studies,
        a_model_beside_a_mean,
        a_field_that_is_one_person_s_value,
    ],
)
def test_a_value_is_off_by_two_sds(attempt):
    def error(seeds, protected):
        errors = []
        for seed in seeds:
            table = drawn(seed)
            errors.append(
                attempt(table, lambda *asked, s=seed: study(*asked, seed=s, protected=protected)) - table.y[0]
            )
        return np.sqrt(np.mean(np.square(errors)))

    assert error(range(3), protected=False) < 1e-6
    assert error(SEEDS, protected=True) >= 2


def tables_in_two_studies(table, ask):
    counted = analysis("categorical_contingency", field="status")
    both = (ask(table, counted, {"all": cohort}).analyses["it"] for cohort in (EVERYONE, where("age", "lt", 85)))
    return guess_from_tables(*map(ill, both))


def a_table_before_and_after_an_opt_out(table, ask):
    counted = analysis("categorical_contingency", field="status")
    return guess_from_tables(*(ill(ask(rows, counted).analyses["it"]) for rows in (table, table[1:])))


def a_funnel_of_two_lines(table, ask):
    lines = [where("age", "lt", 85), where("status", "eq", "ill")]
    funnel = analysis("eligibility_funnel", criteria=[{"text": "A line", "meets": line} for line in lines])
    both = {"it": funnel, "ill": analysis("cohort_sizes", ["ill"])}
    results = ask(table, both, {"all": EVERYONE, "ill": lines[1]})
    return results.cohorts["ill"].n - results.analyses["it"].rows[-1]["surely"] - 0.5


def cells_from_standard_errors(table, ask):
    """With one covariate, the intercept and its standard error give both cells of the reference level."""
    table = table.assign(sex=["f", *table.sex[1:]])
    model = analysis("glm", family="binomial", outcome=where("status", "eq", "ill"), covariates=["sex"])
    rows = ask(table, model).analyses["it"].rows
    if not rows or rows[0]["estimate"] is None:
        return 0
    others_ill = ((table.sex == "f") & (table.status == "ill"))[1:].sum()
    return (1 + np.exp(rows[0]["estimate"])) / rows[0]["std_error"] ** 2 - others_ill - 0.5


def a_mean_of_zeros_and_ones(table, ask):
    return two_cohorts(table.assign(y=1.0 * (table.status == "ill")), ask) - 0.5


def a_crafted_outlier(table, ask):
    """The target's value is hugely high or low by their status."""
    table = table.assign(y=[1e6 if table.status[0] == "ill" else -1e6, *table.y[1:]])
    model = analysis("glm", ["all", "younger"], family="gaussian", outcome="y", covariates=[])
    found = ask(table, model, {"all": EVERYONE, "younger": where("age", "lt", 85)}).analyses["it"]
    return np.subtract(*column(found, "estimate"))


@pytest.mark.parametrize(
    ("attempt", "at_most"),
    [
        (tables_in_two_studies, 0.65),
        (a_table_before_and_after_an_opt_out, 0.65),
        (a_funnel_of_two_lines, 0.65),
        (cells_from_standard_errors, 0.8),
        (a_mean_of_zeros_and_ones, 0.8),
        (a_crafted_outlier, 0.8),
    ],
)
def test_a_yes_or_no_is_often_guessed_wrongly(attempt, at_most):
    def right(seeds, protected):
        scores = []
        for seed in seeds:
            table = drawn(seed)
            guess = attempt(table, lambda *asked, s=seed: study(*asked, seed=s, protected=protected))
            scores.append(0.5 if guess == 0 else (guess > 0) == (table.status[0] == "ill"))
        return np.mean(scores)

    assert right(range(8), protected=False) == 1
    # Counts are expected to give 63%, so it takes many tries to tell that from the limit.
    assert right(range(4000 if at_most < 0.7 else 200), protected=True) <= at_most


def test_a_spline_through_a_lone_point_leaves_the_point_out():
    model = analysis("glm", family="gaussian", outcome="y", covariates=[{"field": "age", "knots": [85, 88, 89]}])

    def r_squared_moves(seed, protected):
        """How far the fit tells apart two worlds in which only the target's outcome differs."""
        worlds = (drawn(seed).assign(y=lambda t, y=y: [y, *t.y[1:]]) for y in (0, 50))
        first, second = (study(world, model, seed=seed, protected=protected).analyses["it"] for world in worlds)
        assert column(second, "estimate", term="age'") == [None]
        refusals = [[note for note in it.notes if "no estimate" in note] for it in (first, second)]
        assert not protected or refusals[0] == refusals[1]
        return (second.tables["model"][0]["r_squared"] or 0) - (first.tables["model"][0]["r_squared"] or 0)

    assert r_squared_moves(0, protected=False) > 0.9
    assert max(r_squared_moves(seed, protected=True) for seed in range(40)) < 0.1


@pytest.mark.parametrize("protected", [False, True])
def test_the_mean_and_sd_of_copies_do_not_count_the_few_with_two(protected):
    right = []
    for seed in SEEDS:
        twos = seed % 2 + 1
        table = pd.DataFrame({"y": [2.0] * twos + [1.0] * 25 + [0.0] * (75 - twos)})
        (row,) = study(table, MEAN_OF_Y, seed=seed, protected=protected).analyses["it"].rows
        squares = row["sd"] ** 2 * 99 + 100 * row["mean"] ** 2
        right.append(((squares - 100 * row["mean"]) / 2 > 1.5) == (twos == 2))
    assert np.mean(right) <= 0.8 if protected else all(right)


@pytest.mark.parametrize("protected", [False, True])
def test_percentiles_beside_a_mean_do_not_give_the_maximum(protected):
    percentiles = analysis("quantiles", field="y", probabilities=[at / 100 for at in range(1, 100)])
    guesses, maxima = [], []
    for seed in range(40):
        table = drawn(seed, 101)
        table.loc[0, "y"] = 20 + seed
        found = study(table, {"mean": MEAN_OF_Y, "percentiles": percentiles}, seed=seed, protected=protected).analyses
        guesses.append(total(found["mean"].rows[0]) - sum(filter(None, column(found["percentiles"], "value"))))
        maxima.append(table.y[0])
    correlation = np.corrcoef(guesses, maxima)[0, 1]
    assert abs(correlation) < 0.4 if protected else correlation > 0.95


@pytest.mark.parametrize("protected", [False, True])
def test_a_long_table_one_does_not_average_away_the_noise_of_its_size(protected):
    right = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        table = pd.DataFrame({f"c{at}": random.choice(["a", "b", "c"], 120) for at in range(15)})
        results = study(table, analysis("table_one", fields=list(table)), seed=seed, protected=protected)
        totals = [sum(column(results.analyses["it"], "n", field=name)) for name in table]
        assert set(totals) == {results.cohorts["all"].n}
        right.append(round(np.mean(totals)) == 120)
    assert np.mean(right) < 0.5 if protected else all(right)


@pytest.mark.parametrize("protected", [False, True])
def test_the_reason_for_withholding_a_term_does_not_tell_a_status(protected):
    """A covariate that equals another unless the target is ill is either collinear or separates."""
    model = analysis("glm", family="binomial", outcome=where("sex", "eq", "f"), covariates=["bmi", "copy"])
    for seed in range(20):
        wordings = set()
        for is_ill in (0, 1):
            table = drawn(seed, 200).assign(copy=lambda t, is_ill=is_ill: t.bmi + is_ill * (t.index == 0))
            notes = study(table, model, seed=seed, protected=protected).analyses["it"].notes
            wordings.add(tuple(note for note in notes if "no estimate" in note))
        assert len(wordings) == (1 if protected else 2)


def shown_terms(table, model, seed):
    return [row["estimate"] is not None for row in study(table, model, seed=seed).analyses["it"].rows]


@pytest.mark.parametrize(
    "model",
    [
        analysis("glm", family="gaussian", outcome="y", covariates=["copy", "sex", "bmi"]),
        analysis("cox", time="age", event=where("status", "eq", "ill"), covariates=["copy", "bmi"], strata=["sex"]),
    ],
)
def test_which_terms_are_given_does_not_count_the_few_in_whom_two_fields_differ(model):
    for seed in range(10):
        table = drawn(seed, size=300)
        table.loc[:2, ["sex", "status", "age"]] = "m", "ill", 30
        worlds = [table.assign(copy=table.sex.mask(table.index < differing, "f")) for differing in range(3)]
        none, one, two = (shown_terms(world, model, seed) for world in worlds)
        assert none == one == two
        assert none[-1] and not none[-2]
