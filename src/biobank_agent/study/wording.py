"""Parts of a contract in plain words."""

import re
from collections.abc import Iterable

from biobank_agent.cohorts.predicates import all_of, conjuncts
from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.language.cohort_names import is_logical, is_true_or_false
from biobank_agent.study.model.field_words import from_records_words, operand_words, records_words
from biobank_agent.study.model.fields import (
    Adapter,
    Cases,
    Computed,
    Cut,
    Field,
    FirstEvent,
    FromRecords,
    Genotype,
    Lookup,
    OwnSite,
    Product,
    Recode,
    Sum,
)
from biobank_agent.study.model.flow import shared_conditions
from biobank_agent.study.model.limits import STAND_INS


def adapter_words(adapter: Adapter) -> str:
    if adapter.vcf:
        return "its VCF"
    if adapter.records:
        return "its dated records"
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
    source += f" ({recoded})" if recoded else ""
    return (
        f"{source}; as a number, a result beyond a limit is {STAND_INS[adapter.limits]}" if adapter.limits else source
    )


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
    if field.records:
        return records_words(field.records, most=200)
    match field.derive:
        case Cut():
            cases = zip(field.levels, field.derive.conditions(), strict=True)
            return "; ".join(f"{level} if {contract.in_words(condition)}" for level, condition in cases)
        case Recode(field=source, values=values, only=only):
            levels = [new if new == old else f"{new} for {old}" for old, new in values.items()]
            others = "; any other value is missing" if only else ""
            return f"{contract.label(source)} in groups: {listed(levels)}{others}"
        case Computed(value=operand):
            return operand_words(contract, operand)
        case FromRecords():
            return from_records_words(contract, field.derive)
        case OwnSite():
            return "the site that holds the person"
        case Cases(when=when) if is_logical(field):
            return f"whether {contract.in_words(when['TRUE'])}"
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


def definition_words(contract: Contract, name: str) -> str:
    """For a line of a script's `define`."""
    field, label = contract.fields[name], contract.label(name)
    sentences = [f"{label} is {derivation_words(contract, name)}."] if field.derive or field.records else []
    if field.levels and not is_true_or_false(field):
        sentences.append(f"The reference level{'' if sentences else f' of {label}'} is {field.levels[0]}.")
    return _capitalised(" ".join(sentences) or f"{label}, as the sites record it.")


def analysis_words(contract: Contract, name: str) -> str:
    """What is done, and to whom. What everyone in the study meets is left out."""
    method, shared = contract.analyses[name], len(shared_conditions(contract))
    people = [contract.in_words(all_of(conjuncts(contract.cohorts[it])[shared:])) for it in method.cohorts]
    sentences = [method.explain(contract)]
    if len(people) > 1:
        sentences.append(f"The groups: {'; '.join(people)}.")
    elif people != ["everyone"]:
        sentences.append(f"Only those for whom {people[0]}.")
    if method.sites:
        sentences.append(f"Only at {listed(method.sites)}.")
    return " ".join(sentences)


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:] if sentence[1:2].islower() else sentence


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
