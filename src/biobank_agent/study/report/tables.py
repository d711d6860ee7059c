"""Result rows as a reader's table, and as CSV."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.shared.distributions import format_number
from biobank_agent.study.results import Row, Test

BLANK = "–"
_HEADINGS = {
    "n": "n",
    "p": "p",
    "q": "q",
    "r": "r",
    "sd": "SD",
    "df": "df",
    "smd": "SMD",
    "std_error": "SE",
    "percent": "%",
    "i_squared": "I²",
    "tau_squared": "τ²",
    "r_squared": "R²",
    "smd_before": "SMD before",
    "smd_after": "SMD after",
    "label": "Term",
    "n_lower": "n at least",
    "n_upper": "n at most",
}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    total_rows: int
    csv: str | None = None


def sentence_case(text: str) -> str:
    """Leaves eGFR and mRNA alone."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def readable(title: str, rows: Sequence[Row], contract: Contract, limit: int, csv_file: str | None = None) -> Table:
    keys = [key for key in dict.fromkeys(key for row in rows for key in row) if key != "substituted"]
    if all(row.get("group") == "all" for row in rows):
        keys = [key for key in keys if key != "group"]
    if "lower" in keys:
        keys.remove("upper")
    # Rows that count people between two edges are bins; elsewhere the two are a confidence interval.
    before = keys[keys.index("lower") - 1] if "lower" in keys else None
    is_bin = before in ("cohort", "n")

    def cell(row: Row, key: str) -> str:
        value = row.get(key)
        if key == "lower":
            return _range(value, row.get("upper"), is_bin)
        if value is None:
            return BLANK if key in row else ""
        if key in ("field", "other_field") and value in contract.fields:
            return contract.label(str(value), with_unit=True)
        if key == "measure":
            return str(value).replace("_", " ")
        if isinstance(value, str | bool):
            return f"{value}{' †' if key == 'cohort' and row.get('substituted') else ''}"
        return (
            _probability(value) if key in ("p", "q") else f"{value:.1f}" if key == "percent" else format_number(value)
        )

    def heading(key: str) -> str:
        if key == "lower":
            return "Range" if is_bin else "95% CI"
        return key if key in contract.cohorts else _HEADINGS.get(key) or sentence_case(key.replace("_", " "))

    numeric = [key in contract.cohorts or not any(isinstance(row.get(key), str) for row in rows) for key in keys]
    shown = [[cell(row, key) for key in keys] for row in rows[:limit]]
    return Table(sentence_case(title.replace("_", " ")), list(map(heading, keys)), numeric, shown, len(rows), csv_file)


def test_rows(tests: Sequence[Test]) -> list[Row]:
    context = [key for key in ("cohort", "field") if len({getattr(test, key) for test in tests}) > 1]
    return [
        {"test": test.name, **{key: getattr(test, key) for key in context}, "statistic": test.statistic}
        | {"df": f"{test.df}, {format_number(test.df2)}" if test.df2 else test.df, "p": test.p}
        for test in tests
    ]


def as_csv(rows: Sequence[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    csv.writer(text).writerows([map(_inert, keys), *([_inert(row.get(key)) for key in keys] for row in rows)])
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r"))
    return f"'{value}" if is_formula else value


def _probability(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.2g}"


def _range(lower: float | None, upper: float | None, is_bin: bool) -> str:
    if not is_bin:
        ends = [BLANK if end is None else format_number(end) for end in (lower, upper)]
        return BLANK if lower is None and upper is None else " to ".join(ends)
    if lower is None:
        return "all" if upper is None else f"below {upper:.12g}"
    return f"{lower:.12g} or more" if upper is None else f"{lower:.12g} to <{upper:.12g}"
