"""A contract in the making: fields and their adapters appear as analyses need them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from biobank_agent.cohorts.concepts import YES_NO, Concept, concepts
from biobank_agent.cohorts.phrases import definition_of, spelled_out
from biobank_agent.cohorts.pieces import opposite
from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Not, Predicate, fields_of, holds, in_words
from biobank_agent.cohorts.units import conversion
from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.cohorts.words import name_words
from biobank_agent.core.text import listed
from biobank_agent.study.model.fields import Adapter, Cases, Cut, Field, Product, Sum
from biobank_agent.study.planning.columns.adapting import SiteAdapting
from biobank_agent.study.planning.columns.cutting import cuts_of
from biobank_agent.study.planning.columns.genes import shared_genes
from biobank_agent.study.planning.columns.holdings import Holdings
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.findings import Findings

_EPONYMS = ("Charlson", "Down", "Gleason", "Karnofsky", "Nottingham")
_OPERATOR_NAMES = {"lt": "under", "le": "up_to", "gt": "over", "ge": "from", "ne": "not", "missing": "missing"}


class Draft:
    def __init__(self, holdings: Holdings, findings: Findings) -> None:
        self.holdings, self.findings = holdings, findings
        self.fields: dict[str, Field] = {}
        self.adapters: dict[str, dict[str, Adapter]] = {site: {} for site in holdings.profiles}
        self.cohorts: dict[str, Predicate] = {}
        self.analyses: dict[str, dict[str, Any]] = {}
        self.taking_part: dict[str, set[str]] = {}
        """The sites of each analysis."""
        self._used: dict[str, None] = {}

    def available(self, names: Iterable[str]) -> bool:
        """Whether some site has each. Those that none has are listed, with the reason."""
        lacking = [name for name in names if name not in self.fields and not self.holdings.sites_with(name)]
        for name in lacking:
            self.findings.unavailable[self.label(name)] = self._why_not(name)
        return not lacking

    def _why_not(self, name: str) -> str:
        if any(name in site.not_collected for site in self.holdings.sites.values()):
            return "It has a column, but was not collected."
        parts = [self.label(part) for part in self.holdings.inputs(name)]
        return "No site records it" + (f", or {listed(parts)} to work it out from." if parts else ".")

    def label(self, name: str) -> str:
        return (self.fields[name].label or name) if name in self.fields else self.holdings.concepts[name].label

    def field(self, name: str) -> Field:
        if name not in self.fields:
            concept = self.holdings.concepts[name]
            for site, sources in self.holdings.sources.get(name, {}).items():
                if adapter := SiteAdapting(self.holdings.profiles[site], self.findings).adapter(concept, sources):
                    self.adapters[site][name] = adapter
            derived = self.holdings.sites_with(name) - set(self.holdings.sources.get(name, ()))
            self.fields[name] = Field(
                type="number" if concept.type == "number" else "category",
                label=_within_a_sentence(concept.label) if name in concepts() else concept.label,
                unit=concept.unit,
                levels=list(concept.levels),
                derive=self._derivation(concept) if derived else None,
            )
        return self.fields[name]

    def _derivation(self, concept: Concept) -> Cases | Product | Sum:
        known = self.holdings.concepts
        if concept.definition:
            meaning = definition_of(concept, known)
            return Cases(when={concept.levels[0]: opposite(meaning, known), concept.levels[1]: meaning})
        first, second = self.holdings.inputs(concept.name)

        def scale(name: str, unit: str) -> float:
            return (conversion(known[name].unit or unit, unit) or (1,))[0]

        if concept.name == "bmi":
            return Product(powers={first: 1, second: -2}, multiplier=scale(first, "kg") / scale(second, "m") ** 2)
        return Sum(weights={first: scale(first, "mmHg"), second: -scale(second, "mmHg")})

    def sites_with(self, names: Iterable[str]) -> set[str]:
        sites = set(self.adapters)
        for name in names:
            derive = self.field(name).derive
            direct = {site for site, adapters in self.adapters.items() if name in adapters}
            sites &= direct | (self.sites_with(derive.inputs()) if derive else set())
        return sites

    def plain(self, predicate: Predicate) -> Predicate:
        """With the definitions of variables that no site has a column for written out, for the reviewer to see."""
        known = self.holdings.concepts
        kept = {
            name: replace(known[name], definition=None)
            for name in fields_of(predicate)
            if name in self.holdings.sources
        }
        kept |= {name: Concept(name, name, "category") for name in fields_of(predicate) if name not in known}
        return spelled_out(predicate, known | kept)

    def derived(self, name: str, field: Field) -> str:
        while self.fields.get(name, field) != field or name in self.holdings.concepts:
            name += "_2"
        self.fields[name] = field
        return name

    def yes_or_no(self, predicate: Predicate, written: str) -> str:
        when = {"no": opposite(predicate, self.holdings.concepts), "yes": predicate}
        derive = Cases(when={level: self.plain(part) for level, part in when.items()})
        return self.derived(
            self.name_for(predicate), Field(type="category", label=written, levels=list(YES_NO), derive=derive)
        )

    def of_groups(self, groups: Sequence[Predicate]) -> str:
        """A variable that tells the groups apart. The last group is the reference, as in "A versus B"."""
        first = groups[0]
        if isinstance(first, Comparison) and first.op == "eq" and len(groups) == 2:
            concept = self.holdings.concepts[first.field]
            if len(concept.levels) == 2 and groups[1] == opposite(first, self.holdings.concepts):
                return first.field
        ordered = [groups[-1], *groups[:-1]]
        when = {self.name_for(group).replace("_", " "): self.plain(group) for group in ordered}
        return self.derived("group", Field(type="category", label="Group", levels=list(when), derive=Cases(when=when)))

    def in_groups(self, name: str, quartiles: slice | None = None) -> str | None:
        """The variable itself or, for a number, groups cut from it."""
        field = self.field(name)
        if field.type == "category":
            return name
        edges, levels = cuts_of(name, self.holdings, quartiles)
        if not edges:
            self.findings.unavailable[f"Groups of {field.label}"] = (
                f'Say where to cut it, as in "{field.label} above 10 versus the rest".'
            )
            return None
        unit = f" ({field.unit})" if field.unit else ""
        near = ", from the sites' rounded quartiles," * bool(quartiles)
        self.findings.assume(f"{field.label}{unit} is grouped{near} as: {', '.join(levels)}.")
        cut = Field(type="category", label=f"{field.label}{unit}", levels=levels, derive=Cut(field=name, edges=edges))
        return self.derived(f"{name}_group", cut)

    def panel(self) -> str | None:
        members, genes = shared_genes(self.holdings)
        if not members:
            self.findings.unavailable["Gene expression"] = "The sites have no panel of genes in common."
            return None
        for site, columns_of in genes.items():
            self.adapters[site]["genes"] = Adapter(panel={g: columns_of[g] for g in members if columns_of[g] != g})
        self.fields["genes"] = Field(type="panel", label="Gene expression", members=members)
        return "genes"

    def name_for(self, predicate: Predicate) -> str:
        match predicate:
            case All(all=parts) | AnyOf(any=parts):
                joint = "_" if isinstance(predicate, All) else "_or_"
                return slug(joint.join(map(self.name_for, parts)) or "all")
            case Not(negated=part):
                return slug(f"not_{self.name_for(part)}")
        name, concept = predicate.field, self.holdings.concepts.get(predicate.field)
        values = "_or_".join(value if isinstance(value, str) else f"{value:g}" for value in predicate.values)
        if predicate.op == "eq" and values in YES_NO:
            return name if values == "yes" else f"non_{name}" if concept and concept.definition else f"no_{name}"
        if name in ("sex", "menopause") and predicate.op == "eq":
            return slug(values)
        return slug(f"{name} {_OPERATOR_NAMES.get(predicate.op, '')} {values}")

    def add(
        self, id: str, cohorts: Sequence[Predicate], names: Sequence[str], sites: set[str], **analysis: Any
    ) -> str | None:
        """Adds an analysis that reads the fields `names`, and returns its id, if any of `sites` has them all."""
        meanings = [self.plain(cohort) for cohort in cohorts]
        if empty := next((people for people in (*cohorts, *meanings) if contradicts_itself(people)), None):
            described = in_words(empty, {name: self.label(name) for name in fields_of(empty)})
            self.findings.unavailable[described] = "Nobody can meet all of these. Reword the question."
            return None
        needed = list(dict.fromkeys([*(name for meaning in meanings for name in fields_of(meaning)), *names]))
        able = self.sites_with(needed) & sites
        if not able:
            labels = listed([self.label(name) for name in needed])
            self.findings.unavailable[labels] = "No site that takes part records " + (
                "these together." if needed[1:] else "it."
            )
            return None
        analysis["cohorts"] = [
            self._cohort(self.name_for(c), meaning) for c, meaning in zip(cohorts, meanings, strict=True)
        ]
        if sites != set(self.adapters):
            analysis["sites"] = [site for site in self.adapters if site in able]
        analysis = {key: value for key, value in analysis.items() if value is not None}
        id = _free_name(slug(id), self.analyses, analysis)
        self.analyses[id] = analysis
        self.use(needed, able, id)
        for site in (site for site in self.adapters if site in sites - able):
            for name in (name for name in needed if site not in self.sites_with([name])):
                self._note_sitting_out(site, name)
        return id

    def _note_sitting_out(self, site: str, name: str) -> None:
        derive = self.fields[name].derive
        if derive and name not in self.holdings.sources:
            for part in (part for part in derive.inputs() if site not in self.sites_with([part])):
                self._note_sitting_out(site, part)
            return
        reason = "was not collected" if name in self.holdings.sites[site].not_collected else "is not recorded"
        place = self.holdings.profiles[site].display_name
        self.findings.assume(f"{self.label(name)} {reason} at {place}, which sits out the analyses that need it.")

    def _cohort(self, name: str, meaning: Predicate) -> str:
        name = _free_name(name, self.cohorts, meaning)
        self.cohorts[name] = meaning
        return name

    def put_first(self, written: str) -> bool:
        """Makes a level its field's reference, named alone or with the field: "placebo", "stage II"."""
        found = []
        for name, field in self.fields.items():
            said = [word for word in name_words(written) if word not in name_words(f"{name} {field.label}")]
            level = level_of(written, field.levels) or next(
                (it for it in field.levels if list(name_words(it)) == said), None
            )
            if level and name in self._used and not isinstance(field.derive, Cut):
                found.append((name, level))
        for name, level in found if len(found) == 1 else ():
            levels = sorted(self.fields[name].levels, key=lambda other: other != level)
            self.fields[name] = self.fields[name].model_copy(update={"levels": levels})
        return len(found) == 1

    def use(self, names: Iterable[str], sites: set[str], analysis: str = "") -> None:
        self.taking_part[analysis] = sites
        self._use(names)

    def _use(self, names: Iterable[str]) -> None:
        for name in names:
            derive = self.field(name).derive
            self._use(derive.inputs() if derive else ())
            self._used[name] = None

    def parts(self) -> dict[str, Any]:
        """The contract's fields, adapters, cohorts and analyses."""
        sites = set().union(*self.taking_part.values())
        for analysis in self.analyses.values():
            if set(analysis.get("sites", ())) == sites:
                del analysis["sites"]
        return {
            "fields": {name: self.fields[name] for name in self._used},
            "adapters": {
                site: {name: adapters[name] for name in self._used if name in adapters}
                for site, adapters in self.adapters.items()
                if site in sites
            },
            "cohorts": self.cohorts,
            "analyses": self.analyses,
        }


def contradicts_itself(predicate: Predicate) -> bool:
    about: dict[str, list[Comparison]] = {}
    for part in predicate.all if isinstance(predicate, All) else ():
        if isinstance(part, Comparison) and part.op not in ("missing", "ne"):
            about.setdefault(part.field, []).append(part)

    def candidates(parts: list[Comparison]) -> list[float | str]:
        values = [value for part in parts for value in part.values]
        return [*values, *(value + step for value in values if isinstance(value, float) for step in (-1e-6, 1e-6))]

    return any(
        not any(all(holds(part, value) for part in parts) for value in candidates(parts)) for parts in about.values()
    )


def _within_a_sentence(label: str) -> str:
    first = label.partition(" ")[0]
    is_name = not first.replace("-", "").isalpha() or first[1:2] == "-" or first in _EPONYMS
    return label[0].lower() + label[1:] if first[1:].islower() and not is_name else label


def _free_name(name: str, taken: dict[str, Any], value: object) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if taken.get(candidate, value) == value)
