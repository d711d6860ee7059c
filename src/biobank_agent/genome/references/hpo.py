"""The Human Phenotype Ontology: its terms, and how often each is seen in each gene's diseases."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import Build
from biobank_agent.genome.delimited import read_table, whole_number
from biobank_agent.genome.folders import write_frame
from biobank_agent.genome.references.store import Converted
from biobank_agent.genome.source import read_bytes

PHENOTYPE_ROOT = "HP:0000118"
FILES = ("hp.obo", "genes_to_phenotype.txt", "phenotype.hpoa")
_FREQUENCIES = {"HP:0040280": 1.0, "HP:0040281": 0.9, "HP:0040282": 0.55, "HP:0040283": 0.17, "HP:0040284": 0.025}
_UNSTATED_FREQUENCY = 0.5
_NEIGHBOURS = 80
_INHERITANCE = {
    "HP:0000006": "autosomal dominant",
    "HP:0000007": "autosomal recessive",
    "HP:0001417": "X-linked",
    "HP:0001419": "X-linked recessive",
    "HP:0001423": "X-linked dominant",
    "HP:0001427": "mitochondrial",
    "HP:0001450": "Y-linked",
    "HP:0032113": "semidominant",
}
_TEXTS = pl.List(pl.String)


def hpo_files(path: Path) -> list[Path]:
    found = [next((file for file in (path / name, path / f"{name}.gz") if file.is_file()), None) for name in FILES]
    if not found[0] or not found[1]:
        raise UserError(f"{path} must be a folder with {', '.join(FILES)} from one HPO release, gzipped or not.")
    return [file for file in found if file]


def convert_hpo(path: Path, folder: Path, build: Build | None) -> Converted:
    ontology, genes, *diseases = hpo_files(path)
    text = read_bytes(ontology).decode(errors="replace")
    terms = _read_terms(text)
    if PHENOTYPE_ROOT not in terms["id"]:
        raise UserError(f"{ontology} is not the Human Phenotype Ontology.")
    links = _columns(genes, {"gene_symbol": "gene", "hpo_id": "term", "frequency": "stated", "disease_id": "disease"})
    links = links.filter(pl.col("gene") != "-", pl.col("disease").is_not_null())
    seen, examined = (
        pl.col("stated").str.extract(pattern).cast(pl.Float64) for pattern in ("^([0-9]+)/", "^[0-9]+/([0-9]+)$")
    )
    frequency = pl.coalesce(
        pl.when(seen > 0).then((seen + 0.5) / (examined + 1)).when(seen == 0).then(0.0),
        pl.col("stated").str.extract("^([0-9.]+)%").cast(pl.Float64, strict=False) / 100,
        pl.when(pl.col("stated") == "HP:0040285").then(0.0),
        pl.col("stated").replace_strict(_FREQUENCIES, default=_UNSTATED_FREQUENCY),
    )
    lineage = terms.filter(pl.col("ancestors").list.contains(PHENOTYPE_ROOT)).select("ancestors", term="id")
    links = links.with_columns(number=pl.col("disease").rank("dense") - 1)
    features = (
        links.select("number", "term", frequency=frequency.clip(0, 1))
        .filter(pl.col("frequency") > 0)
        .unique()
        .join(lineage, on="term")
        .explode("ancestors")
        .group_by("number", term="ancestors")
        # The fourth root keeps a rare feature as evidence: frequencies come from few, selected patients.
        .agg(weight=(pl.col("frequency").max() ** 0.25).cast(pl.Float32))
        .sort("term", "number")
    )
    if features.is_empty():
        raise UserError(f"{genes} links no gene to a term of {ontology}.")
    write_frame(folder / "features.parquet", features)
    np.savez(folder / "neighbours.npz", *_neighbours(features, links["number"].n_unique()))
    modes = pl.col("term").replace_strict(_INHERITANCE, default=None, return_dtype=pl.String)
    table = links.group_by("gene", "disease", "number").agg(inheritance=modes.drop_nulls().unique().sort())
    names = pl.DataFrame(schema={"disease": pl.String, "name": pl.String})
    for file in diseases:
        names = _columns(file, {"database_id": "disease", "disease_name": "name"}).drop("entrez")
        names = names.unique("disease", keep="first")
    write_frame(folder / "diseases.parquet", table.join(names, on="disease", how="left").sort("gene", "disease"))
    write_frame(folder / "terms.parquet", terms)
    write_frame(folder / "genes.parquet", links.select("entrez", "gene").drop_nulls().unique().sort("entrez"))
    version = re.search(r"^data-version: (?:hp/releases/)?(.+)$", text, re.MULTILINE)
    return Converted(version=version[1] if version else None, records=terms.height)


def _neighbours(features: pl.DataFrame, count: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Each disease's most similar others, by the cosine of their features weighted for rarity, and their shares."""
    from scipy.sparse import csr_array

    value = pl.col("weight") * (count / pl.len().over("term")).log()
    unit = value / ((value**2).sum().over("number") + 1e-9).sqrt()
    cells = features.select(unit.cast(pl.Float32), "number", pl.col("term").rank("dense") - 1)
    values, rows, columns = (column.to_numpy() for column in cells)
    vectors = csr_array((values, (rows, columns)), shape=(count, columns.max() + 1))
    across, keep, nearest, shares = vectors.T.tocsr(), min(_NEIGHBOURS, count), [], []
    for start in range(0, count, 1000):
        cosines = (vectors[start : start + 1000] @ across).toarray()
        np.fill_diagonal(cosines[:, start:], 0)
        nearest.append(np.argpartition(cosines, -keep)[:, -keep:].astype(np.int32))
        closest = np.take_along_axis(cosines, nearest[-1], 1)
        shares.append(closest / (closest.sum(1, keepdims=True) + 1e-9))
    return np.vstack(nearest), np.vstack(shares)


def _columns(path: Path, names: dict[str, str]) -> pl.DataFrame:
    """Under our names for them, and `entrez` where the table has NCBI's gene ids."""
    expected = f"a table with the columns {', '.join(names)}"
    _, table = read_table(path, names, expected)
    if names.keys() - table.columns:
        raise UserError(f"{path} is not {expected}.")
    entrez = whole_number(pl.col("ncbi_gene_id")) if "ncbi_gene_id" in table.columns else pl.lit(None)
    return table.select(*names, entrez=entrez.cast(pl.String)).rename(names)


def _read_terms(text: str) -> pl.DataFrame:
    stanzas: dict[str, dict[str, list[str]]] = {}
    for stanza in text.split("[Term]\n")[1:]:
        tags: dict[str, list[str]] = defaultdict(list)
        for tag, value in re.findall(r"^(\w+): (.*)$", stanza.partition("\n\n")[0], re.MULTILINE):
            tags[tag].append(value)
        if tags["id"] and tags["name"]:
            stanzas[tags["id"][0]] = tags
    rows = []
    for term, tags in stanzas.items():
        ancestors = [term]
        for each in ancestors:
            parents = (parent[:10] for parent in stanzas.get(each, {}).get("is_a", []))
            ancestors.extend(parent for parent in parents if parent not in ancestors)
        synonyms = [re.findall(r'^"(.*)" ([A-Z]+)', synonym) for synonym in tags["synonym"]]
        exact = [words for found in synonyms for words, scope in found if scope == "EXACT"]
        loose = [words for found in synonyms for words, scope in found if scope != "EXACT"]
        loose += _abbreviations(tags["def"] + tags["comment"], [tags["name"][0], *exact, *loose])
        other_ids = (tags["alt_id"], tags["replaced_by"], tags["consider"])
        rows.append((term, tags["name"][0], bool(tags["is_obsolete"]), ancestors, exact, loose, *other_ids))
    lists = dict.fromkeys(("ancestors", "exact", "loose", "alt_ids", "replaced_by", "consider"), _TEXTS)
    return pl.DataFrame(rows, {"id": pl.String, "name": pl.String, "obsolete": pl.Boolean, **lists}, orient="row")


def _abbreviations(prose: list[str], wordings: list[str]) -> list[str]:
    """Those that a term's notes give for one of its own wordings, as in "... thrombocytopenic purpura (ITP)"."""
    found = []
    for text in prose:
        for short in re.finditer(r" \(([A-Z]{3,6})\)", text):
            before = text[: short.start()].lower()
            if any(
                before.endswith(wording.lower()) and wording[0].upper() == short[1][0]
                for wording in wordings
                if wording
            ):
                found.append(short[1])
    return found


class Hpo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def terms(self) -> pl.DataFrame:
        return pl.read_parquet(self._folder / "terms.parquet", glob=False)

    @cached_property
    def names(self) -> dict[str, str]:
        return dict(self.terms.select("id", "name").rows())

    @cached_property
    def diseases(self) -> pl.DataFrame:
        """gene, disease, its number, inheritance and name."""
        return pl.read_parquet(self._folder / "diseases.parquet", glob=False)

    @cached_property
    def gene_ids(self) -> dict[str, str]:
        """Symbols by NCBI's gene id, which format 1 did not keep."""
        path = self._folder / "genes.parquet"
        return dict(pl.read_parquet(path, glob=False).rows()) if path.exists() else {}

    @cached_property
    def _features(self) -> tuple[dict[str, slice], NDArray[np.uint32], NDArray[np.float32]]:
        table = pl.read_parquet(self._folder / "features.parquet", glob=False)
        runs = table["term"].rle().struct.unnest().select("value", "len", end=pl.col("len").cum_sum())
        places = {term: slice(end - size, end) for term, size, end in runs.rows()}
        return places, table["number"].to_numpy(), table["weight"].to_numpy()

    def diseases_with(self, term: str) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """The numbers of the diseases that have this term or a narrower one, and how typical of each it is."""
        places, numbers, weights = self._features
        place = places.get(term, slice(0))
        return numbers[place], weights[place]

    @cached_property
    def neighbours(self) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        with np.load(self._folder / "neighbours.npz") as stored:
            return stored["arr_0"].astype(np.intp), stored["arr_1"]

    @cached_property
    def breadth(self) -> NDArray[np.float32]:
        """How many features each disease has, relative to the average."""
        _, numbers, weights = self._features
        sizes = np.bincount(numbers, weights, len(self.neighbours[0])) + 20
        return np.asarray(sizes / sizes.mean(), np.float32)

    @cached_property
    def gene_diseases(self) -> dict[str, dict[str, list[str]]]:
        """Each gene's diseases, with their modes of inheritance."""
        found: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for gene, disease, modes in self.diseases.select("gene", "disease", "inheritance").rows():
            found[gene][disease] = modes
        return dict(found)

    def inheritance(self, gene: str, diseases: list[str]) -> list[str]:
        """The modes of those of `diseases` that the gene causes or, failing that, of all its diseases."""
        known = self.gene_diseases.get(gene, {})
        named = {mode for disease in diseases for mode in known.get(disease, [])}
        return sorted(named or {mode for modes in known.values() for mode in modes})


@lru_cache(maxsize=2)
def open_hpo(folder: Path) -> Hpo:
    return Hpo(folder)


def is_recessive(modes: list[str]) -> bool:
    return bool(modes) and all(mode.endswith("recessive") for mode in modes)
