"""A trial of indomethacin against pancreatitis after ERCP, on three sites, against R on the pooled rows."""

import pandas as pd
import pytest
from pytest import approx
from studies import analysis, column, named, release, where

PANCREATITIS = where("outcome", "eq", "1_yes")


@pytest.fixture
def root(shared_data):
    return shared_data / "sites" / "indo"


@pytest.fixture
def trial(root):
    return pd.concat(map(pd.read_csv, root.glob("*/data.csv")))


def study(root, trial, names, analyses, cohorts):
    fields = {name: {"type": "category", "levels": sorted(trial[name].unique())} for name in names}
    fields["bleed"] = {"type": "number"}
    adapters = {site.name: {name: {"column": name} for name in fields} for site in root.iterdir()}
    contract = {"question": "A trial", "fields": fields, "adapters": adapters, "cohorts": cohorts}
    return release(contract | {"analyses": {"it": analyses}}, root).analyses["it"]


def test_a_subgroup_after_everyone_is_answered_on_its_own_rows(cli, root, tmp_path):
    question = "Prevalence of post-ERCP pancreatitis by treatment arm"
    for at, asked in enumerate([question, f"{question} among those with sphincter of Oddi dysfunction"]):
        cli("ask", asked, "--sites-root", root, "--output", tmp_path / str(at), "--yes")
    report = (tmp_path / "1" / "report.md").read_text()
    assert "| 23 | 248 |" in report
    assert "0.021" in report


def test_an_interaction_with_a_cell_of_three_events_is_tested(r, root, trial):
    covariates = ["rx", "pdstent", {"interaction": ["rx", "pdstent"]}]
    model = analysis("glm", family="binomial", outcome=PANCREATITIS, covariates=covariates)
    result = study(root, trial, ["outcome", "rx", "pdstent"], model, {"all": {"all": []}})
    fit = 'glm(outcome == "1_yes" ~ rx * pdstent, binomial, d, control = list(epsilon = 1e-14))'
    assert named(result, "Wald test of").p == approx(r(f"coef(summary({fit}))[4, 4]", trial), rel=1e-6)


def test_a_site_that_never_had_a_bleed_counts_its_people(root, trial):
    bled = analysis("prevalence", ["placebo"], condition={"not": where("bleed", "missing")})
    result = study(root, trial, ["rx"], bled, {"placebo": where("rx", "eq", "0_placebo")})
    assert (column(result, "cases"), column(result, "n")) == ([16], [307])
