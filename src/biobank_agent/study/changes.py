"""What a revision changed, in sentences."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from biobank_agent.cohorts.predicates import conjuncts
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.participation import Participation
from biobank_agent.study.wording import adapter_words, analysis_words, derivation_words


def changes_between(old: Contract, new: Contract, site_names: Mapping[str, str] = {}) -> list[str]:
    changes = [
        *_added_and_removed("site", old.adapters, new.adapters, site_names),
        *_of_settings(old, new),
        *_added_and_removed("condition", _shared_conditions(old), _shared_conditions(new)),
        *_of_analyses(old, new),
        *_of_fields(old, new, site_names),
    ]
    return list(dict.fromkeys(changes)) or ["Nothing changed."]


def losses_between(old: Contract, new: Contract, site_names: Mapping[str, str]) -> Iterator[str]:
    """The sites that a revision has cost an analysis."""
    before, after = Participation(old, {}), Participation(new, {})
    lost: dict[tuple[str, ...], list[str]] = {}
    for name in (name for name in new.analyses if name in old.analyses):
        kept = after.contributing_to_any_part(new.analyses[name])
        if sites := tuple(site for site in before.contributing_to_any_part(old.analyses[name]) if site not in kept):
            lost.setdefault(sites, []).append(name)
    for sites, analyses in lost.items():
        place = "the study" if len(analyses) == len(new.analyses) else listed(analyses)
        yield f"This change takes {listed(site_names.get(site, site) for site in sites)} out of {place}."


def _added_and_removed(
    kind: str, old: Iterable[str], new: Iterable[str], names: Mapping[str, str] = {}, where: str = ""
) -> Iterator[str]:
    old, new = list(old), list(new)
    yield from (f"Removed {kind}{where}: {names.get(it, it)}." for it in old if it not in new)
    yield from (f"Added {kind}{where}: {names.get(it, it)}." for it in new if it not in old)


def _of_settings(old: Contract, new: Contract) -> Iterator[str]:
    if old.privacy.min_cell != new.privacy.min_cell:
        yield f"The minimum cell is now {new.privacy.min_cell}. It was {old.privacy.min_cell}."
    if old.privacy.results != new.privacy.results:
        yield f"The study {'now asks' if new.privacy.results else 'no longer asks'} for protected results."
    for key in ("question", "purpose", "ethics_reference"):
        if getattr(old, key) != getattr(new, key):
            yield f"The {key.replace('_', ' ')} is now: {getattr(new, key) or 'not stated'}"
    yield from (f'Left out: "{words}".' for words in old.not_understood if words not in new.not_understood)


def _shared_conditions(contract: Contract) -> list[str]:
    each = [[contract.in_words(part) for part in conjuncts(cohort)] for cohort in contract.cohorts.values()]
    return [words for words in (each[0] if each else []) if all(words in other for other in each)]


def _of_analyses(old: Contract, new: Contract) -> Iterator[str]:
    yield from (f"Removed analysis: {it.title(old)}." for name, it in old.analyses.items() if name not in new.analyses)
    for name in new.analyses:
        if name not in old.analyses:
            yield f"Added analysis: {analysis_words(new, name)}"
            continue
        where = f" in {name}" if len(new.analyses) > 1 else ""
        yield from _added_and_removed("covariate", _terms(old, name), _terms(new, name), where=where)
        if _essence(old, name) != _essence(new, name):
            yield f"Changed {name}. It is now: {analysis_words(new, name)}"


def _terms(contract: Contract, name: str) -> list[str]:
    analysis: Any = contract.analyses[name]
    return analysis.formula(contract).term_words() if getattr(analysis, "covariates", None) else []


def _essence(contract: Contract, name: str) -> object:
    """All but its covariates, and the conditions that the whole study has."""
    analysis, shared = contract.analyses[name], _shared_conditions(contract)
    people = [[contract.in_words(part) for part in conjuncts(contract.cohorts[it])] for it in analysis.cohorts]
    own = [[words for words in cohort if words not in shared] for cohort in people]
    return analysis.model_dump(exclude={"cohorts", "covariates"}), own


def _of_fields(old: Contract, new: Contract, site_names: Mapping[str, str]) -> Iterator[str]:
    for name in (name for name in new.fields if name in old.fields):
        before, after, label = old.fields[name], new.fields[name], new.label(name)
        if old.label(name, True) != new.label(name, True):
            yield f"{old.label(name, True)} is now called {new.label(name, True)}."
        if before.levels[:1] != after.levels[:1] and set(before.levels) == set(after.levels):
            yield f"The reference level of {label} is now {after.levels[0]}."
        elif derivation_words(old, name) != derivation_words(new, name):
            yield f"Changed {label}. It is now {derivation_words(new, name)}. It was {derivation_words(old, name)}."
        for site in (site for site in new.adapters if site in old.adapters):
            was, now = old.adapters[site].get(name), new.adapters[site].get(name)
            if was != now and bool(before.derive) == bool(after.derive):
                source = f"read from {adapter_words(now)}" if now else "not collected"
                yield f"At {site_names.get(site, site)}, {label} is now {source}."
