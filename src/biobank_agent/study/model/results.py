"""What a study found (`results.json`), and the sites' signatures on it (`signatures.json`)."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from biobank_agent.core.approvals import is_signed
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.tables import FEW, MAIN, SMALL, Layout, Row, Table

if TYPE_CHECKING:
    import pandas
    import polars


class Withheld(Exception):
    """Numbers cannot be given. The message is the plain reason that the report shows in their place."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _stored(row: Row) -> Row:
    stored = {key: None if value is FEW else _plain(value) for key, value in row.items()}
    if small := [key for key, value in row.items() if value is FEW]:
        stored[SMALL] = " ".join(small)
    return stored


Number = Annotated[int | float | None, BeforeValidator(_plain)]
StoredRow = Annotated[dict[str, bool | int | float | str | None], BeforeValidator(_stored)]


class Test(Model):
    name: str
    statistic: Number
    df: Number
    p: Number
    df2: Number = None
    """An F test's denominator degrees of freedom."""
    cohort: str | None = None
    field: str | None = None
    borderline: bool = False
    """Protection's noise could have carried p across 0.05."""


class Result(Model):
    rows: list[StoredRow] = []
    tests: list[Test] = []
    sites: list[str] = []
    notes: list[str] = []
    tables: dict[str, list[StoredRow]] = {}
    """Further tables by name, such as medians."""
    columns: Layout = {}

    @classmethod
    def joined(cls, parts: Iterable["Result"]) -> "Result":
        whole = cls.model_construct(rows=[], tests=[], notes=[], tables={})
        for part in parts:
            whole.rows.extend(part.rows)
            whole.tests.extend(part.tests)
            whole.notes.extend(part.notes)
            for name, rows in part.tables.items():
                whole.tables.setdefault(name, []).extend(rows)
        return whole

    def rows_of(self, table: str) -> list[Row]:
        rows: list[Row] = self.rows if table == MAIN else self.tables.get(table, [])
        return rows

    def typed_tables(self) -> dict[str, Table]:
        return {name: Table(columns, self.rows_of(name)) for name, columns in self.columns.items()}

    def to_polars(self, table: str = MAIN) -> "polars.DataFrame":
        """Its rows, its "tests", or one of its further `tables` by name. A withheld number is null."""
        import polars

        return polars.DataFrame(self._records(table), infer_schema_length=None, strict=False)

    def to_pandas(self, table: str = MAIN) -> "pandas.DataFrame":
        """As `to_polars`, if pandas is installed."""
        import pandas

        return pandas.DataFrame(self._records(table))

    def _records(self, table: str) -> list[Row]:
        if table == "tests":
            return [test.model_dump() for test in self.tests]
        if table != MAIN and table not in self.tables:
            raise UserError(f"This analysis has no table '{table}'. It has {', '.join(['tests', *self.tables])}.")
        return self.rows_of(table)

    def by(self, key: str, table: str = MAIN) -> dict[str, list[Row]]:
        grouped: dict[str, list[Row]] = {}
        for row in self.rows_of(table):
            grouped.setdefault(str(row[key]), []).append(row)
        return grouped


class CohortSize(Model):
    n: int | None
    note: str | None = None


class Step(Model):
    condition: str
    n: int | None
    """Of those who meet this and every earlier condition."""


class SiteSummary(Model):
    """Counts are rounded, and None stands for "Minimal"."""

    schema_version: Literal[1] = 1
    site: str
    display_name: str
    rows: int | None
    usable_rows: dict[str, int | None]
    """By analysis. Only exact results have these, since a site's own count can single a person out."""
    not_collected: list[str]
    unusable_values: dict[str, int | None]
    """By field, where enough values to be counted could not be read. Only in exact results."""


class Results(Model):
    schema_version: Literal[1, 2] = 2
    contract_digest: str
    mode: Literal["exact", "protected"] | None = None
    """None only in version 1, which had neither mode."""
    min_cell: int
    cohorts: dict[str, CohortSize]
    analyses: dict[str, Result]
    flow: list[Step] = []

    @property
    def few(self) -> str:
        """How a count that is too small to show is written."""
        return "few" if self.mode == "protected" else f"<{self.min_cell}"


class SiteSignature(Model):
    """One site's word that these are the results that it computed for one approval, and its own summary."""

    key: str
    results_digest: str
    summary_digest: str
    signature: str

    def statement(self, release: str, site: str) -> list[str]:
        return [release, site, self.results_digest, self.summary_digest]

    def is_valid(self, release: str, site: str) -> bool:
        return is_signed(self.key, self.signature, "results", self.statement(release, site))


class Signatures(Model):
    schema_version: Literal[1] = 1
    sites: dict[str, SiteSignature]

    def check(self, release: str, sites: Iterable[str], results: Results, summaries: Mapping[str, SiteSummary]) -> None:
        results_digest = signed_digest(results)
        for site in sites:
            signed = self.sites.get(site)
            if signed is None or not signed.is_valid(release, site):
                raise UserError(f"The results lack a valid signature of the site {site}.")
            if (signed.results_digest, signed.summary_digest) != (results_digest, signed_digest(summaries[site])):
                raise UserError(f"The results are not those that the site {site} signed.")


def signed_digest(document: Model) -> str:
    """Defaults are left out, so that a key that a later release adds breaks no signature."""
    return digest(document.model_dump(exclude_defaults=True, exclude={"schema_version"}))
