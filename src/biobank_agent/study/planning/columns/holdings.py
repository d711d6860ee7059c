"""The variables that the sites hold between them, each with one type, unit and set of levels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.phrases import definition_of
from biobank_agent.cohorts.predicates import fields_of
from biobank_agent.cohorts.tables import items
from biobank_agent.cohorts.units import conversion
from biobank_agent.cohorts.vocabulary import code_words, level_of
from biobank_agent.cohorts.words import Words, name_words
from biobank_agent.study.model.fields import MAX_LEVELS
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.columns.events import Event
from biobank_agent.study.planning.columns.matching import Source, is_numeral, meaningful, units_that_fit
from biobank_agent.study.planning.columns.naming import same_thing
from biobank_agent.study.planning.columns.site_sources import SiteSources
from biobank_agent.study.planning.findings import read_table

FORMULAS = {"bmi": ("weight", "height"), "pulse_pressure": ("systolic_bp", "diastolic_bp")}
_PARTS = ("status", "time_to_death", "time_to_last_contact")


class Holdings:
    def __init__(self, profiles: Sequence[Profile], question_words: set[str]) -> None:
        self.profiles = {profile.site: profile for profile in profiles}
        self.sites = {profile.site: SiteSources(profile, question_words) for profile in profiles}
        self.sources: dict[str, dict[str, list[Source]]] = defaultdict(dict)
        """By variable, then site."""
        self.concepts = {name: c for name, c in concepts().items() if c.type != "date" and name not in _PARTS}
        self.own: list[str] = []
        self.endpoint_names: dict[Words, str] = {}
        """Such as "graft survival", each with the variable that is its event."""
        self.doubtful_times: set[str] = set()
        """Events whose time may be something else, and so is used only where a time to them is asked for."""
        for site, offered in self.sites.items():
            for name, sources in offered.known.items():
                if sources and name in self.concepts:
                    self.sources[name][site] = sources
        for site, offered in self.sites.items():
            called = {id(concept): self._add_own(site, concept, source) for concept, source in offered.own}
            for event in offered.events:
                self._add_time(site, called.get(id(event.concept), event.concept.name), event)
        for name in self.sources:
            self.concepts[name] = self._fitted(self.concepts[name])

    def _add_time(self, site: str, name: str, event: Event) -> None:
        label = f"Time to {event.concept.label.lower()}"
        time = replace(concepts()["follow_up"], name=f"time_to_{name}", label=label, synonyms=())
        self.concepts.setdefault(time.name, time)
        self.sources[time.name].setdefault(site, [event.time])
        self.endpoint_names |= dict.fromkeys(event.phrases, name)
        self.doubtful_times |= {name} if event.doubtful else set()

    def _add_own(self, site: str, concept: Concept, source: Source) -> str:
        def clashes(name: str) -> bool:
            other = self.concepts.get(name)
            alike = other and name in self.own and (other.type, other.levels) == (concept.type, concept.levels)
            return other is not None and (not alike or site in self.sources[name])

        offered = {own.name for own, _ in self.sites[site].own}
        twins = (
            name
            for name in self.own
            if site not in self.sources[name] and name not in offered and not clashes(name)
            if any(same_thing(source.column.name, other[0].column.name) for other in self.sources[name].values())
        )
        name = concept.name if concept.name in self.concepts else next(twins, concept.name)
        while clashes(name):
            name += "_value" if concept.type == "number" else "_group"
        if name not in self.concepts:
            self.own.append(name)
        first = self.concepts.get(name, concept)
        synonyms = tuple(dict.fromkeys((*first.synonyms, *concept.synonyms)))
        self.concepts[name] = replace(first, name=name, synonyms=synonyms, unit=first.unit or concept.unit)
        self.sources[name][site] = [source]
        return name

    def _fitted(self, concept: Concept) -> Concept:
        best = [sources[0] for sources in self.sources[concept.name].values()]
        # A column called "female" or "death" must not take that word from its level.
        plain_names = (
            concept.name not in ("sex", "menopause", "vital_status", "cause_of_death") and concept.unit != "month"
        )
        concept = replace(concept, synonyms=(*concept.synonyms, *(_plain_names(best) if plain_names else ())))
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
            levels += _in_order(list(others.values()))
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
        if not (self.concepts[name].definition or name in FORMULAS):
            return set(self.sources.get(name, ()))
        parts = [self.sites_with(part) for part in self.inputs(name)]
        return set(self.sources.get(name, ())) | set.intersection(*parts)

    def is_only_near(self, name: str) -> bool:
        """Whether a site would have to give something else for it, such as ethnicity for race."""
        return any(sources[0].really for sources in self.sources.get(name, {}).values())

    def prefer(self, name: str, site: str, source: Source) -> None:
        self.sources[name][site] = [source]
        self.concepts[name] = self._fitted(concepts()[name])

    def column_names(self) -> dict[str, list[str]]:
        """For each variable that is a column as it stands, what the sites call it."""
        best = {name: [sources[0] for sources in by_site.values()] for name, by_site in self.sources.items()}
        censored = {
            event.time.column.name for site in self.sites.values() for event in site.events if not event.doubtful
        }
        return {
            name: _plain_names(sources)
            for name, sources in best.items()
            if (self.concepts[name].unit != "month" or name in self.own) and sources[0].column.name not in censored
        }

    def standard_unit(self, name: str) -> str | None:
        return concepts().get(name, self.concepts[name]).unit

    def is_standard(self, site: str, column: str) -> bool:
        return column in self.sites[site].matched

    def site_names(self, sites: set[str]) -> list[str]:
        return [profile.display_name for site, profile in self.profiles.items() if site in sites]


def _in_order(levels: list[str]) -> list[str]:
    """The first is a model's reference, and a small level is merged with its neighbour: so low, medium, high."""

    def by_size(level: str) -> tuple[float, float, str]:
        number = re.match(r"\W*?(-?\d+(?:\.\d+)?)", level)
        return float(number[1]) if number else 0, -level.lstrip().startswith(("<", "≤")), level.casefold()

    ordered = sorted(levels, key=by_size)
    controls, *scales = ([name_words(level) for level in items(row["levels"])] for row in read_table("scales"))
    for scale in scales:
        if all(name_words(level) in scale for level in levels):
            return sorted(levels, key=lambda level: scale.index(name_words(level)))
    denials = {prefix + level.casefold() for level in levels for prefix in ("un", "non-", "non ", "not ", "no ")}
    return sorted(ordered, key=lambda level: name_words(level) not in controls and level.casefold() not in denials)


def _plain_names(sources: list[Source]) -> list[str]:
    columns = (source.column for source in sources if not (source.lookup or source.since or source.really))
    return list(dict.fromkeys(name for column in columns for name in (column.name, column.description) if name))


def numeral_level(code: str, concept: Concept) -> str | None:
    """Grade 2 and stage 2 are what they say."""
    if not is_numeral(code) or not ({"ordered", "open"} & concept.traits):
        return None
    digits = code.strip().removesuffix(".0")
    roman = {"1": "I", "2": "II", "3": "III", "4": "IV"}.get(digits)
    return digits if digits in concept.levels else roman if roman in concept.levels else None
