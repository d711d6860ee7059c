"""Every group of a contract, numbered. A request can name these and nothing else."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from biobank_agent.cohorts.predicates import fields_of
from biobank_agent.core.digests import digest
from biobank_agent.study.privacy.groups import Group

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract


@dataclass(frozen=True)
class Entry:
    group: Group
    analysis: str | None
    """None for a cohort itself."""
    needs: frozenset[str]
    sites: Collection[str] | None = None

    def includes(self, site: str, collected: Collection[str]) -> bool:
        return (self.sites is None or site in self.sites) and self.needs.issubset(collected)


class Catalogue:
    def __init__(self, contract: Contract, trusted: Collection[str] = ()) -> None:
        """`trusted` holds the digests of the agent-written sources that every site runs exactly."""
        self.contract = contract
        self.methods = {name: method.under_trust(trusted) for name, method in contract.analyses.items()}
        self.entries: list[Entry] = []
        self.cohorts: dict[str, int] = {}
        self.numbers: dict[str, dict[Hashable, int]] = {}
        optional = {name for name, field in contract.fields.items() if field.optional}
        declared = {name: method.groups(contract) for name, method in self.methods.items()}
        exact = {group.cohort for groups in declared.values() for group in groups.values() if not group.noise}
        noised = {group.cohort for groups in declared.values() for group in groups.values() if group.noise}
        for name, predicate in contract.cohorts.items():
            # An exact size beside noised results would undo their guarantee.
            if name in exact or (exact and name not in noised):
                self.cohorts[name] = self._add(Entry(Group(name), None, frozenset(fields_of(predicate)) - optional))
        for name, groups in declared.items():
            method = self.methods[name]
            shared = {field for cohort in method.cohorts for field in fields_of(contract.cohorts[cohort])}
            self.numbers[name] = {}
            for key, group in groups.items():
                needs = shared.union(group.fields, groups[group.arm.of].fields if group.arm else ())
                self.numbers[name][key] = self._add(Entry(group, name, frozenset(needs) - optional, method.sites))

    def sites_by_group(self, collected: Mapping[str, Collection[str]]) -> list[list[str]]:
        return [[site for site, fields in collected.items() if entry.includes(site, fields)] for entry in self.entries]

    def sites_by_analysis(self, collected: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
        by_group = self.sites_by_group(collected)
        return {
            name: sorted({site for number in numbers.values() for site in by_group[number]})
            for name, numbers in self.numbers.items()
        }

    def arms_of(self, number: int) -> int | None:
        entry = self.entries[number]
        return self.numbers[entry.analysis or ""][entry.group.arm.of] if entry.group.arm else None

    def topic(self, number: int, site: str) -> str:
        """What a group is about at a site, whatever the contract calls its fields."""
        measure = self.entries[number].group.measure
        if measure is None:
            return "people"
        sources = {source for field in measure.fields for source in self._sources(field, site)}
        return digest([measure.kind, sorted(sources)])[:16]

    def _sources(self, field: str, site: str) -> set[str]:
        if adapter := self.contract.adapters[site].get(field):
            if adapter.vcf:
                return {"(vcf)"}
            place = adapter.lookup.model_dump_json(include={"table", "codes"}) if adapter.lookup else ""
            return {place + " ".join(column.casefold().split()) for column in adapter.columns or [""]}
        derive = self.contract.fields[field].derive
        return {source for name in derive.inputs() for source in self._sources(name, site)} if derive else {field}

    def _add(self, entry: Entry) -> int:
        self.entries.append(entry)
        return len(self.entries) - 1
