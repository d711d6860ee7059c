"""One site's data, for the length of one study."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from biobank_agent.core.errors import UserError
from biobank_agent.study.fields import Adapter, Field
from biobank_agent.study.profile import FieldCheck, Profile, rounded_count
from biobank_agent.study.site.data.adapters import Binding, load
from biobank_agent.study.site.data.folder import Folder, open_folder
from biobank_agent.study.site.data.harmonising import Harmonised, harmonise
from biobank_agent.study.site.data.profiling import profile_columns, profile_long_table
from biobank_agent.study.site.data.verifying import verify


class SiteData:
    """Keeps what it has read, so that verifying and then harmonising the same adapters reads each file once."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.name = folder.path.absolute().name
        self.display_name = folder.catalog.display_name or self.name

    @property
    def column_names(self) -> list[str]:
        """Every name that can be exposed, hidden or not: the main table's columns, then the long tables."""
        return [*self.folder.people.table.names, *self.folder.all_long_tables]

    def profile(self, min_cell: int, words: Sequence[str] = ()) -> Profile:
        """In a very wide table, the columns that `words` name are among those described."""
        columns, further = profile_columns(self.folder.people, min_cell, words)
        return Profile(
            site=self.name,
            display_name=self.display_name,
            rows=rounded_count(self.folder.people.size, min_cell),
            columns=columns,
            further_columns=further,
            tables=[profile_long_table(table, min_cell) for table in self.folder.long_tables.values()],
        )

    def verify(
        self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter], min_cell: int
    ) -> dict[str, FieldCheck]:
        bindings = self._bind(fields, adapters)
        load(self.folder, [binding for binding in bindings if not binding.faults])
        _ = self.folder.people.size  # a fault in the rows themselves is the site's, not one adapter's
        return {binding.name: verify(binding, min_cell) for binding in bindings}

    def harmonise(self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter]) -> Harmonised:
        bindings = self._bind(fields, adapters)
        for binding in bindings:
            if binding.faults:
                raise UserError(f"At {self.name}, the adapter for '{binding.name}' does not fit. {binding.faults[0]}")
        load(self.folder, bindings)
        return harmonise(self.folder.people, fields, bindings)

    def _bind(self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter]) -> list[Binding]:
        if unknown := adapters.keys() - fields.keys():
            raise UserError(f"{self.name} has an adapter for '{min(unknown)}', which is not a field of the contract.")
        return [Binding(self.folder, name, fields[name], adapter) for name, adapter in adapters.items()]


def open_site(folder: Path, *, exposed: Collection[str] | None = None, opted_out: Collection[str] = ()) -> SiteData:
    """Reads only the catalog and the header.

    `exposed` lists the columns that may be profiled or read (long tables as `table` or `table.column`); any other
    looks as if it did not exist. `opted_out` are patient ids, dropped before anything else.
    """
    return SiteData(open_folder(folder, exposed, opted_out))
