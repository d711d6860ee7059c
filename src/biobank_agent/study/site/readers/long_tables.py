"""Tables with many rows for each person: diagnoses, prescriptions, results.

A column's *role* is what it holds, such as the code or the date. A *search* says which rows are wanted,
and a *selection* is the part of the table that was read for some searches.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.dated_records import PERIODS, Code, CodeSystem, Kind
from biobank_agent.study.site.readers.catalog import LongTableEntry
from biobank_agent.study.site.readers.codes import CodeSet, code_system_of, comparable
from biobank_agent.study.site.readers.column import Positions
from biobank_agent.study.site.readers.identifiers import loose_ids
from biobank_agent.study.site.readers.omop_vocabulary import Vocabulary
from biobank_agent.study.site.readers.people import People
from biobank_agent.study.site.readers.selecting import with_enough_of_each, with_wanted_rows
from biobank_agent.study.site.readers.source import Source
from biobank_agent.study.site.readers.spelling import name_words, texts
from biobank_agent.study.site.readers.table import Needs, Table
from biobank_agent.study.site.readers.verdicts import Test

USUAL_KINDS: dict[str, Kind] = {
    "diagnoses": "diagnoses",
    "conditions": "diagnoses",
    "prescriptions": "drugs",
    "medications": "drugs",
    "drugs": "drugs",
    "labs": "labs",
    "measurements": "labs",
    "procedures": "procedures",
    "observation_periods": PERIODS,
    "observation_period": PERIODS,
    "registrations": PERIODS,
}
"""By a table's name. Any other file is read only if the catalog lists it: it could link ids to names."""

# Each role's usual names, best first, matched against a column's words joined by spaces.
_USUAL_NAMES = {
    "code": (
        r"(.* )?(icd ?(10)?|atc|loinc|snomed)( ?code)?",
        r"(.* )?code",
        r"(.* )?concept id",
        r"test|analyte|diagnosis|drug|medication|procedure",
    ),
    "date": (r"date", r"(.* )?(start|from)( date)?", r"(?!.*(end|stop|birth)).*\bdate(time)?\b.*"),
    "end": (r"(.* )?(end|stop|to|until)( date)?",),
    "value": (r"value|result", r"(.* )?(value|result)( num(ber|eric)?)?"),
    "unit": (r"(.* )?units?",),
    "code_name": (r"description|term|(code|test|drug|diagnosis|medication|procedure) (name|description|label)",),
}
_ROLES_OF_PERIODS, _ROLES_OF_RECORDS = ("date", "end"), ("code", "date", "value", "unit", "code_name")
WHOLLY_SURVEYED_ROWS = 200_000
_ENOUGH_PEOPLE = 100


@dataclass(frozen=True)
class Search:
    key: str
    """Equal for two searches of one table that want the same rows."""
    wanted: Mapping[str, Test] | None
    """By column. A row is wanted if it passes any, and with None every row is."""
    unwanted: Mapping[str, Test] = field(default_factory=dict)


EVERY_ROW = Search("", None)


class LongTable:
    """Opened when first used, so that a study pays only for the tables it needs."""

    def __init__(
        self,
        name: str,
        entry: LongTableEntry,
        open_source: Callable[[], Source],
        people: People,
        exposed: Collection[str] | None,
    ) -> None:
        self.name, self.entry, self.people = name, entry, people
        self.kind = entry.kind or USUAL_KINDS.get(name.lower())
        self._open_source, self._exposed = open_source, exposed
        self.vocabulary: Vocabulary | None = None
        self.completed: Callable[[Source], Source] = lambda source: source
        """Adds the columns that are worked out from the stored ones, once rows have been picked."""
        self._searches: dict[str, Search] = {}
        self._surveys: dict[int, Selection] = {}
        self._last: tuple[set[str], Selection] | None = None

    @cached_property
    def table(self) -> Table:
        """For its columns and first rows. Rows are read through a selection."""
        table = Table(self.completed(self._source), self.entry, self._exposed, self.people.table.patient)
        for each, key in ((self.people.table, "patient"), (table, f"tables.{self.name}.patient")):
            if each.patient is None:
                raise UserError(f'{each.place} needs a patient column to join on. Name it in catalog.json as "{key}".')
        return table

    @cached_property
    def roles(self) -> dict[str, str]:
        """The exposed columns that hold the code, date, end, value, unit and code_name."""
        table, roles = self.table, {}
        spelt = {name: " ".join(name_words(name)) for name in table.names if name != table.patient}
        for role, patterns in _USUAL_NAMES.items():
            if stated := getattr(self.entry, role):
                fitting = [table.named_in_catalog(stated, f"tables.{self.name}.{role}")]
            elif role not in (_ROLES_OF_PERIODS if self.kind == PERIODS else _ROLES_OF_RECORDS):
                continue
            else:
                matches = ([name for name, words in spelt.items() if re.fullmatch(each, words)] for each in patterns)
                fitting = next(filter(None, matches), [])
            # Values in different units must never be pooled, so a unit goes with its value whatever the policy lists.
            is_needed = role == "unit" and "value" in roles
            if is_needed and len(fitting) > 1:
                raise UserError(
                    f'{table.place} has several unit columns. Name one in catalog.json as "tables.{self.name}.unit".'
                )
            usable = [name for name in fitting if name in table.visible and not table.heading(name).identifier]
            if len(fitting) == 1 and (is_needed or usable):
                roles[role] = fitting[0]
        return roles

    @cached_property
    def source_columns(self) -> dict[str, str]:
        """In OMOP: the concept and the text of the code that the hospital itself recorded."""
        stem = self.roles.get("code", "").lower().removesuffix("_concept_id") if self.vocabulary else ""
        found = {part: self.table.find(f"{stem}_source_{part}") for part in ("concept_id", "value") if stem}
        return {part: column for part, column in found.items() if column}

    def code_system(self, column: str) -> CodeSystem:
        if self.entry.code_system and column == self.roles.get("code"):
            return self.entry.code_system
        return code_system_of(self.table.sample(column))

    def search(self, codes: Sequence[Code]) -> Search:
        included, excluded = [it for it in codes if not it.excluded], [it for it in codes if it.excluded]
        key = repr(sorted({code.meaning for code in codes}))
        if key not in self._searches:
            wanted = self._tests(included) if included else None
            self._searches[key] = Search(key, wanted, self._tests(excluded) if excluded else {})
        return self._searches[key]

    def search_in(self, column: str | None, codes: Sequence[str]) -> Search:
        """By code alone, in any column."""
        if not (column and codes):
            return EVERY_ROW
        stated = [Code.model_construct(code=code) for code in codes]
        return Search(repr([column, codes]), {column: CodeSet(stated, "", self.code_system(column)).by_code})

    def select(self, searches: Sequence[Search], needs: Needs) -> "Selection":
        """The last selection is kept, since a study's review and its run want the same rows."""
        keys = {search.key for search in searches}
        for search in searches:
            needs.text.update(search.wanted or (), search.unwanted)
        if self._last is None or not keys <= self._last[0]:
            self._last = None  # its memory is free while the next is read
            self._last = keys, Selection(self, self._as_table(self._with_rows_for(searches)), needs)
        self._last[1].table.load(needs)
        return self._last[1]

    def _with_rows_for(self, searches: Sequence[Search]) -> Source:
        if any(search.wanted is None for search in searches):
            return self._source
        by_column: dict[str, list[Test]] = defaultdict(list)
        for search in searches:
            for column, test in (search.wanted or {}).items():
                by_column[column].append(test)
        tests = {self.table.position(column): partial(_any, each) for column, each in by_column.items()}
        return with_wanted_rows(self._source, tests)

    def survey(self, min_cell: int, needs: Needs) -> "Selection":
        """Enough rows to describe the table, and to tell which codes k or more people have."""
        if min_cell not in self._surveys:
            assert self.table.patient
            code = self.table.position(self.roles["code"]) if "code" in self.roles else None
            patient, enough = self.table.position(self.table.patient), max(_ENOUGH_PEOPLE, 4 * min_cell)
            source = with_enough_of_each(self._source, patient, code, enough, WHOLLY_SURVEYED_ROWS)
            self._surveys[min_cell] = Selection(self, self._as_table(source), needs)
        self._surveys[min_cell].table.load(needs)
        return self._surveys[min_cell]

    @cached_property
    def _source(self) -> Source:
        return self._open_source()

    def _as_table(self, source: Source) -> Table:
        return Table(self.completed(source), self.entry, self._exposed, self.table.patient)

    def _tests(self, codes: Sequence[Code]) -> dict[str, Test]:
        column, source = self.roles["code"], self.kind or self.name
        if self.vocabulary:
            ids = self.vocabulary.concepts(codes, source)
            tests: dict[str, Test] = {column: partial(_among, ids)}
            if "concept_id" in self.source_columns:
                tests[self.source_columns["concept_id"]] = tests[column]
            worded = [code for code in codes if isinstance(code.code, str)]
            if "value" in self.source_columns and worded:
                recorded = self.source_columns["value"]
                tests[recorded] = CodeSet(worded, source, self.code_system(recorded)).by_code
            return tests
        wanted = CodeSet(codes, source, self.code_system(column))
        meanings = self.table.heading(column).meanings
        meant = comparable(texts(meanings)).filter(wanted.by_name(texts(meanings.values()))).to_list()
        tests = {column: partial(_any, [wanted.by_code, wanted.by_name, partial(_among, meant)])}
        if "code_name" in self.roles and wanted.names:
            tests[self.roles["code_name"]] = wanted.by_name
        return tests


class Selection:
    def __init__(self, long: LongTable, table: Table, needs: Needs) -> None:
        self.long, self.table = long, table
        table.load(needs)
        # A study's review and its run ask for the same again.
        self._matching: dict[str, Positions] = {}
        self._days: dict[str, Numbers] = {}

    @property
    def table_rows(self) -> int:
        return self.table.source.rows_passed_over() + self.table.size

    @cached_property
    def owners(self) -> Positions:
        """Each row's person; -1 for someone who is not in the main table, or opted out."""
        people, ids = self.long.people, self.table.ids
        assert ids is not None and people.ids is not None and people.table.ids is not None
        owners = _positions(ids, people.ids)
        strangers = np.flatnonzero(owners < 0)
        if len(strangers) and loose_ids(people.table.ids).n_unique() == people.table.ids.n_unique():
            owners[strangers] = _positions(loose_ids(ids.gather(strangers)), loose_ids(people.ids))
        if len(ids) and people.size and (owners < 0).all():
            raise UserError(
                f"{self.table.place}: no id in '{self.table.patient}' is a patient of {people.table.place}. "
                f'Name the column that holds the same ids in catalog.json as "tables.{self.long.name}.patient".'
            )
        return owners

    def matching(self, search: Search) -> Positions:
        """The rows of known people."""
        if search.key not in self._matching:
            rows = self.owners >= 0
            if search.wanted is not None:
                rows &= self._passing(search.wanted)
            if search.unwanted:
                rows &= ~self._passing(search.unwanted)
            self._matching[search.key] = np.flatnonzero(rows)
        return self._matching[search.key]

    def days(self, role: str) -> Numbers:
        """Each row's date or end. NaN where it has none that can be read."""
        if role not in self._days:
            self._days[role] = self.table.column(self.long.roles[role], text=True).days().numbers
        return self._days[role]

    def count_people(self, rows: Positions) -> int:
        return int(np.count_nonzero(np.bincount(self.owners[rows])))

    def people_by_word(self, role: str, rows: Positions) -> dict[str, int]:
        """For each text that these rows have in a role's column, how many people have it."""
        if role not in self.long.roles:
            return {}
        column = self.table.column(self.long.roles[role], text=True)
        rows = rows[~column.absent()[column.codes[rows]]]
        held = pl.DataFrame({"word": column.words.gather(column.codes[rows]), "person": self.owners[rows]})
        return dict(held.group_by("word").agg(pl.col("person").n_unique()).sort("person", "word").iter_rows())

    def _passing(self, tests: Mapping[str, Test]) -> Mask:
        passing = np.zeros(len(self.owners), bool)
        for name, test in tests.items():
            column = self.table.column(name, text=True)
            passing |= test(column.words)[column.codes]
        return passing


def _positions(ids: pl.Series, known: pl.Series) -> Positions:
    people = pl.DataFrame({"id": known, "person": np.arange(len(known), dtype=np.int32)})
    joined = ids.to_frame("id").join(people, on="id", how="left", maintain_order="left")
    return joined["person"].fill_null(-1).to_numpy(writable=True)


def _among(codes: Sequence[str], cells: pl.Series) -> Mask:
    return comparable(cells).is_in(list(codes)).to_numpy()


def _any(tests: Sequence[Test], cells: pl.Series) -> Mask:
    return np.asarray(np.logical_or.reduce([test(cells) for test in tests]))
