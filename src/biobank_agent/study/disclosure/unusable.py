"""An analysis's notes on the values that it could not use as they stood.

They count people, over all sites, and are withheld and protected like any other count.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Categories, Mask
from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, NumberComparison, comparisons, possibly
from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.model.contract import Analysis, Definitions, Inputs
from biobank_agent.study.model.fields import Cut, FromRecords
from biobank_agent.study.model.limits import STAND_INS, numbers_in, read_through
from biobank_agent.study.model.participation import Participation, fields_in
from biobank_agent.study.pooling.tasks import gather


@dataclass(frozen=True)
class _Fault:
    key: str
    people: Mask | None
    """None is nobody at this site."""
    words: str


async def unusable_notes(
    contract: Definitions, analysis: Analysis, participation: Participation, counts: Counts
) -> list[str]:
    cohorts = [contract.cohorts[name] for name in analysis.cohorts]
    # An unusable value may be the very reason that someone is in no cohort.
    candidates = AnyOf(any=[possibly(cohort) for cohort in cohorts])
    groups: dict[str, Group] = {}
    for part in analysis.parts(contract):
        sites = participation.in_part(analysis, part)
        for fault in _faults(contract, [*part, *cohorts], counts) if sites else ():
            flags = np.broadcast_to(np.int16(0), counts.people.rows.size)
            if fault.people is not None:
                flags = fault.people.astype(np.int16)
            name = counts.people.define(fault.key, Categories(flags, ("no", "yes")))
            has_fault = Comparison(field=name, op="eq", value="yes")
            groups.setdefault(fault.words, Group("", sites, All(all=[has_fault, candidates])))

    notes = []
    for words, size in zip(groups, await gather(map(counts.on_its_own, groups.values())), strict=True):
        if size.shown:
            notes.append(f"For {'about ' if counts.mode.protected else ''}{size.shown:,} people, {words}.")
        elif not size.is_empty:
            notes.append(f"For fewer than {counts.mode.min_cell} people, {words}.")
    return notes


def _faults(contract: Definitions, inputs: Inputs, counts: Counts) -> Iterator[_Fault]:
    people, rows = counts.people, counts.people.rows
    fields = contract.sources_of(fields_in(inputs))
    as_numbers = numbers_in(contract, inputs, fields)
    for name in fields:
        field, label = contract.fields[name], contract.label(name)
        source = read_through(contract, name)
        # Of all that is taken from records, only a result can be unusable.
        counts_records = isinstance(field.derive, FromRecords) and source == name
        if field.type in ("category", "records") or field.genotype or counts_records:
            continue
        words = f"{label} could not be used, and counts as missing: {_reason(contract, source)}"
        yield _Fault(people.identify("unusable", name), rows.unusable.get(name), words)
        if field.type != "number" or not any(source in adapters for adapters in contract.adapters.values()):
            continue

        beyond = rows.limits[name].held if name in rows.limits else None
        if source in as_numbers:
            words = f"{label} is only known to be beyond a limit. As a number it was {_treatment(contract, source)}"
            yield _Fault(people.identify("beyond a limit", name), beyond, words)
        if tests := _comparisons_of(contract, name, inputs, fields):
            unsettled = None
            if beyond is not None:
                unsettled = beyond & np.logical_or.reduce([~rows.truth(test).known for test in tests])
            words = f"{label} is only known to be beyond a limit that does not settle a comparison, which is unknown"
            yield _Fault(people.identify("unsettled", name, All(all=[*tests])), unsettled, words)


def _reason(contract: Definitions, name: str) -> str:
    adapters = [adapters[name] for adapters in contract.adapters.values() if name in adapters]
    reasons = []
    if any(adapter.since for adapter in adapters):
        reasons.append("one of its dates is no date")
    if any(not adapter.since for adapter in adapters):
        reasons.append("the cell holds something other than a number")
    if any(adapter.records or (adapter.lookup and not adapter.since) for adapter in adapters):
        reasons.append("its unit cannot be converted")
    if contract.fields[name].derive:
        reasons.append("working it out gives no finite number")
    return ", or ".join(reasons)


def _treatment(contract: Definitions, name: str) -> str:
    chosen = {adapters[name].limits or "at_limit" for adapters in contract.adapters.values() if name in adapters}
    return " or, at other sites, ".join(words for key, words in STAND_INS.items() if key in chosen)


def _comparisons_of(contract: Definitions, name: str, inputs: Inputs, fields: Sequence[str]) -> list[Comparison]:
    tests = [test for item in inputs if not isinstance(item, str) for test in comparisons(item)]
    for each in fields:
        derive = contract.fields[each].derive
        for condition in derive.conditions() if derive else ():
            # A cut's first level takes in a result below a limit, even if it starts just above zero.
            tests += [test for test in comparisons(condition) if test.value != 0 or not isinstance(derive, Cut)]
    stated = [test for test in tests if test.op != "missing" and not isinstance(test, NumberComparison)]
    return [test for test in stated if test.field == name]
