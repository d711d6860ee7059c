"""An OMOP site's own CONCEPT and CONCEPT_ANCESTOR. Each has millions of rows, so only what is asked for is kept."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from biobank_agent.study.model.dated_records import Code
from biobank_agent.study.site.readers.codes import CodeSet
from biobank_agent.study.site.readers.omop_results import as_code
from biobank_agent.study.site.readers.source import Source

_CONCEPT = ("concept_id", "concept_name", "concept_code")
_ANCESTRY = ("ancestor_concept_id", "descendant_concept_id")
_Wanted = list[str] | Callable[[pl.DataFrame], pl.Series]
"""The texts wanted in the first column, or a test of whole rows."""


class Vocabulary:
    def __init__(self, open_table: Callable[[str], Source | None]) -> None:
        self._open_table = open_table
        self._prepared: set[tuple[str, str | int, bool]] = set()
        self._named = _empty(_CONCEPT)
        """The concepts that the prepared texts may stand for."""
        self._ancestry = _empty(_ANCESTRY)
        self._names: dict[str, str] = {}

    @cached_property
    def has_names(self) -> bool:
        source = self._open_table("concept")
        return bool(source and source.sample)

    @cached_property
    def has_ancestry(self) -> bool:
        source = self._open_table("concept_ancestor")
        return bool(source and source.sample)

    @cached_property
    def units(self) -> dict[str, str]:
        """A unit's concept code is its spelling in UCUM."""
        found = self._rows("concept", ["domain_id", "concept_id", "concept_code"], ["Unit"])
        return dict(found.select(pl.nth(1, 2)).iter_rows())

    def prepare(self, wanted: Sequence[tuple[str, Sequence[Code]]]) -> None:
        """Look up the codes of several kinds of record in one pass over each table."""
        asked = {(source, code.code, code.exact) for source, codes in wanted for code in codes}
        if asked <= self._prepared:
            return
        sets = [_text_codes(codes, source) for source, codes in wanted if any(isinstance(it.code, str) for it in codes)]
        if sets:
            found = self._rows("concept", _CONCEPT, lambda rows: pl.Series(np.any([_fit(it, rows) for it in sets], 0)))
            self._named = pl.concat([self._named, found]).unique()
        roots = {root for source, codes in wanted for root in self._roots(_with_descendants(codes), source)}
        if roots:
            found = self._rows("concept_ancestor", _ANCESTRY, sorted(roots))
            self._ancestry = pl.concat([self._ancestry, found]).unique()
        self._prepared |= asked

    def concepts(self, codes: Sequence[Code], source: str) -> list[str]:
        """The ids that these codes stand for."""
        self.prepare([(source, codes)])
        ancestors, descendants = self._ancestry.get_columns()
        inherited = descendants.filter(ancestors.is_in(self._roots(_with_descendants(codes), source)))
        return sorted({*self._roots(codes, source), *inherited} - {"0"})  # 0 is "no matching concept"

    def names(self, ids: Collection[str]) -> dict[str, str]:
        if unknown := list(set(ids) - self._names.keys()):
            found = self._rows("concept", _CONCEPT[:2], unknown)
            self._names |= dict.fromkeys(unknown, "") | dict(found.iter_rows())
        return {id: self._names[id] for id in ids if self._names[id]}

    def _roots(self, codes: Sequence[Code], source: str) -> list[str]:
        named = self._named.filter(_fit(_text_codes(codes, source), self._named))
        return [*(str(code.code) for code in codes if isinstance(code.code, int)), *named["concept_id"]]

    def _rows(self, table: str, columns: Sequence[str], wanted: _Wanted) -> pl.DataFrame:
        """Empty if the export has no such table, or lacks the first of these columns."""
        source = self._open_table(table)
        stored = [heading.name.lower() for heading in source.headings] if source else []
        if source is None or columns[0] not in stored:
            return _empty(columns)
        present = [name for name in columns if name in stored]
        cells = [pl.nth(present.index(name)) if name in present else pl.lit("") for name in columns]
        plain = [
            (as_code(it) if name.endswith("concept_id") else it.cast(pl.String).fill_null("")).alias(name)
            for name, it in zip(columns, cells, strict=True)
        ]
        positions = [stored.index(name) for name in present]
        if source.queries and isinstance(wanted, list):
            spellings = [*wanted, *(f"{text}.0" for text in wanted)]  # ids that are stored as floats
            batches = source.queries.batches({positions[0]: spellings}, positions, [])
        else:
            batches = source.batches(positions, [])
        parts = [_empty(columns)]
        for batch in batches:
            rows = batch.columns.select(plain)
            parts.append(rows.filter(rows[:, 0].is_in(wanted) if isinstance(wanted, list) else wanted(rows)))
        return pl.concat(parts, rechunk=True)


def _empty(columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))


def _with_descendants(codes: Sequence[Code]) -> list[Code]:
    return [code for code in codes if not code.exact]


def _text_codes(codes: Sequence[Code], source: str) -> CodeSet:
    return CodeSet([code for code in codes if isinstance(code.code, str)], source, "omop")


def _fit(codes: CodeSet, concepts: pl.DataFrame) -> np.typing.NDArray[np.bool_]:
    return codes.by_name(concepts["concept_name"]) | codes.by_code(concepts["concept_code"])
