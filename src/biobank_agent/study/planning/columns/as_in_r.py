"""A column that is named exactly, read as R would read the sites' rows if they were pooled.

It holds numbers, or else it is a factor with its levels in code-point order. Where a catalog says
what codes mean, the meanings are the levels, in the order of their codes.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from biobank_agent.cohorts.dates import DATE
from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.cohorts.vocabulary import means_missing
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import MAX_LEVELS, Adapter, Field
from biobank_agent.study.model.profile import ColumnProfile
from biobank_agent.study.planning.columns.matching import is_labelled, is_numeral, readings
from biobank_agent.study.planning.findings import Lacking

_LONGEST_LABEL = 60
_UNUSABLE = {
    "identifier": "identifies people, and cannot be analysed",
    "text": "holds free text, or only values that too few people share",
}


class Reading(NamedTuple):
    field: Field
    adapters: dict[str, Adapter]


def are_alike(columns: Sequence[ColumnProfile]) -> bool:
    """False if sites keep different kinds of value under one name, or have no code in common."""
    filled = [column for column in columns if column.kind != "empty"]
    if len(set(map(_is_factor, filled))) > 1 or len({_unit(column) for column in filled}) > 1:
        return False
    levels = [{_spelt(level) for level in _levels(column).values() if level} for column in filled]
    return not any(map(_is_factor, filled)) or all(each & levels[0] for each in levels)


def has_numbers_for_codes(columns: Sequence[ColumnProfile]) -> bool:
    """Also false if a code means one thing at one site, and another at the next."""
    meanings = {pair for column in columns for pair in _levels(column).items()}
    limits = {limit for column in columns for limit in column.limits}
    codes = [code for code, level in meanings if level and code.replace(" ", "") not in limits]
    return len(dict(meanings)) == len(meanings) and all(map(is_numeral, codes))


def read(name: str, columns: Mapping[str, ColumnProfile]) -> Reading:
    filled = [column for column in columns.values() if column.kind != "empty"]
    if not filled:
        raise Lacking(name, "It has a column, but was not collected.")
    for column in filled:
        if column.kind in _UNUSABLE:
            raise UserError(f"the column {name} {_UNUSABLE[column.kind]}.")
    if any(column.kind == "date" for column in filled):
        if not all(column.kind == "date" for column in filled):
            raise UserError(f"the column {name} holds dates at only some sites.")
        dates = Field(type="number", label=_label(filled), unit=DATE)
        return Reading(dates, {site: Adapter(column=name) for site in columns})
    if not any(map(_is_factor, filled)):
        return read_numbers(name, columns)

    coded = sorted((pair for column in filled for pair in _levels(column).items() if pair[1]), key=_code_order)
    # Sites match codes whatever their case, spacing or final stop, so levels that differ only in those are one.
    levels: dict[str, str] = {}
    for _, level in coded:
        assert level
        levels.setdefault(_spelt(level), level)
    if not 0 < len(levels) <= MAX_LEVELS or not all(column.codes for column in filled if column.kind == "number"):
        raise UserError(f"the column {name} holds neither numbers nor a few common values at every site.")
    adapters = {}
    for site, column in columns.items():
        if column.meanings:
            values = {code: level and levels.get(_spelt(level)) for code, level in _levels(column).items()}
            adapters[site] = Adapter(column=name, values=values)
        else:
            adapters[site] = Adapter(column=name)
    return Reading(Field(type="category", label=_label(filled), levels=list(levels.values())), adapters)


def read_numbers(name: str, columns: Mapping[str, ColumnProfile]) -> Reading:
    unit = next(filter(None, map(_unit, columns.values())), None)
    adapters = {}
    for site, column in columns.items():
        missing: list[str | float] = [code for code, meaning in column.meanings.items() if means_missing(meaning)]
        adapters[site] = Adapter(column=name, missing=missing)
        if unit and (own := _unit(column)) and own != unit:
            change = conversion(own, unit, name)
            if change is None:
                raise UserError(f"the column {name} is in {unit} at one site and in {own} at another.")
            adapters[site] = adapters[site].converted(change.multiplier, change.offset)
    return Reading(Field(type="number", label=_label(list(columns.values())), unit=unit), adapters)


def _spelt(level: str) -> str:
    plain = "".join(unicodedata.normalize("NFKC", level).casefold().split())
    return re.sub(r"^([^.]*[^\W\d_])[.,;]$", r"\1", plain)


def _is_factor(column: ColumnProfile) -> bool:
    return column.kind == "category" or is_labelled(column)


def _unit(column: ColumnProfile) -> str | None:
    return column.unit and (unit_named(column.unit) or column.unit)


def _levels(column: ColumnProfile) -> dict[str, str | None]:
    """By code. None is for one that the catalog calls missing."""
    return {
        code: None if code in column.meanings and means_missing(meaning) else meaning.strip()
        for code, meaning in readings(column).items()
    }


def _code_order(pair: tuple[str, str | None]) -> tuple[float, str]:
    code, level = pair
    return float(code) if code != level and is_numeral(code) else float("inf"), code


def _label(columns: Sequence[ColumnProfile]) -> str | None:
    descriptions = (column.description for column in columns if column.description)
    return next((description for description in descriptions if len(description) <= _LONGEST_LABEL), None)
