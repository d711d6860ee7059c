"""Each form of words, against the same days counted in plain Python."""

import random
from datetime import date, timedelta

import pytest
from studies import column, release

from biobank_agent.study import api

START, END = date(2015, 1, 1), date(2021, 1, 1)
DRUGS = {"statin": "C10AA05", "metformin": "A10BA02", "warfarin": "B01AA03"}


@pytest.fixture(scope="module")
def people():
    draw = random.Random(1)

    def days(most):
        return sorted(START + timedelta(draw.randrange(1500)) for _ in range(draw.randrange(most + 1)))

    return [{name: days(2) for name in DRUGS} | {"stroke": days(3), "died": draw.random() < 0.3} for _ in range(900)]


@pytest.fixture
def root(people, write_site, tmp_path):
    def records(code_column, codes):
        rows = [(at, code, day) for at, it in enumerate(people) for name, code in codes.items() for day in it[name]]
        return dict(zip(("patient_id", code_column, "date"), zip(*rows, strict=True), strict=True))

    data = {
        "patient_id": range(len(people)),
        "birth_date": [date(1950, 1, 1)] * len(people),
        "vital_status": ["dead" if it["died"] else "alive" for it in people],
        "death_date": [END if it["died"] else None for it in people],
        "last_contact_date": [END] * len(people),
    }
    tables = {"data": data, "prescriptions": records("atc", DRUGS), "diagnoses": records("icd10", {"stroke": "I63"})}
    write_site(tmp_path / "a", "csv", tables)
    return tmp_path


def has_between(person, drug, first, last):
    return any(first <= (day - person[drug][0]).days <= last for day in person["stroke"])


@pytest.mark.parametrize(
    ("question", "first", "last"),
    [
        ("How many had a stroke within 6 months of starting a statin?", 1, 183),
        ("How many had a stroke in the year before their first prescription of a statin?", -365, -1),
        ("How many new users of statins had a stroke in the 90 days before?", -90, -1),
        ("How many new users of statins have a history of stroke?", -9999, -1),
    ],
)
def test_a_window(root, people, question, first, last):
    (size,) = release(api.plan(question, root), root).cohorts.values()
    assert size.n == sum(has_between(it, "statin", first, last) for it in people if it["statin"])


def test_new_users_are_grouped_by_the_drug_that_came_first(root, people):
    results = release(api.plan("How many new users of metformin against warfarin are there?", root), root)
    firsts = [(min([*it["metformin"], END]), min([*it["warfarin"], END])) for it in people]
    assert [size.n for size in results.cohorts.values()] == [
        sum(a < b for a, b in firsts),
        sum(b < a for a, b in firsts),
    ]


def test_survival_is_counted_from_the_index(root, people):
    (result,) = release(api.plan("Incidence rate of death in new users of warfarin", root), root).analyses.values()
    days = sum((END - it["warfarin"][0]).days for it in people if it["warfarin"])
    assert column(result, "person_time") == [pytest.approx(days, rel=0.01)]


def test_age_is_that_at_the_index(root, people):
    (result,) = release(api.plan("Mean age of new users of warfarin", root), root).analyses.values()
    ages = [it["warfarin"][0].year - 1950 for it in people if it["warfarin"]]
    assert column(result, "mean") == [pytest.approx(sum(ages) / len(ages))]


def test_a_diagnosis_that_may_be_before_or_after_is_asked_about(root):
    (question,) = api.plan("How many new users of warfarin with a stroke are there?", root).questions
    assert [choice.label.split()[-3] for choice in question.choices[:2]] == ["before", "after"]
