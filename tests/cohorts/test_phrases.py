import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from biobank_agent.cohorts.lexicon import standard_lexicon
from biobank_agent.cohorts.phrases import parse_phrase
from biobank_agent.cohorts.predicates import in_words

TNBC = "er is negative and pr is negative and her2 is negative"


@pytest.mark.parametrize(
    ("phrase", "meaning"),
    [
        ("eGFR \\< 30", "egfr is below 30"),
        ("eGFR < 60 mL/min/1.73 m2", "egfr is below 60"),
        ("EGFR mutation", "egfr_mutation is mutated"),
        ("A man or woman of 18 or more", "age is at least 18"),
        ("Male or Female, aged 40 years to 85 years.", "age is at least 40 and age is at most 85"),
        ("Men and women, 18 years of age or older", "age is at least 18"),
        ("diagnosed after the age of 70", "age is above 70"),
        ("women over 50 or men over 60", "(sex is female and age is above 50) or (sex is male and age is above 60)"),
        ("women with diabetes or asthma", "sex is female and (diabetes is yes or asthma is yes)"),
        ("no history of stroke or TIA", "stroke is no and tia is no"),
        ("without diabetes and with asthma", "diabetes is no and asthma is yes"),
        ("HbA1c ≥ 7.0% (53 mmol/mol) and ≤ 10%", "hba1c is at least 7 and hba1c is at most 10"),
        ("18 ≤ BMI < 30 kg/m²", "bmi is at least 18 and bmi is below 30"),
        ("weight less than 50kg or exceeds 100kg", "weight is below 50 or weight is above 100"),
        ("Platelets ≥ 100,000/mm3", "platelets is at least 100"),
        ("Haemoglobin > 90", "hemoglobin is above 9"),
        ("tumours larger than 2 cm", "tumor_size is above 20"),
        ("AST and ALT ≤ 2.5 x ULN", "ast_x_uln is at most 2.5 and alt_x_uln is at most 2.5"),
        ("ECOG performance status of 0, 1 or 2", "ecog is 0 or 1 or 2"),
        ("stage III-IV", "stage is III or IV"),
        ("grade 2 or higher", "grade is 2 or 3 or 4"),
        ("ER+/HER2-", "er is positive and her2 is negative"),
        ("ER or PR positive", "er is positive or pr is positive"),
        ("triple-negative", TNBC),
        ("non-TNBC", f"not ({TNBC})"),
        ("node-positive", "positive_nodes is at least 1"),
        ("between the ages of 18 and 55", "age is at least 18 and age is at most 55"),
        ("BMI > 39,9", "bmi is above 39.9"),
        ("ECOG 0,1 or 2", "ecog is 0 or 1 or 2"),
        ("currently on warfarin or aspirin", "current_warfarin is yes or current_aspirin is yes"),
        ("former smokers", "smoking is former"),
        ("currently taking metformin", "current_metformin is yes"),
        ("stroke within the last 2 weeks", "stroke is yes and days_since_stroke is at most 14"),
    ],
)
def test_a_phrase_is_captured_whole(phrase, meaning):
    parsed = parse_phrase(phrase)
    assert parsed.uncaptured == []
    assert in_words(parsed.predicate) == meaning


@pytest.mark.parametrize(
    ("phrase", "uncaptured"),
    [
        ("uncontrolled hypertension", ["uncontrolled"]),
        ("family history of diabetes", ["family"]),
        ("Stage IIIB", ["Stage IIIB"]),
        ("Zorblat > 50", ["Zorblat > 50"]),
        ("diabetes for over 5 years", ["for over 5 years"]),
        ("BMI > 30 mmHg", ["BMI > 30 mmHg"]),
        ("diabetes and asthma or gout", ["and", "or"]),
        ("no tinnitus, diabetes", ["no tinnitus"]),
        ("heart disease (stroke)", ["(stroke)"]),
        ("diabetes with or without asthma", ["with or without"]),
    ],
)
def test_what_is_not_captured_is_reported_as_written(phrase, uncaptured):
    parsed = parse_phrase(phrase)
    assert parsed.uncaptured == uncaptured
    assert not parsed.complete


WORDS = sorted({word for words in (*standard_lexicon().keywords, *standard_lexicon().senses) for word in words})
COMMON = ["age", "BMI", "stage", "ER", "women", "diabetes", "<", ">=", "-", "18", "2.5", "years", "or", "(", ")", "no"]


@given(st.lists(st.sampled_from(WORDS) | st.sampled_from(COMMON), max_size=12), st.integers(0, 12))
def test_an_unknown_word_is_never_lost(words, place):
    words.insert(place, "zorblat")
    assert any("zorblat" in text for text in parse_phrase(" ".join(words)).uncaptured)


@pytest.mark.parametrize("unit", ["(", "diabetes or ", "age > ", "1,", "ER and ", "no "])
def test_very_long_text_is_read_without_recursion(unit):
    assert parse_phrase(unit * 3000 + " zorblat").uncaptured


def test_parsing_loads_no_numerical_library():
    code = "import sys, biobank_agent.cohorts.phrases; print({'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
