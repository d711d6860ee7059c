"""The protected profile of a site."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from biobank_agent.study.model.fields import MAX_LEVELS
from biobank_agent.study.model.profile import ColumnProfile, LongTableProfile
from biobank_agent.study.site.profiling.kinds import (
    common_limits,
    contents,
    is_identifier_by_name,
    is_named_as_date,
    readable_numbers,
    spread,
)
from biobank_agent.study.site.profiling.result_limits import limits_by_code
from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.long_tables import LongTable, comparable
from biobank_agent.study.site.readers.people import People
from biobank_agent.study.site.readers.spelling import (
    key_list,
    keys,
    looks_numeric,
    name_words,
    texts,
    without_point_zero,
)
from biobank_agent.study.site.readers.table import MAX_CODES_OF_A_NUMBER, Needs, Table

MAX_DESCRIBED = 500
MAX_LONG_TABLE_CODES = 2000
_NUMBERS_AT_EACH_END = 75
_SAMPLED_ROWS = 30_000
_MAX_NUMBER_CODES = 12
_PREFIX_LENGTHS = {"icd10": (3,), "atc": (3, 4, 5)}


def profile_columns(people: People, min_cell: int, words: Sequence[str]) -> tuple[list[ColumnProfile], list[str]]:
    """The described columns, and the names of the rest."""
    table = people.table
    described = _worth_describing(table, words)
    unread = {name for name in described if is_identifier_by_name(table, name)}
    step = max(1, table.source.estimated_rows // _SAMPLED_ROWS) if people.can_be_thinned else 1
    thinned = {name for name in described if step > 1 and name not in unread and _is_varied(table, name)}
    whole = set(described) - unread - thinned
    dates = set(filter(is_named_as_date, whole))
    people.load(Needs(numbers=whole - dates, text=dates, thinned=thinned, step=step))
    profiles = []
    for name in described:
        if name in unread:
            profiles.append(_identifier(table, name))
        else:
            column = people.thinned(name, step) if name in thinned else people.column(name)
            profiles.append(describe(table, column, min_cell))
    shown = set(described)
    return profiles, [name for name in table.visible if name not in shown and not is_identifier_by_name(table, name)]


def _is_varied(table: Table, name: str) -> bool:
    """Measurements, dates and labels that hardly repeat have no codes to list, so a sample describes them."""
    sample = table.sample(name)
    distinct = set(sample)
    repeats_little = len(distinct) > 0.9 * len(sample) or sum(map(looks_numeric, distinct)) > 0.9 * len(distinct)
    return len(distinct) > MAX_CODES_OF_A_NUMBER and repeats_little and not table.heading(name).meanings


def _worth_describing(table: Table, words: Sequence[str]) -> list[str]:
    names = table.visible
    if len(names) <= MAX_DESCRIBED:
        return names
    asked = {part for word in words for part in (word.casefold(), *name_words(word))}
    named = [name for name in names if name.casefold() in asked]
    named += [name for name in names if asked.intersection(name_words(name))][:_NUMBERS_AT_EACH_END]
    worded = [name for name in names if not all(map(looks_numeric, table.sample(name, 3)))]
    # Clinical columns come before or after the thousands of measurements.
    ends = [*names[:_NUMBERS_AT_EACH_END], *names[-_NUMBERS_AT_EACH_END:]]
    explained = [name for name in names if table.heading(name).unit or table.heading(name).meanings]
    chosen = set(list(dict.fromkeys([*named, *ends, *worded, *explained]))[:MAX_DESCRIBED])
    return [name for name in names if name in chosen]


def _identifier(table: Table, name: str) -> ColumnProfile:
    heading = table.heading(name)
    return ColumnProfile(name=name, kind="identifier", aliases=heading.aliases, description=heading.description)


def describe(table: Table, column: SiteColumn, min_cell: int) -> ColumnProfile:
    heading, found = column.heading, contents(table, column, min_cell)
    if found.kind == "identifier":
        return _identifier(table, heading.name)
    # Among names or notes, that k people share one does not make it a code.
    frequent = {} if found.kind == "text" else found.frequent
    codes = sorted(frequent, key=frequent.__getitem__)[-MAX_LEVELS:]
    numbers, limits = readable_numbers(column) if found.kind in ("number", "category") else (None, None)
    shown_limits, quartiles = common_limits(limits, min_cell), None
    if found.kind == "number":
        is_coded = found.has_few_codes and (len(codes) <= _MAX_NUMBER_CODES or heading.meanings)
        codes = codes if is_coded and not shown_limits else []
        middle = None if numbers is None else spread(numbers, min_cell)
        quartiles = middle.quartiles if middle and all(middle.inside) else None
    return ColumnProfile(
        name=heading.name,
        kind=found.kind,
        aliases=heading.aliases,
        description=heading.description,
        unit=heading.unit,
        meanings=shared_meanings(column, list(frequent)),
        codes=sorted(codes),
        quartiles=quartiles,
        filled=None if found.kind == "empty" else _share(found.filled, len(column.codes)),
        limits=shown_limits,
    )


def shared_meanings(column: SiteColumn, frequent: Sequence[str]) -> dict[str, str]:
    meanings = column.heading.meanings
    if not meanings:
        return {}
    codes = keys(texts(meanings))
    shown = ~codes.is_in(key_list(column.spelling.missing))
    if column.heading.labels_may_be_values:
        shown &= codes.is_in(key_list(frequent))
    return {code: meaning for (code, meaning), keep in zip(meanings.items(), shown, strict=True) if keep}


def _share(filled: int, rows: int) -> Literal["few", "some", "most"]:
    return "most" if filled >= 0.7 * rows else "some" if filled >= 0.2 * rows else "few"


def profile_long_table(long: LongTable, min_cell: int) -> LongTableProfile:
    table, roles = long.table, long.roles
    names = table.visible[:MAX_DESCRIBED]
    if long.entry.code_system == "omop":  # the rest is bookkeeping
        names = [name for name in names if name in roles.values() or name.lower() == "value_as_concept_id"]
    names = [name for name in names if not is_identifier_by_name(table, name)]
    text = {name for role, name in roles.items() if role != "value"} | set(filter(is_named_as_date, names))
    table.load(Needs(numbers=set(names) - text, text=text))
    columns = [describe(table, _one_row_each(long, table.column(name)), min_cell) for name in names]
    usable = {column.name for column in columns if column.kind != "identifier"}
    codes, units = _frequent_codes(long, min_cell) if roles.get("code") in usable else ({}, {})
    for place, column in enumerate(columns):
        if column.name == roles.get("code") and column.name in usable:  # its codes are listed once, below
            columns[place] = column.model_copy(update={"kind": "category", "codes": [], "quartiles": None})
    return LongTableProfile(
        name=long.name,
        description=long.entry.description,
        code_system=long.code_system(roles["code"]) if "code" in roles else "other",
        code_column=roles.get("code"),
        date_column=roles.get("date"),
        value_column=roles.get("value"),
        columns=columns,
        codes=codes,
        units=units,
        limits=limits_by_code(long, codes, min_cell) if roles.get("value") in usable else {},
    )


def _one_row_each(long: LongTable, column: SiteColumn) -> SiteColumn:
    """A value that one person has many times is still rare."""
    rows = np.flatnonzero((long.owners >= 0) & column.filled())
    chosen = np.full(long.people.size, -1)
    chosen[long.owners[rows]] = rows
    return column.take(chosen)


def _frequent_codes(long: LongTable, min_cell: int) -> tuple[dict[str, str], dict[str, str]]:
    """Codes and groups of codes that k or more people have, with their names; and the codes' units."""
    column = long.table.column(long.roles["code"], text=True)
    system = long.code_system(long.roles["code"])
    rows = np.flatnonzero((long.owners >= 0) & ~column.absent(["0"] if system == "omop" else [])[column.codes])
    held = pl.DataFrame({"word": column.codes[rows].astype(np.int32), "person": long.owners[rows]})
    words = pl.DataFrame({"code": column.words, "key": comparable(column.words), "rows": column.counts})
    words = words.with_columns(word=pl.int_range(pl.len(), dtype=pl.Int32))
    spelt = dict(words.sort("rows", "code").select("key", without_point_zero(pl.col("code"))).iter_rows())
    groups = [words.with_columns(pl.col("key").str.head(length)) for length in _PREFIX_LENGTHS.get(system, ())]
    pairs = held.unique().join(pl.concat([words, *groups]).select("word", "key").unique(), on="word")
    people = pairs.group_by("key").agg(pl.col("person").n_unique()).filter(pl.col("person") >= min_cell)
    frequent = people.sort("person", "key").tail(MAX_LONG_TABLE_CODES)["key"].sort()
    codes = {key: spelt.get(key, key.upper()) for key in frequent}

    def usual(role: str) -> dict[str, str]:
        if role not in long.roles:
            return {}
        other = long.table.column(long.roles[role], text=True)
        texts = other.words.zip_with(pl.Series(~other.absent()), other.words[:1]).gather(other.codes[rows])
        stated = held.with_columns(text=texts).filter(pl.col("text") != "").join(words, on="word")
        counted = stated.group_by("key", "text").agg(pl.col("person").n_unique()).filter(pl.col("person") >= min_cell)
        return {codes[key]: text for key, text, _ in counted.sort("person", "text").iter_rows() if key in codes}

    meanings = dict(zip(comparable(texts(column.heading.meanings)), column.heading.meanings.values(), strict=True))
    names = usual("code_name") | dict(long.concept_names(codes.values()) if long.concept_names else {})
    return {code: meanings.get(key) or names.get(code, "") for key, code in codes.items()}, usual("unit")
