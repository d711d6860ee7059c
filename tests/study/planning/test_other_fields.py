"""Tables from outside the vocabulary: partial names, events of their own, and what must never pass unnoticed."""

import pytest
from planning_sites import Sites, write_site

from biobank_agent.cohorts.predicates import in_words

YES_NO, SPREAD = ["Yes", "No", "No"], list(range(20, 79))
COLUMNS = {
    "sex": ["F", "M"],
    "age_group": ["18-39", "40-59", "60-79", "80+", "18-39"],
    "modality": ["HD", "PD"],
    "bite_site": ["Hand", "Foot", "Foot"],
    "species": ["Viper", "Cobra"],
    "weekend": [0, 1],
    "home_oxygen": YES_NO,
    "mech_vent": [0, 1, 1],
    "died_30d": YES_NO,
    "chlamydia": ["pos", "neg", "neg"],
    "AxialLength": SPREAD,
    "grip_change": SPREAD,
    "pain_week12": SPREAD,
    "Revised": [0, 1],
    "YearsToRevision": SPREAD,
}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    write_site(root / "north", COLUMNS | {"sofa_score": SPREAD})
    write_site(root / "south", COLUMNS | {"SOFA": SPREAD})
    return Sites(root)


def is_settled(contract):
    return not (contract.questions or contract.not_understood or contract.unavailable)


@pytest.mark.parametrize(
    ("people", "cohorts"),
    [
        ("ventilated patients", ["mech_vent is yes"]),
        ("survivors", ["died_30d is no"]),
        ("patients over 60", ["age_group is 60-79 or 80+"]),
        ("HD vs PD", ["modality is HD", "modality is PD"]),
        ("weekend vs weekday admissions", ["weekend is yes", "weekend is no"]),
        ("patients with chlamydia", ["chlamydia is positive"]),
        ("eyes with axial length over 40 mm", ["axiallength is above 40"]),
        ("viper patients", ["species is Viper"]),
    ],
)
def test_who_is_meant(sites, people, cohorts):
    contract = sites.plan(f"Mean SOFA in {people}")
    assert is_settled(contract)
    assert [
        in_words(cohort, {name: name for name in contract.fields}) for cohort in contract.cohorts.values()
    ] == cohorts


def test_children_are_compared_with_other_children(tmp_path):
    write_site(tmp_path / "only", {"age": list(range(2, 40)), "IronDeficiency": YES_NO, "ADHD": [0, 1]})
    contract = Sites(tmp_path).plan("Are iron-deficient children more likely to have ADHD?")
    assert [in_words(cohort) for cohort in contract.cohorts.values()] == [
        f"child is yes and irondeficiency is {level}" for level in ("yes", "no")
    ]


def test_two_spellings_of_a_name_are_one_field(sites):
    contract = sites.plan("Mean SOFA")
    assert [adapter.column for site in contract.adapters.values() for adapter in site.values()] == [
        "sofa_score",
        "SOFA",
    ]


@pytest.mark.parametrize("question", ["Revision-free survival by sex", "Time to revision by sex"])
def test_an_event_finds_its_time_in_another_form(sites, question):
    contract = sites.plan(question)
    (curve,) = contract.analyses.values()
    assert (contract.adapters["north"][curve.time].column, curve.event.field) == ("YearsToRevision", "revised")


@pytest.mark.parametrize(
    ("question", "outcome"),
    [
        ("Is SOFA lower in patients on home oxygen, adjusted for sex?", "sofa_score"),
        ("Which of sex and SOFA are risk factors for home oxygen?", "home_oxygen"),
        ("Odds ratio for ventilation on mortality, adjusted for sex", "died_30d"),
    ],
)
def test_the_outcome_is_not_swapped_for_the_exposure(sites, question, outcome):
    (model,) = sites.plan(question).analyses.values()
    assert getattr(model.outcome, "field", model.outcome) == outcome


@pytest.mark.parametrize(
    "question",
    [
        "Mean SOFA by region",
        "Mean grip by sex",
        "Mean SOFA in viper bites",
        "Mean SOFA with axial length over 4 cm",
        "Mean baseline pain by sex",
        "Mean SOFA in patients over 65",
        "What proportion have SOFA?",
        "Median species by sex",
        "Cox regression of home oxygen on sex",
        "Implant survival by sex",
    ],
)
def test_a_near_miss_is_never_planned_as_if_it_were_the_answer(sites, question):
    assert not is_settled(sites.plan(question))
