"""Parquet files."""

from pathlib import Path

import polars as pl

from biobank_agent.study.site.readers.source import Heading, Source, library_reading, sample_size, typed_source


def open_parquet(file: Path) -> Source:
    def read(start: int, rows: int, positions: list[int]) -> pl.DataFrame:
        return table.select(pl.nth(positions)).slice(start, rows).collect()

    with library_reading(failure := f"{file} cannot be read as Parquet. Export it again."):
        table = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        headings = [Heading(name) for name in table.collect_schema()]
        rows, head = table.select(pl.len()).collect().item(), table.head(sample_size(len(headings))).collect()
        return typed_source(str(file), headings, rows, head, read, "A Parquet file.", failure)
