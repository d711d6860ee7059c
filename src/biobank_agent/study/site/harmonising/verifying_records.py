"""A site's verdict on a field of records.

As with any adapter, it must not work as a probe. Each code is judged alone, by whether k or more people
have it, and windows of time play no part.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.study.model.dated_records import Code
from biobank_agent.study.model.limits import needs_a_stand_in
from biobank_agent.study.model.profile import CodeCheck, FieldCheck
from biobank_agent.study.site.harmonising.dated_records import RecordsBinding
from biobank_agent.study.site.profiling.long_tables import common_codes, common_codes_among
from biobank_agent.study.site.profiling.result_limits import limits_among
from biobank_agent.study.site.readers.codes import HIERARCHIES, CodeSet, looks_like_a_code
from biobank_agent.study.site.readers.column import Positions
from biobank_agent.study.site.readers.long_tables import EVERY_ROW, LongTable, Selection

_MOST_JUDGED = 50
_MOST_NAMED = 200
_MOST_SUGGESTED = 5


def verify_records(binding: RecordsBinding, min_cell: int, as_number: bool) -> FieldCheck:
    if binding.faults:
        return FieldCheck(status="problem", problems=binding.faults)
    try:
        return _Verdict(binding, min_cell).check(as_number)
    except UserError as error:  # the catalog has yet to say how a column is written
        return FieldCheck(status="problem", problems=[str(error)])


class _Verdict:
    def __init__(self, binding: RecordsBinding, min_cell: int) -> None:
        self.binding, self.min_cell = binding, min_cell
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.units: Counter[str] = Counter()
        self.limits: set[str] = set()

    def check(self, as_number: bool) -> FieldCheck:
        binding = self.binding
        included = [code for code in binding.records.codes if not code.excluded]
        titled = list(binding.records.by_title().items())[:_MOST_JUDGED]
        matches = {title: self._match(codes) for title, codes in titled}
        is_found = not included or any(match.is_common for match in matches.values())
        if not is_found and not any(_can_hold(long, included) for long in binding.tables):
            self.problems.append(
                f"Its {binding.records.source} are recorded in other codes than these, so nobody would be found. "
                "Add the codes that the site uses: its profile lists them."
            )
        for selection in binding.selections:
            if not titled:
                self._check_rows(selection, selection.matching(EVERY_ROW))
            self._check_ancestry(selection.long, included)
        self._check_units()
        if self.limits and as_number and not binding.adapter.limits:
            self.problems.append(needs_a_stand_in(binding.tables[0].roles["value"], binding.name))
        return FieldCheck(
            status="problem" if self.problems else "ok",
            problems=list(dict.fromkeys(self.problems)),
            warnings=list(dict.fromkeys(self.warnings)),
            matches=matches,
            units=sorted(self.units),
            limits=sorted(self.limits),
        )

    def _match(self, codes: Sequence[Code]) -> CodeCheck:
        """A list is judged by its commonest code: the size of a whole list could count the rare ones in it."""
        codes = [code.model_copy(update={"excluded": False}) for code in codes if code.excluded == codes[0].excluded]
        takes_in: dict[str, str] = {}
        is_common = False
        for selection in self.binding.selections:
            rows = selection.matching(selection.long.search(codes))
            common = common_codes_among(selection, rows, self.min_cell)
            takes_in |= common.names
            if len(codes) == 1 and selection.count_people(rows) >= self.min_cell:
                is_common = True
                self._check_rows(selection, rows)
            elif common.names:
                is_common = True
                self._check_rows(selection, common.rows)
        named = [f"{name} ({code})" if name else code for code, name in sorted(takes_in.items())]
        check = CodeCheck(is_common=is_common, takes_in=named[:_MOST_NAMED])
        if len(codes) > 1:
            return check
        text = str(codes[0].code)
        if is_common:
            return check.model_copy(update={"name": takes_in.get(text) or self._concept_name(codes[0])})
        return check if looks_like_a_code(text) else check.model_copy(update={"near": self._names_like(text)})

    def _concept_name(self, code: Code) -> str | None:
        for long in self.binding.tables:
            if long.vocabulary and isinstance(code.code, int):
                return long.vocabulary.names([str(code.code)]).get(str(code.code))
        return None

    def _names_like(self, text: str) -> list[str]:
        from rapidfuzz import fuzz, process, utils

        listings = (common_codes(long, self.min_cell).names for long in self.binding.tables)
        names = sorted({name or code for listing in listings for code, name in listing.items()})
        options = {"scorer": fuzz.WRatio, "processor": utils.default_process, "score_cutoff": 70}
        return [name for name, _, _ in process.extract(text, names, limit=_MOST_SUGGESTED, **options)]  # type: ignore[call-overload]

    def _check_rows(self, selection: Selection, rows: Positions) -> None:
        long, roles = selection.long, self.binding.roles
        if "date" in roles:
            undated = np.isnan(selection.days("date")[rows])
            if selection.count_people(rows[undated]) >= self.min_cell:
                if undated.mean() > 0.5:
                    self.problems.append(f"In '{long.name}', most of these records have no date that can be read.")
                self.warnings.append(f"In '{long.name}', some records have no date, and fall in no window of time.")
        if "end" in roles and not long.entry.until:
            is_open = np.isnan(selection.days("end")[rows])
            if selection.count_people(rows[is_open]) >= self.min_cell:
                self.problems.append(
                    f"In '{long.name}', many periods have no end. The site must write the last date that its records "
                    f'cover in catalog.json, as "tables.{long.name}.until".'
                )
        if "value" in roles:
            if limits := selection.table.column(long.roles["value"]).limits():
                self.limits.update(limits_among(selection, limits, rows, self.min_cell))
            stated = selection.table.heading(long.roles["value"]).unit
            for unit, people in (selection.people_by_word("unit", rows) or {stated or "": self.min_cell}).items():
                if unit and people >= self.min_cell:
                    self.units[unit_named(unit) or unit] += people

    def _check_ancestry(self, long: LongTable, codes: Sequence[Code]) -> None:
        if long.vocabulary and not long.vocabulary.has_ancestry and not all(code.exact for code in codes):
            self.warnings.append("The site has no CONCEPT_ANCESTOR table, so a concept takes in no descendants there.")

    def _check_units(self) -> None:
        wanted = self.binding.field.unit
        if "value" not in self.binding.roles:
            return
        if self.units and not wanted:
            self.problems.append(f"Its results are in {listed(sorted(self.units))}. Give the field a unit.")
        elif wanted and not self.units:
            self.warnings.append(f"The site states no unit, so its results are taken to be in {wanted}.")
        elif wanted:
            for unit in self._unconvertible(wanted):
                self.problems.append(f"Many of its results are in {unit}, which does not convert to {wanted}.")

    def _unconvertible(self, wanted: str) -> Iterator[str]:
        return (unit for unit in sorted(self.units) if conversion(unit, wanted, self.binding.analyte) is None)


def _can_hold(long: LongTable, codes: Sequence[Code]) -> bool:
    """Whether any of these is of a sort that the table has: a number, a code with letters, or a name."""
    column = long.roles["code"]
    system, sample = long.code_system(column), long.table.sample(column)
    if not sample:
        return True
    has_numbers = any(cell[0].isdigit() for cell in sample)
    has_letters = not all(cell[0].isdigit() for cell in sample)
    has_names = "code_name" in long.roles or bool(long.table.heading(column).meanings)
    has_names |= has_letters and system not in HIERARCHIES
    if long.vocabulary:
        has_names = long.vocabulary.has_names
        has_letters = has_names or "value" in long.source_columns
    for code in codes:
        text = str(code.code)
        if text[0].isdigit():
            fits = has_numbers and not (isinstance(code.code, int) and system in HIERARCHIES)
        else:
            fits = has_letters if looks_like_a_code(text) or len(text) < 3 else has_names
        if fits:
            return True
    return CodeSet(codes, long.kind or long.name, system).has_known_codes
