"""Where a field's values come from at a site, said without the names that a contract happens to use."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json, to_json

from biobank_agent.cohorts.dates import day_number
from biobank_agent.core.digests import digest
from biobank_agent.study.disclosure.conditions import Speller
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.expressions import Day, IfElse, Level, Operand, Operation
from biobank_agent.study.model.fields import (
    Cases,
    Computed,
    Cut,
    Field,
    FirstEvent,
    FromRecords,
    OwnSite,
    Product,
    Recode,
    Sum,
)


class Origins:
    def __init__(self, contract: Definitions, sites: Sequence[str]) -> None:
        """`of` covers all these sites. `adapted` and `columns` are those of the first."""
        self._contract = contract
        self._by_site = [contract.adapters[site] for site in sites]
        self._adapters = self._by_site[0]
        self._known: dict[str, str] = {}
        self.speller = Speller(self.of, lambda name: contract.fields[name].levels)

    def of(self, name: str) -> str:
        """Equal for two fields, in any contracts, that read the same columns in the same way."""
        if name not in self._known:
            field = self._contract.fields[name]
            genotype = field.genotype and field.genotype.model_dump(exclude={"source"})
            records = field.records and [field.records.meaning, field.unit]
            written = [to_json(adapters.get(name), exclude_none=True) for adapters in self._by_site]
            read_as = {each: digest(from_json(each)) for each in set(written)}  # sites mostly have the same
            source = [[read_as[each] for each in written], self._derivation(field), records]
            self._known[name] = digest([field.type, sorted(field.levels), field.members, genotype, source])[:32]
        return self._known[name]

    def adapted(self, name: str) -> list[str]:
        """The fields with an adapter that this one is, or is derived from."""
        if name in self._adapters:
            return [name]
        derive = self._contract.fields[name].derive
        inputs = derive.inputs() if derive else []
        return list(dict.fromkeys(source for each in inputs for source in self.adapted(each)))

    def columns(self, name: str) -> set[str]:
        """What it reads, however it reads it."""
        found = set()
        for source in self.adapted(name):
            adapter, records = self._adapters[source], self._contract.fields[source].records
            if records:
                found.add(digest(records.meaning)[:32])
                continue
            table = ""
            if adapter.lookup:
                table = f"{adapter.lookup.table} {sorted(adapter.lookup.codes)} "
            names = adapter.columns or ["(genotypes)" if adapter.vcf else "(several)"]
            found |= {" ".join((table + column).casefold().split()) for column in names}
        return found

    def _derivation(self, field: Field) -> Any:
        match field.derive:
            case Cut():
                return ["cut", list(map(self.speller.spelling, field.derive.conditions())), field.levels]
            case Recode(field=source, values=values, only=only):
                return ["recode", self.of(source), sorted(values.items()), only]
            case Computed(value=operand):
                return ["computed", self._operand(operand)]
            case FromRecords(records=records, take=take, start=start, end=end, at=at):
                return [take, self.of(records), *map(self._operand, (start, end, at))]
            case OwnSite():
                return ["site"]
            case Product(powers=powers, multiplier=multiplier):
                return ["product", sorted((self.of(name), power) for name, power in powers.items()), multiplier]
            case Sum(weights=weights, offset=offset):
                return ["sum", sorted((self.of(name), weight) for name, weight in weights.items()), offset]
            case Cases(when=when):
                return ["cases", [[level, self.speller.spelling(when[level])] for level in field.levels]]
            case FirstEvent(of=parts):
                return ["first event", sorted((self.of(it.time), self.speller.spelling(it.event)) for it in parts)]
        return None

    def _operand(self, operand: Operand) -> Any:
        match operand:
            case Operation(operation=operation, of=operands):
                return [operation, operand.skip_missing, *map(self._operand, operands)]
            case IfElse(when=when, then=then, otherwise=otherwise):
                return [self.speller.spelling(when), self._operand(then), self._operand(otherwise)]
            case Level(level=level):
                return ["level", level]
            case Day(date=date):
                return day_number(date)
        return self.of(operand) if isinstance(operand, str) else operand
