"""The protected profile of a long table. A code is *common* if k or more people have it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from biobank_agent.study.model.profile import LongTableProfile
from biobank_agent.study.site.profiling.describing import MAX_DESCRIBED, describe
from biobank_agent.study.site.profiling.kinds import is_named_as_date
from biobank_agent.study.site.profiling.result_limits import limits_by_code
from biobank_agent.study.site.readers.codes import comparable
from biobank_agent.study.site.readers.column import Positions, SiteColumn
from biobank_agent.study.site.readers.long_tables import EVERY_ROW, LongTable, Selection
from biobank_agent.study.site.readers.spelling import texts, without_point_zero
from biobank_agent.study.site.readers.table import Needs, is_identifier_by_name

MAX_LONG_TABLE_CODES = 2000
_PREFIX_LENGTHS = {"icd10": (3,), "atc": (3, 4, 5)}


class CommonCodes(NamedTuple):
    names: dict[str, str]
    """Empty text where the site knows none."""
    units: dict[str, str]
    rows: Positions
    """Those that hold one of these codes."""


def outline(long: LongTable) -> LongTableProfile:
    """What shows without reading its rows."""
    roles = long.roles
    return LongTableProfile(
        name=long.name,
        description=long.entry.description,
        kind=long.kind if long.table.source.sample else None,
        code_system=long.code_system(roles["code"]) if "code" in roles else "other",
        code_column=roles.get("code"),
        date_column=roles.get("date"),
        end_column=roles.get("end"),
        value_column=roles.get("value"),
    )


def profile_long_table(long: LongTable, min_cell: int) -> LongTableProfile:
    survey, code_column = survey_of(long, min_cell), long.roles.get("code")
    columns = []
    for name in _described(long):
        column = describe(survey.table, _one_row_each(survey, survey.table.column(name)), min_cell)
        if name == code_column and column.kind != "identifier":  # its codes are listed once, below
            column = column.model_copy(update={"kind": "category", "codes": [], "quartiles": None})
        columns.append(column)
    profile = outline(long).model_copy(update={"columns": columns})
    if any(column.name == code_column and column.kind != "identifier" for column in columns):
        common = common_codes(long, min_cell)
        has_results = any(it.name == long.roles.get("value") and it.kind != "identifier" for it in columns)
        limits = limits_by_code(survey, common.names, min_cell) if has_results else {}
        return profile.model_copy(update={"codes": common.names, "units": common.units, "limits": limits})
    return profile


def survey_of(long: LongTable, min_cell: int) -> Selection:
    names = _described(long)
    text = {name for role, name in long.roles.items() if role != "value"} | set(filter(is_named_as_date, names))
    return long.survey(min_cell, Needs(numbers=set(names) - text, text=text))


def common_codes(long: LongTable, min_cell: int) -> CommonCodes:
    """With the groups that codes form, such as E11 for E11.9."""
    survey = survey_of(long, min_cell)
    groups = _PREFIX_LENGTHS.get(long.code_system(long.roles["code"]), ())
    return common_codes_among(survey, survey.matching(EVERY_ROW), min_cell, groups)


def common_codes_among(
    selection: Selection, rows: Positions, min_cell: int, prefix_lengths: tuple[int, ...] = ()
) -> CommonCodes:
    long = selection.long
    column, system = selection.table.column(long.roles["code"], text=True), long.code_system(long.roles["code"])
    rows = rows[~column.absent(["0"] if system == "omop" else [])[column.codes[rows]]]
    held = pl.DataFrame({"word": column.codes[rows].astype(np.int32), "person": selection.owners[rows]})
    words = pl.DataFrame({"code": column.words, "key": comparable(column.words, system), "rows": column.counts})
    words = words.with_columns(word=pl.int_range(pl.len(), dtype=pl.Int32))
    spelt = dict(words.sort("rows", "code").select("key", without_point_zero(pl.col("code"))).iter_rows())
    groups = [words.with_columns(pl.col("key").str.head(length)) for length in prefix_lengths]
    pairs = held.unique().join(pl.concat([words, *groups]).select("word", "key").unique(), on="word")
    people = pairs.group_by("key").agg(pl.col("person").n_unique()).filter(pl.col("person") >= min_cell)
    common = people.sort("person", "key").tail(MAX_LONG_TABLE_CODES)["key"].sort()
    codes = {key: spelt.get(key, key.upper()) for key in common}

    def usual(role: str) -> dict[str, str]:
        if role not in long.roles or not selection.table.has_read(long.roles[role]):
            return {}
        other = selection.table.column(long.roles[role], text=True)
        texts = other.words.zip_with(pl.Series(~other.absent()), other.words[:1]).gather(other.codes[rows])
        stated = held.with_columns(text=texts).filter(pl.col("text") != "").join(words, on="word")
        counted = stated.group_by("key", "text").agg(pl.col("person").n_unique()).filter(pl.col("person") >= min_cell)
        return {codes[key]: text for key, text, _ in counted.sort("person", "text").iter_rows() if key in codes}

    stated = column.heading.meanings
    meanings = dict(zip(comparable(texts(stated), system), stated.values(), strict=True))
    names = usual("code_name") | (long.vocabulary.names(codes.values()) if long.vocabulary else {})
    is_common = words["key"].is_in(common.implode()).to_numpy()
    named = {code: meanings.get(key) or names.get(code, "") for key, code in codes.items()}
    return CommonCodes(named, usual("unit"), rows[is_common[column.codes[rows]]])


def _described(long: LongTable) -> list[str]:
    names = long.table.visible[:MAX_DESCRIBED]
    if long.vocabulary:  # the rest is bookkeeping
        names = [name for name in names if name in long.roles.values() or name.lower() == "value_as_concept_id"]
    return [name for name in names if not is_identifier_by_name(long.table, name)]


def _one_row_each(selection: Selection, column: SiteColumn) -> SiteColumn:
    """A value that one person has many times is still rare."""
    rows = np.flatnonzero((selection.owners >= 0) & column.filled())
    chosen = np.full(selection.long.people.size, -1)
    chosen[selection.owners[rows]] = rows
    return column.take(chosen)
