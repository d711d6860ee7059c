"""One site's data, for the length of one study."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from biobank_agent.cohorts.concepts import concept_named
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.profile import FieldCheck, GenotypeProfile, Profile, rounded_count
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.harmonising.adapters import Binding, load
from biobank_agent.study.site.harmonising.converting import Harmonised, harmonise
from biobank_agent.study.site.harmonising.dated_records import RecordsBinding
from biobank_agent.study.site.harmonising.verifying import verify
from biobank_agent.study.site.harmonising.verifying_records import verify_records
from biobank_agent.study.site.profiling.describing import profile_columns
from biobank_agent.study.site.profiling.long_tables import outline, profile_long_table
from biobank_agent.study.site.readers.databases.database import Database
from biobank_agent.study.site.readers.folder import Folder, open_folder
from biobank_agent.study.site.readers.formats import named_file

if TYPE_CHECKING:
    from biobank_agent.study.site.readers.genotypes import SiteGenotypes

GENOTYPES = "(genotypes)"
"""How a policy lists the site's VCF among its exposed columns."""


class SiteData:
    """Keeps what it has read, so that verifying and then harmonising the same adapters reads each file once."""

    def __init__(self, folder: Folder, exposed: Collection[str] | None) -> None:
        self.folder = folder
        self._vcfs = _vcf_files(folder)
        self.shows_genotypes = bool(self._vcfs) and (exposed is None or GENOTYPES in exposed)
        self.name = folder.path.absolute().name
        self.display_name = folder.catalog.display_name or self.name
        self._verified: tuple[object, dict[str, FieldCheck]] | None = None

    def close(self) -> None:
        self.folder.database.close()

    @property
    def column_names(self) -> list[str]:
        """Every name that can be exposed, hidden or not: the main table's columns, then the long tables and the VCF."""
        return [*self.folder.people.table.names, *self.folder.all_long_tables, *[GENOTYPES] * bool(self._vcfs)]

    def profile(
        self, min_cell: int, words: Sequence[str] = (), loci: Sequence[str] = (), variables: Sequence[str] | None = None
    ) -> Profile:
        """In a very wide table, the columns that `words` name are among those described.

        `variables` are all that a script names. If the main table has them, the long tables need not be read.
        """
        columns, further = profile_columns(self.folder.people, min_cell, words)
        tables = self.folder.long_tables.values()
        is_enough = variables is not None and all(map(self._has_column_for, variables))
        return Profile(
            site=self.name,
            display_name=self.display_name,
            rows=rounded_count(self.folder.people.size, min_cell),
            columns=columns,
            further_columns=further,
            tables=[outline(table) if is_enough else profile_long_table(table, min_cell) for table in tables],
            genotypes=self._genotype_profile(min_cell, loci),
        )

    def verify(
        self,
        fields: Mapping[str, Field],
        adapters: Mapping[str, Adapter],
        min_cell: int,
        as_numbers: Collection[str] = (),
    ) -> dict[str, FieldCheck]:
        """`as_numbers` are the fields that are computed with, and not only compared."""
        asked = dict(fields), dict(adapters), min_cell, set(as_numbers)
        if self._verified is None or self._verified[0] != asked:  # a run asks twice: in its review, and as it opens
            self._verified = asked, self._verify(*asked)
        return dict(self._verified[1])

    def _verify(
        self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter], min_cell: int, as_numbers: Collection[str]
    ) -> dict[str, FieldCheck]:
        bindings, records = self._loaded(fields, adapters)
        _ = self.folder.people.size  # a fault in the rows themselves is the site's, not one adapter's
        checks = {binding.name: verify(binding, min_cell, binding.name in as_numbers) for binding in bindings}
        checks |= {it.name: verify_records(it, min_cell, it.name in as_numbers) for it in records}
        return {name: checks.get(name) or self._check_genotype(fields[name], min_cell) for name in adapters}

    def harmonise(self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter], site: str = "") -> Harmonised:
        """`site` is its id in the study."""
        bindings, records = self._loaded(fields, adapters)
        for name, faults in ((it.name, it.faults) for each in (bindings, records) for it in each):
            if faults:
                raise UserError(f"At {self.name}, the adapter for '{name}' does not fit. {faults[0]}")
        from_vcf = {name: fields[name] for name, adapter in adapters.items() if adapter.vcf}
        genotypes = self.genotypes.read(from_vcf) if from_vcf else Rows(0, {})
        return harmonise(self.folder.people, fields, bindings, genotypes, {it.name: it.read() for it in records}, site)

    @cached_property
    def genotypes(self) -> "SiteGenotypes":
        from biobank_agent.study.site.readers.genotypes import SiteGenotypes  # most studies never load the genome code

        if not self.shows_genotypes:
            raise UserError(f"{self.name} shares no VCF.")
        return SiteGenotypes(self._vcfs, self.folder.people, self.folder.catalog.genotypes)

    def _genotype_profile(self, min_cell: int, loci: Sequence[str]) -> GenotypeProfile | None:
        """A VCF is opened only for a question about genotypes, so that a fault in it stops no other study."""
        return self.genotypes.profile(min_cell, loci) if loci and self.shows_genotypes else None

    def _check_genotype(self, field: Field, min_cell: int) -> FieldCheck:
        try:
            return self.genotypes.check(field, min_cell)
        except UserError as error:
            return FieldCheck(status="problem", problems=[str(error)])

    def _has_column_for(self, variable: str) -> bool:
        table, concept = self.folder.people.table, concept_named(variable)
        return variable in table.visible or (concept is not None and concept in map(concept_named, table.visible))

    def _loaded(
        self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter]
    ) -> tuple[list[Binding], list[RecordsBinding]]:
        if unknown := adapters.keys() - fields.keys():
            raise UserError(f"{self.name} has an adapter for '{min(unknown)}', which is not a field of the contract.")
        from_tables = {name: it for name, it in adapters.items() if not (it.vcf or it.records)}
        bindings = [Binding(self.folder, name, fields[name], adapter) for name, adapter in from_tables.items()]
        records = [RecordsBinding(self.folder, name, fields, it) for name, it in adapters.items() if it.records]
        load(self.folder, [it for it in bindings if not it.faults], [it for it in records if not it.faults])
        return bindings, records


def open_site(
    folder: Path,
    *,
    exposed: Collection[str] | None = None,
    opted_out: Collection[str] = (),
    database: Database | None = None,
) -> SiteData:
    """Reads only the catalog and the header.

    `exposed` lists the columns that may be profiled or read (long tables as `table` or `table.column`); any other
    looks as if it did not exist. `opted_out` are patient ids, dropped before anything else. A caller that
    passes the site's `database` closes it; any other closes what is returned.
    """
    with ExitStack() as on_failure:
        database = database or on_failure.enter_context(closing(Database(folder)))
        data = SiteData(open_folder(folder, database, exposed, opted_out), exposed)
        on_failure.pop_all()
    return data


def _vcf_files(folder: Folder) -> list[Path]:
    if folder.catalog.genotypes.file:
        return [named_file(folder.path, folder.catalog.genotypes.file)]
    return sorted(
        path for path in folder.path.glob("[!.]*") if path.name.lower().endswith((".vcf", ".vcf.gz", ".vcf.bgz"))
    )
