"""The variables that the sites hold between them, each with one type, unit and set of levels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.phrases import definition_of
from biobank_agent.cohorts.predicates import fields_of
from biobank_agent.cohorts.units import conversion
from biobank_agent.cohorts.vocabulary import code_words, level_of
from biobank_agent.study.fields import MAX_LEVELS
from biobank_agent.study.planning.matching import Source, is_numeral, meaningful
from biobank_agent.study.planning.site_sources import SiteSources
from biobank_agent.study.profile import Profile

FORMULAS = {"bmi": ("weight", "height"), "pulse_pressure": ("systolic_bp", "diastolic_bp")}
_PARTS = ("status", "time_to_death", "time_to_last_contact")


def units_that_fit(concept: Concept, source: Source) -> list[str]:
    """The units that a column could be in, given its typical value."""
    if source.unit or not concept.unit:
        return [source.unit] if source.unit else []
    usual = [concept.unit, *concept.other_units]
    if not (source.column.quartiles and concept.typical):
        return usual
    median = source.column.quartiles[1]

    def within(limits: tuple[float, ...], units: list[str]) -> list[str]:
        changes = {unit: conversion(unit, concept.unit or "", concept.name) for unit in units}
        return [unit for unit, change in changes.items() if change and limits[0] <= change.apply(median) <= limits[1]]

    fitting = within(concept.typical, usual) or within(concept.possible, usual)
    distinct = {conversion(unit, concept.unit, concept.name): unit for unit in reversed(fitting)}
    return list(reversed(distinct.values())) or [*usual, *(["month", "day"] if concept.unit == "year" else [])]


class Holdings:
    def __init__(self, profiles: Sequence[Profile], question_words: set[str]) -> None:
        self.profiles = {profile.site: profile for profile in profiles}
        self.sites = {profile.site: SiteSources(profile, question_words) for profile in profiles}
        self.sources: dict[str, dict[str, list[Source]]] = defaultdict(dict)
        """By variable, then site."""
        self.concepts = {name: c for name, c in concepts().items() if c.type != "date" and name not in _PARTS}
        self.own: list[str] = []
        for site, offered in self.sites.items():
            for name, sources in offered.known.items():
                if name.startswith("time_to_") and name not in concepts():
                    label = f"Time to {concepts()[name.removeprefix('time_to_')].label.lower()}"
                    self.concepts[name] = replace(concepts()["follow_up"], name=name, label=label, synonyms=())
                if sources and name in self.concepts:
                    self.sources[name][site] = sources
        for site, offered in self.sites.items():
            for concept, source in offered.own:
                self._add_own(site, concept, source)
        for name in self.sources:
            self.concepts[name] = self._fitted(self.concepts[name])

    def _add_own(self, site: str, concept: Concept, source: Source) -> None:
        def clashes(name: str) -> bool:
            other = self.concepts.get(name)
            alike = other and name in self.own and (other.type, other.levels) == (concept.type, concept.levels)
            return other is not None and (not alike or site in self.sources[name])

        name = concept.name
        while clashes(name):
            name += "_value" if concept.type == "number" else "_group"
        if name not in self.concepts:
            self.own.append(name)
        first = self.concepts.get(name, concept)
        synonyms = tuple(dict.fromkeys((*first.synonyms, *concept.synonyms)))
        self.concepts[name] = replace(first, name=name, synonyms=synonyms, unit=first.unit or concept.unit)
        self.sources[name][site] = [source]

    def _fitted(self, concept: Concept) -> Concept:
        best = [sources[0] for sources in self.sources[concept.name].values()]
        columns = (
            name for source in best if not (source.lookup or source.since or source.really) for name in _names(source)
        )
        # A column called "female" or "death" must not take that word from its level.
        plain_names = (
            concept.name not in ("sex", "menopause", "vital_status", "cause_of_death") and concept.unit != "month"
        )
        concept = replace(concept, synonyms=(*concept.synonyms, *(columns if plain_names else ())))
        if concept.type == "number":
            # Results stay in the sites' own unit when they all use the same one.
            units = {tuple(units_that_fit(concept, source)) for source in best}
            shared = next(iter(units)) if len(units) == 1 else ()
            usable = len(shared) == 1 and concept.unit and conversion(shared[0], concept.unit, concept.name)
            return replace(concept, unit=shared[0]) if usable and concept.unit not in ("month", "year") else concept
        codes = list(dict.fromkeys(code for source in best for code in meaningful(source.column)))
        found = {code: level_of(code, concept.levels) or numeral_level(code, concept) for code in codes}
        levels = [level for level in concept.levels if level in found.values() or level not in concept.rare_levels]
        if "open" in concept.traits:
            others = {code_words(code) or (code,): code.strip() for code in reversed(codes) if not found[code]}
            levels += sorted(
                others.values(), key=lambda code: (float(code) if is_numeral(code) else 0, code.casefold())
            )
        own_levels = "open" in concept.traits and not all(source.really for source in best)
        traits = concept.traits | ({"standalone"} if own_levels else set())
        return replace(concept, levels=tuple(levels[:MAX_LEVELS]), traits=traits if len(levels) > 1 else frozenset())

    def inputs(self, name: str) -> list[str]:
        """The variables that a site without a column for it can work it out from."""
        concept = self.concepts[name]
        if concept.definition:
            return fields_of(definition_of(concept, self.concepts))
        return list(FORMULAS.get(name, ()))

    def sites_with(self, name: str) -> set[str]:
        if name not in self.concepts:
            return set()
        parts = [self.sites_with(part) for part in self.inputs(name)]
        return set(self.sources.get(name, ())) | (set.intersection(*parts) if parts else set())

    def prefer(self, name: str, site: str, source: Source) -> None:
        self.sources[name][site] = [source]
        self.concepts[name] = self._fitted(concepts()[name])

    def standard_unit(self, name: str) -> str | None:
        return concepts().get(name, self.concepts[name]).unit

    def is_standard(self, site: str, column: str) -> bool:
        return column in self.sites[site].matched

    def site_names(self, sites: set[str]) -> list[str]:
        return [profile.display_name for site, profile in self.profiles.items() if site in sites]


def _names(source: Source) -> list[str]:
    return [source.column.name, *filter(None, [source.column.description])]


def numeral_level(code: str, concept: Concept) -> str | None:
    """Grade 2 and stage 2 are what they say."""
    if not is_numeral(code) or not ({"ordered", "open"} & concept.traits):
        return None
    digits = code.strip().removesuffix(".0")
    roman = {"1": "I", "2": "II", "3": "III", "4": "IV"}.get(digits)
    return digits if digits in concept.levels else roman if roman in concept.levels else None
