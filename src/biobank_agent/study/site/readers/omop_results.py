"""OMOP's tables of results, which keep a unit, a bound and a time of day in columns of their own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from biobank_agent.study.site.readers.source import Batch, Heading, Source
from biobank_agent.study.site.readers.spelling import without_point_zero

_ABOUT_A_RESULT = ("value_as_number", "operator_concept_id", "unit_concept_id", "unit_source_value")
_DATES = ("measurement_date", "observation_date")
_DATE_LENGTH = len("2020-01-31")
_SIGNS = {"": "", "0": "", "4172703": "", "4171756": "<", "4171754": "<=", "4171755": ">=", "4172704": ">"}


def as_code(cells: pl.Expr) -> pl.Expr:
    """As R, pandas and SQL clients write an id that may be missing."""
    return without_point_zero(cells.cast(pl.String).fill_null("").replace(["NA", "NULL", "NaN", "\\N"], ""))


def as_results(source: Source, units: Callable[[], Mapping[str, str]]) -> Source:
    """The table gains the column `unit`, and a result with an operator is written as in other tables: "<5".

    A date gains its time of day, which tells the last result of a day from the first.
    """
    stored = [heading.name.lower() for heading in source.headings]
    known = {name: stored.index(name) for name in _ABOUT_A_RESULT if name in stored}
    added = ["unit"] if "value_as_number" in known else ["unit", "value_as_number"]  # the CDM requires none of them

    times = {stored.index(date): stored.index(f"{date}time") for date in _DATES if {date, f"{date}time"} <= set(stored)}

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
            case _ if at in times:
                date, time = pl.col(str(at)).cast(pl.String), pl.col(str(times[at])).cast(pl.String)
                is_that_day = time.str.head(_DATE_LENGTH) == date.str.head(_DATE_LENGTH)  # the CDM trusts the date
                return pl.when(is_that_day).then(time).otherwise(date)
            case _:
                return pl.col(str(at))

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        asked = [at for at in positions if at < len(stored)]
        read = sorted({*known.values(), *asked, *(times[at] for at in asked if at in times)})
        for batch in source.batches(read, panel):
            batch.columns.columns = list(map(str, read))
            yield Batch(batch.columns.select(column(at).alias(str(at)) for at in positions), batch.panel)

    sample = [[*row, *[""] * len(added)] for row in source.sample]
    return replace(source, headings=[*source.headings, *map(Heading, added)], sample=sample, batches=batches)
