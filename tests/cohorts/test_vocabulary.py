import pytest

from biobank_agent.cohorts.concepts import concepts
from biobank_agent.cohorts.phrases import parse_phrase
from biobank_agent.cohorts.spelling import mended
from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.cohorts.vocabulary import level_of, plausible_range


@pytest.mark.parametrize(
    ("value", "source", "target", "concept", "expected"),
    [
        (365.25, "days", "month", None, 12),
        (98.6, "°F", "Celsius", None, 37),
        (150_000, "/mm³", "x10^9/L", None, 150),
        (5.17, "mmol/l", "mg/dL", "cholesterol", 200),
        (126, "mg/dL", "mmol/L", "glucose", 7.0),
        (88.4, "µmol/L", "mg/dL", "creatinine", 1),
        (53, "mmol/mol", "%", "hba1c", 7.0),
    ],
)
def test_conversions_give_the_published_equivalents(value, source, target, concept, expected):
    assert conversion(source, target, concept).apply(value) == pytest.approx(expected, rel=2e-3)


def test_mass_and_moles_need_the_substance():
    assert conversion("mmol/L", "mg/dL") is None
    assert conversion("kg", "cm", "weight") is None


@pytest.mark.parametrize(
    ("code", "levels", "level"),
    [
        ("Positve", ["negative", "positive"], "positive"),
        ("1:DECEASED", ["alive", "dead"], "dead"),
        ("Pre (<6 months since LMP)", ["pre", "post"], "pre"),
        ("F", ["female", "male"], "female"),
        ("Stage IIA", ["I", "II", "III"], "II"),
        ("1", ["no", "yes"], None),
        ("typical", ["atypical"], None),
        ("not positive", ["negative", "positive"], None),
    ],
)
def test_level_of(code, levels, level):
    assert level_of(code, levels) == level


def test_plausible_range_is_in_the_unit_asked_for():
    assert plausible_range("tumour size", "cm") == (0.1, 25)
    assert plausible_range("zorblat", "cm") is None


def test_slips_are_mended_but_opposites_are_not():
    known = {"hypertension", "grade", "stroke"}
    assert [mended(word, known) for word in ("hypertenson", "garde", "hypotension", "trade")] == [
        *("hypertension", "grade", None, None)
    ]


def test_the_data_files_agree_with_each_other():
    for concept in concepts().values():
        for unit in filter(None, [concept.unit, *concept.other_units]):
            assert unit_named(unit) == unit
            assert conversion(unit, concept.unit, concept.name)
        assert concept.definition is None or parse_phrase(concept.definition).complete
