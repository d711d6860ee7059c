"""Which sites take part in what. It follows from the contract and the profiles, never from the rows.

A site *takes part* in a part of an analysis if the contract gives it every field that the part
reads. It *contributes* unless a field that must have a value is one that its profile calls empty.
"""

from collections.abc import Collection, Mapping, Sequence

from biobank_agent.cohorts.predicates import All, AnyOf, Not, Predicate, fields_of
from biobank_agent.study.model.contract import Analysis, Definitions, Inputs


def fields_in(inputs: Inputs) -> list[str]:
    names: list[str] = []
    for item in inputs:
        names += [item] if isinstance(item, str) else fields_of(item)
    return list(dict.fromkeys(names))


class Participation:
    def __init__(self, contract: Definitions, empty: Mapping[str, Collection[str]]) -> None:
        """`empty` holds, by site, the fields whose column has few or no values."""
        self._contract = contract
        self._optional = {name for name, field in contract.fields.items() if field.optional}
        self._held = {site: contract.fields_at(site) | self._optional for site in sorted(contract.adapters)}
        self._empty = {site: {*empty.get(site, ()), *self._optional - contract.fields_at(site)} for site in self._held}

    def in_cohort(self, cohort: str) -> tuple[str, ...]:
        needed = fields_of(self._contract.cohorts[cohort])
        return tuple(site for site, held in self._held.items() if held.issuperset(needed))

    def contributing_to_cohort(self, cohort: str) -> list[str]:
        valued = _valued(self._contract.cohorts[cohort], True)
        return [site for site in self.in_cohort(cohort) if valued.isdisjoint(self._empty[site])]

    def in_part(self, analysis: Analysis, part: Inputs) -> tuple[str, ...]:
        """All of an analysis's cohorts are drawn from the same sites, so that they can be compared."""
        needed = self._needed(analysis, part)
        return tuple(site for site in self._invited(analysis) if self._held[site].issuperset(needed))

    def contributing(self, analysis: Analysis, part: Inputs) -> list[str]:
        return [site for site, fields in self.lacking(analysis, part).items() if not fields]

    def contributing_to_any_part(self, analysis: Analysis) -> list[str]:
        sites: set[str] = set()
        for part in analysis.parts(self._contract):
            sites.update(self.contributing(analysis, part))
        return sorted(sites)

    def lacking(self, analysis: Analysis, part: Inputs) -> dict[str, list[str]]:
        """By site, the fields for want of which it adds nobody to this part."""
        needed = set(self._needed(analysis, part))
        valued = set()
        for item in part:
            if isinstance(item, str):
                valued.add(item)
            else:
                valued |= _valued(item, True) & _valued(item, False)
        valued -= self._optional
        valued |= set.intersection(*(_valued(self._contract.cohorts[name], True) for name in analysis.cohorts))
        return {
            site: sorted((needed - self._held[site]) | (valued & self._empty[site])) for site in self._invited(analysis)
        }

    def counted_cohorts(self, trusted_sources: Sequence[str]) -> list[str]:
        """Those whose size is given. A size beside differentially private results would undo their guarantee."""
        plain: set[str] = set()
        noised: set[str] = set()
        for analysis in self._contract.analyses.values():
            if analysis.spends(trusted_sources):
                noised.update(analysis.cohorts)
            else:
                plain.update(analysis.cohorts)
        if not plain:
            return []
        return [name for name in self._contract.cohorts if name in plain or name not in noised]

    def _invited(self, analysis: Analysis) -> list[str]:
        return sorted(analysis.sites or self._held)

    def _needed(self, analysis: Analysis, part: Inputs) -> list[str]:
        return fields_in([*part, *(self._contract.cohorts[name] for name in analysis.cohorts)])


def _valued(predicate: Predicate, truth: bool) -> set[str]:
    """The fields that a person must have a value of for the predicate to be true, or to be false."""
    match predicate:
        case Not(negated=part):
            return _valued(part, not truth)
        case All(all=parts) | AnyOf(any=parts):
            each = [_valued(part, truth) for part in parts]
            if isinstance(predicate, All) == truth:
                return set().union(*each)
            return set.intersection(*each) if each else set()
    if predicate.op == "missing" and truth:
        return set()
    return {predicate.field}
