"""From adapters to the columns that they name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from biobank_agent.study.model.fields import Adapter, Field, Lookup
from biobank_agent.study.site.harmonising.dated_records import RecordsBinding
from biobank_agent.study.site.harmonising.lookups import LookingUp, add_needs, has_one_row_each, search_of
from biobank_agent.study.site.readers.column import Codes, SiteColumn
from biobank_agent.study.site.readers.folder import Folder
from biobank_agent.study.site.readers.long_tables import LongTable, Search, Selection
from biobank_agent.study.site.readers.spelling import key_list
from biobank_agent.study.site.readers.table import Needs, Table, is_identifier_by_name


class Binding:
    """One field's adapter at one site. Its `faults` are those that show without reading a row."""

    def __init__(self, folder: Folder, name: str, field: Field, adapter: Adapter) -> None:
        self.name, self.field, self.adapter, self.people = name, field, adapter, folder.people
        self.faults = _misfits(field, adapter)
        self.text = field.type == "category" or field.is_date or adapter.since is not None
        self.long: LongTable | None = None
        self.selection: Selection | None = None
        """The rows of the long table, once they are loaded."""
        self.table = main = folder.people.table
        self.names: list[str] = []
        self.members: dict[str, str] = {}
        """The column of each panel member that this site has."""
        self.since = self._find(main, adapter.since) if adapter.since else None
        self.near = self._find(main, adapter.lookup.near) if adapter.lookup and adapter.lookup.near else None
        if field.type == "panel":
            self._bind_panel(adapter.panel or {})
        elif adapter.lookup:
            self._bind_lookup(folder, adapter.lookup)
        else:
            self.names = [self._find(main, column) for column in adapter.columns]

    @property
    def missing(self) -> Codes:
        return [*self.adapter.missing, *(code for code, level in (self.adapter.values or {}).items() if level is None)]

    def columns(self, lookup: Lookup | None = None, missing: Codes | None = None) -> list[SiteColumn]:
        """One cell per person. The verifier passes a lookup and missing codes with their rare parts taken out."""
        lookup, missing = lookup or self.adapter.lookup, self.missing if missing is None else missing
        if self.selection is None or lookup is None:
            return [self.people.column(name, self.text) for name in self.names]
        if lookup.take == "ever":
            return [LookingUp(self.selection, lookup).ever()]
        return [LookingUp(self.selection, lookup).pick(name, self.text, missing, self.name) for name in self.names]

    def _find(self, table: Table, name: str) -> str:
        found = table.find(name)
        if found is None:
            self.faults.append(f"There is no column '{name}'.{_nearest(name, table.visible)}")
        elif is_identifier_by_name(table, found):
            self.faults.append(identifies(found))
        return found or name

    def _bind_panel(self, renamed: Mapping[str, str]) -> None:
        for member in self.field.members:
            column = self._find(self.table, renamed[member]) if member in renamed else self.table.find(member)
            if column and column == self.table.patient:
                self.faults.append(identifies(column))
            elif column and self.table.find(column):
                self.members[member] = column
                if member not in renamed and is_identifier_by_name(self.table, column):
                    self.faults.append(identifies(column))
        if stray := renamed.keys() - set(self.field.members):
            self.faults.append(f"'panel' names '{min(stray)}', which is not one of the field's members.")

    def _bind_lookup(self, folder: Folder, lookup: Lookup) -> None:
        self.long = long = folder.long_table(lookup.table)
        if long is None:
            self.faults.append(f"There is no table '{lookup.table}'.{_nearest(lookup.table, list(folder.long_tables))}")
            return
        self.table = long.table
        self.names = [] if lookup.take == "ever" else [self._find(self.table, name) for name in self.adapter.columns]
        if lookup.code_column or "code" in long.roles:
            self._find(self.table, lookup.code_column or long.roles["code"])
        elif lookup.codes:
            self.faults.append(f"The table '{long.name}' has no usual code column. Name one as 'code_column'.")
        if "date" not in long.roles and (lookup.near or (lookup.take != "ever" and not has_one_row_each(long))):
            self.faults.append(
                f"The table '{long.name}' has no date column to order a patient's rows by. "
                f'The site can name it in catalog.json as "tables.{long.name}.date".'
            )


def identifies(column: str) -> str:
    return f"The column '{column}' identifies people, and cannot be analysed. Choose another."


def _nearest(name: str, names: Sequence[str]) -> str:
    from rapidfuzz import process, utils

    match = process.extractOne(name, names, processor=utils.default_process, score_cutoff=60)
    return f" Did you mean '{match[0]}'?" if match else " Use a name from the site's profile."


def _misfits(field: Field, adapter: Adapter) -> list[str]:
    lookup, values = adapter.lookup, adapter.values or {}
    levels = {level for level in values.values() if level is not None}
    converts = adapter.multiplier != 1 or adapter.offset != 0 or adapter.since
    meant = set(zip(key_list(values), values.values(), strict=True))
    rules = (
        ((field.type == "panel") != (adapter.panel is not None), "A panel, and no other type, needs 'panel'."),
        (field.type == "panel" and (lookup or adapter.since), "A panel cannot have 'lookup' or 'since'."),
        (
            field.type == "category" and converts,
            "A category takes no 'multiplier', 'offset' or 'since'. To group a number, derive the field with 'cut'.",
        ),
        (field.is_date and converts, "A date takes no 'multiplier', 'offset' or 'since'."),
        (field.type != "category" and levels, "'values' gives levels, but the field is not a category."),
        (len(meant) > len(dict(meant)), "'values' gives two levels for one code, in different spellings. Keep one."),
        (lookup and lookup.take == "ever" and field.type != "category", "'ever' gives yes and no: use a category."),
        (lookup and (lookup.take == "nearest" or lookup.within_days) and not lookup.near, "The lookup needs 'near'."),
        (
            lookup and lookup.near and lookup.take != "nearest" and not lookup.within_days,
            "'near' needs 'within_days', unless the lookup takes the 'nearest'.",
        ),
    )
    faults = [fault for broken, fault in rules if broken]
    if field.type == "category":
        known = set(key_list(field.levels))
        stray = [level for level, key in zip(sorted(levels), key_list(sorted(levels)), strict=True) if key not in known]
        faults += [f"'values' gives '{level}', which is not one of the field's levels." for level in stray]
    return faults


def load(folder: Folder, bindings: Sequence[Binding], records: Sequence[RecordsBinding]) -> None:
    """Read all that the bindings need, in one pass over each file."""
    main = Needs()
    others: dict[LongTable, Needs] = defaultdict(Needs)
    searches: dict[LongTable, list[Search]] = defaultdict(list)
    for binding in bindings:
        main.text.update(filter(None, [binding.since, binding.near]))
        if binding.long and binding.adapter.lookup:
            add_needs(others[binding.long], binding.long, binding.adapter.lookup, binding.names, binding.text)
            searches[binding.long].append(search_of(binding.long, binding.adapter.lookup))
        elif binding.members:
            main.panels.add(tuple(binding.members.values()))
        else:
            (main.text if binding.text else main.numbers).update(binding.names)
    folder.people.load(main)

    for vocabulary in {long.vocabulary for wanted in records for long in wanted.tables if long.vocabulary}:
        vocabulary.prepare([(wanted.records.source, wanted.records.codes) for wanted in records])
    for wanted in records:
        for long in wanted.tables:
            wanted.add_needs(others[long], long)
            searches[long] += wanted.searches(long)
    selections = {long: long.select(searches[long], needs) for long, needs in others.items()}
    for binding in bindings:
        binding.selection = selections[binding.long] if binding.long else None
    for wanted in records:
        wanted.selections = [selections[long] for long in wanted.tables]
