"""One person's calls, from an array file or the VCFs of one delivery into the index."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import polars as pl

from biobank_agent.core.digests import digest, file_digest
from biobank_agent.core.documents import now
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_json
from biobank_agent.genome import index
from biobank_agent.genome.alleles import single_bases, split_alleles
from biobank_agent.genome.annotations import Annotations
from biobank_agent.genome.arrays import MAX_ARRAY_BYTES, ArrayReader
from biobank_agent.genome.builds import Build, BuildEvidence, parse_build
from biobank_agent.genome.copy_number import with_copy_number
from biobank_agent.genome.delivery import choose_people, delivery_build, delivery_files, same_people
from biobank_agent.genome.folders import MANIFEST, draft_folder, publish
from biobank_agent.genome.genotypes import sample_calls, sure_copies
from biobank_agent.genome.index import ROW_SCHEMA, GenomeInfo, Quality, SourceFile
from biobank_agent.genome.phase import with_phase
from biobank_agent.genome.repeats import with_repeats
from biobank_agent.genome.sample_fields import SampleFields
from biobank_agent.genome.sex import parse_sex
from biobank_agent.genome.source import Progress, read_chunks
from biobank_agent.genome.support import with_support
from biobank_agent.genome.tables import PositionTable, finish_table, write_part
from biobank_agent.genome.vcf import VcfReader, is_vcf, sample_column

SYNTHETIC_MARK = "##source=biobank-agent synthetic demo"
_WORKERS = 2
_FINGERPRINT_VERSION = 1


@dataclass
class _Draft:
    """`lines` counts those of the files so far, so that each record of a delivery has its own `line`."""

    folder: Path
    zones: list[pl.DataFrame] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=Counter)
    people: dict[Path, dict[str, str]] = field(default_factory=dict)
    software: dict[Path, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    synthetic: bool = False
    array: bool = False
    lines: int = 0

    def add(self, written: tuple[pl.DataFrame, dict[str, int]]) -> None:
        self.zones.append(written[0])
        self.totals.update(written[1])


def import_genome(
    path: Path | Sequence[Path],
    *,
    sample: str | None = None,
    build: str | None = None,
    mother: str | None = None,
    father: str | None = None,
    sex: str | None = None,
    select: bool = True,
    progress: Progress | None = None,
) -> GenomeInfo:
    """`path` is a file, or the several VCFs of one person, or a folder of them."""
    stated, stated_sex, paths = parse_build(build), parse_sex(sex), delivery_files(path)
    named = {role: name for role, name in (("sample", sample), ("mother", mother), ("father", father)) if name}
    with draft_folder(index.genomes_folder()) as folder, ThreadPoolExecutor(1) as hasher:
        draft, evidence, checksums = _Draft(folder), [], []
        for each in paths:
            chunks = read_chunks(each, progress)
            first = next(chunks)
            checksums.append(hasher.submit(file_digest, each))
            if is_vcf(first):
                reader = VcfReader(each, chain([first], chunks))
                evidence.append(_write_vcf(reader, named, stated, draft))
            elif named:
                raise UserError(f"{each} is not a VCF, so it has no samples to choose from.")
            elif len(paths) > 1:
                raise UserError(f"{each} is not a VCF. Only VCFs can be joined into one genome: import it alone.")
            else:
                evidence.append(_write_array(each, chain([first], chunks), draft))
        if not draft.totals["records"]:
            raise UserError(f"{paths[0]} has a header but no records with a position.")
        people = same_people(draft.people, named)
        found, reason = delivery_build(evidence, stated)
        finish_table(folder, draft.zones)
        files = [
            SourceFile(name=each.name, sha256=checksum.result(), software=draft.software.get(each))
            for each, checksum in zip(paths, checksums, strict=True)
        ]
        checksum = files[0].sha256 if len(files) == 1 else digest(sorted(file.sha256 for file in files))
        identity = [_FINGERPRINT_VERSION, checksum, found, people]
        fingerprint = digest([*identity, stated_sex] if stated_sex else identity)
        info = GenomeInfo(
            id=f"g-{fingerprint[:12]}",
            fingerprint=fingerprint,
            build=found,
            build_evidence=reason,
            sample=people.get("sample"),
            mother=people.get("mother"),
            father=people.get("father"),
            sex=stated_sex,
            sex_evidence=stated_sex and "stated by the user",
            kind="array" if draft.array else "gvcf" if draft.totals["blocks"] else "vcf",
            records=draft.totals["records"],
            source=", ".join(file.name for file in files),
            source_sha256=checksum,
            files=files,
            imported=now(),
            synthetic=draft.synthetic,
            quality=_quality(draft.totals),
            notes=list(dict.fromkeys(draft.notes)),
        )
        write_json(folder / MANIFEST, index.with_contents(info, PositionTable(folder).scan()))
        publish(folder, index.genomes_folder() / info.id)
        return index.select_genome(info.id) if select else index.open_genome(info.id).info


def _write_vcf(reader: VcfReader, named: dict[str, str], stated: Build | None, draft: _Draft) -> BuildEvidence:
    people = draft.people[reader.path] = choose_people(reader, named)
    same_people(draft.people, {"sample": named.get("sample", "")})  # Refuse now, not after reading the whole file.
    if reader.evidence.proofs:
        reader.evidence.decide(stated)
    draft.synthetic |= SYNTHETIC_MARK in reader.meta
    draft.software[reader.path] = (reader.header_value("source") or "")[:80] or None
    if len(reader.samples) > 2 and len(people) == 1:
        draft.notes.append("Other samples were not read. If two are the parents, pass --mother and --father.")
    numbers = {role: reader.samples.index(name) for role, name in people.items()}
    annotations, earlier_lines = Annotations(reader), draft.lines
    # Phased calls that name no set share one, but only with those of their own file.
    unnamed_set = -len(draft.people) if len(draft.people) > 1 else None

    def convert(part: int, line: int, chunk: bytes) -> tuple[pl.DataFrame, dict[str, int]]:
        records = reader.parse(line, chunk, list(numbers.values()))
        reader.evidence.see_records(records)
        alleles = split_alleles(records).with_columns(phase_set=pl.lit(None, pl.Int32), detail=pl.lit(None, pl.String))
        fields = SampleFields(alleles)

        def calls_of(role: str) -> pl.DataFrame:
            calls = sample_calls(reader, alleles, sample_column(numbers[role]))
            return with_copy_number(with_support(reader, calls, fields), fields)

        rows = with_phase(calls_of("sample"), fields)
        for parent in numbers.keys() - {"sample"}:
            rows = rows.with_columns(calls_of(parent).select(sure_copies().alias(parent)))
        rows = with_repeats(annotations.add_to(rows), fields).with_columns(pl.col("line") + earlier_lines)
        if unnamed_set:
            unnamed = pl.when(pl.col("haplotype").is_not_null()).then(unnamed_set)
            rows = rows.with_columns(pl.col("phase_set").fill_null(unnamed))
        return _write(draft.folder, part, rows)

    with ThreadPoolExecutor(_WORKERS) as pool:
        running: deque[Future[tuple[pl.DataFrame, dict[str, int]]]] = deque()
        for part, (line, chunk) in enumerate(reader.numbered_chunks(), len(draft.zones)):
            running.append(pool.submit(convert, part, line, chunk))
            if len(running) > _WORKERS:
                draft.add(running.popleft().result())
        for job in running:
            draft.add(job.result())
    draft.lines += reader.lines_read
    return reader.evidence


def _write_array(path: Path, chunks: Iterator[bytes], draft: _Draft) -> BuildEvidence:
    content = bytearray(next(chunks))
    ArrayReader(path, bytes(content[: 2**20]))  # Refuse a large file of another kind before holding it.
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_ARRAY_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_ARRAY_BYTES >> 20} MB for an array file.")
    reader = ArrayReader(path, bytes(content))
    rows = reader.rows().sort("chrom", "pos", "line", maintain_order=True)
    for part, (_, chromosome) in enumerate(rows.group_by("chrom", pl.col("pos") // 10**8, maintain_order=True)):
        draft.add(_write(draft.folder, part, chromosome))
    if reader.unplaced:
        draft.notes.append(f"{reader.unplaced} markers have no chromosome position and were left out.")
    draft.array = True
    return reader.evidence


def _write(folder: Path, part: int, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    rows = rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in ROW_SCHEMA.items()
    )
    totals = _totals(rows)
    return write_part(folder, part, _with_single_bases(rows)), totals


def _with_single_bases(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the SNVs inside substitutions. Two alleles of one record can share one, and then their copies add up."""
    parts = single_bases(rows).with_columns(derived=True)
    if parts.is_empty():
        return rows
    rows = pl.concat([rows, parts]).sort("line", maintain_order=True)
    key = ["line", "pos", "ref", "alt"]
    copies = pl.col("copies").sum().over(key).cast(pl.Int8)
    return rows.with_columns(
        pl.col("haplotype").max().over(key),
        copies=copies,
        others=pl.col("others") + pl.col("copies") - copies,
    ).unique(key, keep="first", maintain_order=True)


def _totals(rows: pl.DataFrame) -> dict[str, int]:
    ref, alt, copies = pl.col("ref"), pl.col("alt"), pl.col("copies")
    sure, first = pl.col("doubt").is_null(), pl.col("line").diff().fill_null(1) != 0
    carried = sure & (copies > 0) & (pl.col("missing") == 0)
    snv = carried & (ref.str.len_bytes() == 1) & (alt.str.len_bytes() == 1)
    counts = rows.lazy().select(
        records=first.sum(),
        called=(first & sure).sum(),
        blocks=(alt.is_null() & (pl.col("end") >= pl.col("pos") + ref.str.len_bytes())).sum(),
        heterozygous=(carried & (copies < pl.col("ploidy")) & (first | ref.is_not_null())).sum(),
        homozygous=(carried & (copies == pl.col("ploidy"))).sum(),
        reference_bases=(pl.col("end") - pl.col("pos") + 1).cast(pl.Int64).filter(sure & alt.is_null()).sum(),
        depth=pl.col("depth").cast(pl.Int64).filter(carried).sum(),
        with_depth=(carried & pl.col("depth").is_not_null()).sum(),
        snvs=snv.sum(),
        transitions=(snv & (((ref == "A") | (ref == "G")) == ((alt == "A") | (alt == "G")))).sum(),
    )
    return counts.collect().row(0, named=True)


def _quality(totals: Counter[str]) -> Quality:
    transversions = totals["snvs"] - totals["transitions"]
    return Quality(
        called=totals["called"],
        uncertain=totals["records"] - totals["called"],
        heterozygous=totals["heterozygous"],
        homozygous=totals["homozygous"],
        reference_bases=totals["reference_bases"],
        mean_depth=round(totals["depth"] / totals["with_depth"], 1) if totals["with_depth"] else None,
        transition_ratio=round(totals["transitions"] / transversions, 2) if transversions else None,
    )
