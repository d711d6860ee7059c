"""gnomAD's gene constraint: how much rarer than chance a gene's damaging variants are in the population."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import Build
from biobank_agent.genome.delimited import pick_columns, read_table
from biobank_agent.genome.folders import write_frame
from biobank_agent.genome.references.names import GeneNames
from biobank_agent.genome.references.store import Converted

_TABLE = "constraint.parquet"
# The names in gnomAD 2, then in gnomAD 4.
_COLUMNS = {"gene": ("gene",), "pli": ("pli", "lof_pli"), "loeuf": ("oe_lof_upper", "lof_oe_ci_upper", "loeuf")}
_OPTIONAL = {
    "ensembl": ("gene_id",),
    "missense_z": ("mis_z", "mis_z_score"),
    "canonical": ("canonical",),
    "coding_bases": ("cds_length",),
}


class Constraint(NamedTuple):
    """A `pli` near 1 or a low `loeuf` means that losing one copy is not tolerated."""

    pli: float | None = None
    loeuf: float | None = None
    missense_z: float | None = None
    coding_bases: float | None = None


def convert_constraint(path: Path, folder: Path, build: Build | None) -> Converted:
    expected = "gnomAD's table of gene constraint, with gene, pLI and oe_lof_upper"
    table = pick_columns(read_table(path, _COLUMNS["pli"], expected)[1], _COLUMNS, _OPTIONAL)
    if table is None:
        raise UserError(f"{path} is not {expected}.")
    table = table.filter(pl.col("canonical").str.to_lowercase().ne_missing("false"), pl.col("gene").is_not_null())
    texts = pl.col(Constraint._fields).replace(["NA", "NaN", "nan"], [None] * 3)
    numbers = table.with_columns(texts.cast(pl.Float64, strict=False))
    for name in Constraint._fields:
        if (faulty := table.filter(table.select(texts)[name].is_not_null() & numbers[name].is_null())).height:
            raise UserError(f"{path}: '{faulty[name][0]}' of {faulty['gene'][0]} is not a number such as 0.95.")
    if numbers.is_empty():
        raise UserError(f"{path} lists no genes.")
    write_frame(folder / _TABLE, numbers.select("gene", "ensembl", *Constraint._fields))
    return Converted(records=numbers.height)


@lru_cache(maxsize=2)
def read_constraint(folder: Path, names: GeneNames) -> dict[str, Constraint]:
    """By current symbol."""
    found: dict[str, Constraint] = {}
    for gene, ensembl, *values in pl.read_parquet(folder / _TABLE, glob=False).rows():
        found.setdefault(names.current(gene, ensembl), Constraint(*values))
    return found
