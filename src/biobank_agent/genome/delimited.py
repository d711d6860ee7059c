"""The small tables that references and scores come in, as published or as a spreadsheet saves them."""

import re
from collections.abc import Collection, Mapping
from io import BytesIO
from itertools import islice
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.source import read_bytes

_MOST_LINES_ABOVE = 500


def read_table(path: Path, one_of: Collection[str], expected: str) -> tuple[list[str], pl.DataFrame]:
    """The lines above the first that names `one_of` these columns, and the table, as text, that starts there.

    Columns are named in lower case with underscores. `expected` says what the file should have been.
    """
    content, above = BytesIO(read_bytes(path)), list[str]()
    for line in islice(content, _MOST_LINES_ABOVE):
        text = line.decode(errors="replace")
        separator = max("\t,;", key=text.count)
        names = [_plain(name) for name in text.split(separator)]
        if not text.startswith("#") and len(names) > 1 and not set(names).isdisjoint(one_of):
            try:
                table = pl.read_csv(
                    line + content.read(),
                    separator=separator,
                    comment_prefix="#",
                    quote_char=None if separator == "\t" else '"',
                    infer_schema=False,
                    encoding="utf8-lossy",
                )
                table = table.select(pl.all().str.strip_chars(' "').replace("", None))
                named = {_plain(name): table[name] for name in reversed(table.columns)}
                return above, pl.DataFrame(named).filter(pl.any_horizontal(pl.all().is_not_null()))
            except pl.exceptions.PolarsError:
                raise UserError(f"{path} has a row with too many columns, or a quote that is not closed.") from None
        above.append(text.strip(' \t\n,;"'))
    raise UserError(f"{path} is not {expected}.")


def pick_columns(
    table: pl.DataFrame, needed: Mapping[str, Collection[str]], optional: Mapping[str, Collection[str]]
) -> pl.DataFrame | None:
    """Each column under our name for it, from the first of its usual names. None if a needed one is absent."""
    columns = {}
    for name, aliases in {**needed, **optional}.items():
        found = next((alias for alias in aliases if alias in table.columns), None)
        if found is None and name in needed:
            return None
        columns[name] = pl.col(found) if found else pl.lit(None, pl.String)
    return table.select(**columns)


def whole_number(text: pl.Expr) -> pl.Expr:
    """Null unless it is one, written as 1500, 1,500 or 1500.0."""
    digits = text.str.extract(r"^([0-9]+|[0-9]{1,3}(?:,[0-9]{3})+)(?:\.0{1,2})?$")
    return digits.str.replace_all(",", "", literal=True).cast(pl.Int32, strict=False)


def _plain(name: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", name.lower()))
