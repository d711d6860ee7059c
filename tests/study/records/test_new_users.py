"""The Book of OHDSI's study of celecoxib and diclofenac, on its own data."""

from pathlib import Path

import polars as pl
import pytest
from databases import ENGINES
from studies import column, release

from biobank_agent.study import api

SCRIPT = Path(__file__).parents[3] / "examples" / "new_users.yaml"
HAZARD_RATIO = 1.347339


@pytest.fixture(scope="module")
def dealt(shared_data):
    """For each of three sites, its tables."""
    sites = {f"s{number}": {} for number in range(3)}
    for file in (shared_data / "tables" / "gibleed").iterdir():
        table = pl.read_csv(file, infer_schema_length=None, try_parse_dates=True)
        for number, tables in enumerate(sites.values()):
            is_own = pl.col("person_id").cast(int) % 3 == number if "person_id" in table.columns else True
            tables[file.name.partition(".")[0]] = table.filter(is_own)
    return sites


@pytest.fixture
def root(dealt, write_site, tmp_path):
    for site, tables in dealt.items():
        write_site(tmp_path / site, "csv", tables)
    return tmp_path


def check_exact(results):
    events = results.analyses["events"]
    diclofenac, celecoxib = column(events, "cohort", level="TRUE")
    assert (results.cohorts[celecoxib].n, results.cohorts[diclofenac].n) == (1800, 830)
    assert column(events, "n", level="TRUE") == [124, 355]
    assert column(results.analyses["main"], "ratio", term="drug=celecoxib") == [pytest.approx(HAZARD_RATIO, abs=5e-7)]


def test_it_finds_the_books_people_events_and_hazard_ratio(root):
    check_exact(release(api.plan(SCRIPT, root), root))


def test_three_kinds_of_database_find_the_same(dealt, write_site, tmp_path):
    for engine, (site, tables) in zip(ENGINES, dealt.items(), strict=True):
        write_site(tmp_path / site, engine, tables)
    check_exact(release(api.plan(SCRIPT, tmp_path), tmp_path))


def test_protected_sites_do_not_hold_it_as_crafted(root):
    for site in root.iterdir():
        (site / "policy.yaml").write_text("results: protected")
    results = release(api.plan(SCRIPT, root), root)  # raises if a steward is waited for
    assert results.mode == "protected"
    assert column(results.analyses["main"], "ratio", term="drug=celecoxib") == [pytest.approx(HAZARD_RATIO, rel=0.15)]


def test_english_finds_the_same_people_and_events(root):
    question = (
        "Compare gastrointestinal bleeding within 1 year in new users of celecoxib against diclofenac, "
        "excluding those with a prior gastrointestinal hemorrhage"
    )
    results = release(api.plan(question, root), root)
    assert [size.n for size in results.cohorts.values()] == [1800, 830]
    (table,) = (result for result in results.analyses.values() if "level" in result.rows[0])
    assert column(table, "n", level="yes") == [355, 124]
