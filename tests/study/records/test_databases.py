"""Sites in PostgreSQL, SQLite and DuckDB."""

import datetime
import json
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from databases import ENGINES, PASSWORD
from studies import release

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.embedded import EmbeddedTransport
from biobank_agent.study.model.fields import Adapter, Field, FromRecords
from biobank_agent.study.site.data import open_site
from biobank_agent.study.site.readers.databases.database import Database
from biobank_agent.study.site.steward import Steward

every_engine = pytest.mark.parametrize("engine", ENGINES)
IDS = [f"P{number:03}" for number in range(40)]
PATIENTS = {"patient_id": IDS, "age": list(range(30, 70)), "weight": [60.5 + number for number in range(40)]}


def numbers(data, column):
    return data.harmonise({"x": Field(type="number")}, {"x": Adapter(column=column)}).rows.numbers("x").tolist()


def people_with(folder, code):
    records = Field(type="records", records={"source": "diagnoses", "codes": [{"code": code, "exact": True}]})
    fields = {"r": records, "n": Field(type="number", derive=FromRecords(records="r", take="count"))}
    with closing(open_site(folder)) as data:
        found = data.harmonise(fields, {"r": Adapter(records=True)})
    return found.patients.filter(found.rows.numbers("n") > 0).to_list()


def mean_age(sites):
    return release(api.plan("main <- mean(age)", sites), sites).analyses["main"].rows[0]["mean"]


@every_engine
def test_a_view_is_profiled_as_the_same_rows_in_a_file_are(engine, database, write_site, tmp_path):
    table = pl.DataFrame(PATIENTS).with_columns(
        sex=pl.Series(["F", "M", None, "F"] * 10),
        seen=pl.date(2020, 1 + pl.col("age") % 12, 1 + pl.col("age") % 11),
        dose=pl.Series([1.234, 2.345] * 20),  # as text, this could be a thousand times more
    )
    diagnoses = {"patient_id": IDS, "code": ["E11.9", "I10"] * 20, "date": [datetime.date(2020, 3, 4)] * 40}
    site = database(engine).store({"raw": table, "Dx": diagnoses})
    site.execute("CREATE VIEW cohort AS SELECT * FROM raw")
    checked = Steward(site.catalog(table="cohort", tables={"diagnoses": {"table": "dx"}})).check()
    as_files = Steward(write_site(tmp_path / "site", "csv", {"data": table, "diagnoses": diagnoses})).check()
    assert checked.shared == as_files.shared
    assert (checked.problems, checked.suggestions) == ([], as_files.suggestions)


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
def test_a_single_precision_number_is_read_as_it_was_typed(engine, database):
    table = pl.DataFrame({"patient_id": ["a", "b"], "hba1c": pl.Series([5.7, 6.1], dtype=pl.Float32)})
    with closing(open_site(database(engine).store({"t": table}).catalog(table="t"))) as data:
        assert numbers(data, "hba1c") == [5.7, 6.1]


@every_engine
def test_names_and_codes_are_only_ever_text(engine, database):
    name = 'o\'brien "x"; -- %s $1 ?'
    codes = ["007", "7", "x' OR '1'='1", "%", 'a,b}"\\', "NULL?"]
    diagnoses = {"patient_id": IDS[:6], f"{name} code": codes}
    site = database(engine).store({name: {"patient_id": IDS, name: PATIENTS["age"]}, "diagnoses": diagnoses})
    folder = site.catalog(table=name, tables={"diagnoses": {"code": f"{name} code"}})
    with closing(open_site(folder)) as data:
        assert numbers(data, name) == PATIENTS["age"]
    assert [people_with(folder, code) for code in codes] == [[id] for id in IDS[:6]]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_case_tells_read_codes_apart_whatever_the_collation(engine, database):
    site = database(engine).store({"t": PATIENTS})
    rows = ", ".join(["('P000', 'XaBcd')"] * 300 + ["('P001', 'XaBCd')"])  # the second is past the sample
    site.execute(
        "CREATE TABLE diagnoses (patient_id TEXT, code TEXT COLLATE NOCASE)", f"INSERT INTO diagnoses VALUES {rows}"
    )
    folder = site.catalog(table="t", tables={"diagnoses": {"code_system": "read"}})
    assert [people_with(folder, code) for code in ("XaBcd", "XaBCd")] == [["P000"], ["P001"]]


@every_engine
def test_only_the_needed_columns_and_codes_are_fetched(engine, database, monkeypatch):
    codes = ["I10"] * 4990 + ["E11"] * 10
    diagnoses = {"patient_id": IDS * 125, "code": codes, "remark": ["private"] * 5000}
    folder = (
        database(engine).store({"t": PATIENTS, "diagnoses": diagnoses}).catalog(table="t", tables={"diagnoses": {}})
    )
    fetched, batches = [], Database.batches

    def recording(*arguments):
        for batch in batches(*arguments):
            fetched.extend(cell for row in batch.iter_rows() for cell in row)
            yield batch

    monkeypatch.setattr(Database, "batches", recording)
    assert people_with(folder, "E11") == IDS[30:]
    assert fetched.count("private") == 300  # the first rows
    assert fetched.count("I10") == 300 + 1  # and the list of distinct codes


@every_engine
def test_the_order_of_storage_does_not_matter(engine, database):
    """Noise is drawn from the rows in order, so another order would be a fresh draw to average with."""
    table = pl.DataFrame(PATIENTS)
    site = database(engine).store({"t": table.sample(fraction=1, shuffle=True, seed=1)})
    with closing(open_site(site.catalog(table="t"))) as data:
        assert (numbers(data, "weight"), numbers(data, "age")) == (PATIENTS["weight"], PATIENTS["age"])


@every_engine
def test_a_view_that_shuffles_its_rows_is_refused(engine, database):
    site = database(engine).store({"t": PATIENTS})
    site.execute("CREATE VIEW v AS SELECT random() AS lot, * FROM t")
    with closing(open_site(site.catalog(table="v"))) as data, pytest.raises(UserError, match="gave other rows"):
        numbers(data, "age")
        numbers(data, "weight")


@every_engine
def test_a_running_site_sees_changes_and_holds_no_lock(engine, database):
    site = database(engine).store({"t": PATIENTS})
    sites = EmbeddedTransport(site.catalog(table="t").parent)
    contract = api.plan("main <- mean(age)", sites)  # the site keeps what it has read
    site.execute("CREATE TABLE u AS SELECT patient_id, age + 1 AS age FROM t", "DROP TABLE t")
    site.execute("ALTER TABLE u RENAME TO t")
    assert release(contract, sites).analyses["main"].rows[0]["mean"] == pytest.approx(50.5)


def test_postgresql_is_read_as_at_one_moment(database):
    site = database("postgresql").store({"t": PATIENTS})
    with closing(open_site(site.catalog(table="t"))) as data:
        numbers(data, "age")
        site.execute("DELETE FROM t WHERE age < 40")
        assert numbers(data, "weight") == PATIENTS["weight"]


def test_a_file_that_changes_during_a_study_stops_it(database):
    site = database("sqlite").store({"t": PATIENTS})
    with closing(open_site(site.catalog(table="t"))) as data:
        numbers(data, "age")
        site.execute("UPDATE t SET weight = weight + 1")
        with pytest.raises(UserError, match="changed while the study was using it"):
            numbers(data, "weight")


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_the_sites_folder_is_not_written_to(engine, database):
    site = database(engine).store({"t": PATIENTS})
    if engine == "sqlite":
        site.execute("PRAGMA journal_mode = WAL")
    folder = site.catalog(table="t")
    before = {file: file.stat().st_mtime_ns for file in [folder, *folder.iterdir()]}
    assert mean_age(folder.parent) == pytest.approx(49.5)
    assert {file: file.stat().st_mtime_ns for file in [folder, *folder.iterdir()]} == before


def test_rows_still_in_sqlites_log_are_read(database):
    site = database("sqlite").store({"t": PATIENTS})
    with site.connect() as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("UPDATE t SET age = age + 1")
        assert mean_age(site.catalog(table="t").parent) == pytest.approx(50.5)


def test_even_an_owner_cannot_write_through_a_view(database):
    site = database("postgresql").store({"t": PATIENTS})
    site.execute("CREATE SEQUENCE s", "CREATE VIEW v AS SELECT *, nextval('s') AS n FROM t")
    site.entry["user"] = "owner"
    with pytest.raises(UserError, match="would write to the database"):
        open_site(site.catalog(table="v"))


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
def test_a_drivers_error_quotes_no_value(engine, database):
    site = database(engine).store({"t": {"patient_id": ["a"], "age": ["Smithers"]}})
    site.execute("CREATE VIEW v AS SELECT patient_id, CAST(age AS INTEGER) AS age FROM t")
    with pytest.raises(UserError, match="Cannot read .* table 'v'") as raised:
        open_site(site.catalog(table="v"))
    assert "Smithers" not in str(raised.value)


def test_a_missing_grant_is_named(database):
    site = database("postgresql").store({"t": PATIENTS})
    site.execute("REVOKE SELECT ON t FROM reader")
    with pytest.raises(UserError, match="Grant SELECT"):
        open_site(site.catalog(table="t"))


def test_the_password_appears_nowhere(database, cli, home, tmp_path, monkeypatch):
    site = database("postgresql").store({"t": PATIENTS})
    folder, output = site.catalog(table="t"), tmp_path / "run"
    done = [cli("ask", "mean(age)", "--sites-root", folder.parent, "--output", output, "--yes")]
    monkeypatch.setenv("BIOBANK_AGENT_DB_PASSWORD", f"wrong {PASSWORD}")
    done.append(cli("ask", "mean(age)", "--sites-root", folder.parent, "--yes", code=1))
    assert "refused the login" in done[-1].stderr
    written = [file.read_bytes() for place in (home, output, folder) for file in place.rglob("*") if file.is_file()]
    assert not any(b"c0rrect" in content for content in written)
    assert not any("c0rrect" in text for it in done for text in (it.stdout, it.stderr, site.server.log))


def test_each_site_can_have_its_own_password_variable(database, monkeypatch):
    site = database("postgresql").store({"t": PATIENTS})
    site.entry["password_variable"] = "BIOBANK_AGENT_DB_PASSWORD_NORTH"
    with pytest.raises(UserError, match="Put that in the environment variable BIOBANK_AGENT_DB_PASSWORD_NORTH"):
        open_site(site.catalog(table="t"))
    monkeypatch.setenv("BIOBANK_AGENT_DB_PASSWORD_NORTH", PASSWORD)
    open_site(site.folder).close()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": "s3cret"}, "remove the password"),
        ({"host": "postgresql://me:s3cret@/records"}, "database.host"),
        ({"password_variable": "s3cret"}, "BIOBANK_AGENT_DB_PASSWORD"),
        ({"ssl_mode": "require"}, "this key is not known"),
        ({"sslmode": "s3cret"}, "database.sslmode"),
        ({"name": "s3cret"}, "no such database"),
        ({"port": 1}, "Check that the server is running"),  # only the name of a socket in the server's folder
        ({"schema": "other"}, "has no table or view 't'"),
    ],
)
def test_a_wrong_entry_says_what_to_correct(change, message, database):
    site = database("postgresql").store({"t": PATIENTS})
    site.entry |= change
    with pytest.raises(UserError, match=message) as raised:
        open_site(site.catalog(table="t"))
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_file_that_is_missing_or_no_database_is_named(engine, database):
    site = database(engine)
    with pytest.raises(UserError, match="there is no such file"):
        open_site(site.catalog(table="t"))
    (site.folder / site.entry["file"]).write_text("patient_id,age\n" * 500)
    with pytest.raises(UserError, match="(not an SQLite|as a DuckDB) database"):
        open_site(site.folder)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, 'needs "table"'),
        ({"table": "t", "file": "data.csv"}, 'cannot stand beside "file"'),
        ({"table": "t", "tables": {"labs": {}}}, '"tables.labs.table"'),
        ({"table": "t", "rows": {"keep": "first"}}, "has no first or last row"),
    ],
)
def test_an_incomplete_catalog_says_what_to_add(keys, message, database):
    with pytest.raises(UserError, match=message):
        open_site(database("sqlite").store({"t": PATIENTS}).catalog(**keys))


def test_a_table_that_the_catalog_does_not_name_is_not_offered(database):
    site = database("sqlite").store({"t": PATIENTS, "diagnoses": {"patient_id": IDS, "code": IDS}})
    with closing(open_site(site.catalog(table="t"))) as data:
        assert data.column_names == list(PATIENTS)


def test_omops_vocabulary_may_have_a_schema_of_its_own(database):
    concepts = {"concept_id": [1.0, 2.0], "concept_name": ["Bleeding", "Nosebleed"], "concept_code": ["a", "b"]}
    ancestry = {"ancestor_concept_id": [1.0], "descendant_concept_id": [2.0]}
    vocabulary = database("postgresql").store({"concept": concepts, "concept_ancestor": ancestry})
    conditions = {"person_id": range(10), "condition_concept_id": [2] * 10, "condition_start_date": ["2020-01-01"] * 10}
    site = database("postgresql").store({"person": {"person_id": range(30)}, "condition_occurrence": conditions})
    site.entry["vocabulary_schema"] = vocabulary.entry["schema"]
    root = site.catalog().parent
    results = release(api.plan('main <- count(subset = has(diagnoses("bleeding")))', root), root)
    assert results.analyses["main"].rows[0]["n"] == 10


def test_a_table_as_wide_as_postgresql_allows_is_read(database):
    genes = {f"gene_{number}": np.arange(2) + number for number in range(1599)}
    site = database("postgresql")
    columns = ", ".join(f"{name} SMALLINT" for name in genes)
    rows = ", ".join(f"('P{row}', {json.dumps([int(it[row]) for it in genes.values()])[1:-1]})" for row in range(2))
    site.execute(f"CREATE TABLE t (patient_id TEXT, {columns})", f"INSERT INTO t VALUES {rows}")
    with closing(open_site(site.catalog(table="t"))) as data:
        found = data.harmonise({"x": Field(type="panel", members=list(genes))}, {"x": Adapter(panel={})})
    assert found.rows.panels["x"].T.tolist() == [it.tolist() for it in genes.values()]
