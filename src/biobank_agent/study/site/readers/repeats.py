"""A table that names no patient column, but whose shape shows several rows for each person.

A *candidate* is a column that could number people. Its *groups* are the rows that share one of its values. They are
people if other columns behave in them as no chance would have it: a sex that never changes, a visit that never repeats.
"""

import re
from collections.abc import Sequence

import polars as pl

from biobank_agent.cohorts.concepts import concept_named
from biobank_agent.study.site.readers.dates import look_like_dates
from biobank_agent.study.site.readers.identifiers import is_named_as_id
from biobank_agent.study.site.readers.source import Source
from biobank_agent.study.site.readers.spelling import looks_missing, name_words

_MOST_ROWS = 500_000
_LEADING, _COMPARED = 4, 12
_FEWEST_PEOPLE = 5
_BEYOND_CHANCE = 12
"""Pairs of rows: to expect this many and find none is no accident."""
_OCCASIONS = re.compile(
    r"visit|vis|viscode|wave|round|occasion|timepoint|session|period|event|week|month|day|date|exam"
)
_NO_PERSON = re.compile(
    "(site|cent(er|re)|hosp(ital)?|clinic|practice|ward|school|class|cluster|fam(ily)?|household|hh|pair|twin|litter"
    "|match(ed)?|set|strat(um|a)|block|batch|plate|county|region|district|village|country|provider|doctor|gp|physician"
    "|surgeon|trial|exp(erimen)?t|arm|group|year|age)(id|no|nr|num|code)?|fid"
)
_VISITS = re.compile(r"visit(no|num)?|viscode\d?|wave|round|occasion|timepoint")


def repeated_people(source: Source, needs_visits: bool) -> str | None:
    """The name of the column that they are known by. With `needs_visits`, each must have each visit once."""
    visits = [at for at, heading in enumerate(source.headings[:_COMPARED]) if _numbers_visits(heading.name)]
    if needs_visits and not visits:
        return None
    candidates = [at for at in range(min(len(source.headings), 1000)) if _could_number_people(source, at)][:_LEADING]
    if not candidates:
        return None
    positions = sorted({*candidates, *range(min(len(source.headings), _COMPARED))})
    rows = _first_rows(source, positions)
    for at in candidates:
        if needs_visits and all(_equal_pairs(rows[str(at)], rows[str(visit)]) for visit in visits if visit != at):
            continue
        others = {source.headings[other].name: rows[str(other)] for other in positions if other != at}
        if _groups_are_people(rows[str(at)], others, is_named_as_id(source.headings[at].name)):
            return source.headings[at].name
    return None


def _numbers_visits(name: str) -> bool:
    words = name_words(name)
    return any(map(_VISITS.fullmatch, words)) and "date" not in words


def _could_number_people(source: Source, at: int) -> bool:
    name = source.headings[at].name
    is_an_id = is_named_as_id(name) or name.casefold().endswith(("id", "no", "nr"))
    if not name or (at >= _LEADING and not is_an_id):
        return False
    if any(_NO_PERSON.fullmatch(word) or _OCCASIONS.fullmatch(word) for word in name_words(name)):
        return False
    cells = [row[at] for row in source.sample]
    if any(map(looks_missing, cells)) or concept_named(name) or source.headings[at].meanings:
        return False
    label = r"[\w-]*\d[\w-]*" if at == 0 or is_an_id else r"\d{4,}|[\w-]*[^\W\d][\w-]*\d\d[\w-]*"
    is_labelled = all(re.fullmatch(label, cell) for cell in cells)
    return is_labelled and not look_like_dates(pl.Series(cells, dtype=pl.String)).any()


def _first_rows(source: Source, positions: Sequence[int]) -> pl.DataFrame:
    names = list(map(str, positions))
    batches, size = [pl.DataFrame(schema=dict.fromkeys(names, pl.UInt64))], 0
    for batch in source.batches(positions, []):
        batches.append(batch.columns.select(pl.nth(at).hash().alias(name) for at, name in enumerate(names)))
        if (size := size + batch.columns.height) >= _MOST_ROWS:
            break
    return pl.concat(batches)


def _groups_are_people(ids: pl.Series, others: dict[str, pl.Series], is_named_so: bool) -> bool:
    groups, rows = ids.n_unique(), len(ids)
    if groups == rows or groups < max(_FEWEST_PEOPLE, rows**0.5 / 2):
        return False
    together = _equal_pairs(ids)
    is_in_runs = _is_in_runs(ids)
    is_uneven = ids.unique_counts().n_unique() > 3
    has_constant = has_key = has_occasions = False
    for name, cells in others.items():
        alike, chance = _equal_pairs(ids, cells), _equal_pairs(cells) / (rows * (rows - 1) / 2)
        # In a table sorted by a score, a band of that score never changes either.
        may_be_a_band = is_uneven and _is_in_runs(cells)
        has_constant |= alike == together and together * (1 - chance) >= _BEYOND_CHANCE and not may_be_a_band
        if alike <= together * chance / 20:
            is_key = together * chance >= _BEYOND_CHANCE
            words = [word.rstrip("0123456789") for word in name_words(name)]
            has_key |= is_key
            has_occasions |= any(map(_OCCASIONS.fullmatch, words)) or (is_key and "time" in words)
    return sum([has_constant or has_key, is_in_runs, has_occasions, is_named_so]) >= 2


def _is_in_runs(cells: pl.Series) -> bool:
    return cells.rle_id().max() == cells.n_unique() - 1


def _equal_pairs(*columns: pl.Series) -> int:
    """How many pairs of rows agree in all these columns."""
    sizes = pl.DataFrame(columns).group_by(pl.all()).len()["len"].cast(pl.Int64)
    return int((sizes * (sizes - 1) // 2).sum())
