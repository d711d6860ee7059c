"""Parts of a contract in plain words."""

import re
from collections.abc import Iterable, Iterator, Mapping

from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.fields import Adapter, Cases, Cut, Field, FirstEvent, Genotype, Lookup, Product, Sum


def adapter_words(adapter: Adapter) -> str:
    if adapter.vcf:
        return "its VCF"
    source = ", else ".join(f'"{column}"' for column in adapter.columns)
    if adapter.panel is not None:
        renamed = "".join(f', {member} from "{column}"' for member, column in adapter.panel.items())
        source = f"columns of the members' names{renamed}"
    if adapter.lookup:
        source = _lookup_words(adapter.lookup, source)
    if adapter.since:
        source = f'days from "{adapter.since}" to {source}'
    source += f" × {adapter.multiplier:.6g}" if adapter.multiplier != 1 else ""
    source += f" {'+' if adapter.offset > 0 else '−'} {abs(adapter.offset):.6g}" if adapter.offset else ""
    by_level: dict[str, list[str]] = {}
    for code, level in (adapter.values or {}).items():
        if level is None or code.casefold() != level.casefold():
            by_level.setdefault(level or "missing", []).append(code)
    for missing in adapter.missing:
        by_level.setdefault("missing", []).append(missing if isinstance(missing, str) else f"{missing:g}")
    recoded = "; ".join(f"{_codes_words(level, codes)} → {level}" for level, codes in by_level.items())
    return f"{source} ({recoded})" if recoded else source


def _codes_words(level: str, codes: list[str]) -> str:
    """Planners list every known spelling of a level. Only those are abridged: any other code is always shown."""
    spellings = [code for code in codes[1:] if level_of(code, [level]) == level]
    if len(spellings) < 2:
        return ", ".join(codes)
    return ", ".join(code for code in codes if code not in spellings) + " and synonyms"


def _lookup_words(lookup: Lookup, value: str) -> str:
    rows = f'in table "{lookup.table}"' + (f" with code {' or '.join(lookup.codes)}" if lookup.codes else "")
    rows += f' in "{lookup.code_column}"' if lookup.code_column else ""
    within = f", within {lookup.within_days:g} days" if lookup.within_days else ""
    near = f' of "{lookup.near}"' if lookup.near else ""
    return f"{'any row' if lookup.take == 'ever' else f'the {lookup.take} {value}'} {rows}{within}{near}"


def derivation_words(contract: Contract, name: str) -> str:
    field = contract.fields[name]
    if field.genotype:
        return _genotype_words(field, field.genotype)
    match field.derive:
        case Cut(field=source, edges=edges):
            return (
                f"{contract.label(source)} cut at {listed(f'{edge:g}' for edge in edges)} into {listed(field.levels)}"
            )
        case Product(powers=powers, multiplier=multiplier):
            factors = [
                contract.label(source) + (f"^{power:g}" if power != 1 else "") for source, power in powers.items()
            ]
            return " × ".join(factors + [f"{multiplier:g}"] * (multiplier != 1))
        case Sum(weights=weights, offset=offset):
            terms = [f"{weight:g} × {contract.label(source)}" for source, weight in weights.items()]
            return " + ".join(terms + [f"{offset:g}"] * bool(offset))
        case Cases(when=when):
            return "; ".join(f"{level} if {contract.in_words(when[level])}" for level in field.levels)
        case FirstEvent(of=parts):
            ends = (f"{contract.label(part.time)} if {contract.in_words(part.event)}" for part in parts)
            return f"the earliest of: {'; '.join(ends)}; otherwise the shortest follow-up"
    return f"{len(field.members):,} members" if field.members else ", ".join(field.levels)


def _genotype_words(field: Field, genotype: Genotype) -> str:
    variants = genotype.variants or field.members
    named = listed(variants) if len(variants) <= 3 else f"{len(variants):,} variants"
    meaning = {
        "category": f"{field.levels[-1] if field.levels else ''} if carrying any of {named}",
        "number": f"a weighted sum over {named}" if genotype.weights else f"copies of {named}",
        "panel": f"copies of each of {named}",
    }
    return f"{meaning[field.type]}, on {genotype.build}" + f" ({genotype.source})" * bool(genotype.source)


def said_once(lines: Iterable[str], sites: Iterable[str]) -> list[str]:
    """Lines that differ only in their site become one, as in "At North and South, ..."."""
    at_site = re.compile(f"(?<=\\b[Aa]t )(?:{'|'.join(map(re.escape, sites))})(?=[,:] )")
    alike: dict[tuple[str, str], list[str]] = {}
    for line in lines:
        if found := at_site.search(line):
            alike.setdefault((line[: found.start()], line[found.end() :]), []).append(found[0])
        else:
            alike[line, ""] = []
    return [before + listed(named) + after for (before, after), named in alike.items()]


def changes_between(old: Contract, new: Contract) -> list[str]:
    return list(_differences(_statements(old), _statements(new))) or ["Nothing changed."]


def _statements(contract: Contract) -> dict[str, str]:
    said = {f"site {site}": "takes part" for site in contract.adapters}
    said["the minimum cell"] = str(contract.privacy.min_cell)
    said |= {f"cohort {name}": contract.in_words(predicate) for name, predicate in contract.cohorts.items()}
    for name in contract.fields:
        said[f"field {name}"] = " ".join([contract.label(name, True), derivation_words(contract, name)]).strip()
    for site, adapters in contract.adapters.items():
        said |= {f"{name} at {site}": adapter_words(adapter) for name, adapter in adapters.items()}
    for name, method in contract.analyses.items():
        edges = f" Edges: {edges}." if (edges := getattr(method, "edges", None)) else ""
        sites = f" Sites: {listed(method.sites)}." if method.sites else ""
        said[f"analysis {name}"] = f"{method.explain(contract)} Cohorts: {listed(method.cohorts)}.{edges}{sites}"
    return said


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for subject in old:
        site_left = " at " in subject and f"site {subject.rpartition(' at ')[2]}" in old.keys() - new.keys()
        if subject not in new and not site_left:
            yield f"Removed {subject}."
    for subject, words in new.items():
        if subject not in old:
            yield f"Added {subject}: {words}"
        elif old[subject] != words:
            yield f"Changed {subject}: {words} (was: {old[subject]})"
