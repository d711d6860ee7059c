"""OMOP's tables of results, whose units and bounds are kept as concept ids beside the value."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from biobank_agent.study.site.readers.source import Batch, Heading, Source
from biobank_agent.study.site.readers.spelling import without_point_zero

_ABOUT_A_RESULT = ("value_as_number", "operator_concept_id", "unit_concept_id", "unit_source_value")
_SIGNS = {"": "", "0": "", "4172703": "", "4171756": "<", "4171754": "<=", "4171755": ">=", "4172704": ">"}


def as_code(cells: pl.Expr) -> pl.Expr:
    """As R, pandas and SQL clients write an id that may be missing."""
    return without_point_zero(cells.cast(pl.String).fill_null("").replace(["NA", "NULL", "NaN", "\\N"], ""))


def with_units(source: Source, units: Callable[[], Mapping[str, str]]) -> Source:
    """The table gains the column `unit`, and a result with an operator is written as in other tables: "<5"."""
    stored = [heading.name.lower() for heading in source.headings]
    known = {name: stored.index(name) for name in _ABOUT_A_RESULT if name in stored}
    added = ["unit"] if "value_as_number" in known else ["unit", "value_as_number"]  # the CDM requires none of them

    def cells(name: str) -> pl.Expr:
        return pl.col(str(known[name])) if name in known else pl.repeat("", pl.len())

    def column(at: int) -> pl.Expr:
        match [*stored, *added][at]:
            case "unit":
                concept = as_code(cells("unit_concept_id")).replace("0", "")
                written = as_code(cells("unit_source_value"))
                unnamed = pl.when((written == "") & (concept != "")).then("concept " + concept).otherwise(written)
                return concept.replace_strict(units(), default=unnamed, return_dtype=pl.String)
            case "value_as_number":
                sign = as_code(cells("operator_concept_id")).replace_strict(_SIGNS, default="an unknown operator ")
                return sign + cells("value_as_number").cast(pl.String)
            case _:
                return pl.col(str(at))

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        read = sorted({*known.values(), *(at for at in positions if at < len(stored))})
        for batch in source.batches(read, panel):
            batch.columns.columns = list(map(str, read))
            yield Batch(batch.columns.select(column(at).alias(str(at)) for at in positions), batch.panel)

    sample = [[*row, *[""] * len(added)] for row in source.sample]
    return replace(source, headings=[*source.headings, *map(Heading, added)], sample=sample, batches=batches)
