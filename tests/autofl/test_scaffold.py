import json
import runpy
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from biobank_agent.autofl.config import Wishes, import_job
from biobank_agent.autofl.scaffold import scaffold, willing_sites
from biobank_agent.autofl.study_model import open_rows, predict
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


@pytest.mark.parametrize(("outcome", "low", "high"), [("event", 0.7, 1), ("survival", 0.65, 1), ("number", 5, 15)])
def test_each_kind_of_outcome_is_learnt_by_a_job_that_is_ready_for_a_campaign(build, outcome, low, high):
    client = build(outcome)
    config = import_job(client.with_name("job.py"), Wishes())
    assert config.unresolved == [] and "lr" in config.search_space and config.objective.held_out_metric
    assert "training.json" not in config.trust_contract.allowed_edit_paths
    rows = open_rows("a", str(client))
    options = SimpleNamespace(local_epochs=10, batch_size=64, lr=0.05, momentum=0.5, weight_decay=0)
    start = np.vstack([np.zeros(rows.scaling.shape[1]), rows.scaling])
    model = runpy.run_path(str(client))["train"](start, rows.training, options, np.random.default_rng(0))
    score = rows.test.score(predicted := predict(model, rows.test.features))
    assert low < score < high
    if outcome == "event":
        assert score == pytest.approx(roc_auc_score(rows.test.event, predicted), abs=1e-5)
    terms = json.loads(client.with_name("sites.json").read_text())["terms"]
    assert model[0, terms.index("kind=rare")] == 0 and not {"months", "status=dead"} & {*terms}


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
