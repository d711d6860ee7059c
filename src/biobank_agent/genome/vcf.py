"""VCF text as checked batches of records, for any number of samples. Nothing here knows about the index."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import BuildEvidence, chromosome, chromosomes
from biobank_agent.genome.source import count_byte, cut_short, read_chunks

_FIXED = ["chrom", "pos", "id", "ref", "alt", "qual", "filter", "info", "format"]
_MAX_HEADER_BYTES = 128 * 2**20
_HG19_MITOCHONDRION = 16571


def is_vcf(first_chunk: bytes) -> bool:
    return first_chunk[:200].lstrip().lower().startswith((b"##fileformat=vcf", b"#chrom\tpos\tid")) or (
        b"\n#CHROM\tPOS\tID" in first_chunk
    )


def info_value(key: str) -> pl.Expr:
    return pl.col("info").str.extract(f"(?:^|;){pl.escape_regex(key)}=([^;]*)")


def meta_fields(line: str) -> dict[str, str]:
    """The keys and values of a header line such as ##contig=<ID=1,length=5>."""
    return dict(re.findall(r"\b(\w+)=([^,<>]+)", line.partition("=")[2]))


def sample_column(number: int) -> str:
    return f"sample_{number}"


class VcfReader:
    """Reads the header at once. `evidence` grows as `records` is read, so ask it for the build afterwards."""

    def __init__(self, path: Path, chunks: Iterator[bytes] | None = None) -> None:
        self.path = path
        self.evidence = BuildEvidence(path)
        self.meta: list[str] = []
        self.lines_read = 0
        self._contig_names: dict[str, str] = {}
        self._chunks = chunks or read_chunks(path)
        columns = self._read_header().rstrip().split("\t")
        if [name.upper() for name in columns[:8]] != ["#CHROM", *map(str.upper, _FIXED[1:8])]:
            raise self.fault(len(self.meta) + 1, "the #CHROM line must name the eight fixed columns, with tabs between")
        self.samples = columns[9:]
        if len(set(self.samples)) < len(self.samples):
            raise self.fault(len(self.meta) + 1, "two samples have the same name")
        self._columns = [*_FIXED[: len(columns)], *map(sample_column, range(len(self.samples)))]

    def fault(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {problem}.")

    def refuse_any(self, rows: pl.DataFrame, wrong: pl.Expr, problem: str) -> None:
        if (line := rows.select(pl.col("line").filter(wrong).min()).item()) is not None:
            raise self.fault(line, problem)

    def header_value(self, key: str) -> str | None:
        return next((line.partition("=")[2] for line in self.meta if line.startswith(f"##{key}=")), None)

    def records(self, samples: Sequence[int] = ()) -> Iterator[pl.DataFrame]:
        """Batches of line, chrom, pos, end, id, ref, alt, filter, info, format and each wanted `sample_column`."""
        for line, chunk in self.numbered_chunks():
            batch = self.parse(line, chunk, samples)
            self.evidence.see_records(batch)
            yield batch

    def numbered_chunks(self) -> Iterator[tuple[int, bytes]]:
        line = len(self.meta) + 2
        for chunk in self._chunks:
            if b" " in chunk and b" \n" in chunk:  # A space after the last value would hide that value.
                chunk = re.sub(rb"(?<! ) +\n", b"\n", chunk)
            if chunk and not chunk.isspace():
                if not chunk.endswith(b"\n"):
                    self._check_last_line(line, chunk)
                yield line, chunk
            line += count_byte(chunk, b"\n")
            self.lines_read = line

    def parse(self, line: int, chunk: bytes, samples: Sequence[int] = ()) -> pl.DataFrame:
        """One chunk. Safe to call from several threads."""
        last = self._columns[-1]
        wanted = {*_FIXED, *map(sample_column, samples), last} - {"qual"}
        text = chunk.lstrip(b"\n")
        tabs = len(self._columns) - 1
        if text[: text.find(b"\n")].count(b"\t") != tabs and text.endswith(b"\n"):
            raise self._ragged(line, chunk)
        try:
            batch = (
                pl.scan_csv(
                    text,
                    has_header=False,
                    separator="\t",
                    quote_char=None,
                    schema=dict.fromkeys(self._columns, pl.String),
                    encoding="utf8-lossy",
                )
                .select(name for name in self._columns if name in wanted)
                .collect()
                .with_row_index("line", line + len(chunk) - len(text))
            )
        except pl.exceptions.PolarsError:
            raise self._ragged(line, chunk) from None
        if batch["chrom"].has_nulls():
            batch = batch.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
        # Columns left unread are not counted by the parser, and a shifted one would be another person's.
        if count_byte(text, b"\t") != tabs * batch.height:
            raise self._ragged(line, chunk)
        if batch[last].has_nulls() and (fault := self._first_ragged(line, chunk)):
            raise fault
        alt, has_ends = pl.col("alt"), batch["info"].str.contains("END=", literal=True).any()
        end = info_value("END").cast(pl.Int32, strict=False) if has_ends else pl.lit(None, pl.Int32)
        if batch["alt"].str.starts_with("<").any() and batch["info"].str.contains("SVLEN=", literal=True).any():
            # From VCF 4.4, a deletion may give its length and no END.
            lengths = info_value("SVLEN").str.extract_all("[0-9]+").cast(pl.List(pl.Int32), strict=False)
            reach = pl.col("pos").cast(pl.Int64, strict=False) + lengths.list.max()
            end = pl.coalesce(
                end, pl.when(alt.str.contains("<(?:DEL|DUP|INV|CN)")).then(reach.cast(pl.Int32, strict=False))
            )
        batch = batch.with_columns(
            pl.col("pos").cast(pl.Int32, strict=False),
            pl.col("ref").str.to_uppercase(),
            alt.str.to_uppercase(),
            chrom=chromosomes(batch["chrom"], self._contig_names),
            id=pl.when(pl.col("id") != ".").then("id"),
            end=end,
        )
        self.refuse_any(batch, pl.col("chrom").is_null(), "CHROM is empty")
        self.refuse_any(batch, ~pl.col("pos").is_between(0, 2**30).fill_null(False), "POS is not a position")
        self.refuse_any(batch, ~pl.col("ref").str.contains(r"^[A-Z.]+$").fill_null(False), "REF is not a run of bases")
        self.refuse_any(batch, alt.str.contains("^,|,,|,$| ").fill_null(True), "ALT has an empty allele or a space")
        return batch

    def _read_header(self) -> str:
        size = 0
        for chunk in self._chunks:
            start = 0
            while start < len(chunk):
                end = chunk.find(b"\n", start) + 1 or len(chunk)
                text, start = chunk[start:end].decode(errors="replace").rstrip("\n"), end
                if text.upper().startswith("#CHROM"):
                    self._chunks = chain([chunk[end:]], self._chunks)
                    return text
                if text.strip() and not text.startswith("#"):
                    raise self.fault(len(self.meta) + 1, "a VCF needs its #CHROM line before the first record")
                self.meta.append(text)
                self._see_meta(text, len(self.meta))
            if (size := size + len(chunk)) > _MAX_HEADER_BYTES:
                raise self.fault(len(self.meta), f"the header passes the limit of {_MAX_HEADER_BYTES >> 20} MB")
        raise cut_short(self.path, f"it ends at line {len(self.meta)}, before the #CHROM line")

    def _see_meta(self, text: str, line: int) -> None:
        if text.lower().startswith(("##reference=", "##assembly=", "##genome_build=")):
            self.evidence.see_label(text, line)
        elif text.startswith("##contig="):
            fields = meta_fields(text)
            self.evidence.see_label(fields.get("assembly", ""), line)
            if "ID" in fields and re.fullmatch("[0-9]{1,12}", fields.get("length", "")):
                name, length = fields["ID"], int(fields["length"])
                self.evidence.see_contig(name, length, line)
                if chromosome(name) == "MT" and length == _HG19_MITOCHONDRION:
                    self._contig_names[name] = "hg19_chrM"  # Numbered differently from every reference's MT.

    def _ragged(self, first: int, chunk: bytes) -> UserError:
        return self._first_ragged(first, chunk) or self.fault(first, "the records from here on cannot be read")

    def _first_ragged(self, first: int, chunk: bytes) -> UserError | None:
        for line, text in enumerate(chunk.split(b"\n"), first):
            if text.startswith(b"#"):
                return self.fault(line, "a header line stands among the records, as when two files are joined")
            fields = text.split(b"\t")
            # In VCF 4.5 an empty LAA lists no alleles, and can be all that a sample has.
            filled = fields[-1] or (len(fields) > 9 and fields[8].startswith(b"LAA"))
            if text and (len(fields) != len(self._columns) or not filled):
                return self.fault(line, f"the record does not fill the header's {len(self._columns)} columns exactly")
        return None

    def _check_last_line(self, line: int, text: bytes) -> None:
        """Editors drop a final newline, but so does a cut, which can leave `0/1:30` as `0`."""
        fields = text.decode(errors="replace").split("\t")
        whole = len(fields) == len(self._columns)
        if whole and self.samples:
            diploid = re.match(r"[\d.]+[/|][\d.]", fields[-1]) or chromosome(fields[0]) in ("X", "Y", "MT")
            whole = bool(diploid) and fields[-1].count(":") == fields[8].count(":") and not text.endswith(b":")
        if not whole:
            raise cut_short(self.path, f"line {line} stops in the middle of a record")
