import json
import runpy
import subprocess
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from biobank_agent.autofl import predicting
from biobank_agent.autofl.config import Wishes, import_job
from biobank_agent.autofl.scaffold import scaffold, willing_sites
from biobank_agent.autofl.study_model import card_of, describe, open_rows, predict
from biobank_agent.core.approvals import approve
from biobank_agent.core.errors import UserError
from biobank_agent.study.contract import parse_contract
from biobank_agent.study.site.policy import Policy
from biobank_agent.study.site.steward import Steward
from biobank_agent.study.training import propose_training

DEAD = {"field": "status", "op": "eq", "value": "dead"}
FIELDS = {name: {"type": "number"} for name in ("age", "months", "size")}
FIELDS |= {"status": {"type": "category", "levels": ["alive", "dead"]}}
FIELDS |= {"kind": {"type": "category", "levels": ["common", "usual", "rare"]}}


@pytest.fixture
def sites(tmp_path):
    for seed, site in enumerate(("a", "b")):
        (folder := tmp_path / "the sites" / site).mkdir(parents=True)
        random = np.random.default_rng(seed)
        age = random.uniform(10, 90, 500)
        months = random.exponential(60 * np.exp((50 - age) / 20))
        table = {"patient_id": [f"P{number}" for number in range(500)], "age": age, "months": months.clip(max=60)}
        table |= {"status": np.where(months < 60, "dead", "alive"), "size": 1000 + 5 * age + random.normal(0, 10, 500)}
        table |= {"kind": ["rare"] * 3 + random.choice(["common", "usual"], 497).tolist()}
        pl.DataFrame(table).write_csv(folder / "data.csv")
        (folder / "policy.yaml").write_text("allow_training: true\n")
    return tmp_path / "the sites"


@pytest.fixture
def contract():
    analyses = {
        "survival": {"tool": "cox", "time": "months", "event": DEAD, "covariates": ["age"]},
        "event": {"tool": "glm", "family": "binomial", "outcome": DEAD, "covariates": ["age"]},
        "number": {"tool": "glm", "family": "gaussian", "outcome": "size", "covariates": ["age"]},
    }
    plain = {
        "question": "Who dies?",
        "fields": FIELDS,
        "adapters": {site: {name: {"column": name} for name in FIELDS} for site in "ab"},
        "cohorts": {"adults": {"field": "age", "op": "ge", "value": 18}},
        "analyses": {name: analysis | {"cohorts": ["adults"]} for name, analysis in analyses.items()},
    }
    proposed = parse_contract(plain, "test")
    return proposed.model_copy(update={"status": "approved", "approval": approve(proposed.digest, by="Ann")})


@pytest.fixture
def build(contract, sites, tmp_path):
    def scaffolded(outcome="event", days=30):
        plan = propose_training(contract, outcome)
        scaffold(plan, willing_sites(plan, sites), tmp_path / "model", "Ann", days)
        return tmp_path / "model" / "client.py"

    return scaffolded


def people(rows):
    return np.concatenate([part.features[:, 0] for part in (rows.training, rows.validation, rows.test)])


def fit(client, ridge):
    """The job's own client and server code, in rounds, with no NVFlare between them."""
    train = runpy.run_path(str(client))["train"]
    server = runpy.run_path(str(client.with_name("newton.py")))["Newton"](ridge)
    rows = {site: open_rows(site, str(client)) for site in "ab"}
    model = None
    for _ in range(10):
        server.reset_stats()
        for site, own in rows.items():
            start = np.vstack([np.zeros(own.scaling.shape[1]), own.scaling]) if model is None else model
            meta = {"client_name": site, "NUM_STEPS_CURRENT_ROUND": own.size}
            server.accept_model(SimpleNamespace(params=train(start, own.training), meta=meta))
        model = server.aggregate_model().params["numpy_key"]
    np.save(file := client.with_name("server.npy"), model)
    return rows, model, card_of(client.parent, file, {site: describe(model, own) for site, own in rows.items()})


R_FITS = {
    "survival": "fit <- coxph(Surv(number, event) ~ age + size + usual + strata(site), d)",
    "event": "fit <- glm(event ~ age + size + usual, binomial, d)",
    "number": "fit <- lm(number ~ age + usual, d)",
}
R_SLOPES = {
    "survival": "coxph(Surv(number, event) ~ linear, t[t$site == s, ])",
    "event": "glm(event ~ linear, binomial, t[t$site == s, ])",
    "number": "lm(number ~ linear, t[t$site == s, ])",
}


@pytest.mark.parametrize("outcome", R_FITS)
def test_the_model_its_predictions_and_its_calibration_are_r_s(build, outcome, sites, program, tmp_path):
    for site in "ab":  # whole months, so that there are ties; and two levels, so that R's coding spans the same model
        table = pl.read_csv(sites / site / "data.csv").filter(pl.col("kind") != "rare")
        table.with_columns(pl.col("months").ceil()).write_csv(sites / site / "data.csv")
    rows, model, card = fit(build(outcome), ridge=1e-7)
    names = [term.name.removeprefix("kind=") for term in card.terms]
    for part in ("training", "test"):
        tables = []
        for site, own in rows.items():
            people = getattr(own, part)
            table = pl.DataFrame(people.features, names).with_columns(number=people.number, event=people.event * 1)
            kind = pl.when(pl.col("usual") == 1).then(pl.lit("Usual")).otherwise(pl.lit("common"))
            tables.append(table.with_columns(site=pl.lit(site), kind=kind).drop("rare"))
        pl.concat(tables).write_csv(tmp_path / f"{part}.csv")
    script = f"""library(survival); d <- read.csv("training.csv"); t <- read.csv("test.csv"); {R_FITS[outcome]}
        t$linear <- predict(fit, t); risk <- NULL
        slopes <- sapply(c("a", "b"), function(s) coef(summary({R_SLOPES[outcome]}))["linear", ])
        errors <- slopes[if (inherits(fit, "coxph")) 3 else 2, ]
        if (inherits(fit, "coxph")) risk <- 1 - exp(-predict(fit, transform(t, number = 20, site = "a"), "expected"))
        slope <- weighted.mean(slopes[1, ], errors^-2)
        found <- list(age = coef(fit)[["age"]], linear = t$linear, slope = slope, risk = risk)
        cat(jsonlite::toJSON(found, digits = 10))"""
    r = json.loads(subprocess.check_output([program("Rscript"), "-e", script.replace("\n", ";")], cwd=tmp_path))
    assert card.terms[0].coefficient == pytest.approx(r["age"][0], rel=1e-5)
    assert card.calibration_slope[0] == pytest.approx(r["slope"][0], rel=1e-3)
    if outcome == "survival":  # R's baseline hazard has Efron's ties, and ours is Breslow's
        found = predicting.predict(card, tmp_path / "test.csv", [20], "a", [])
        assert [row["risk_by_20"] for row in found] == pytest.approx(r["risk"], abs=0.02)
    else:
        found = predicting.predict(card, tmp_path / "test.csv", [], None, [])
        column = "predicted" if outcome == "number" else "linear_predictor"
        assert [row[column] for row in found] == pytest.approx(r["linear"], rel=1e-4, abs=1e-4)
    observed, predicted = np.mean([(group.observed, group.predicted) for group in card.calibration], axis=0)
    assert observed == pytest.approx(predicted, rel=0.2)
    if outcome == "event":
        test = rows["a"].test
        assert test.score(linear := predict(model, test.features)) == pytest.approx(
            roc_auc_score(test.event, linear), abs=1e-5
        )


def test_a_scaffolded_job_is_ready_for_a_campaign_and_a_rare_level_gets_no_weight(build):
    client = build("survival")
    config = import_job(client.with_name("job.py"), Wishes())
    assert config.unresolved == [] and [*config.search_space] == ["ridge"] and config.objective.held_out_metric
    assert "training.json" not in config.trust_contract.allowed_edit_paths
    coefficients = {term.name: term.coefficient for term in fit(client, ridge=1)[2].terms}
    assert coefficients["kind=rare"] == pytest.approx(0) and not {"months", "status=dead"} & coefficients.keys()


@pytest.mark.slow
def test_from_a_campaign_to_predictions(build, cli, tmp_path):
    job = build("survival").with_name("job.py")
    checks = cli("autofl", "init", job, "--json").json["checks"]
    assert all(check["in_force"] for check in checks)
    assert "Cumulative hazard" in job.with_name("autofl_report.md").read_text()
    (people := tmp_path / "people.csv").write_bytes(
        "\ufeffID;Age;size;kind\r\n=1;80;1400;usual\r\n007;20;;common\r\n".encode()
    )
    old, young = cli("autofl", "predict", job, people, "--at", 20, "--keep", "id", "--json").json["predictions"]
    assert old["risk_by_20"] > young["risk_by_20"] > 0 and (young["id"], young["missing"]) == ("007", "size")
    assert "'=1" in cli("autofl", "predict", job, people, "--keep", "id").stdout
    assert "no risk at 900" in cli("autofl", "predict", job, people, "--at", 900, code=1).stderr
    people.write_text("age,size,kind\n50,1200,odd\n")
    assert "line 2: kind is 'odd'" in cli("autofl", "predict", job, people, code=1).stderr


def test_the_rows_are_the_cohort_less_those_who_opted_out_and_the_run_is_logged(build, sites):
    client = build()
    (sites / "a" / "policy.yaml").write_text("allow_training: true\nopted_out: [P7, P8]\n")
    table = pl.read_csv(sites / "a" / "data.csv").filter(pl.col("age") >= 18, ~pl.col("patient_id").is_in(["P7", "P8"]))
    assert sorted(people(open_rows("a", str(client)))) == pytest.approx(sorted(table["age"]))
    logged = Steward(sites / "a").log()[-1]
    assert logged.event == "training run" and "client.py" in logged.details["code"]
    (sites / "a" / "policy.yaml").write_text("allow_training: true\nexposed_columns: [age, status]\n")
    with pytest.raises(UserError, match="does not fit"):
        open_rows("a", str(client))


@pytest.fixture
def no_row_opened(monkeypatch):
    monkeypatch.setattr(Policy, "open_data", lambda *arguments, **options: pytest.fail("a row was opened"))


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("min_cell_count: 5", "does not allow training"),
        ("allow_training: true\ntrusted_researchers:", "does not list your key"),
        ("allow_training: true\nnoise: required", "not noised"),
        ("allow_training: true\nmin_sites: 3", "3 or more sites"),
        ("allow_training: true\nrequire_purpose: true", "purpose"),
        ("allow_training: true\nstudies_per_researcher: 0", "budget"),
    ],
)
def test_a_site_s_policy_holds_at_every_run(build, sites, policy, words, no_row_opened):
    client = build()
    (sites / "a" / "policy.yaml").write_text(policy)
    with pytest.raises(UserError, match=words):
        open_rows("a", str(client))
    assert Steward(sites / "a").log()[-1].event == "refused"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda plan: plan["features"].append("months"), "since been changed"),
        (lambda plan: plan["contract"]["cohorts"]["adults"].update(value=0), "since been changed"),
        (lambda plan: plan.update(approval=plan["contract"]["approval"]), "since been changed"),
        (lambda plan: plan.update(approval=None), "not approved"),
        (lambda plan: None, "expired"),
    ],
)
def test_only_the_training_that_was_approved_runs(build, change, words, no_row_opened):
    with pytest.raises(UserError, match=words):
        file = build(days=0 if words == "expired" else 1).with_name("training.json")
        change(plan := json.loads(file.read_text()))
        file.write_text(json.dumps(plan))
        open_rows("a", str(file))


def test_a_steward_decides(build, sites, cli):
    for site in "ab":
        (sites / site / "policy.yaml").write_text("allow_training: true\nsteward_approval: true\n")
    client = str(build())
    with pytest.raises(UserError, match="waits for its steward"):
        open_rows("a", client)
    assert "model weights" in cli("site", "pending", sites / "a").stdout
    (asked,) = Steward(sites / "a").pending().trainings
    Steward(sites / "a").decide(asked.digest, allow=True)
    Steward(sites / "b").decide(asked.digest, allow=False, reason="Outside the consent.")
    assert len(people(open_rows("a", client))) > 400
    with pytest.raises(UserError, match="Outside the consent"):
        open_rows("b", client)


def test_what_cannot_be_scaffolded_is_explained(contract, sites, cli, tmp_path):
    with pytest.raises(UserError, match="several outcomes"):
        propose_training(contract)
    with pytest.raises(UserError, match="part of the outcome"):
        propose_training(contract, "event", features=["status"])
    (file := tmp_path / "contract.json").write_text(json.dumps(contract.as_document()))
    arguments = ["autofl", "scaffold", file, "--sites-root", sites, "--outcome", "event", "--output", tmp_path / "m"]
    assert "Not approved" in cli(*arguments, code=1).stderr and not (tmp_path / "m").exists()
