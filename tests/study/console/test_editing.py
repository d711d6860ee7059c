"""The edit page: what is left alone stays as it was, and what is changed means what it says, and lasts."""

import re
import shutil
from itertools import product

import pytest
from consoles import FormValues
from every_method import every_method_contract
from hypothesis import given, settings
from hypothesis import strategies as st

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.console.context import pages
from biobank_agent.study.console.editing import groups, typed
from biobank_agent.study.console.editing.mappings import SiteMapping
from biobank_agent.study.console.editing.request_form import RequestForm
from biobank_agent.study.engines import EmbeddedEngine
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.script import parse_script
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.planning.compile import compile_request
from biobank_agent.web.forms import Form

SURVIVAL = 'Surv(survival_time, vital_status == "dead")'
MODEL = f"where: age >= 40\nanalyses:\n  main: coxph({SURVIVAL} ~ chemotherapy + age)"
FIRST = "shared.0.0.0"
"""The key of the first condition inside an analysis."""


@pytest.fixture(scope="module")
def profiles(demo_root):
    return EmbeddedEngine(demo_root).discover().profiles


def edited(script, profiles, changes):
    """The request after a trip through the form's HTML."""
    form = RequestForm(parse_script(script), profiles, {profile.site: profile.site for profile in profiles})
    shown = FormValues(pages.text("edit/form.html", form=form, printed=printed)).values
    assert changes.keys() <= {*shown, "remove"}
    return form.read(Form(shown | {key: [it] if isinstance(it, str) else it for key, it in changes.items()}))


conditions = st.recursive(
    st.sampled_from(
        [
            *(f"age {sign} {limit}" for sign, limit in product(["<", ">=", "==", "!="], [-1.5, 0.1 + 0.2, 1e21])),
            *("age %in% c(50, 40)", "50 < age", "age > tumor_size", "log(age) > 4", "is.na(er)", "tnbc", "I(age > 3)"),
            *("grade == 1", "grade >= 2", 'grade %in% c("3", "1")', 'er != "Positive"', 'site == "site_a"', "shoe > 1"),
            *("I(age > tumor_size)", "I(!is.na(er))", "I(age > 3 & tnbc)", "age > c(1, 2)"),
        ]
    ),
    lambda inner: st.builds("({}) {} ({})".format, inner, st.sampled_from("&|"), inner) | inner.map("!({})".format),
    max_leaves=5,
)


@settings(max_examples=60)
@given(conditions)
def test_a_condition_that_is_left_alone_stays_as_it_was(profiles, condition):
    script = f"define:\n  a: {condition}\nwhere: {condition}\nanalyses:\n  n: count(by = list(x = {condition}))"
    assert edited(script, profiles, {}) == parse_script(script)


def test_an_untouched_page_changes_no_method_and_no_mapping(consoles, demo_root, tmp_path):
    engine, contract = EmbeddedEngine(demo_root), api.load(every_method_contract())
    (run := engine.create(tmp_path / "runs" / "given")).submit_proposal(contract)
    engine.start(run)
    console = consoles(attached=run)
    console.wait_for("review")
    assert "AGENT-GENERATED" in (page := console.page()) and "def row(person)" in page
    without_sites = consoles(sites=None, attached=run)
    for each, view in product([console, without_sites], ["form", "script"]):
        assert each.post("edit", each.form(f"edit?view={view}")) == {"error": "Nothing is changed yet."}


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        (
            "count(subset = age > 50)",
            {f"{FIRST}.operator": "<=", f"{FIRST}.value": "−2.5"},
            "count(subset = age <= -2.5)",
        ),
        ("count(subset = age > 50)", {f"{FIRST}.operator": "recorded"}, "count(subset = !is.na(age))"),
        ("count(subset = age > 50)", {"remove": FIRST}, "count()"),
        ("count(subset = grade != 1)", {f"{FIRST}.value": ["1", "2"]}, 'count(subset = !(grade %in% c("1", "2")))'),
        ("count(subset = !(age > 5 | age < 2))", {f"{FIRST}.1.value": "3"}, "count(subset = !(age > 5 | age < 3))"),
        ("count(subset = age > grade)", {FIRST: "age < grade"}, "count(subset = age < grade)"),
        ("count(by = list(age < 5, age > 5))", {"shared.0.1.name": "old"}, "count(by = list(age < 5, old = age > 5))"),
        (
            "count(subset = age > 5); mean(age, subset = age > 5); prevalence(age > 5)",
            {f"{FIRST}.value": "6"},
            "count(subset = age > 6); mean(age, subset = age > 6); prevalence(age > 5)",
        ),
        (
            "lm(age ~ er * pr + grade)",
            {"analysis.0.term": ["0", "1", "3"], "analysis.0.add": "her2"},
            "lm(age ~ er * pr + her2)",
        ),
        ("lm(age ~ I(grade > 1))", {f"{FIRST}.value": "2", "analysis.0.add": "er"}, "lm(age ~ I(grade > 2) + er)"),
        ("table1(~ age + er | grade)", {"analysis.0.term": "1", "analysis.0.add": "pr"}, "table1(~ er + pr | grade)"),
        ("ipw(age ~ er, covariates = ~ pr)", {"analysis.0.add": "her2"}, "ipw(age ~ er, covariates = ~ pr + her2)"),
        ("quantile(age, c(0.1, 0.9))", {"analysis.0.probs": "0.2, 0.8"}, "quantile(age, c(0.2, 0.8))"),
        (f"survfit({SURVIVAL} ~ 1)", {"analysis.0.horizon": "60"}, f"survfit({SURVIVAL} ~ 1, horizon = 60)"),
        (f"survfit({SURVIVAL} ~ 1, horizon = 60)", {"analysis.0.horizon": ""}, f"survfit({SURVIVAL} ~ 1)"),
        (
            f"summary(survfit({SURVIVAL} ~ 1), times = 6)",
            {"analysis.0.times": "6, 12"},
            f"summary(survfit({SURVIVAL} ~ 1), times = c(6, 12))",
        ),
        ("count(); mean(age)", {"remove": "analysis.0"}, "mean(age)"),
    ],
)
def test_a_control_changes_its_own_part_of_the_script(profiles, before, changes, after):
    assert edited(before, profiles, changes).analyses == parse_script(after).analyses


def test_a_wrong_edit_is_refused_and_a_right_one_counts_once(console):
    console.review(MODEL)
    form = console.form("edit")
    for wrong, said in [
        ({"where.0.value": "20,5"}, "'20,5' is not a number"),
        ({"where.0.value": ""}, "needs one number"),
        ({"where.0.operator": "like"}, "Choose how to compare Age"),
        ({"where.add": "grade"}, "grade == NA"),
        ({f"{FIRST}.value": ""}, "needs a level"),
        ({"analysis.0.add": "shoe_size"}, "no site has a variable called shoe_size"),
        ({"remove": "analysis.0"}, "at least one analysis"),
        ({"mapping.chemotherapy.site_b.level0": "1"}, "cannot mean both no and yes"),
        ({"site": ""}, "at least one site"),
        ({"view": "script", "script": "analyses:\n  a: mean(agee)"}, "mean(agee)\n         ^^^^"),
        ({"view": "script", "script": "analyses: ["}, "script"),
    ]:
        assert said in console.post("edit", form | wrong)["error"]
    assert console.run.decision() is None
    right = form | {"where.0.value": "45"}
    assert console.post("edit", right) == console.post("edit", right) == {"location": console.url}
    assert console.wait_for("review", 2) and printed(console.run.request().where) == "age >= 45"


@pytest.mark.parametrize(
    "question", [f"survfit({SURVIVAL} ~ 1, subset = grade == 1)", "Describe overall survival in grade 1"]
)
def test_a_changed_grade_changes_the_curves_label(console, question):
    console.review(question)
    (box,) = (key for key, values in console.form("edit").items() if key and key.endswith(".value") and values == ["1"])
    console.edit({box: "2"})
    report = console.report()
    curves = "".join(path.read_text() for path in console.run.path.glob("figures/*.svg"))
    assert "grade_2" in report and "grade_2" in curves and "grade_1" not in report + curves


def test_calls_that_were_the_title_follow_an_edit(console):
    console.review("count(subset = grade == 1)")
    assert console.edit({f"{FIRST}.value": "2"}).question == console.state["question"] == 'count(subset = grade == "2")'


@pytest.mark.parametrize(
    ("planners", "labels"),
    [
        ({"young", "old", "large"}, ["tumor_size_over_30_age_under_40", "tumor_size_over_30_age_from_50"]),
        (set(), ["young", "old"]),
    ],
)
def test_a_planners_name_goes_when_its_condition_changes_and_the_researchers_stays(profiles, planners, labels):
    script = "large <- tumor_size > 20; count(subset = large, by = list(young = age < 50, old = age >= 50))"
    after = edited(script, profiles, {"define.0.0.value": "30", "shared.1.0.0.value": "40"})
    after = groups.without_stale_names(parse_script(script), after, planners)
    assert list(compile_request(after, profiles).cohorts) == labels


def test_edits_outlast_unrelated_guidance_and_a_site_can_be_put_back(console):
    console.review(MODEL)
    review = console.edit({"site": ["site_a", "site_c"], "where.0.value": "55", "analysis.0.add": "tumor_size"})
    assert review.recommendation.startswith("This change takes") and review.recommendation in console.page()
    assert "<li>Added covariate: tumour size" in console.page()
    console.revise(guidance="minimum cell 10")
    after = console.run.proposal()
    assert (list(after.adapters), after.privacy.min_cell) == (["site_a", "site_c"], 10)
    assert after.analyses["main"].covariates == ["chemotherapy", "age", "tumor_size"]
    assert list(after.cohorts) == ["age_from_55"]
    console.edit({"site": ["site_a", "site_b", "site_c"]})
    assert console.run.proposal().privacy.min_cell == 10 and "tumor_size" in console.run.proposal().adapters["site_b"]


def test_guidance_overrides_the_minimum_cell_of_the_question_page(console):
    console.review("mean(age)", min_cell="6")
    assert console.revise(guidance="minimum cell 20").privacy[0].startswith("No count below 20 ")


def test_a_covariate_that_one_site_holds_is_warned_of(consoles, demo_root, tmp_path):
    root = shutil.copytree(demo_root, tmp_path / "sites")
    header, *rows = (table := root / "site_a" / "data.csv").read_text().splitlines()
    table.write_text("\n".join([f"{header},shoe_size", *(f"{row},{36 + at % 90 / 10}" for at, row in enumerate(rows))]))
    console = consoles(root)
    console.review("lm(tumor_size ~ age)")
    assert '<option value="shoe_size">' in console.page("edit")
    said = console.edit({"analysis.0.add": "shoe_size"}).recommendation
    assert re.match("This change takes .+ and .+ out of the study", said)
    assert 'id="recommendation" class="notice stack tight warn"' in console.page()


def test_the_report_states_a_corrected_coding_and_not_the_first_answer(consoles, demo_root, tmp_path):
    console = consoles(shutil.copytree(demo_root, tmp_path / "sites", ignore=shutil.ignore_patterns("*.json")))
    (question,) = console.review(f"survfit({SURVIVAL} ~ 1)").questions
    assert "You chose: 1 = alive, 2 = dead" in " ".join(console.revise(**{"answer.0": "2=dead"}).assumptions)
    console.edit({"mapping.vital_status.site_b.level0": "2", "mapping.vital_status.site_b.level1": "1"})
    assert list(console.run.request().variables["vital_status"].sites) == ["site_b"]
    console.revise(guidance="minimum cell 10")
    assert console.run.proposal().adapters["site_b"]["vital_status"].values == {"2": "alive", "1": "dead"}
    report = console.report()
    assert "2 → alive" in report and "1 → dead" in report and "2 = dead" not in report and question.text not in report


@pytest.mark.parametrize("sites", ["demo", "metabric"])
def test_changing_one_sites_mapping_leaves_every_other_as_it_was(sites, demo_root, request):
    root = demo_root if sites == "demo" else request.getfixturevalue("shared_data") / "sites" / sites
    profiles = EmbeddedEngine(root).discover().profiles
    script = f"coxph({SURVIVAL} ~ tnbc + harmonised(grade) + chemotherapy + tumor_size, subset = age > 40)"
    before = compile_request(parse_script(script), profiles)
    for site, adapters in before.adapters.items():
        for name in adapters:
            after = compile_request(edited(script, profiles, {f"mapping.{name}.{site}.missing": "-77"}), profiles)
            assert after.fields == before.fields and after.adapters[site][name].missing == ["-77"]
            after.adapters[site][name] = adapters[name]
            assert after.adapters == before.adapters


def test_changing_one_box_of_a_mapping_keeps_the_others():
    def change(field, adapter, **typed_in):
        mapping = SiteMapping("k", "site", field, adapter)
        boxes = {name: text for name, (_, text) in mapping.boxes.items()} | typed_in
        return mapping.read(Form({f"k.{name}": [text] for name, text in boxes.items()}), "")

    number, category = Field(type="number"), Field(type="category", levels=["low", "high"])
    dated = Adapter(column=["died, on", "seen"], since="born", multiplier=1 / 365.25, missing=["NA"])
    assert change(number, dated, offset="−2") == dated.model_copy(update={"offset": -2})
    assert change(number, dated, column="") is None
    assert change(category, Adapter(column="a"), column="b").values == {"low": "low", "high": "high"}
    coded = change(category, Adapter(column="a", values={'1, "one"': "low", "2": "high", "9": None}), level1="2, 3")
    assert (coded.values, coded.missing) == ({'1, "one"': "low", "2": "high", "3": "high"}, ["9"])


@pytest.mark.parametrize("text", ["1,5", "1,500", "nan", "inf", "ten", "1 500"])
def test_a_number_with_two_readings_or_none_is_refused(text):
    with pytest.raises(UserError):
        typed.read_number(text, "Age")
