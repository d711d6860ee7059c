"""Codes that stand among a column's numbers or dates, and that its format explains."""

from dataclasses import replace

import numpy as np
import polars as pl

from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.spelling import key_list, looks_numeric, parse_numbers, texts

_USUAL_NEGATIVE_CODES = (*range(-1, -12, -1), -13, -17, -21, -22, -23, -27, -121, -313, -818, -999)


def with_codes_read(column: SiteColumn) -> SiteColumn:
    """Each is replaced by what it means. One that the catalog speaks of is left to the catalog."""
    heading, read_as = column.heading, column.heading.read_as
    if heading.negative_codes and _negatives_are_codes(column):
        read_as = heading.negative_codes | read_as
    stated = set(key_list([*heading.meanings, *column.spelling.missing]))
    read_as = {key: text for key, text in zip(key_list(read_as), read_as.values(), strict=True) if key not in stated}
    if not read_as:
        return column
    words = [read_as.get(key, word) for key, word in zip(_plain_keys(column), column.words, strict=True)]
    codes, plain = column.codes, column.plain
    for key, text in read_as.items():
        if plain is not None and looks_numeric(key) and (rows := plain == float(key)).any():
            codes, plain = np.where(rows, np.int32(len(words)), codes), np.where(rows, np.nan, plain)
            words.append(text)
    return replace(column, words=texts(words), codes=codes, plain=plain)


def _plain_keys(column: SiteColumn) -> pl.Series:
    return texts(column.keys).str.replace_many({"−": "-", ",": "."})


def _negatives_are_codes(column: SiteColumn) -> bool:
    """Not so in a score or an angle, which has other negative values too."""
    numbers = column.plain
    if numbers is None:
        numbers = parse_numbers(_plain_keys(column), ".").to_numpy()
    return bool(np.isin(numbers[numbers < 0], _USUAL_NEGATIVE_CODES).all())
