"""Columns that the vocabulary does not know, named as people name them."""

import pytest
from planning_sites import Sites, write_site

from biobank_agent.cohorts.predicates import in_words

YES_NO, SPREAD = ["Yes", "No", "No"], list(range(20, 79))
COLUMNS = {
    "sex": ["F", "M"],
    "age": SPREAD,
    "donor_sex": ["Female", "Male", "Male"],
    "alcohol": ["Never", "Previous", "Current"],
    "smoking": ["Never", "Previous", "Current", "Never"],
    "arm": ["Drug A", "Placebo", "Drug B"],
    "activity": ["high", "low", "moderate"],
    "income_band": [">100k", "<20k", "20-100k"],
    "admission_type": ["Elective", "Emergency"],
    "T_stage": ["T1", "T2", "T3", "T4"],
    "risk_group": ["Low", "High"],
    "Outcome": [0, 1],
    "TP53": ["mutated", "wild-type"],
    "hba1c_week24": SPREAD,
    "phq9_total": SPREAD,
    "cigsPerDay": SPREAD,
    "graft_survival_months": SPREAD,
    "graft_failure": [0, 1],
    **dict.fromkeys(("readmitted_30d", "mechanical_ventilation", "in_hospital_death", "SSI", "Vaccinated"), YES_NO),
    **dict.fromkeys(("delayed_graft_function", "prevalentHyp"), YES_NO),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    write_site(root / "only", COLUMNS)
    return Sites(root)


def settled(site, question):
    contract = site.plan(question)
    assert not (contract.questions or contract.not_understood or contract.unavailable or site.problems(contract))
    return contract


@pytest.mark.parametrize(
    ("words", "column"),
    [
        ("HbA1c at week 24", "hba1c_week24"),
        ("week 24 HbA1c", "hba1c_week24"),
        ("PHQ-9", "phq9_total"),
        ("cigarettes per day", "cigsPerDay"),
        ("30-day readmission", "readmitted_30d"),
        ("ventilation", "mechanical_ventilation"),
        ("the in-hospital mortality", "in_hospital_death"),
        ("surgical site infection", "SSI"),
        ("the outcome", "Outcome"),
        ("DGF", "delayed_graft_function"),
    ],
)
def test_a_column_in_other_words(site, words, column):
    contract = settled(site, f"Describe {words} in women")
    assert {adapter.column for adapter in contract.adapters["only"].values()} == {"sex", column}
    assert [in_words(cohort) for cohort in contract.cohorts.values()] == ["sex is female"]


@pytest.mark.parametrize(
    ("people", "cohorts"),
    [
        ("current and never smokers", ["smoking is current", "smoking is never"]),
        ("females and males", ["sex is female", "sex is male"]),
        ("emergency and elective admissions", ["admission_type is Emergency", "admission_type is Elective"]),
        ("vaccinated and unvaccinated patients", ["vaccinated is yes", "vaccinated is no"]),
        ("TP53-mutant and wild-type tumours", ["tp53 is mutated", "tp53 is wild type"]),
        (
            "responders (PHQ-9 < 30) and non-responders (PHQ-9 >= 30)",
            ["phq9_total is below 30", "phq9_total is at least 30"],
        ),
        ("high-risk and low-risk patients", ["risk_group is High", "risk_group is Low"]),
        ("T1-T2 and T3-T4 tumours", ["t_stage is T1 or T2", "t_stage is T3 or T4"]),
    ],
)
def test_a_level_belongs_to_its_own_column(site, people, cohorts):
    contract = settled(site, f"Compare age between {people}")
    names = {name: name for name in contract.fields}
    assert [in_words(cohort, names) for cohort in contract.cohorts.values()] == cohorts


def test_a_column_that_is_only_near_is_asked_about(site):
    (question,) = site.plan("Describe hypertension by sex").questions
    assert "hypertension" in question.text


def test_a_name_said_in_part_is_shown_in_the_review(site):
    contract = settled(site, "Describe mortality by sex")
    assert '"mortality" is taken to be in_hospital_death: yes.' in contract.assumptions


@pytest.mark.parametrize("question", ["Mean graft survival by sex", "Kaplan-Meier curves of graft failure by sex"])
def test_a_survival_of_its_own_is_censored_and_never_averaged(site, question):
    contract = settled(site, question)
    (curve,) = contract.analyses.values()
    assert (curve.tool, curve.event.field) == ("federated_kaplan_meier", "graft_failure")
    assert contract.adapters["only"][curve.time].column == "graft_survival_months"


def test_levels_are_in_their_natural_order_with_controls_first(site):
    fields = settled(site, "Table 1 of arm, activity and income band").fields
    assert [field.levels for field in fields.values()] == [
        ["Placebo", "Drug A", "Drug B"],
        ["low", "moderate", "high"],
        ["<20k", "20-100k", ">100k"],
    ]


@pytest.mark.parametrize(
    ("question", "covariates"),
    [
        ("What predicts SSI? Use age and PHQ-9.", ["age", "phq9_total"]),
        ("What are the risk factors for SSI?", ["age", "sex", "smoking"]),
        ("Is smoking associated with SSI, adjusted for age?", ["smoking", "age"]),
    ],
)
def test_the_outcome_and_predictors_of_a_model(site, question, covariates):
    (model,) = settled(site, question).analyses.values()
    assert (model.outcome.field, model.covariates) == ("ssi", covariates)


def test_what_is_more_frequent_is_counted_in_the_groups_that_follow(site):
    (prevalence,) = settled(site, "Is SSI more frequent with ventilation?").analyses.values()
    assert (prevalence.condition.field, prevalence.by) == ("ssi", "mechanical_ventilation")


@pytest.mark.parametrize(
    ("ending", "guidance", "field", "first"),
    [
        (", with Drug B as the reference", [], "treatment", "Drug B"),
        (" using current smokers as reference", [], "smoking", "current"),
        (". Take T3 as the reference level.", [], "t_stage", "T3"),
        ("", ["T stage T2 as reference"], "t_stage", "T2"),
    ],
)
def test_a_reference_level_can_be_chosen(site, ending, guidance, field, first):
    contract = site.plan(f"Logistic regression of SSI on arm, smoking and T stage{ending}", guidance=guidance)
    (model,) = contract.analyses.values()
    references = [contract.fields[name].levels[0] for name in model.covariates if field in contract.sources_of([name])]
    assert (references, contract.not_understood) == ([first], [])


def test_a_reference_that_no_field_has_is_reported(site):
    contract = site.plan("Logistic regression of SSI on arm, with aspirin as the reference")
    assert contract.not_understood == ["aspirin", "as the reference"]


def test_what_holds_at_every_site_is_asked_and_said_once(cli, tmp_path):
    for name in ("north", "south"):
        write_site(tmp_path / "sites" / name, {"sex": [1, 2], "fever": [0, 1, 1]})
    run = tmp_path / "run"
    asked = cli("ask", "Fever by sex", "--sites-root", tmp_path / "sites", "--output", run, "--yes", code=1)
    assert asked.stderr.count("--answer 'coding.*.sex=2=male'") == 1
    shown = cli("approve-run", run, "--decision", "revise", "--by", "me", "--answer", "coding.*.sex=2=male").stderr
    assert "At north and south, 'fever' is read as 1 = yes" in shown


@pytest.mark.parametrize(("typical", "offered"), [(2000, ["day", "week", "skip"]), (4300, [])])
def test_only_units_that_a_time_could_be_in_are_offered(tmp_path, typical, offered):
    write_site(tmp_path / "only", {"futime": [typical + days for days in SPREAD], "death": [0, 1]})
    contract = Sites(tmp_path).plan("Describe survival")
    assert [choice.id for question in contract.questions for choice in question.choices] == offered
    assert offered or contract.adapters["only"]["os_time"].multiplier == pytest.approx(12 / 365.25)


def test_a_second_subject_after_a_contrast_has_its_own_groups(site):
    contract = settled(site, "Compare age between women and men, and graft survival by arm")
    cohorts = {analysis.tool: analysis.cohorts for analysis in contract.analyses.values()}
    assert (cohorts["numeric_sufficient_statistics"], cohorts["federated_kaplan_meier"]) == (
        ["female", "male"],
        ["all"],
    )
