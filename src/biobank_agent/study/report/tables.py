"""Result rows as a reader's table, and as CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.shared.distributions import format_number
from biobank_agent.study.model.results import Test
from biobank_agent.study.model.tables import BORDERLINE, COHORT, FIELD, Column, P, Row, Table, estimate, is_small, label

BLANK = "–"
_BORDERLINE_MARK = " ‡"


@dataclass(frozen=True)
class Printed:
    title: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    total_rows: int
    csv: str | None = None


def sentence_case(text: str) -> str:
    """Leaves eGFR and mRNA alone."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def printed(title: str, table: Table, contract: Contract, few: str, limit: int, csv_file: str | None = None) -> Printed:
    """`few` is how a count that is too small to show is written. A column that no row has is left out."""
    columns = [column for column in table.columns if any(column.key in row for row in table.rows)]
    return Printed(
        title=sentence_case(title.replace("_", " ")),
        headings=[column.heading for column in columns],
        numeric=[column.kind not in ("label", "field") for column in columns],
        rows=[[_cell(column, row, contract, few) for column in columns] for row in table.rows[:limit]],
        total_rows=len(table.rows),
        csv=csv_file,
    )


def _cell(column: Column, row: Row, contract: Contract, few: str) -> str:
    if column.key not in row:
        return ""
    value = row[column.key]
    if column.kind == "interval":
        return _interval(value, row[column.upper or ""])
    if column.kind == "bin":
        return _bin(value, row[column.upper or ""])
    if value is None:
        return few if is_small(row, column.key) else BLANK
    if column.kind == "field":
        return contract.label(value, with_unit=True)
    if isinstance(value, str | bool):
        return str(value)
    if column.kind == "p":
        mark = _BORDERLINE_MARK if row.get(BORDERLINE) else ""
        return ("<0.0001" if value < 1e-4 else f"{value:.2g}") + mark
    return f"{value:.1f}" if column.kind == "percent" else format_number(value)


def table_of_tests(tests: Sequence[Test]) -> Table:
    context = [column for column in (COHORT, FIELD) if len({getattr(test, column.key) for test in tests}) > 1]
    columns = [label("name", "Test"), *context, estimate("statistic", "Statistic"), estimate("df", "df"), P]
    rows = [test.model_dump() for test in tests]
    for row in rows:
        if row["df2"]:
            row["df"] = f"{row['df']}, {format_number(row['df2'])}"
    return Table(columns, rows)


def as_csv(rows: Sequence[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    csv.writer(text).writerows([map(_inert, keys), *([_inert(row.get(key)) for key in keys] for row in rows)])
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if is_formula else value


def _interval(lower: float | None, upper: float | None) -> str:
    if lower is None and upper is None:
        return BLANK
    return " to ".join(BLANK if end is None else format_number(end) for end in (lower, upper))


def _bin(lower: float | None, upper: float | None) -> str:
    if lower is None:
        return "all" if upper is None else f"below {upper:.12g}"
    return f"{lower:.12g} or more" if upper is None else f"{lower:.12g} to <{upper:.12g}"
