"""What a name in a script stands for at the sites.

A *variable* is a field, with the adapter of each site that has it. A name is a saved variable, or
else a column, or else a concept of the vocabulary. A column that every site has, and holds alike, is
read as R would read it. Any other name is *harmonised*: each site's own column is found, and its
codes and unit are converted.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from biobank_agent.cohorts.concepts import concept_named, concepts
from biobank_agent.cohorts.dates import DATE
from biobank_agent.cohorts.phrases import definition_of
from biobank_agent.cohorts.predicates import negate, renamed
from biobank_agent.cohorts.units import Conversion, conversion
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.study.language.request import SavedVariable
from biobank_agent.study.model.fields import Adapter, Cases, Derivation, Field, Product, Sum
from biobank_agent.study.model.profile import ColumnProfile, Profile
from biobank_agent.study.planning.columns import as_in_r
from biobank_agent.study.planning.columns.adapting import SiteAdapting
from biobank_agent.study.planning.columns.holdings import Holdings
from biobank_agent.study.planning.columns.matching import Source, is_numeral, units_that_fit
from biobank_agent.study.planning.findings import Findings, Lacking
from biobank_agent.study.wording import adapter_words

_EPONYMS = ("Charlson", "Down", "Gleason", "Karnofsky", "Nottingham")


@dataclass(frozen=True)
class Variable:
    name: str
    """Empty for the value of an expression that was given no name."""
    field: Field
    identity: str = ""
    """The same for two names of one variable. An expression has none, and is known by its field."""
    adapters: Mapping[str, Adapter] = dataclasses.field(default_factory=dict)
    derivation: Callable[[Callable[[Variable], str]], Derivation] | None = None
    """For sites with no adapter. It is given a function that puts a variable into the contract, and names it."""
    findings: Findings | None = None
    """What the researcher is told or asked, if the variable is used."""
    as_number: Variable | None = None
    """For a category whose codes are numbers: those numbers."""

    @property
    def label(self) -> str:
        return self.field.label or self.name


class SiteVariables:
    def __init__(
        self,
        profiles: Sequence[Profile],
        words: Iterable[str],
        answers: Mapping[str, str],
        saved: Mapping[str, SavedVariable],
    ) -> None:
        """`words` are those of the question or script. They pick from very wide tables and long lists of codes."""
        self.profiles = {profile.site: profile for profile in profiles}
        self.answers, self.saved = answers, saved
        self._words = {word.casefold() for word in words}
        self._columns = {profile.site: {column.name: column for column in profile.columns} for profile in profiles}
        self._found: dict[str, Variable | None] = {}

    @cached_property
    def holdings(self) -> Holdings:
        holdings = Holdings([profile for profile in self.profiles.values() if not profile.withheld], self._words)
        for site, columns in self._columns.items():
            for name in concepts().keys() & holdings.concepts.keys():
                if chosen := columns.get(self.answers.get(f"column.{site}.{name}", "")):
                    ranked = holdings.sources.get(name, {}).get(site, [])
                    known = (source for source in ranked if source.column == chosen)
                    holdings.prefer(name, site, next(known, Source(chosen, unit=chosen.unit)))
        return holdings

    def find(self, name: str) -> Variable | None:
        """Raises Lacking for a concept that no site records."""
        if name not in self._found:
            self._found[name] = self._saved(name) if name in self.saved else self._unsaved(name, self.profiles)
        return self._found[name]

    def names(self) -> list[str]:
        """All that `find` knows, but for synonyms and the unprofiled columns of a very wide table."""
        usable = ("number", "category", "date")
        columns = [name for each in self._columns.values() for name, column in each.items() if column.kind in usable]
        shared = [name for name in columns if all(name in each for each in self._columns.values() if each)]
        held = [name for name in self.holdings.concepts if self.holdings.sites_with(name)]
        return list(dict.fromkeys([*self.saved, *shared, *held, *columns]))

    def harmonised(self, name: str, sites: Collection[str] | None = None) -> Variable | None:
        """The concept of this name or, if it is a column's, the concept in that column."""
        holdings, sites = self.holdings, self.profiles if sites is None else sites
        for concept, by_site in holdings.sources.items():
            for site, (source, *_) in by_site.items():
                if source.column.name == name and not (source.lookup or source.since or source.really):
                    return self._in_the_unit_of(name, self.concept(concept, sites), concept, site, source)
        is_a_date = (known := concept_named(name)) and known.type == "date"
        if any(
            (column := self.column(site, name)) and not (is_a_date and column.kind == "date") for site in self.profiles
        ):
            return None
        concept_found = holdings.concepts.get(name) or concept_named(name)
        if concept_found and concept_found.type == "date":
            return replace(self.date_concept(concept_found.name), name=name)
        if concept_found is None or concept_found.name not in holdings.concepts:
            return None
        return replace(self.concept(concept_found.name, sites), name=name)

    def concept(self, name: str, sites: Collection[str] | None = None) -> Variable:
        """By its name among the `holdings`."""
        holdings, findings = self.holdings, Findings(self.answers)
        if not holdings.sites_with(name):
            raise Lacking(holdings.concepts[name].label, self._why_no_site_has(name))
        concept, adapters = holdings.concepts[name], {}
        for site, sources in holdings.sources.get(name, {}).items():
            if sites is None or site in sites:
                adapters[site] = SiteAdapting(self.profiles[site], findings).adapter(concept, sources)
        described = Field(
            type="number" if concept.type == "number" else "category",
            label=_within_a_sentence(concept.label) if name in concepts() else concept.label,
            unit=concept.unit,
            levels=list(concept.levels),
        )
        is_derived = holdings.sites_with(name) - set(holdings.sources.get(name, ()))
        return Variable(
            name,
            described,
            identity=f"concept {name}",
            adapters={site: adapter for site, adapter in adapters.items() if adapter},
            derivation=(lambda name_of: self._derivation(name, name_of)) if is_derived else None,
            findings=findings,
        )

    def date_concept(self, name: str) -> Variable:
        concept, findings, adapters = concepts()[name], Findings(self.answers), {}
        for site, offered in self.holdings.sites.items():
            if sources := offered.known.get(name):
                chosen = SiteAdapting(self.profiles[site], findings).choose(concept, sources)
                adapters[site] = Adapter(column=chosen.column.name)
        if not adapters:
            raise Lacking(concept.label, "No site records it.")
        described = Field(type="number", label=_within_a_sentence(concept.label), unit=DATE)
        return Variable(name, described, f"concept {name}", adapters, findings=findings)

    def column(self, site: str, name: str) -> ColumnProfile | None:
        if name not in self._columns[site] and name in self.profiles[site].further_columns:
            self._columns[site][name] = ColumnProfile(name=name, kind="number")
        return self._columns[site].get(name)

    def columns_of(self, variable: Variable) -> dict[str, ColumnProfile]:
        """By site, the column that it is read from, if that is in the main table."""
        found = {}
        for site, adapter in variable.adapters.items():
            if adapter.columns and not adapter.lookup and (column := self.column(site, adapter.columns[0])):
                found[site] = column
        return found

    def few_values(self, variable: Variable) -> list[float]:
        """The common values of a number, if each site's profile lists them."""
        values = set()
        for site, column in self.columns_of(variable).items():
            adapter = variable.adapters[site]
            if (column.kind != "empty" and not column.codes) or (adapter.multiplier, adapter.offset) != (1, 0):
                return []
            missing = {float(code) for code in adapter.missing if is_numeral(str(code))}
            values |= {float(code) for code in column.codes if is_numeral(code)} - missing
        return sorted(values)

    def _unsaved(self, name: str, sites: Collection[str]) -> Variable | None:
        columns = {site: column for site in sites if (column := self.column(site, name))}
        described = [site for site in sites if not self.profiles[site].withheld]
        is_shared = columns and len(columns) >= len(described) and as_in_r.are_alike(list(columns.values()))
        if not is_shared and (harmonised := self.harmonised(name, sites)):
            return harmonised
        if not columns:
            return None
        variable = Variable(name, identity=f"column {name}", **as_in_r.read(name, columns)._asdict())
        if variable.field.levels and as_in_r.has_numbers_for_codes(list(columns.values())):
            numbers = as_in_r.read_numbers(name, columns)._asdict()
            return replace(variable, as_number=Variable(name, identity=f"codes of {name}", **numbers))
        return variable

    def _saved(self, name: str) -> Variable:
        saved = self.saved[name]
        adapters = {site: adapter for site, adapter in saved.sites.items() if adapter and site in self.profiles}
        findings = Findings(self.answers)
        for site in self.profiles.keys() - saved.sites.keys():
            adapters |= self._looked_up(name, saved, site, findings)
        for site in (site for site in saved.sites if site in adapters):
            # A mapping that the site's own notes do not give is the researcher's, so the report must state it.
            if self._looked_up(name, saved, site, Findings({})).get(site) != adapters[site]:
                place, source = self.profiles[site].display_name, adapter_words(adapters[site])
                findings.assume(f"At {place}, {saved.label or name} is read as the script states: {source}.")

        def derivation(name_of: Callable[[Variable], str]) -> Derivation:
            assert saved.derive
            for source in saved.derive.inputs():
                if source not in self.saved or name_of(self._saved(source)) != source:
                    raise UserError(f"The saved variable {name} needs {source} to be saved too, and not redefined.")
            return saved.derive

        self._check_no_circle(name, [])
        adapters = {site: adapters[site] for site in self.profiles if site in adapters}
        return Variable(name, saved.field, f"saved {name}", adapters, derivation if saved.derive else None, findings)

    def _check_no_circle(self, name: str, path: list[str]) -> None:
        if name in path:
            raise UserError(f"The saved variable {name} is derived from itself.")
        derive = self.saved[name].derive if name in self.saved else None
        for source in set(derive.inputs() if derive else ()):
            self._check_no_circle(source, [*path, name])

    def _looked_up(self, name: str, saved: Field, site: str, findings: Findings) -> dict[str, Adapter]:
        """A saved variable's adapter at a site that it does not list, if that site's own fits it."""
        try:
            candidates = [self._unsaved(name, [site]), self.harmonised(name, [site])]
        except (Lacking, UserError):
            return {}
        for own in filter(None, candidates):
            adapter = own.adapters.get(site)
            if adapter is None or own.field.type != saved.type:
                continue
            levels = set(adapter.values.values() if adapter.values else own.field.levels) - {None}
            change = Conversion(1.0) if saved.unit == own.field.unit else None
            if saved.unit and own.field.unit:
                change = conversion(own.field.unit, saved.unit, name)
            if change and levels <= set(saved.levels):
                findings.add(own.findings)
                return {site: adapter.converted(change.multiplier, change.offset)}
        return {}

    def _in_the_unit_of(self, name: str, variable: Variable, concept: str, site: str, source: Source) -> Variable:
        """A limit on `overall_survival_years` is in years, whatever the concept's usual unit."""
        own = self.concept(concept, [site]).adapters.get(site)
        if own is None or (own.multiplier, own.offset) == (1, 0):
            return replace(variable, name=name)
        back = Conversion(own.multiplier, own.offset).inverse()
        units = units_that_fit(self.holdings.concepts[concept], source)
        return replace(
            variable,
            name=name,
            identity=f"{variable.identity} as {name}",
            field=variable.field.model_copy(update={"unit": units[0] if len(units) == 1 else None}),
            adapters={at: adapter.converted(back.multiplier, back.offset) for at, adapter in variable.adapters.items()},
            derivation=None,
        )

    def _derivation(self, name: str, name_of: Callable[[Variable], str]) -> Derivation:
        known = self.holdings.concepts
        names = {source: name_of(self.concept(source)) for source in self.holdings.inputs(name)}
        if known[name].definition:
            meaning = renamed(definition_of(known[name], known), names)
            return Cases(when=dict(zip(known[name].levels, [negate(meaning), meaning], strict=True)))
        first, second = names

        def scale(source: str, unit: str) -> float:
            return (conversion(known[source].unit or unit, unit) or Conversion(1.0)).multiplier

        if name == "bmi":
            multiplier = scale(first, "kg") / scale(second, "m") ** 2
            return Product(powers={names[first]: 1, names[second]: -2}, multiplier=multiplier)
        return Sum(weights={names[first]: scale(first, "mmHg"), names[second]: -scale(second, "mmHg")})

    def _why_no_site_has(self, name: str) -> str:
        holdings = self.holdings
        if any(name in site.not_collected for site in holdings.sites.values()):
            return "It has a column, but was not collected."
        if name == "age" and any(site.known.get("birth_date") for site in holdings.sites.values()):
            return (
                'Only a date of birth is recorded. Say when: "age on 1 January 2020", or age_at(as.Date("2020-01-01")).'
            )
        parts = [holdings.concepts[part].label for part in holdings.inputs(name)]
        return f"No site records it, or {listed(parts)} to work it out from." if parts else "No site records it."


def _within_a_sentence(label: str) -> str:
    first = label.partition(" ")[0]
    is_name = not first.replace("-", "").isalpha() or first[1:2] == "-" or first in _EPONYMS
    return label[0].lower() + label[1:] if first[1:].islower() and not is_name else label
