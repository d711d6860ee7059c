"""Typed result tables. A column says what its numbers are, so that nothing has to guess from a key."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

from biobank_agent.core.documents import Model

Row = dict[str, Any]
MAIN = ""
"""The name of an analysis's main table: its `rows`."""
SMALL = "small"
"""The key under which a row lists those of its null counts that are null for being small."""
BORDERLINE = "borderline"
"""The key that marks a row whose p value protection's noise could have carried across 0.05."""


class Few(Enum):
    """Stands in a row for a count that is too small to show. It is stored as null."""

    FEW = "few"


FEW = Few.FEW
Count = int | Few | None
"""None is withheld for some other reason than its size."""


class Column(Model):
    key: str
    kind: Literal["label", "field", "count", "estimate", "percent", "p", "interval", "bin"]
    """A 'field' holds a field's name. An 'interval' is a 95% confidence interval, and a 'bin' is [key, upper)."""
    heading: str
    upper: str | None = None
    """For an interval or a bin: the key of its upper end."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]


Layout = dict[str, list[Column]]
"""The columns of each of an analysis's tables, by the table's name."""


def label(key: str, heading: str) -> Column:
    return Column(key=key, kind="label", heading=heading)


def count(key: str, heading: str) -> Column:
    return Column(key=key, kind="count", heading=heading)


def estimate(key: str, heading: str) -> Column:
    return Column(key=key, kind="estimate", heading=heading)


COHORT = label("cohort", "Cohort")
FIELD = Column(key="field", kind="field", heading="Variable")
N = count("n", "n")
PERCENT = Column(key="percent", kind="percent", heading="%")
P = Column(key="p", kind="p", heading="p")
STD_ERROR = estimate("std_error", "SE")
INTERVAL = Column(key="lower", upper="upper", kind="interval", heading="95% CI")
BIN = Column(key="lower", upper="upper", kind="bin", heading="Range")


def is_small(row: Row, key: str) -> bool:
    return key in row.get(SMALL, "").split()
