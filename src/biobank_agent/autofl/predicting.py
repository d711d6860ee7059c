"""`predict`: a model's card applied to a CSV file of people."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from biobank_agent.autofl.model_card import MODEL_FILE, Card, Term
from biobank_agent.autofl.workspace import as_cell
from biobank_agent.core.documents import read_document
from biobank_agent.core.errors import UserError

MAX_BYTES = 256 * 2**20
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")


def open_card(path: Path) -> Card:
    if path.suffix != ".json":
        path = (path if path.is_dir() else path.parent) / MODEL_FILE
    if not path.exists():
        raise UserError(f"{path} does not exist. `autofl init` or `autofl run` writes it, for a job from `scaffold`.")
    return read_document(path, Card)


def predict(
    card: Card, data: Path, times: Sequence[float], site: str | None, keep: Sequence[str]
) -> list[dict[str, Any]]:
    hazards = {f"risk_by_{time:g}": _baseline_hazard(card, time, site) for time in times}
    columns: dict[str, list[Term]] = {}
    for term in card.terms:
        columns.setdefault(term.column, []).append(term)
    found = []
    for number, (line, row) in enumerate(_read(data, [*columns, *keep]), 1):
        linear, missing = card.intercept, []
        for column, terms in columns.items():
            try:
                share = _share(row[column], terms)
            except ValueError as fault:
                raise UserError(f"{data}, line {line}: {column} is '{row[column][:40]}', and {fault}.") from None
            linear += share or 0
            if share is None:
                missing.append(column)
        result = {"row": number, **{column: row[column] for column in keep}, **_on_outcome_scale(card, linear, hazards)}
        found.append(result | {"missing": "; ".join(missing)})
    return found


def as_csv(rows: list[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(as_cell, rows[0]))
    for row in rows:
        writer.writerow(as_cell(it) if isinstance(it, str) else it for it in row.values())
    return text.getvalue()


def _share(value: str, terms: list[Term]) -> float | None:
    """One column's part of the linear predictor. None if the value is missing."""
    for term in terms:
        if term.level is not None and _plain(term.level) == _plain(value):
            return term.coefficient - sum(each.coefficient * each.centre for each in terms)
    if value.casefold() in _MISSING:
        return None
    if terms[0].level is not None:
        raise ValueError(f"the model knows only {', '.join(str(term.level) for term in terms)}")
    if not _NUMBER.fullmatch(value):
        raise ValueError("the model needs a number, written as in 1234.5")
    return terms[0].coefficient * (float(value) - terms[0].centre)


def _on_outcome_scale(card: Card, linear: float, hazards: dict[str, float]) -> dict[str, float]:
    if card.kind == "number":
        found = {"predicted": linear}
    elif card.kind == "event":
        found = {"linear_predictor": linear, "probability": 0.5 + 0.5 * math.tanh(linear / 2)}
    else:
        relative = math.exp(min(linear, 700))
        found = {"linear_predictor": linear, "relative_hazard": relative}
        found |= {name: -math.expm1(-hazard * relative) for name, hazard in hazards.items()}
    return {name: float(f"{value:.8g}") for name, value in found.items()}


def _baseline_hazard(card: Card, time: float, site: str | None) -> float:
    """Cumulative, and along a straight line between the times that the site gave."""
    if not card.baseline_hazard:
        raise UserError("--at needs a survival model with a baseline hazard, and this one has none.")
    if site and site not in card.baseline_hazard:
        raise UserError(f"The model has no baseline hazard for {site}. It has: {', '.join(card.baseline_hazard)}.")
    sites, hazards = [site] if site else list(card.baseline_hazard), []
    for name in sites:
        times, values = zip((0, 0), *card.baseline_hazard[name], strict=True)
        if not 0 <= time <= times[-1]:
            raise UserError(
                f"The baseline hazard of {name} runs from 0 to {times[-1]:g}, so it gives no risk at {time:g}."
            )
        hazards.append(np.interp(time, times, values))
    return float(np.average(hazards, weights=[card.site_sizes.get(name, 1) for name in sites]))


def _read(path: Path, wanted: list[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row's line, and its text in the wanted columns. The header is the first line that has them all."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is not a file of up to {MAX_BYTES // 2**20} MB.")
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise UserError(f"{path} is not text. Save it as CSV.")
    lacking = wanted
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(str(decoded), newline=""), delimiter=delimiter, skipinitialspace=True)
            for _, header in zip(range(20), reader, strict=False):
                absent = [name for name in wanted if _plain(name) not in map(_plain, header)]
                if not absent:
                    return _rows(path, reader, header, wanted)
                lacking = min(lacking, absent, key=len)
    except csv.Error as error:
        raise UserError(f"{path} cannot be read as CSV: {error}.") from None
    raise UserError(f"{path} has no column named {', '.join(lacking)}.")


def _rows(path: Path, reader: Any, header: list[str], wanted: list[str]) -> list[tuple[int, dict[str, str]]]:
    names = [_plain(name) for name in header]
    if twice := [name for name in wanted if names.count(_plain(name)) > 1]:
        raise UserError(f"{path} has two columns named {twice[0]}.")
    places, rows = {name: names.index(_plain(name)) for name in wanted}, []
    for cells in (cells for cells in reader if any(map(str.strip, cells))):
        if len(cells) <= max(places.values()) or any(cells[len(header) :]):
            raise UserError(f"{path}, line {reader.line_num}: {len(cells)} values, and the header has {len(header)}.")
        rows.append((reader.line_num, {name: cells[place].strip() for name, place in places.items()}))
    if not rows:
        raise UserError(f"{path} has no rows.")
    return rows


def _plain(text: str) -> str:
    """Names and levels match whatever their case, spacing or trailing .0."""
    return "_".join(text.casefold().split()).removesuffix(".0")
