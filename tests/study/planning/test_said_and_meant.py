"""Wordings that are easily taken for something else."""

import random

import pytest
from planning_sites import Sites, write_site


@pytest.fixture(scope="module")
def metabric(shared_data):
    return Sites(shared_data / "sites" / "metabric")


def described(tmp_path, **columns):
    """Each column is its description, its values and perhaps its unit."""
    catalog = {name: dict(zip(("description", "unit"), it[::2], strict=False)) for name, it in columns.items()}
    write_site(tmp_path / "a", {name: it[1] for name, it in columns.items()}, {"columns": catalog})
    return Sites(tmp_path)


@pytest.mark.parametrize(
    ("question", "sizes"),
    [
        ("How many patients died of breast cancer?", [241]),
        ("How many patients died of other causes?", [135]),
        ("How many patients are aged 40-49 and 50-59?", [404, 587]),
    ],
)
def test_people_are_counted_as_r_counts_them(metabric, question, sizes):
    assert metabric.sizes(metabric.plan(question)) == sizes


def test_patients_with_something_are_no_inpatients(shared_data):
    question = "Rate of post-ERCP pancreatitis in patients with difficult cannulation"
    calls = Sites(shared_data / "sites" / "indo").calls(question)
    assert calls == ['prevalence(outcome == "yes", subset = difcan == "yes")']


@pytest.mark.parametrize(
    "question",
    [
        "Does the effect of chemotherapy on survival differ by ER status?",
        "Is the effect of chemotherapy on survival modified by ER status?",
    ],
)
def test_an_effect_that_differs_is_an_interaction(metabric, question):
    assert metabric.calls(question) == ['coxph(Surv(os_time, vital_status == "dead") ~ chemotherapy * er)']


def test_those_who_survived_a_week_make_a_landmark(metabric):
    (call,) = metabric.calls("Survival by chemotherapy among those who survived the first week")
    assert call.endswith("~ chemotherapy, subset = os_time > 0.229979)")


def test_mean_blood_pressure_keeps_its_own_name(tmp_path):
    contract = described(tmp_path, meanbp=("Mean blood pressure", range(60, 120), "mmHg")).plan("Mean blood pressure")
    assert [contract.label(name).casefold() for name in contract.fields] == ["mean blood pressure"]


def test_a_status_at_last_follow_up_has_a_survival(tmp_path):
    site = described(
        tmp_path,
        status=("Vital status at last follow-up", ["alive", "dead"]),
        time=("Follow-up time", range(10, 900, 7), "days"),
    )
    assert [it.tool for it in site.plan("Describe survival").analyses.values()] == ["federated_kaplan_meier"]


def test_a_censored_time_is_found_by_its_description(tmp_path):
    site = described(
        tmp_path,
        span=("How long the splint was worn, up to removal or the last visit", range(1, 60), "weeks"),
        off=("Splint was removed", ["no", "yes"]),
        sex=("Sex", ["female", "female", "male"]),
    )
    assert "Surv(span, off" in site.calls("Is the splint removed sooner in women?")[0]


def test_one_measure_at_two_moments_is_never_picked_unasked(tmp_path):
    site = described(
        tmp_path, a=("Ferritin before treatment", range(20, 90)), b=("Ferritin at the follow-up visit", range(30, 99))
    )
    assert site.calls("Mean baseline ferritin") + site.calls("Mean post-treatment ferritin") == ["mean(a)", "mean(b)"]
    assert site.calls("Correlation between baseline and follow-up ferritin") == ["cor.test(a, b)"]
    assert site.plan("Mean ferritin").questions


def test_guidance_swaps_a_variable_and_puts_a_site_back(metabric):
    question = "Survival by chemotherapy"
    (call,) = metabric.calls(question, guidance=["use radiotherapy instead of chemotherapy"])
    assert call.endswith("~ radiotherapy)")
    assert len(metabric.plan(question, guidance=["drop site B", "include site B"]).adapters) == 3


def test_guidance_that_loses_sites_says_so_on_the_first_pass(metabric):
    contract = metabric.plan("Does chemotherapy affect survival?", guidance=["only women over 50"])
    assert "out of the study" in contract.recommendation


@pytest.mark.parametrize("question", ["Time to relapse or death", "Cumulative incidence of relapse"])
def test_death_never_stands_in_for_a_relapse_that_is_not_recorded(metabric, question):
    contract = metabric.plan(question)
    assert contract.unavailable and not contract.analyses


QUESTIONS = [
    "Mean age by grade",
    "How many patients had chemotherapy?",
    "Does chemotherapy affect survival, adjusted for age?",
    "Compare tumour size between ER-positive and ER-negative patients",
    "Prevalence of radiotherapy in patients over 50",
]
INSERTED = ["not", "without", "except", "HER2-positive", "under 40", "stage", "mastectomy", "missing", "log", "5-year"]
INSERTED += ["~", "*", "^", ">", "<", "!"]


@pytest.mark.parametrize("inserted", INSERTED)
def test_a_word_that_is_put_in_changes_the_plan_or_is_asked_about(metabric, inserted):
    draw = random.Random(inserted)
    for question in QUESTIONS:
        plain, words = metabric.plan(question), question.split()
        for place in draw.sample(range(len(words)), 3):
            text = " ".join([*words[:place], inserted, *words[place:]])
            changed = metabric.plan(text)
            is_the_same = (changed.analyses, changed.cohorts) == (plain.analyses, plain.cohorts)
            assert changed.questions or changed.unavailable or not is_the_same, text
