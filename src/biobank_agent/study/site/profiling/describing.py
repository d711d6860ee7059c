"""The protected profile of a site."""

from collections.abc import Sequence
from typing import Literal

from biobank_agent.study.model.fields import MAX_LEVELS
from biobank_agent.study.model.profile import ColumnProfile
from biobank_agent.study.site.profiling.kinds import (
    common_limits,
    contents,
    is_named_as_date,
    readable_numbers,
    spread,
)
from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.people import People
from biobank_agent.study.site.readers.spelling import (
    key_list,
    keys,
    looks_numeric,
    name_words,
    texts,
)
from biobank_agent.study.site.readers.table import MAX_CODES_OF_A_NUMBER, Needs, Table, is_identifier_by_name

MAX_DESCRIBED = 500
_NUMBERS_AT_EACH_END = 75
_SAMPLED_ROWS = 30_000
_MAX_NUMBER_CODES = 12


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
