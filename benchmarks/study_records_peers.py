"""The new-user cohort on the pooled files, with no checks, no privacy and no Cox model.

Usage: study_records_peers.py c|pyarrow|duckdb SITES_ROOT. The first two are pandas' engines for reading CSV.
It prints the people without and with a bleed, for diclofenac and then for celecoxib.
"""

import sys
from pathlib import Path

CELECOXIB, DICLOFENAC, BLEEDING = 1118084, 1124300, 192671
START, END = "observation_period_start_date", "observation_period_end_date"


def in_pandas(root, engine):
    import pandas as pd

    def cohort(site):
        ancestry = pd.read_csv(site / "concept_ancestor.csv")

        def family(*concepts):
            return ancestry.descendant_concept_id[ancestry.ancestor_concept_id.isin(concepts)]

        def records(table, code, date, concepts):
            # The quickest of the plain ways: narrow types, and dates parsed only for the rows that are kept.
            types = {"person_id": "int32", code: "int32", date: "category"}
            options = {"dtype": types} if engine == "c" else {"dtype_backend": "pyarrow"}
            rows = pd.read_csv(site / f"{table}.csv", usecols=list(types), engine=engine, **options)
            rows = rows[rows[code].isin(concepts)]
            days = rows[date].astype("datetime64[s]")
            return pd.DataFrame({"person_id": rows.person_id.astype(int), "code": rows[code].astype(int), "day": days})

        drugs = records("drug_exposure", "drug_concept_id", "drug_exposure_start_date", family(CELECOXIB, DICLOFENAC))
        bleeds = records("condition_occurrence", "condition_concept_id", "condition_start_date", family(BLEEDING))
        periods = pd.read_csv(site / "observation_period.csv", parse_dates=[START, END], date_format="%Y-%m-%d")
        users = drugs.groupby("person_id").day.min().to_frame("first")
        users["celecoxib"] = drugs[drugs.code.isin(family(CELECOXIB))].groupby("person_id").day.min()
        users["celecoxib"] = users.celecoxib == users["first"]
        users = users.join(periods.set_index("person_id"))
        users = users[((users["first"] - users[START]).dt.days >= 365) & (users["first"] <= users[END])]
        bleeds = bleeds.join(users["first"], on="person_id", how="inner")
        bleeds["after"] = (bleeds.day - bleeds["first"]).dt.days
        users = users.drop(bleeds.person_id[bleeds.after < 0].unique())
        users["bleed"] = bleeds[bleeds.after.between(1, 365)].groupby("person_id").after.min()
        users["days"] = pd.concat([users.bleed, (users[END] - users["first"]).dt.days], axis=1).min(axis=1).clip(0, 365)
        users = users.join(pd.read_csv(site / "person.csv", index_col="person_id"))
        return users.assign(age=users["first"].dt.year - users.year_of_birth, bled=users.bleed.notna())

    return pd.concat(map(cohort, root.iterdir())).groupby(["celecoxib", "bled"]).size().tolist()


def in_duckdb(root):
    import duckdb

    def family(*concepts):
        ancestry, listed = f"'{root}/*/concept_ancestor.csv'", ", ".join(map(str, concepts))
        return f"(SELECT descendant_concept_id FROM {ancestry} WHERE ancestor_concept_id IN ({listed}))"

    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(f"""
        CREATE TABLE cohort AS
        WITH users AS (
            SELECT person_id, min(drug_exposure_start_date) AS first,
                min(drug_exposure_start_date) FILTER (drug_concept_id IN {family(CELECOXIB)}) AS first_celecoxib
            FROM '{root}/*/drug_exposure.csv' WHERE drug_concept_id IN {family(CELECOXIB, DICLOFENAC)} GROUP BY ALL
        ), bleeds AS (
            SELECT person_id, min(condition_start_date - first) AS earliest,
                min(condition_start_date - first) FILTER (condition_start_date - first BETWEEN 1 AND 365) AS bleed
            FROM '{root}/*/condition_occurrence.csv' JOIN users USING (person_id)
            WHERE condition_concept_id IN {family(BLEEDING)} GROUP BY ALL
        )
        SELECT first IS NOT DISTINCT FROM first_celecoxib AS celecoxib, bleed IS NOT NULL AS bled,
            least(bleed, 365, {END} - first) AS days, year(first) - year_of_birth AS age, gender_concept_id
        FROM users JOIN '{root}/*/observation_period.csv' USING (person_id) JOIN '{root}/*/person.csv' USING (person_id)
        LEFT JOIN bleeds USING (person_id)
        WHERE first - {START} >= 365 AND first <= {END} AND coalesce(earliest, 0) >= 0
    """)
    counts = duckdb.sql("SELECT count(*) FROM cohort GROUP BY celecoxib, bled ORDER BY celecoxib, bled")
    return [people for (people,) in counts.fetchall()]


if __name__ == "__main__":
    tool, root = sys.argv[1], Path(sys.argv[2])
    print(in_duckdb(root) if tool == "duckdb" else in_pandas(root, tool))
