"""The limits of measurement in a long table, where each test has its own."""

from collections.abc import Collection

import numpy as np
import polars as pl

from biobank_agent.study.site.profiling.kinds import common_limits, readable_numbers
from biobank_agent.study.site.readers.codes import comparable
from biobank_agent.study.site.readers.column import Positions
from biobank_agent.study.site.readers.limits import Limits
from biobank_agent.study.site.readers.long_tables import Selection
from biobank_agent.study.site.readers.spelling import texts


def limits_by_code(selection: Selection, codes: Collection[str], min_cell: int) -> dict[str, list[str]]:
    long = selection.long
    _, limits = readable_numbers(selection.table.column(long.roles["value"]))
    if limits is None or not codes:
        return {}
    column, system = selection.table.column(long.roles["code"], text=True), long.code_system(long.roles["code"])
    rows = np.flatnonzero((limits.signs != 0) & (selection.owners >= 0))
    held = pl.DataFrame({"key": comparable(column.words, system).gather(column.codes[rows]), "row": rows})
    by_key = held.partition_by("key", as_dict=True)
    found = {
        code: limits_among(selection, limits, by_key[key,]["row"].to_numpy(), min_cell)
        for code, key in zip(codes, comparable(texts(codes), system), strict=True)
        if (key,) in by_key
    }
    return {code: shown for code, shown in found.items() if shown}


def limits_among(selection: Selection, limits: Limits, rows: Positions, min_cell: int) -> list[str]:
    """Each person counts once, however many of their results are limits."""
    rows = rows[limits.signs[rows] != 0]
    rows = rows[np.unique(selection.owners[rows], return_index=True)[1]]
    return common_limits(Limits(limits.signs[rows], limits.numbers[rows]), min_cell)
