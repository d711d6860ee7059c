"""Invented sites, made from the real sites' profiles alone, on which a script can be rehearsed.

Each column has the real one's name, codes, unit and rough spread, and is drawn apart from every other.
So the same script plans and runs, and its results mean nothing.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.core.files import new_folder, write_json
from biobank_agent.study.model.profile import ColumnProfile, LongTableProfile, Profile
from biobank_agent.study.report.names import file_stems

FEWEST_ROWS = 200
MOST_ROWS = 20_000
"""Unless more are asked for."""
_PATIENT = "invented_patient_id"
_SHARE_FILLED = {"most": 0.95, "some": 0.5, "few": 0.15, None: 1.0}
_RECORDS_PER_PERSON = 3
_PEOPLE_PER_CODE = 15
_QUARTILE = NormalDist().inv_cdf(0.75)
_FIRST_DATE = np.datetime64("2000-01-01")
_DAYS = 20 * 365


def write_dummy_sites(profiles: Sequence[Profile], root: Path, rows: int | None = None, seed: int = 0) -> list[str]:
    """Gives a sentence for each thing that could not be imitated."""
    described = [profile for profile in profiles if not profile.withheld]
    if not described:
        raise UserError("No site shares its profile, so there is nothing to imitate.")
    random = np.random.default_rng(seed)
    stems = file_stems(profile.site for profile in described)
    with new_folder(root) as folder:
        for profile in described:
            size = rows or min(max(profile.rows or 0, FEWEST_ROWS), MOST_ROWS)
            _write_site(profile, folder / stems[profile.site], size, random)
    return [f"{profile.display_name} keeps its profile at home." for profile in profiles if profile.withheld]


def _write_site(profile: Profile, folder: Path, size: int, random: np.random.Generator) -> None:
    folder.mkdir()
    ids = pl.Series(_PATIENT, [f"{folder.name}-{number:07}" for number in range(size)])
    columns = [ids, *(_column(column, size, random) for column in profile.columns)]
    columns += [pl.Series(name, random.normal(8, 1, size).round(2)) for name in profile.further_columns]
    pl.DataFrame(columns).write_csv(folder / "data.csv")

    catalog: dict[str, Any] = {
        "display_name": f"{profile.display_name} (invented)",
        "patient": _PATIENT,
        "columns": _described(profile.columns),
        "tables": {},
    }
    stems = file_stems(f"table_{table.name}" for table in profile.tables)
    for table, stem in zip(profile.tables, stems.values(), strict=True):
        records, entry = _long_table(table, ids, random)
        records.write_csv(folder / f"{stem}.csv")
        catalog["tables"][table.name] = entry | {"file": f"{stem}.csv", "patient": _PATIENT}
    write_json(folder / "catalog.json", catalog)


def _described(columns: Sequence[ColumnProfile]) -> dict[str, dict[str, Any]]:
    entries = {}
    for column in columns:
        entry = {
            "description": column.description,
            "unit": column.unit,
            "values": column.meanings,
            "identifier": column.kind == "identifier",
        }
        entries[column.name] = {key: value for key, value in entry.items() if value}
    return entries


def _long_table(
    table: LongTableProfile, ids: pl.Series, random: np.random.Generator
) -> tuple[pl.DataFrame, dict[str, Any]]:
    size = max(_RECORDS_PER_PERSON * len(ids), _PEOPLE_PER_CODE * len(table.codes))
    columns = {column.name: _column(column, size, random) for column in table.columns}
    entry = {
        "description": table.description,
        "kind": table.kind,
        "code_system": table.code_system,
        "code": table.code_column,
        "date": table.date_column,
        "end": table.end_column,
        "until": str(_FIRST_DATE + _DAYS) if table.end_column else None,
        "value": table.value_column,
        "columns": _described(table.columns),
    }
    if table.code_column and table.codes:
        codes = pl.Series(table.code_column, random.choice(list(table.codes), size))
        columns[table.code_column] = codes
        for role, by_code in (("code_name", table.codes), ("unit", table.units)):
            if any(by_code.values()):
                entry[role] = f"invented_{role}"
                columns[f"invented_{role}"] = codes.replace_strict(by_code, default=None)
    return pl.DataFrame({_PATIENT: ids.gather(random.integers(len(ids), size=size)), **columns}), entry


def _column(column: ColumnProfile, size: int, random: np.random.Generator) -> pl.Series:
    values: Any
    if column.kind == "empty":
        return pl.Series(column.name, [None] * size, pl.String)
    if column.codes:
        values = random.choice(column.codes, size)
    elif column.kind == "number":
        values = _numbers(column.quartiles or (25, 50, 75), size, random)
    elif column.kind == "date":
        values = _FIRST_DATE + random.integers(_DAYS, size=size)
    else:
        values = [f"invented {number}" for number in range(size)]
    is_blank = random.random(size) >= _SHARE_FILLED[column.filled]
    return pl.Series(column.name, values).scatter(np.flatnonzero(is_blank), None)


def _numbers(quartiles: tuple[float, float, float], size: int, random: np.random.Generator) -> np.ndarray:
    """With these quartiles. They stay positive if the quartiles are, as times and laboratory values must."""
    is_positive = quartiles[0] > 0
    low, middle, high = np.log(quartiles) if is_positive else quartiles
    steps = random.normal(size=size) / _QUARTILE
    values = middle + steps * np.where(steps < 0, middle - low, high - middle)
    if is_positive:
        values = np.exp(values)
    elif low == 0:
        values = values.clip(0)
    scale = max(map(abs, quartiles)) or 1
    return np.asarray(values.round(max(1, 3 - int(np.log10(scale)))))
