"""SPSS, Stata and SAS files, with their labels. Their own missing codes are read as missing."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from biobank_agent.core.errors import require_extra
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.single_precision import without_widening
from biobank_agent.study.site.readers.source import (
    Heading,
    Source,
    as_text,
    check_size,
    library_reading,
    sample_size,
    typed_source,
)

FORMATS = {
    ".sav": ("An SPSS", "read_sav"),
    ".zsav": ("An SPSS", "read_sav"),
    ".dta": ("A Stata", "read_dta"),
    ".sas7bdat": ("A SAS", "read_sas7bdat"),
    ".xpt": ("A SAS transport", "read_xport"),
}


def open_stats_file(file: Path, entry: TableEntry) -> Source:
    require_extra("pyreadstat", "stats-files", f"Reading {file}")
    import pyreadstat

    kind, function = FORMATS[file.suffix.lower()]
    call = partial(getattr(pyreadstat, function), file, output_format="polars", encoding=entry.encoding)
    failure = (
        f"{file} cannot be read as {kind[0].lower()}{kind[1:]} file. Export it again or, if its text is in an unusual "
        'encoding, write "encoding" in catalog.json.'
    )

    @lru_cache(maxsize=1)  # these formats cannot skip to a row, so the columns are read once and sliced
    def whole(*positions: int) -> pl.DataFrame:
        frame: pl.DataFrame = call(usecols=[names[position] for position in positions])[0]
        return pl.DataFrame([without_widening(column) for column in frame])

    def read(start: int, rows: int, positions: list[int]) -> pl.DataFrame:
        return whole(*positions).slice(start, rows)

    with library_reading(failure):
        about = call(metadataonly=True)[1]
        names: list[str] = about.column_names
        check_size(str(file), about.number_rows or 0, len(names))
        labels = _sas_labels(file, about, entry) if function == "read_sas7bdat" else about.variable_value_labels
        headings = [
            Heading(
                name,
                description=about.column_names_to_labels.get(name) or None,
                meanings={as_text(code): label for code, label in labels.get(name, {}).items()},
                labels_may_be_values=True,
            )
            for name in names
        ]
        rows, head = about.number_rows or whole(0).height, call(row_limit=sample_size(len(names)))[0]
        note = f"{kind} file, with its labels and missing codes."
        return typed_source(str(file), headings, rows, head, read, note, failure)


def _sas_labels(file: Path, about: Any, entry: TableEntry) -> dict[str, dict[object, str]]:
    """SAS keeps them in files of their own."""
    import pyreadstat

    formats: dict[str, dict[object, str]] = {}
    for path in sorted(path for path in file.parent.iterdir() if path.suffix.lower() == ".sas7bcat"):
        with library_reading(f"{path} cannot be read as a SAS catalog. Export it again, or take it away."):
            formats |= pyreadstat.read_sas7bcat(path, output_format="polars", encoding=entry.encoding)[1].value_labels
    return {name: formats.get(format_name, {}) for name, format_name in about.variable_to_label.items()}
