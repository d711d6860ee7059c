"""A model's adapter, held against the site's own metadata.

The verifier cannot tell that a model has swapped alive and dead, or read the wrong column. This often can.
"""

import math
from dataclasses import replace

from biobank_agent.cohorts.concepts import Concept, concept_named, concepts
from biobank_agent.cohorts.units import conversion, is_duration
from biobank_agent.cohorts.vocabulary import level_of, means_missing
from biobank_agent.cohorts.words import name_words
from biobank_agent.core.text import listed
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.profile import ColumnProfile, Profile
from biobank_agent.study.planning.columns.adapting import SiteAdapting
from biobank_agent.study.planning.columns.matching import (
    Source,
    is_numeral,
    matches,
    readings,
    units_that_fit,
    without_unit,
)
from biobank_agent.study.planning.findings import Findings

# A plain "time" or "status" may belong to any endpoint, and the parts of overall survival go by several names.
_OPEN_ENDED = {"follow_up", "status"}
_SAME = [
    {"os_time", "time_to_death", "time_to_last_contact"},
    {"vital_status", "cause_of_death", "dss_event"},
    {"os_time", "dss_time"},
    {"smoking", "smoker", "ever_smoker"},
    {"surgery", "surgery_type"},
    {"glucose", "fasting_glucose"},
]


def _columns(adapter: Adapter, profile: Profile) -> list[ColumnProfile]:
    return [column for name in adapter.columns for column in profile.columns if column.name == name]


def _concept(name: str, field: Field) -> Concept | None:
    found = (concept_named(text) for text in (name, field.label or ""))
    return next((concept for concept in found if concept and concept.type == field.type), None)


def _source(column: ColumnProfile, field: Field) -> Source:
    names = (column.description or "", column.name, *column.aliases)
    written = (unit for name in names for _, unit in without_unit(name) if unit and conversion(unit, field.unit or ""))
    matched = next((source.unit for _, source in matches(column) if source.unit), None)
    return Source(column, unit=column.unit or matched or next(written, None))


def contradictions(name: str, field: Field, adapter: Adapter, profile: Profile) -> list[str]:
    faults = [
        f"'{level}' is not a level of the field."
        for level in set((adapter.values or {}).values()) - {None, *field.levels}
    ]
    if adapter.lookup:
        known = adapter.lookup.table in (table.name for table in profile.tables)
        return faults + [f"There is no table '{adapter.lookup.table}'."] * (not known)
    names = {*(column.name for column in profile.columns), *profile.further_columns}
    faults += [
        f"There is no column '{column}'."
        for column in (*adapter.columns, adapter.since)
        if column and column not in names
    ]
    concept = _concept(name, field)
    for column in _columns(adapter, profile) if not adapter.since else ():
        holds = [other for other, _ in matches(column) if other.type != "date"]
        if column.kind == "identifier":
            faults.append(f"'{column.name}' is an identifier.")
        elif concept and holds and not any(_may_be(concept, other) for other in holds):
            faults.append(f"'{column.name}' holds {holds[0].label}, not {concept.label}.")
        elif field.type == "category":
            faults += _wrong_codes(column, field, adapter)
        else:
            faults += _wrong_scale(_source(column, field), concept, field, adapter)
    return faults


def _may_be(wanted: Concept, held: Concept) -> bool:
    pair = {wanted.name, held.name}
    timed = wanted.type == "category" or wanted.unit == held.unit
    derived = wanted.definition is not None or wanted.type != held.type
    return len(pair) == 1 or any(pair <= same for same in _SAME) or (bool(pair & _OPEN_ENDED) and timed) or derived


def _wrong_codes(column: ColumnProfile, field: Field, adapter: Adapter) -> list[str]:
    given = {code.strip().casefold().removesuffix(".0"): level for code, level in (adapter.values or {}).items()}
    faults = []
    for code, meaning in readings(column).items() if given else ():
        key, plain = code.strip().casefold().removesuffix(".0"), level_of(meaning, field.levels)
        if (plain and given.get(key) != plain) or (means_missing(meaning) and not plain and given.get(key)):
            faults.append(
                f"In '{column.name}', '{code}' means {plain or 'missing'}, not {given.get(key) or 'missing'}."
            )
    return faults


def _wrong_scale(source: Source, concept: Concept | None, field: Field, adapter: Adapter) -> list[str]:
    if source.column.kind not in ("number", "empty"):
        return [f"'{source.column.name}' does not hold numbers."]
    units = units_that_fit(concept, source) if concept else [source.unit] if source.unit else []
    change = (
        conversion(units[0], field.unit, concept.name if concept else None) if len(units) == 1 and field.unit else None
    )
    if change and not (
        math.isclose(adapter.multiplier, change[0], rel_tol=1e-3)
        and math.isclose(adapter.offset, change[1], rel_tol=1e-3)
    ):
        return [
            f"'{source.column.name}' is in {units[0]}: the multiplier is {change[0]:.12g} and the offset {change[1]:g}."
        ]
    return []


def settled(name: str, field: Field, adapter: Adapter, profile: Profile, findings: Findings) -> Adapter | None:
    """The adapter, with the researcher's answer in place of anything that the model could only have guessed."""
    label, columns, concept = field.label or name, _columns(adapter, profile), _concept(name, field)
    named = set(name_words(f"{name} {label}"))
    recognised = columns and all(
        (concept and concept in (other for other, _ in matches(column))) or set(name_words(column.name)) <= named
        for column in columns
    )
    if not recognised:
        place = (
            listed([f"'{column}'" for column in adapter.columns])
            or f"the table '{adapter.lookup and adapter.lookup.table}'"
        )
        findings.assume(f"At {profile.display_name}, the model reads {label} from {place}. Check that this is right.")
    if adapter.lookup or adapter.since or not columns:
        return adapter
    site, source = SiteAdapting(profile, findings), _source(columns[0], field)
    if field.type == "category":
        meanings = [meaning for meaning in readings(source.column).values() if not means_missing(meaning)]
        if not any(map(is_numeral, meanings)):
            return adapter
        graded = all(is_numeral(level) or level in ("I", "II", "III", "IV") for level in field.levels)
        usual = concept.levels if concept and set(concept.levels) == set(field.levels) else tuple(field.levels)
        own = Concept(
            concept.name if concept else name, label, "category", levels=usual, traits=frozenset(["ordered"] * graded)
        )
        values = site.values(own, source.column)
        return adapter.model_copy(update={"values": values}) if values else None
    like = concept or (concepts()["follow_up"] if is_duration(field.unit) else None)
    if like and field.unit and len(units_that_fit(like, source)) > 1:
        asked = site.adapter(replace(like, label=label, unit=field.unit), [source])
        return asked and adapter.model_copy(update={"multiplier": asked.multiplier, "offset": asked.offset})
    if not source.unit and (adapter.multiplier, adapter.offset) != (1, 0):
        findings.assume(
            f"At {profile.display_name}, '{source.column.name}' states no unit; the model converts it. Check how."
        )
    return adapter
