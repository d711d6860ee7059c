"""The limits of measurement in a long table, where each test has its own."""

from collections.abc import Collection

import numpy as np
import polars as pl

from biobank_agent.study.site.profiling.kinds import common_limits, readable_numbers
from biobank_agent.study.site.readers.limits import Limits
from biobank_agent.study.site.readers.long_tables import LongTable, comparable
from biobank_agent.study.site.readers.spelling import texts


def limits_by_code(long: LongTable, codes: Collection[str], min_cell: int) -> dict[str, list[str]]:
    """Each person counts once for a code, however many of their results are limits."""
    _, limits = readable_numbers(long.table.column(long.roles["value"]))
    if limits is None or not codes:
        return {}
    column = long.table.column(long.roles["code"], text=True)
    rows = np.flatnonzero((limits.signs != 0) & (long.owners >= 0))
    held = pl.DataFrame({"key": comparable(column.words).gather(column.codes[rows]), "person": long.owners[rows]})
    held = held.with_columns(row=rows).unique(["key", "person"], keep="last", maintain_order=True)
    by_key = held.partition_by("key", as_dict=True)
    found = {}
    for code, key in zip(codes, comparable(texts(codes)), strict=True):
        if (key,) in by_key:
            own = by_key[key,]["row"].to_numpy()
            found[code] = common_limits(Limits(limits.signs[own], limits.numbers[own]), min_cell)
    return {code: shown for code, shown in found.items() if shown}
