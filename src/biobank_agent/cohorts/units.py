"""Units: their spellings, and conversions between them."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from biobank_agent.cohorts.concepts import concept_named
from biobank_agent.cohorts.tables import items, read_table


class Conversion(NamedTuple):
    multiplier: float
    offset: float = 0

    def then(self, other: "Conversion") -> "Conversion":
        return Conversion(self.multiplier * other.multiplier, self.offset * other.multiplier + other.offset)

    def inverse(self) -> "Conversion":
        return Conversion(1 / self.multiplier, -self.offset / self.multiplier)

    def apply(self, value: float) -> float:
        return float(f"{value * self.multiplier + self.offset:.12g}")


class _Unit(NamedTuple):
    name: str
    dimension: str
    to_base: Conversion


@lru_cache(maxsize=4096)
def _key(spelling: str) -> str:
    text = (
        unicodedata.normalize("NFKC", spelling)
        .casefold()
        .replace("μ", "u")
        .replace("∙", ".")
        .replace("·", ".")
        .replace(" per ", "/")
    )
    return re.sub(
        r"^[x×*](?=10)|^per(?!cent)", lambda found: "/" * (found[0] == "per"), re.sub(r"[\s^*\\()\[\]]", "", text)
    )


@cache
def _units() -> dict[str, _Unit]:
    units = {}
    for row in read_table("units"):
        unit = _Unit(row["unit"], row["dimension"], Conversion(float(row["size"]), float(row["offset"] or 0)))
        units.update({_key(spelling): unit for spelling in (unit.name, *items(row["spellings"]))})
    return units


def unit_named(spelling: str) -> str | None:
    """The usual spelling of a known unit."""
    unit = _units().get(_key(spelling))
    return unit.name if unit else None


def is_duration(unit: str | None) -> bool:
    return unit is not None and conversion(unit, "day") is not None


def conversion(from_unit: str, to_unit: str, concept: str | None = None) -> Conversion | None:
    """None if there is none. Between mass and moles it depends on the substance, which `concept` names."""
    found = _within_dimension(from_unit, to_unit)
    if found is None and concept and (measure := concept_named(concept)) and measure.unit:
        bridges = {measure.unit: Conversion(1)} | {
            unit: Conversion(*by) for unit, by in measure.other_units.items() if by
        }

        def to_standard(unit: str) -> Conversion | None:
            ways = ((_within_dimension(unit, end), bridge) for end, bridge in bridges.items())
            return next((step.then(bridge) for step, bridge in ways if step), None)

        source, target = to_standard(from_unit), to_standard(to_unit)
        found = source.then(target.inverse()) if source and target else None
    return found and Conversion(float(f"{found.multiplier:.15g}"), float(f"{found.offset:.15g}") + 0.0)


def conversions_to(unit: str, concept: str | None = None) -> list[Conversion]:
    """From each known unit that converts to this one."""
    names = dict.fromkeys(known.name for known in _units().values())
    found = (conversion(name, unit, concept) for name in names)
    return [change for change in found if change]


def _within_dimension(from_unit: str, to_unit: str) -> Conversion | None:
    source, target = _units().get(_key(from_unit)), _units().get(_key(to_unit))
    if _key(from_unit) == _key(to_unit) or (source and source == target):
        return Conversion(1.0, 0.0)
    if source and target and source.dimension == target.dimension:
        return source.to_base.then(target.to_base.inverse())
    return None
