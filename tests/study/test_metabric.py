"""The METABRIC, TCGA and heart disease sites, against R 4.2 and survival 3.5 on the pooled rows."""

import json

import pandas as pd
import pytest
from pytest import approx
from studies import EVERYONE, analysis, column, named, release, where

from biobank_agent.study import api

DEAD = {"field": "vital_status", "op": "eq", "value": "dead"}


@pytest.fixture
def root(shared_data):
    return shared_data / "sites" / "metabric"


@pytest.fixture
def contract(shared_data):
    return json.loads((shared_data.parent / "examples" / "tnbc.proposed.json").read_text())


def pooled_tnbc(root):
    """Read without any of the product's code."""
    a, b, c = (pd.read_csv(root / site / "data.csv") for site in ("site_a", "site_b", "site_c"))
    a = a[(a[["ER Status", "PR Status", "HER2 Status"]] == "Negative").all(axis=1)]
    b = b[(b[["er_status", "pr_status", "her2_status"]] == "Negative").all(axis=1)]
    c = c[(c.ER == 0) & (c.PR == "neg") & (c.HER2 == "neg")]
    parts = [
        (a["Overall Survival (Months)"], a["Overall Survival Status"] == "Deceased", a.Chemotherapy == "Yes"),
        (b.overall_survival_years * 12, b.overall_survival == 0, b.chemotherapy == 1),
        (c.OS_MONTHS, c.OS_STATUS == "1:DECEASED", c.CHEMO == "Y"),
    ]
    frames = [
        pd.DataFrame({"time": t.round(9), "dead": d * 1, "arm": x.map({True: "yes", False: "no"})}) for t, d, x in parts
    ]
    return pd.concat(frames)


def test_the_example_study(r, root, contract):
    results = release(contract, root)
    means, curves = results.analyses["means"], results.analyses["survival"]
    assert {name: size.n for name, size in results.cohorts.items()} == {"tnbc": 320, "non_tnbc": 1979}
    assert column(means, "mean", field="age") == approx([55.649219, 61.718595], abs=1e-6)
    assert column(results.analyses["menopause"], "n") == [113, 207, 311, 1349]
    assert "site_c was excluded from part of this analysis: esr1 not collected." in means.notes
    for arm in ("no", "yes"):
        rows = [row for row in curves.rows if row["group"] == arm and row["at_risk"] >= 30]
        times = ", ".join(str(row["time"]) for row in rows)
        call = f'summary(survfit(Surv(time, dead) ~ 1, subset(d, arm == "{arm}")), times = c({times}))$surv'
        exact = r(call, pooled_tnbc(root))
        assert [row["survival"] for row in rows] == approx(exact)
        assert len(rows) >= 10
        assert rows[0]["time"] <= 18


def test_survival_at_five_and_ten_years(root, contract):
    # summary(survfit(Surv(time, dead) ~ 1), times = c(60, 120))
    contract["analyses"] = {"it": analysis("survival_at", ["tnbc"], time="follow_up", event=DEAD, times=[60, 120])}
    assert column(release(contract, root).analyses["it"], "survival") == approx([0.665321, 0.545962], abs=1e-6)


@pytest.mark.parametrize("order", [1, -1])
def test_cox_models_that_differ_by_one_missing_covariate_are_answered_as_asked(root, contract, order, tmp_path):
    # coxph(Surv(time, dead) ~ tnbc + age + strata(site))
    cases = {"no": contract["cohorts"]["non_tnbc"], "yes": contract["cohorts"]["tnbc"]}
    contract["fields"]["tnbc"] = {
        "type": "category",
        "levels": ["no", "yes"],
        "derive": {"kind": "cases", "when": cases},
    }
    contract["cohorts"] = {"all": EVERYONE}
    found = {}
    for covariates in (["tnbc", "age"], ["tnbc", "age", "chemotherapy"])[::order]:
        contract["analyses"] = {"it": analysis("cox", time="follow_up", event=DEAD, covariates=covariates)}
        output = tmp_path / str(len(covariates))
        found[len(covariates)] = api.run(api.approve(contract, by="tester"), root, output).analyses["it"]
    assert [found[size].tables["model"][0]["n"] for size in (2, 3)] == [1981, 1980]
    assert column(found[2], "estimate") == approx([0.24205625, 0.03492254], abs=1e-8)
    assert column(found[2], "std_error") == approx([0.08494766, 0.00267201], abs=1e-8)
    assert named(found[2], "Proportional hazards, global").p < 0.001
    assert "hazards are not proportional" in (tmp_path / "2" / "report.md").read_text()


def test_a_plain_question(cli, root, tmp_path):
    question = (
        "Compare TNBC with non-TNBC by age, weight, ethnicity and menopause, and describe overall and "
        "progression-free survival in TNBC by surgery, chemotherapy, hormone therapy and radiotherapy"
    )
    done = cli("ask", question, "--sites-root", root, "--output", tmp_path / "run", "--yes", "--json")
    contract = api.load(tmp_path / "run" / "contract.json")
    assert [size["n"] for size in done.json["cohorts"].values()] == [320, 1979]
    assert [a.multiplier for a in contract.adapters["site_b"].values() if a.column == "overall_survival_years"] == [12]
    (er,) = [adapter.values for adapter in contract.adapters["site_c"].values() if adapter.column == "ER"]
    assert (er["1"], er["0"]) == ("positive", "negative")
    gaps = " ".join(gap.concept.lower() for gap in contract.unavailable)
    assert all(concept in gaps for concept in ("weight", "ethnicity", "progression"))
    assert sum(method.tool == "federated_kaplan_meier" for method in contract.analyses.values()) == 4


def test_a_site_that_never_records_a_field_sits_out(shared_data):
    root = shared_data / "sites" / "heart"
    contract = {
        "question": "Cholesterol",
        "fields": {"cholesterol": {"type": "number", "unit": "mg/dL"}},
        "adapters": {site.name: {"cholesterol": {"column": "chol"}} for site in root.iterdir()},
        "cohorts": {"all": EVERYONE},
        "analyses": {"it": analysis("numeric_sufficient_statistics", fields=["cholesterol"])},
    }
    result = release(contract, root).analyses["it"]
    values = pd.concat(pd.read_csv(path).chol for path in root.glob("*/data.csv"))
    assert column(result, "mean") == approx([values[values > 0].mean()])
    assert result.sites == ["cleveland", "hungarian", "va"]
    assert "switzerland was excluded from this analysis: cholesterol not collected." in result.notes


def test_curves_by_grade_and_stage_are_each_groups_own(r, root, contract):
    columns = {
        "grade": ["Neoplasm Histologic Grade", "neoplasm_histologic_grade", "GRADE"],
        "stage": ["Tumor Stage", "tumor_stage", "STAGE"],
    }
    for name, at_sites in columns.items():
        contract["fields"][name] = {"type": "number"}
        for site, held in zip(contract["adapters"].values(), at_sites, strict=True):
            site[name] = {"column": held}
    treated = [contract["cohorts"]["tnbc"], where("chemotherapy", "eq", "yes")]
    contract["cohorts"] = {
        "low": {"all": [*treated, where("grade", "le", 2)]},
        "high": {"all": [*treated, where("grade", "eq", 3)]},
        "third": where("stage", "eq", 3),
    }
    survival = {"time": "follow_up", "event": DEAD}
    contract["analyses"] = {
        "grades": analysis("federated_kaplan_meier", ["low", "high"], **survival),
        "stage": analysis("survival_at", ["third"], times=[150], **survival),
    }
    found = release(contract, root).analyses
    low, high = found["grades"].tables["median_survival"]
    assert low["median"] is None  # R has 144.7, when only three are still at risk
    assert (high["n"], high["median"]) == (153, approx(129.2333333))
    assert column(found["stage"], "at_risk") == [19]
