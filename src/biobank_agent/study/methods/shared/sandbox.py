"""Agent-written code, run in Monty: no files, network or environment, and limits on time and memory."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from biobank_agent.cohorts.evaluation import UNNAMED, Categories, Column, Numbers
from biobank_agent.core.errors import UserError, require_extra
from biobank_agent.study.model.results import Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import Row

ROWS_AT_ONCE = 20_000
SECONDS = 5
"""For each batch of rows, and for the server function."""
MEMORY_BYTES = 256 * 2**20
LARGEST_VALUE = 1e12
MAX_RESULT_BYTES = 1_000_000

# Every way for a row to go wrong ends in the same default: the person is left out.
_EACH_ROW = """
__out = []
for __values in zip(*__columns):
    try:
        __group, __numbers = row({PERSON})
        __row = [__groups[__group], NUMBERS] if len(__numbers) == WIDTH else __nobody
    except Exception:
        __row = __nobody
    __out.extend(__row)
__out
"""


def run_rows(source: str, rows: Rows, fields: Sequence[str], groups: Sequence[str], width: int) -> Numbers:
    """For each person: their group's position and `width` numbers, or NaN throughout."""
    loop = _EACH_ROW.replace("NUMBERS", ", ".join(f"__numbers[{at}] * 1.0" for at in range(width)))
    loop = loop.replace("WIDTH", str(width))
    loop = loop.replace("PERSON", ", ".join(f"{name!r}: __values[{at}]" for at, name in enumerate(fields)))
    fixed = {"__groups": {name: float(at) for at, name in enumerate(groups)}, "__nobody": [math.nan] * (width + 1)}
    table = np.empty((rows.size, width + 1))
    with _session(source) as session:
        for start in range(0, rows.size, ROWS_AT_ONCE):
            batch = slice(start, start + ROWS_AT_ONCE)
            columns = [_as_python(rows.column(name), batch) for name in fields]
            try:
                table[batch] = np.reshape(
                    session.feed_run(loop, inputs=fixed | {"__columns": columns}), (-1, width + 1)
                )
            except Exception:  # the engine's own text can quote a patient's value
                raise UserError(
                    "The agent-written row function ran out of time or memory and was stopped. Its budget is spent."
                ) from None
    table[~(np.abs(table) <= LARGEST_VALUE).all(axis=1)] = np.nan
    return table


def run_server(source: str, totals: list[Row]) -> list[Row]:
    with _session(source) as session:
        try:
            rows = session.feed_run("combine(__totals)", inputs={"__totals": totals})
        except Exception as error:  # it saw only released totals, so its text is safe to show
            raise Withheld(f"the server function failed ({str(error)[:200]})") from None
    if not isinstance(rows, list) or not all(map(_is_flat, rows)):
        raise Withheld("the server function did not return a list of flat dicts")
    if len(json.dumps(rows)) > MAX_RESULT_BYTES:
        raise Withheld(f"the server function returned more than {MAX_RESULT_BYTES:,} bytes")
    return rows


def require_sandbox() -> None:
    require_extra("pydantic_monty", "dynamic", "An agent-written analysis")


@contextmanager
def _session(source: str) -> Iterator[Any]:
    require_sandbox()
    from pydantic_monty import Monty, MontyError

    with (
        Monty(request_timeout=2 * SECONDS) as pool,
        pool.checkout(limits={"max_feed_duration_secs": SECONDS, "max_memory": MEMORY_BYTES}) as session,
    ):
        try:
            session.feed_run(f"import math\n{source}")
        except MontyError as error:
            raise UserError(f"The sandbox cannot run the agent-written source: {error}") from None
        yield session


def _as_python(column: Column, batch: slice) -> list[Any]:
    if isinstance(column, Categories):
        return list(np.array([*column.levels, UNNAMED, None], object)[column.codes[batch]])
    return [None if math.isnan(value) else value for value in column[batch].tolist()]


def _is_flat(row: object) -> bool:
    return isinstance(row, dict) and all(
        isinstance(key, str)
        and (isinstance(value, str | float | None) or (isinstance(value, int) and abs(value) < 2**63))
        for key, value in row.items()
    )
