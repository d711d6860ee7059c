"""What is known of one person, as the fields that criteria use. Nothing here is ever sent anywhere."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.forms import CURRENT, DAYS_SINCE, TIMES_ULN
from biobank_agent.cohorts.phrases import parse_phrase
from biobank_agent.cohorts.predicates import Comparison
from biobank_agent.cohorts.timing import is_dated
from biobank_agent.cohorts.units import conversion
from biobank_agent.cohorts.vocabulary import level_of, means_missing
from biobank_agent.core.documents import read_plain
from biobank_agent.core.errors import UserError
from biobank_agent.trials.wording import concept_called, criteria_lexicon, field_concept

MAX_FACTS = 1000
VARIANTS_KEY = "pathogenic_variants"
_AMOUNT = re.compile(r"(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:[.,]\d+)?)\s*(.*?)(?:\s+old)?", re.DOTALL)
_PRESSURES = re.compile(r"(?P<systolic>\d{2,3}) ?/ ?(?P<diastolic>\d{2,3}) ?(?:mm ?hg)?", re.IGNORECASE)
_FEET = re.compile(r"(\d) ?(?:ft|feet|['’]) ?(\d\d?(?:\.\d)?) ?(?:in|inches|[\"”])?", re.IGNORECASE)
# An inherited variant settles these fields. The others of the kind, such as KRAS, are a tumour's.
_INHERITED = {"BRCA1": "brca_mutation", "BRCA2": "brca_mutation"}


class Stated(NamedTuple):
    name: str
    value: object
    source: str


class Fact(NamedTuple):
    value: float | str
    sources: tuple[str, ...]


@dataclass
class Facts:
    known: dict[str, Fact] = field(default_factory=dict)
    genes: dict[str, str] = field(default_factory=dict)
    """Genes with an inherited pathogenic variant, each with its source."""
    unused: list[str] = field(default_factory=list)
    """Why each statement that was left out was."""


def read_facts_file(path: Path) -> Facts:
    plain = read_plain(path)
    if not isinstance(plain, dict) or not plain or len(plain) > MAX_FACTS:
        raise UserError(f"{path} must map up to {MAX_FACTS:,} names to values, such as 'age: 58' and 'HbA1c: 8.1 %'.")
    lists = [name for name in plain if _as_field(name) == VARIANTS_KEY]
    genes = [gene for name in lists for gene in _genes(plain.pop(name), path)]
    stated = [Stated(name, value, f"{name}: {_spoken(value)}") for name, value in plain.items() if value is not None]
    facts = read_facts(stated, {gene.upper(): f"pathogenic variant in {gene.upper()}" for gene in genes})
    if not facts.known and not facts.genes:
        raise UserError(" ".join([f"{path} holds no fact that criteria use.", *facts.unused[:3]]))
    return facts


def read_facts(stated: Iterable[Stated], genes: Mapping[str, str] | None = None) -> Facts:
    """A field given two different values stays unknown, and so does one on which the implications disagree."""
    facts = Facts(genes=dict(genes or {}))
    given: list[tuple[str, Fact]] = []
    for each in (part for whole in stated for part in _parts(whole)):
        try:
            concept = _concept(each.name)
            if not means_missing(_spoken(each.value)):
                given.append((concept.name, Fact(_value(concept, _spoken(each.value)), (each.source,))))
        except ValueError as fault:
            facts.unused.append(f"'{each.name}' was not used: {fault}.")
    given += [
        (_INHERITED[gene], Fact("mutated", (source,))) for gene, source in facts.genes.items() if gene in _INHERITED
    ]
    claims: dict[str, list[Fact]] = {}
    for name, fact in given:
        claims.setdefault(name, []).append(fact)
    for name, fact in given:
        for other, value in _implied(name, fact.value):
            claims.setdefault(other, []).append(Fact(value, fact.sources))
    for name, found in claims.items():
        if len({each.value for each in found}) == 1:
            facts.known[name] = found[0]
        elif name in dict(given):
            sources = " and ".join(dict.fromkeys(f"'{each.sources[0]}'" for each in found))
            facts.unused.append(f"{sources} disagree, so {name.replace('_', ' ')} is taken as unknown.")
    weight, height = facts.known.get("weight"), facts.known.get("height")
    if weight and height and "bmi" not in claims:
        index = float(weight.value) / (float(height.value) / 100) ** 2
        facts.known["bmi"] = Fact(index, weight.sources + height.sources)
    return facts


def _parts(stated: Stated) -> list[Stated]:
    """A blood pressure is two facts, and a height in feet and inches is one number."""
    written = _spoken(stated.value)
    concept = concept_called(stated.name[:200])
    if concept and concept.name in ("blood_pressure", "systolic_bp") and (pair := _PRESSURES.fullmatch(written)):
        return [Stated(f"{name}_bp", f"{pair[name]} mmHg", stated.source) for name in ("systolic", "diastolic")]
    if height := _FEET.fullmatch(written):
        return [stated._replace(value=f"{int(height[1]) * 12 + float(height[2])} in")]
    return [stated]


def _genes(value: Any, path: Path) -> list[str]:
    written = value if isinstance(value, list) else re.split("[,;]", str(value or ""))
    genes = [gene for each in written if (gene := str(each).strip()) and gene.lower() != "none"]
    if not all(re.fullmatch(r"[A-Za-z][\w-]*", gene) for gene in genes):
        raise UserError(f"{path}: list pathogenic variants by gene symbol only, such as [BRCA1, TP53].")
    return genes


def _spoken(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value).strip()


def _as_field(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _concept(name: str) -> Concept:
    spelt = _as_field(name)
    if found := field_concept(spelt):
        return found
    for form in (None, CURRENT, DAYS_SINCE, TIMES_ULN):
        prefix, suffix = (form.prefix, form.suffix) if form else ("", "")
        if spelt.startswith(prefix) and spelt.endswith(suffix):
            base = concept_called(spelt.removeprefix(prefix).removesuffix(suffix))
            if base and (found := field_concept(f"{prefix}{base.name}{suffix}")):
                return found
    # As a criterion words it: "history of stroke", "taking metformin".
    parsed = parse_phrase(name[:200], criteria_lexicon())
    if parsed.complete and isinstance(parsed.predicate, Comparison) and parsed.predicate.value == "yes":
        return parsed.fields[parsed.predicate.field]
    if "smoking" in parsed.fields:
        raise ValueError("write 'smoking status' as never, former or current")
    raise ValueError("no criterion can be checked by that name")


def _value(concept: Concept, written: str) -> float | str:
    if concept.type != "number":
        if level := written if written in concept.levels else level_of(written, concept.levels):
            return level
        raise ValueError(f"its value must be one of {', '.join(concept.levels)}")
    amount = _AMOUNT.fullmatch(written)
    if amount is None:
        raise ValueError("its value must be one number, with its unit")
    grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", amount[1])
    number, unit = float(amount[1].replace(",", "" if grouped else ".")), amount[2]
    if unit:
        change = conversion(unit, concept.unit, concept.name) if concept.unit else None
        if change is None:
            raise ValueError(f"'{unit[:20]}' cannot be converted to {concept.unit or 'a plain number'}")
        number = change.apply(number)
    elif concept.other_units and not _only_usual_unit_fits(concept, number):
        raise ValueError(f"say its unit, such as {concept.unit} or {next(iter(concept.other_units))}")
    if concept.possible and not concept.possible[0] / 10 <= number <= concept.possible[1] * 10:
        raise ValueError("no person has such a value; check the number and its unit")
    return number


def _only_usual_unit_fits(concept: Concept, number: float) -> bool:
    low, high = concept.possible or (0, math.inf)
    changes = (conversion(unit, concept.unit or "", concept.name) for unit in concept.other_units)
    others = {change.apply(number) for change in changes if change} - {number}
    return low <= number <= high and not any(low <= each <= high for each in others)


def _is_kind_of(narrow: Concept, broad: Concept) -> bool:
    if narrow.name.replace("_", " ") in broad.members:
        return True
    codes = [(code, broad.codes.get(system, ())) for system, own in narrow.codes.items() for code in own]
    # Equal codes say only that the list cannot tell two things apart, and a block such as I2 holds unlike diseases.
    inside = (any(code.startswith(each) and len(each) != 2 for each in wider) for code, wider in codes)
    return bool(codes) and narrow.codes != broad.codes and all(inside)


def _implied(name: str, value: float | str) -> Iterator[tuple[str, float | str]]:
    """Type 2 diabetes is diabetes; someone who never had a stroke had none lately."""
    if (name, value) == ("sex", "male"):
        for state in ("pregnancy", "breastfeeding", "planned_pregnancy"):
            yield state, "no"
            yield from _implied(state, "no")
    known = criteria_lexicon().concepts
    base = known.get(name.removeprefix(CURRENT.prefix).removeprefix(DAYS_SINCE.prefix))
    if base is None or not is_dated(base):
        return
    dated = [each for each in known.values() if is_dated(each)]
    now, since = name.startswith(CURRENT.prefix), name.startswith(DAYS_SINCE.prefix)
    if value == "no":
        for each in (base, *(other for other in dated if _is_kind_of(other, base))):
            yield CURRENT.prefix + each.name, "no"
            if not now:
                yield from ((each.name, "no"), (DAYS_SINCE.prefix + each.name, math.inf))
    elif value == "yes" or since:
        for each in (base, *(other for other in dated if _is_kind_of(base, other))):
            yield each.name, "yes"
            if now:
                yield CURRENT.prefix + each.name, "yes"
