import numpy as np

from biobank_agent.study.site.check import check_site
from biobank_agent.study.site.data import open_site
from biobank_agent.study.site.profiling import describing


def described(folder, **options):
    return {column.name: column for column in open_site(folder, **options).profile(5).columns}


def test_the_profile_holds_no_rare_value_identifier_extreme_or_exact_count(site):
    size = 203
    table = {
        "patient_id": [f"PAT{i}" for i in range(size)],
        "tube": [f"TUBE{i}" for i in range(size)],
        "surname": ["Smith"] * size,
        "family_id": [4_000_000 + i // 5 for i in range(size)],
        "disease": ["common"] * (size - 4) + ["kuru"] * 4,
        "income": [98_765_432, *np.random.default_rng(1).normal(31_416, 2000, size - 1).round(2)],
        "sparse": ["hidden"] * 4 + [""] * (size - 4),
        "born": ["1931-07-14"] * size,
        "notes": [f"seen by doctor {i}" for i in range(size)],
    }
    profile = open_site(site(table)).profile(5)
    kinds = ["identifier"] * 4 + ["category", "number", "empty", "date", "text"]
    assert [column.kind for column in profile.columns] == kinds
    assert (profile.rows, profile.columns[4].codes, profile.columns[5].quartiles[1]) == (200, ["common"], 31_000)
    for secret in ("PAT", "TUBE", "Smith", "4000", "kuru", "987", "hidden", "1931", "doctor", "203"):
        assert secret not in profile.model_dump_json()


def test_no_quartile_is_an_extreme_or_comes_from_few_rows(site):
    columns = described(site({"a": [0] * 60 + list(range(1, 41)), "b": [*np.arange(10) * 1.7, *[""] * 90]}))
    assert columns["a"].quartiles is None and columns["b"].quartiles is None


def test_spellings_of_a_code_count_together(site):
    columns = described(
        site({"a": ["Yes"] * 3 + ["YES ", "yes"] + ["No"] * 5, "b": ["1.0"] * 3 + ["1"] * 2 + ["0"] * 5})
    )
    assert (columns["a"].codes, columns["b"].codes) == (["No", "Yes"], ["0", "1"])


def test_a_hidden_column_is_like_one_that_does_not_exist(site, verdict):
    table = {"id": range(30), "age": range(40, 70), "hiv_status": ["no"] * 30}
    hiding = site(table, {"columns": {"hiv_status": {"description": "HIV"}}})
    lacking = site({"age": table["age"]})
    assert described(hiding, exposed=["AGE"]) == described(lacking)
    for asked in ("hiv_status", "hiv_statu", "id"):
        assert verdict(hiding, asked, exposed=["age"]) == verdict(lacking, asked)
    assert open_site(hiding, exposed=[]).column_names == ["id", "age", "hiv_status"]


def test_a_very_wide_table_has_a_bounded_profile(site):
    table = {f"GENE{i}": [i + 0.5] * 6 for i in range(3000)}
    table["GENE2000"] = ["yes"] * 6
    profile = open_site(site(table)).profile(5, ["gene1500", "survival"])
    names = {column.name for column in profile.columns}
    assert {"GENE1500", "GENE2000"} <= names and len(names) < 200
    assert names.isdisjoint(profile.further_columns) and len(names) + len(profile.further_columns) == 3000


def test_a_large_sorted_table_is_sampled_evenly_but_its_codes_are_complete(site, monkeypatch):
    monkeypatch.setattr(describing, "_SAMPLED_ROWS", 500)
    table = {"id": range(20_000), "age": np.linspace(20, 100, 20_000).round(3), "type": ["a"] * 19_995 + ["b"] * 5}
    columns = described(site(table), opted_out=["3"])
    assert (columns["age"].quartiles, columns["type"].codes) == ((40, 60, 80), ["a", "b"])


def test_site_check_says_what_was_read_what_is_shared_and_what_to_write(site):
    table = {
        "id": range(60),
        "sex": [1, 2] * 30,
        "weight": [999] * 6 + list(range(50, 104)),
        "seen": ["01/02/2020"] * 60,
        "x\x1b[2J": ["a"] * 60,
        "private": ["b"] * 60,
    }
    folder = site(table, {"columns": {"wieght": {"units": "kg"}}}, linkage="a,b\n1,2\n")
    before = sorted(folder.iterdir())
    text = check_site(open_site(folder, exposed=list(table)[:-1]), 5).as_text()
    expected = ["60 rows and 6 columns", "told apart by 'id'", "Hidden by the policy\n  private", '"date_order"']
    expected += ["999 looks like a code", "numbers in 'sex' are codes", "'wieght'", "wieght.units", "'linkage.csv'"]
    assert [phrase for phrase in expected if phrase not in text] == []
    assert "\x1b" not in text and sorted(folder.iterdir()) == before


def test_site_check_reports_a_table_that_cannot_be_used(site):
    check = check_site(open_site(site("patient_id,a\n1,2\n1,3\n")), 5)
    assert check.shared is None and "several rows for one patient" in check.as_text()
