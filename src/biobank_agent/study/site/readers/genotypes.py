"""A site's multi-sample VCF, joined to its people. A missing or doubtful call, or an absent variant, is unknown."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Categories, Column, Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.genome.alleles import REPEAT_WINDOW, Variant, same_indel
from biobank_agent.genome.builds import Build, chromosome
from biobank_agent.genome.genotypes import Dosages, read_dosages
from biobank_agent.genome.scores import orient
from biobank_agent.genome.vcf import VcfReader
from biobank_agent.study.model.fields import MAX_PANEL_MEMBERS, Field, Genotype
from biobank_agent.study.model.profile import FieldCheck, GenotypeProfile, rounded_count
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.readers.catalog import GenotypeEntry
from biobank_agent.study.site.readers.identifiers import loose_ids
from biobank_agent.study.site.readers.people import People

LEAST_CALLED_FOR_A_SCORE = 0.95
_BETWEEN_GENES = 1_000_000
_NO_SITES = pl.DataFrame(schema={"chrom": str, "pos": pl.Int32, "id": str, "ref": str, "alt": str})


class SiteGenotypes:
    """`files` may split the genome, as by chromosome. Each has its own order of samples."""

    def __init__(self, files: Sequence[Path], people: People, entry: GenotypeEntry) -> None:
        self._files, self._people, self._entry = files, people, entry

    @cached_property
    def build(self) -> Build:
        builds = set(map(self._build_of, self._files))
        if len(builds) > 1:
            raise UserError(f"The VCFs in {self._files[0].parent} are on different builds. Keep those of one.")
        return builds.pop()

    @cached_property
    def _samples(self) -> dict[Path, NDArray[np.intp]]:
        return {path: self._columns(VcfReader(path)) for path in self._files}

    def profile(self, min_cell: int, loci: Sequence[str]) -> GenotypeProfile:
        _ = self._samples  # a file that cannot be joined is explained at once
        places = [locus.removeprefix(f"{self.build} ") for locus in loci]
        wanted = [
            pl.col("id").str.split(";").list.contains(place).fill_null(False) for place in places if ":" not in place
        ]
        for chrom, _, span in (place.partition(":") for place in places if ":" in place and " " not in place):
            start, end = map(int, span.split("-"))
            wanted.append((pl.col("chrom") == chromosome(chrom)) & pl.col("pos").is_between(start, end))
        if not wanted:
            return GenotypeProfile(build=self.build)
        calls = self._calls(pl.any_horizontal(wanted) & pl.col("alt").str.contains("^[ACGTN]+$"))
        common = np.minimum(
            (calls.copies > 0).sum(axis=1), ((calls.copies >= 0) & (calls.copies < calls.ploidy)).sum(axis=1)
        )
        # An ID column can hold anything, so only an rsID is passed on.
        rsid = pl.col("id").str.extract(r"\b(rs\d+)\b").fill_null("")
        named = calls.sites.filter(common >= min_cell).select(
            pl.format("{}:{}:{}:{}", "chrom", "pos", "ref", "alt"), rsid
        )
        return GenotypeProfile(build=self.build, variants=dict(named.rows()))

    def check(self, field: Field, min_cell: int) -> FieldCheck:
        """Anyone may ask this before approval, so it never looks at which variants the file holds."""
        self._require_build(field)
        joined = np.any([columns >= 0 for columns in self._samples.values()], axis=0)
        lacking = rounded_count(int((~joined).sum()), min_cell)
        return FieldCheck(status="ok", warnings=[f"About {lacking:,} patients have no sample."] if lacking else [])

    def read(self, fields: Mapping[str, Field]) -> Rows:
        wanted = {name: _variants(field) for name, field in fields.items()}
        places = []
        for name, field in fields.items():
            self._require_build(field)
            for chrom, positions in _runs(wanted[name], _BETWEEN_GENES if field.levels else math.inf):
                span = pl.col("pos").is_between(positions[0] - REPEAT_WINDOW, positions[-1] + REPEAT_WINDOW)
                places.append((pl.col("chrom") == chrom) & (span if field.levels else pl.col("pos").is_in(positions)))
        calls = self._calls(pl.any_horizontal(places))
        held = {Variant(chrom, pos, ref, alt): at for at, (chrom, pos, _, ref, alt) in enumerate(calls.sites.rows())}
        columns: dict[str, Column] = {}
        panels: dict[str, NDArray[Any]] = {}
        ploidy = {}
        for name, field in fields.items():
            assert field.genotype
            if field.type == "category":
                columns[name] = Categories(_carriers(calls.copies, held, wanted[name]), field.levels)
            elif field.genotype.weights:
                columns[name] = _scores(calls, wanted[name], field.genotype)
            else:
                rows = [held.get(variant, -1) for variant in wanted[name]]
                copies, places_held = (_rows_or_unknown(part, rows).T for part in (calls.copies, calls.ploidy))
                if field.type == "number":
                    columns[name] = np.where(copies < 0, np.nan, copies)[:, 0]
                else:  # single precision holds a count exactly, in half the memory
                    panels[name], ploidy[name] = copies.astype(np.float32), places_held
                    np.copyto(panels[name], np.nan, where=copies < 0)
        return Rows(self._people.size, columns, panels, ploidy=ploidy)

    def _calls(self, keep: pl.Expr) -> Dosages:
        """Variants by people."""
        sites, copies = [_NO_SITES], [np.zeros((0, self._people.size), np.int8)]
        ploidy, by_file = list(copies), {}
        for path, columns in self._samples.items():
            reader, earlier = VcfReader(path), len(sites)
            for found in read_dosages(reader, keep):
                sites.append(found.sites)
                copies.append(np.where(columns < 0, np.int8(-1), found.copies.take(columns, axis=1)))
                ploidy.append(found.ploidy.take(columns, axis=1))
                if sum(map(len, copies)) > 5 * MAX_PANEL_MEMBERS:
                    raise UserError(
                        f"The region holds more than {5 * MAX_PANEL_MEMBERS:,} variants. Name a smaller one."
                    )
            reader.evidence.decide(self.build)
            by_file[path] = pl.concat([_NO_SITES, *sites[earlier:]])
        self._refuse_overlaps(by_file)
        return Dosages(pl.concat(sites), np.concatenate(copies), np.concatenate(ploidy))

    def _refuse_overlaps(self, sites: Mapping[Path, pl.DataFrame]) -> None:
        """Of two batches of samples, each would make the other's people unknown."""
        for one, other in combinations([path for path, held in sites.items() if held.height], 2):
            same_people = np.array_equal(self._samples[one] < 0, self._samples[other] < 0)
            shared = ["chrom", "pos", "ref", "alt"] if same_people else ["chrom"]
            if sites[one].join(sites[other], on=shared, how="semi").height:
                raise UserError(
                    f"{one} and {other.name} cover the same part of the genome. Merge them, as with `bcftools merge`, "
                    'or name one in catalog.json: "genotypes": {"file": "NAME"}.'
                )

    def _columns(self, reader: VcfReader) -> NDArray[np.intp]:
        """Each person's sample, or -1."""
        samples, ids = loose_ids(pl.Series(reader.samples, dtype=pl.String)), loose_ids(self._sample_names())
        if samples.is_duplicated().any() or ids.filter(ids.is_in(samples.implode())).is_duplicated().any():
            raise UserError(f"{reader.path}: a sample belongs to two patients, or a patient to two samples.")
        columns = ids.replace_strict(samples, range(len(samples)), default=-1, return_dtype=pl.Int64).to_numpy()
        if not (columns >= 0).any():
            raise UserError(
                f"No sample in {reader.path} matches a row of the table. The site can name the column that holds "
                'the sample ids in catalog.json: "genotypes": {"sample": "COLUMN"}.'
            )
        return columns

    def _sample_names(self) -> pl.Series:
        people = self._people
        if self._entry.sample:
            column = people.column(people.table.named_in_catalog(self._entry.sample, "genotypes.sample"), text=True)
            return column.words.gather(column.codes)
        return pl.Series([""] * people.size) if people.ids is None else people.ids

    def _build_of(self, path: Path) -> Build:
        reader = VcfReader(path)
        next(reader.records(), None)
        if not (self._entry.build or reader.evidence.labels or reader.evidence.proofs):
            raise UserError(
                f'{path} does not show its build. State it in catalog.json: "genotypes": {{"build": "GRCh38"}}.'
            )
        return reader.evidence.decide(self._entry.build)[0]

    def _require_build(self, field: Field) -> None:
        if field.genotype and field.genotype.build != self.build:
            raise UserError(
                f"Its genotypes are on {self.build} and the field is on {field.genotype.build}. Builds are never "
                "mixed: leave this site out, or ask it to lift its VCF over."
            )


def _variants(field: Field) -> list[Variant]:
    assert field.genotype
    return _parsed(tuple(field.genotype.variants or field.members))


@lru_cache(maxsize=4)  # every site of one process is asked for the same ones
def _parsed(names: tuple[str, ...]) -> list[Variant]:
    parts = (name.split(":") for name in names)
    return [Variant(chromosome(chrom), int(pos), ref, alt).trimmed() for chrom, pos, ref, alt in parts]


def _runs(variants: Sequence[Variant], gap: float) -> list[tuple[str, list[int]]]:
    """Each chromosome's positions in order, split at wider gaps. A contract does not name its variants' genes."""
    runs: list[tuple[str, list[int]]] = []
    for chrom, pos in sorted((variant.chrom, variant.pos) for variant in variants):
        if not runs or runs[-1][0] != chrom or pos - runs[-1][1][-1] > gap:
            runs.append((chrom, []))
        runs[-1][1].append(pos)
    return runs


def _rows_or_unknown(table: NDArray[np.int8], rows: list[int]) -> NDArray[np.int8]:
    """Row -1 is a variant that the file lacks."""
    if rows == list(range(len(table))):
        return table
    return np.vstack([table, np.full(table.shape[1], -1, np.int8)])[rows]


def _carriers(copies: NDArray[np.int8], held: Mapping[Variant, int], wanted: Sequence[Variant]) -> NDArray[np.int16]:
    """A joint VCF lists a variant only if somebody has it, so a person called in each gene lacks those it omits."""
    exact, indels = set(wanted), [variant for variant in wanted if variant.indel_bases()]

    def is_wanted(variant: Variant) -> bool | None:
        """None for an indel that may be one of them, written at another place in a repeat."""
        if variant in exact or not variant.indel_bases():
            return variant in exact
        near = (one for one in indels if one.chrom == variant.chrom and abs(one.pos - variant.pos) <= REPEAT_WINDOW)
        verdicts = {same_indel(variant, one, {}) for one in near}
        return True in verdicts or (None if None in verdicts else False)

    verdicts = {at: is_wanted(variant) for variant, at in held.items()}
    sure, doubtful = (copies[[at for at, verdict in verdicts.items() if verdict is kind]] for kind in (True, None))
    known = (sure >= 0).all(axis=0) & (doubtful <= 0).all(axis=0)
    for chrom, positions in _runs(wanted, _BETWEEN_GENES):
        within = [at for one, at in held.items() if one.chrom == chrom and positions[0] <= one.pos <= positions[-1]]
        known &= (copies[within] >= 0).any(axis=0)
    return np.where((sure > 0).any(axis=0), 1, np.where(known, 0, -1)).astype(np.int16)


def _scores(calls: Dosages, wanted: Sequence[Variant], genotype: Genotype) -> Numbers:
    """Scores over different variants cannot be pooled, so a site that lacks one has no scores."""
    weights = pl.DataFrame(wanted, schema={"chrom": str, "pos": pl.Int32, "other": str, "effect": str}, orient="row")
    pairs = weights.with_row_index("site").join(calls.sites.with_row_index("row"), on=["chrom", "pos"])
    used = orient(pairs).filter(~pl.col("ambiguous")).unique("site").sort("site")
    total, called = np.zeros((2, calls.copies.shape[1]))
    if used.height < len(wanted):
        return total * np.nan
    for (row, is_alt), by_copies in zip(
        used.select("row", pl.col("counted") == pl.col("alt")).rows(), genotype.weights, strict=True
    ):
        known = calls.copies[row] >= 0
        copies = calls.copies[row] if is_alt else calls.ploidy[row] - calls.copies[row]
        added = np.take(by_copies, copies, mode="clip")
        total += np.where(known, added, added[known].mean() if known.any() else np.nan)  # a no-call adds the mean
        called += known
    return np.where(called >= LEAST_CALLED_FOR_A_SCORE * len(wanted), total, np.nan)
