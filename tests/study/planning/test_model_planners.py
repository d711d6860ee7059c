import json

import pytest
from mock_provider import mock_provider
from planning_sites import Sites, write_site

from biobank_agent.core.errors import UserError
from biobank_agent.llm.codex import offered_tools
from biobank_agent.study import api
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.models.site_agent import propose_adapters

QUESTION = "Describe overall survival"
CURVE = 'survfit(Surv(os_time, vital_status == "dead") ~ 1)'


def script(*calls, **more):
    return {"analyses": [{"name": f"a{at}", "code": code} for at, code in enumerate(calls)], **more}


# The model declares both variables, so that each site's agent has to map them.
STUDY = script(
    CURVE,
    new_variables=[
        {"name": "os_time", "type": "number", "unit": "month", "label": "Survival time"},
        {"name": "vital_status", "type": "category", "levels": ["alive", "dead"], "label": "vital_status"},
    ],
    recommendation="Approve it.",
)
TIME = {"field": "os_time", "columns": ["os_years"], "multiplier": 12}
STATUS = {
    "field": "vital_status",
    "columns": ["state"],
    "values": [{"code": "1", "level": "alive"}, {"code": "0", "level": "dead"}],
}
SWAPPED = STATUS | {"values": [{"code": "0", "level": "alive"}, {"code": "1", "level": "dead"}]}
CATALOG = {"columns": {"state": {"description": "Vital status", "values": {"1": "alive", "0": "dead"}}}}
PRIVATE = ("MRN-4711", "Zanzibarosis", "3.14159", "97.5312")


def make_site(folder, catalog=CATALOG):
    years = [3.14159, 97.5312] + [step / 7 for step in range(1, 119)]
    columns = {"patient_id": [f"MRN-{4711 + n}" for n in range(120)], "os_years": years, "state": [0, 1, 1]}
    write_site(folder, columns | {"age": list(range(30, 90)), "note": ["Zanzibarosis"] + ["well"] * 119}, catalog)


@pytest.fixture
def sites(tmp_path):
    make_site(tmp_path / "sites" / "a")
    return Sites(tmp_path / "sites")


@pytest.fixture
def model(monkeypatch, tmp_path):
    def serve(*adapters, study=STUDY, mended=None, mended_study=None):
        def answer(prompt):
            if prompt.startswith("You plan a study"):
                return mended_study if mended_study and "Your last answer" in prompt else study
            return {"adapters": mended if mended and "Your last answer" in prompt else adapters}

        return mock_provider(answer, monkeypatch, tmp_path / "codex")

    return serve


@pytest.mark.slow
def test_the_real_codex_plans_with_no_tool_and_no_patient_value(program, sites, model, tmp_path):
    program("codex")
    kept = {}
    with model(TIME, STATUS) as seen:
        (tmp_path / "codex" / "AGENTS.md").write_text("The user's private notes")
        contract = sites.plan(QUESTION, "codex", keep_prompt=kept.__setitem__)
    assert (contract.planner, contract.status, contract.recommendation) == ("codex", "proposed", "Approve it.")
    assert sites.median(contract, "a", "os_time") == pytest.approx(12 * 59.5 / 7)
    assert list(kept) == ["01-server", "02-site-a"]
    assert list(kept.values()) == seen.prompts
    assert [offered_tools(request) for request in seen.requests] == [[], []]
    sent = json.dumps(seen.requests)
    assert "os_years" in sent
    assert [text for text in (*PRIVATE, "private notes", "apply_patch") if text in sent] == []
    assert seen.requests[1]["text"]["format"]["strict"]


@pytest.mark.parametrize(
    ("adapters", "reason"),
    [
        ((TIME, SWAPPED), "'1' means alive, not dead"),
        ((TIME | {"multiplier": 1}, STATUS), "the multiplier is 12"),
        ((TIME | {"columns": ["age"]}, STATUS), "'age' holds Age"),
        ((TIME | {"columns": ["survival"]}, STATUS), "no column 'survival'"),
        ((TIME | {"columns": ["patient_id"]}, STATUS), "is an identifier"),
        ((TIME, STATUS | {"values": [{"code": "1", "level": "living"}]}), "not a level"),
        ((TIME, STATUS | {"columns": ["note"], "values": []}), "well"),
    ],
)
def test_a_poor_models_adapter_is_refused(sites, model, adapters, reason):
    with model(*adapters) as seen:
        contract = sites.plan(QUESTION, "ollama:mock")
    assert reason in contract.unavailable[0].reason
    assert (contract.analyses, contract.adapters, contract.recommendation) == ({}, {}, None)
    assert contract.revisions
    assert len(seen.requests) == 4
    assert not any(text in prompt for text in PRIVATE for prompt in seen.prompts)


def test_a_model_may_mend_its_adapter(sites, model):
    with model(TIME, SWAPPED, mended=[TIME, STATUS]):
        contract = sites.plan(QUESTION, "ollama:mock")
    assert contract.adapters["a"]["vital_status"].values == {"1": "alive", "0": "dead"}
    assert not (contract.unavailable or contract.revisions)


def test_a_models_guess_at_a_coding_becomes_a_question(model, tmp_path):
    make_site(tmp_path / "bare" / "a", catalog=None)
    sites = Sites(tmp_path / "bare")
    with model(TIME, SWAPPED):
        first = sites.plan(QUESTION, "ollama:mock")
        second = sites.plan(QUESTION, "ollama:mock", answers={first.questions[0].id: "0=dead"})
    assert any("reads vital_status from 'state'" in text for text in first.assumptions)
    assert second.adapters["a"]["vital_status"].values == {"0": "dead", "1": "alive"}
    assert second.questions == []


def test_what_a_model_passes_over_is_reported(sites, model):
    with model(TIME, STATUS):
        contract = sites.plan("Describe progression-free survival in smokers with diabetes", "ollama:mock")
    assert contract.not_understood == ["progression-free survival", "smokers", "diabetes"]


@pytest.mark.parametrize("change", [{"status": "approved"}, {"where": "agee > 5"}, script(), script("system('ls')")])
def test_a_model_that_cannot_write_a_plan_is_reported_not_replaced(sites, model, change):
    with model(study=STUDY | change), pytest.raises(UserError, match="no usable answer"):
        sites.plan(QUESTION, "ollama:mock")


def test_a_site_can_keep_its_profile_at_home(sites, model):
    (own,) = sites.profiles
    sites.profiles = [Profile(site="a", display_name="A", rows=120, columns=[], withheld=True)]
    kept = []
    with model(TIME, STATUS):
        contract = sites.plan(
            QUESTION,
            "ollama:mock",
            keep_prompt=lambda name, text: kept.append(text),
            adapt_at_home=lambda site, fields: propose_adapters(fields, own, "ollama:mock"),
        )
    assert contract.adapters["a"]["os_time"].column == "os_years"
    assert len(kept) == 1
    assert "os_years" not in kept[0]


@pytest.mark.slow
def test_the_plan_command_with_codex(program, sites, model, cli, tmp_path):
    program("codex")
    command = ["plan", "--question", QUESTION, "--sites-root", tmp_path / "sites", "--planner", "codex"]
    with model(TIME, STATUS) as seen:
        cli(*command, "--output", tmp_path / "refused.json", code=1)
        assert seen.requests == []
        cli(*command, "--output", tmp_path / "plan.json", "--consent")
    assert json.loads((tmp_path / "plan.json").read_text())["adapters"]["a"]["os_time"]["multiplier"] == 12


def test_a_script_over_known_variables_needs_no_site_agent_and_its_faults_go_back(sites, model):
    with model(study=script(CURVE.replace("os_time", "os_tme")), mended_study=script(CURVE)) as seen:
        contract = sites.plan(QUESTION, "ollama:mock")
    assert contract.adapters["a"]["os_time"].multiplier == 12
    assert contract.adapters["a"]["vital_status"].values["1"] == "alive"
    assert len(seen.prompts) == 2
    assert "Did you mean os_time?" in seen.prompts[1]


def test_a_script_may_not_guess_a_bare_code(model, tmp_path):
    write_site(tmp_path / "bare" / "a", {"sex": [1, 2], "age": list(range(30, 90))})
    guess, mended = script("mean(age, subset = sex == 2)"), script('mean(age, subset = sex == "female")')
    with model(study=guess, mended_study=mended) as seen:
        contract = Sites(tmp_path / "bare").plan("Mean age of women", "ollama:mock")
    assert "do not say what the codes of sex mean" in seen.prompts[1]
    assert [question.id for question in contract.questions] == ["coding.a.sex"]


def test_a_model_revises_an_edited_script_and_cannot_undo_its_settings(sites, model, tmp_path):
    edited = "min_cell: 9\nanalyses:\n  a0: mean(age, subset = age > 41)"
    with model(study=script("median(age, subset = age > 41)")) as seen:
        options = {"planner": "ollama:mock", "consent": True}
        assert api.plan(edited, tmp_path / "sites", guidance=["minimum cell 12"], **options).privacy.min_cell == 12
        assert seen.prompts == []
        contract = api.plan(edited, tmp_path / "sites", guidance=["the median, please"], **options)
    assert "a0: mean(age, subset = age > 41)" in seen.prompts[0]
    assert (contract.analyses["a0"].tool, contract.privacy.min_cell) == ("quantiles", 9)


def test_a_model_can_write_a_dynamic_tool_and_unsafe_source_goes_back_to_it(sites, model):
    (call,) = (example.replace("size", "os_time") for example in Dynamic.examples)
    with model(study=script(call)):
        assert "math.log(person['os_time'])" in sites.plan(QUESTION, "ollama:mock").analyses["a0"].row_source
    with model(study=script(call.replace("return 'all',", "import os #"))) as seen, pytest.raises(UserError):
        sites.plan(QUESTION, "ollama:mock")
    assert "'Import' is not allowed" in seen.prompts[-1]
