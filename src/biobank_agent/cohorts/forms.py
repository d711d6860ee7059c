"""Variables that a phrase makes out of others: at present, days since, and in multiples of normal."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from biobank_agent.cohorts.bounds import TIMES_NORMAL
from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.timing import is_dated


class Form(NamedTuple):
    prefix: str
    suffix: str
    label: str
    unit: str | None
    suits: Callable[[Concept], bool]

    def of(self, source: Concept) -> Concept:
        name, label = f"{self.prefix}{source.name}{self.suffix}", self.label.format(source.label)
        if self.unit:
            return Concept(name, label, "number", unit=self.unit)
        return Concept(name, label, source.type, levels=source.levels)


CURRENT = Form("current_", "", "{}, at present", None, is_dated)
DAYS_SINCE = Form("days_since_", "", "Days since the latest: {}", "day", is_dated)
TIMES_ULN = Form("", "_x_uln", "{}, in upper limits of normal", TIMES_NORMAL, lambda source: source.type == "number")


def concept_of_field(name: str, known: Mapping[str, Concept]) -> Concept | None:
    for form in (CURRENT, DAYS_SINCE, TIMES_ULN):
        source = known.get(name.removeprefix(form.prefix).removesuffix(form.suffix))
        if source and form.suits(source) and form.of(source).name == name:
            return form.of(source)
    return known.get(name)
