"""One site's data, for the length of one study."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Categories, Column, Mask
from biobank_agent.core.errors import UserError
from biobank_agent.study.fields import Adapter, Field
from biobank_agent.study.profile import ColumnProfile, FieldCheck, Profile, rounded_count
from biobank_agent.study.rows import Rows


@dataclass(frozen=True)
class Harmonised:
    rows: Rows
    patients: pl.Series | None
    invalid: dict[str, Mask]


def _key(code: object) -> str:
    return "".join(str(code).casefold().split()).removesuffix(".0")


class SiteData:
    def __init__(self, folder: Path, exposed: Collection[str] | None, opted_out: Collection[str]) -> None:
        path = next(folder.glob("data.*"), None)
        if path is None:
            raise UserError(f"{folder} holds no table. Save it there as data.csv.")
        catalog = json.loads((folder / "catalog.json").read_bytes()) if (folder / "catalog.json").exists() else {}
        self._name, self._notes = folder.name, catalog.get("columns", {})
        self.display_name: str = catalog.get("display_name", folder.name)
        separator = "," if path.suffix == ".csv" else "\t"
        frame = pl.read_csv(path, separator=separator, infer_schema=False, null_values=["NA", ""]).rename(str.strip)
        self.column_names: list[str] = frame.columns
        self._frame = frame[[name for name in frame.columns if name and (exposed is None or name in exposed)]]

    def _text(self, name: str, missing: Sequence[object] = ()) -> pl.Series:
        text = self._frame[name]
        absent = {_key(code) for code in (*missing, *self._notes.get(name, {}).get("missing", []))}
        gone = [code for code in text.unique() if code and (_key(code) in absent or code.startswith("["))]
        return text.set(text.is_in(gone).fill_null(False), None) if gone else text

    def profile(self, min_cell: int, words: Sequence[str] = ()) -> Profile:
        columns = []
        for name in self._frame.columns:
            text, note = self._text(name).drop_nulls(), self._notes.get(name, {})
            counts, numbers = text.value_counts(name="#").rows(), text.cast(pl.Float64, strict=False).drop_nulls()
            codes = sorted(code.removesuffix(".0") for code, count in counts if count >= min_cell and len(counts) < 30)
            numeric = len(numbers) > 0.9 * len(text)
            quartiles = [float(f"{q:.2g}") for q in np.percentile(numbers, [25, 50, 75])] if numeric else [0, 0, 0]
            columns.append(
                ColumnProfile(
                    name=name,
                    kind="empty" if len(text) < min_cell else "number" if numeric else "category" if codes else "text",
                    description=note.get("description"),
                    unit=note.get("unit"),
                    meanings=note.get("values", {}),
                    codes=codes,
                    quartiles=(quartiles[0], quartiles[1], quartiles[2]) if numeric and len(text) > 50 else None,
                )
            )
        rows = rounded_count(self._frame.height, min_cell)
        return Profile(site=self._name, display_name=self.display_name, rows=rows, columns=columns)

    def verify(
        self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter], min_cell: int
    ) -> dict[str, FieldCheck]:
        checks = {}
        for name, adapter in adapters.items():
            problems = [f"There is no column '{c}'." for c in adapter.columns if c not in self._frame.columns]
            if problems:
                checks[name] = FieldCheck(status="problem", problems=problems)
                continue
            filled = sum(self._text(column, adapter.missing).count() for column in adapter.columns)
            checks[name] = FieldCheck(status="ok" if filled >= min_cell else "not_collected")
        return checks

    def harmonise(self, fields: Mapping[str, Field], adapters: Mapping[str, Adapter]) -> Harmonised:
        columns: dict[str, Column] = {}
        invalid = {}
        for name, adapter in adapters.items():
            field = fields[name]
            text = pl.select(pl.coalesce(self._text(c, adapter.missing) for c in adapter.columns)).to_series()
            if field.type == "number":
                numbers = text.cast(pl.Float64, strict=False)
                columns[name] = (numbers * adapter.multiplier + adapter.offset).round_sig_figs(13).to_numpy()
                invalid[name] = (text.is_not_null() & numbers.is_null()).to_numpy()
                continue
            values = adapter.values or {level: level for level in field.levels}
            places = {_key(code): field.levels.index(level) if level else -1 for code, level in values.items()}
            found = {code: places.get(_key(code), -2) for code in text.drop_nulls().unique()}
            codes = text.replace_strict(found, default=-1, return_dtype=pl.Int16).to_numpy()
            columns[name], invalid[name] = Categories(np.maximum(codes, -1), field.levels), codes == -2
        return Harmonised(Rows(self._frame.height, columns), None, invalid)


def open_site(folder: Path, *, exposed: Collection[str] | None = None, opted_out: Collection[str] = ()) -> SiteData:
    return SiteData(folder, exposed, opted_out)
