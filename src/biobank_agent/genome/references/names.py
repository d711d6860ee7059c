"""One symbol for each gene, whatever a reference or a file calls it.

Genes get renamed: GBA is now GBA1. A gene's *current* symbol is the HPO release's, or else HGNC's. It is
found by Ensembl or NCBI id where there is one, and by HGNC's history of symbols where there is not.
"""

from functools import cached_property, lru_cache
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import Build
from biobank_agent.genome.delimited import pick_columns, read_table, whole_number
from biobank_agent.genome.folders import write_frame
from biobank_agent.genome.references.genes import read_spans
from biobank_agent.genome.references.hpo import open_hpo
from biobank_agent.genome.references.store import Converted, Sources

_TABLE = "hgnc.parquet"
_COLUMNS = {"gene": ("symbol", "approved_symbol"), "previous": ("prev_symbol", "previous_symbols")}
_IDS = {"entrez": ("entrez_id", "ncbi_gene_id"), "ensembl": ("ensembl_gene_id",)}


def convert_hgnc(path: Path, folder: Path, build: Build | None) -> Converted:
    expected = "HGNC's table of genes, with symbol and prev_symbol"
    table = pick_columns(read_table(path, _COLUMNS["previous"], expected)[1], _COLUMNS, _IDS)
    if table is None or table.is_empty():
        raise UserError(f"{path} is not {expected}.")
    table = table.drop_nulls("gene").with_columns(
        pl.col("previous").str.to_uppercase().str.extract_all("[^|, ]+"),
        whole_number(pl.col("entrez")).cast(pl.String),
    )
    write_frame(folder / _TABLE, table)
    return Converted(records=table.height)


class GeneNames:
    def __init__(self, hgnc: Path | None, genes: Path | None, hpo: Path | None) -> None:
        self._hgnc_folder, self._genes_folder, self._hpo_folder = hgnc, genes, hpo
        self.current = lru_cache(maxsize=None)(self._current)

    def _current(self, symbol: str, ensembl: str | None = None, entrez: str | None = None) -> str:
        key = symbol.upper()
        for name in (ensembl, key, f"NCBI:{entrez}", f"was:{key}"):
            if name and (approved := self._hgnc.get(name)):
                return approved
        if key in self._hpo_symbols:
            return self._hpo_symbols[key]
        return self._hpo_ids.get(entrez or "") or self._renamed.get(ensembl or key) or self._renamed.get(key, symbol)

    @property
    def joins_by_id(self) -> bool:
        """Whether the gene reference and HPO share ids, which finds renamed genes without HGNC's table."""
        if self._genes_folder is None or self._hpo_folder is None:
            return False
        return bool(open_hpo(self._hpo_folder).gene_ids and read_spans(self._genes_folder)["entrez"].count())

    @cached_property
    def _hpo_symbols(self) -> dict[str, str]:
        symbols = open_hpo(self._hpo_folder).diseases["gene"].unique().to_list() if self._hpo_folder else []
        return {symbol.upper(): symbol for symbol in symbols}

    @cached_property
    def _hpo_ids(self) -> dict[str, str]:
        """By NCBI id. Gene tables give a neighbour's id to some read-throughs, so not genes that they also name."""
        ids = open_hpo(self._hpo_folder).gene_ids if self._hpo_folder else {}
        named = set(read_spans(self._genes_folder)["gene"]) if self._genes_folder and ids else set()
        return {entrez: symbol for entrez, symbol in ids.items() if symbol not in named}

    @cached_property
    def _renamed(self) -> dict[str, str]:
        """By the gene reference's Ensembl ids and symbols."""
        found: dict[str, str] = {}
        if self._genes_folder and self._hpo_ids:
            spans = read_spans(self._genes_folder).filter(pl.col("entrez").is_in(list(self._hpo_ids)))
            for key, ensembl, entrez in spans.select("key", "ensembl", "entrez").rows():
                found |= dict.fromkeys(filter(None, (key, ensembl)), self._hpo_ids[entrez])
        return found

    @cached_property
    def _hgnc(self) -> dict[str, str]:
        """By Ensembl id, SYMBOL, NCBI:id and was:SYMBOL. An earlier symbol that two genes had names neither."""
        if self._hgnc_folder is None:
            return {}
        table = pl.read_parquet(self._hgnc_folder / _TABLE, glob=False)
        in_hpo = open_hpo(self._hpo_folder).gene_ids if self._hpo_folder else {}
        spelt = pl.col("entrez").replace_strict(in_hpo, default=None, return_dtype=pl.String)
        table = table.with_columns(current=pl.coalesce(spelt, "gene"))
        earlier = table.explode("previous").unique("previous", keep="none")
        names = pl.concat(
            [
                table.select("current", name="ensembl"),
                table.select("current", name=pl.col("gene").str.to_uppercase()),
                table.select("current", name="NCBI:" + pl.col("entrez")),
                earlier.select("current", name="was:" + pl.col("previous")),
            ]
        ).drop_nulls()
        return dict(zip(names["name"].to_list(), names["current"].to_list(), strict=True))


def gene_names(sources: Sources) -> GeneNames:
    return _open(sources.folder("hgnc"), sources.folder("genes"), sources.folder("hpo"))


_open = lru_cache(maxsize=2)(GeneNames)
