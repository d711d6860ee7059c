"""The variables that an edit may use: the contract's fields, and others that its sites hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.holdings import Inventory
from biobank_agent.study.contract import Contract
from biobank_agent.study.planning.draft import Draft
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.report.tables import sentence_case


@dataclass(frozen=True)
class Variable:
    label: str
    type: str
    unit: str | None
    levels: list[str]
    in_contract: bool


class Variables(dict[str, Variable]):
    def __init__(self, contract: Contract, inventory: Inventory | None) -> None:
        self._contract, self._inventory = contract, inventory
        for name, field in contract.fields.items():
            self[name] = Variable(sentence_case(contract.label(name)), field.type, field.unit, field.levels, True)
        if inventory:
            holdings = inventory.holdings
            for name in sorted(holdings.sources, key=lambda name: holdings.concepts[name].label.casefold()):
                concept = holdings.concepts[name]
                if name not in self and holdings.sources[name].keys() & contract.adapters.keys():
                    kind = "number" if concept.type == "number" else "category"
                    self[name] = Variable(concept.label, kind, concept.unit, list(concept.levels), False)

    def __missing__(self, name: str) -> Variable:
        raise UserError(f"The sites hold no variable '{name}'. Reload the form.")

    def add_to(self, document: dict[str, Any], names: Iterable[str]) -> None:
        """Give a contract's document the fields that it lacks, mapped as the built-in planner would map them."""
        lacking = [name for name in names if name not in document["fields"]]
        if not (lacking and self._inventory):
            return
        draft = Draft(self._inventory.holdings, findings := Findings(self._contract.answers))
        for name in lacking:
            draft.sites_with([name])
            if findings.questions:
                raise UserError(
                    f"The sites' notes do not settle how {self[name].label} is coded. Ask for it in a revision, "
                    "and the planner will put the choices to you."
                )
        for name, field in draft.fields.items():
            if document["fields"].setdefault(name, field) is field:
                for site, adapters in document["adapters"].items():
                    if adapter := draft.adapters.get(site, {}).get(name):
                        adapters[name] = adapter
        document["assumptions"] = list(dict.fromkeys([*document["assumptions"], *findings.assumptions]))
