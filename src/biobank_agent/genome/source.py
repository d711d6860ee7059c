"""A plain, gzip, bgzip or zip file as chunks of whole lines, refused if cut short or too large."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

import numpy as np
from isal import igzip, isal_zlib

from biobank_agent.core.errors import UserError

CHUNK_BYTES = 12 * 2**20
MAX_LINE_BYTES = 64 * 2**20
MAX_EXPANSION = 400  # Genotypes alone compress up to about 200 times, and repeated bytes 1,000 times.
EXPANSION_FLOOR = 256 * 2**20
Progress = Callable[[float], None]

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CALL_FIRST = "Call variants first (with DeepVariant or GATK HaplotypeCaller), then import the VCF or gVCF."
_OTHER_FORMATS = {
    (b"BAM\1", b"CRAM", b"@HD\t", b"@SQ\t"): f"holds aligned reads (BAM, CRAM or SAM). {_CALL_FIRST}",
    (b"@",): f"holds raw reads (FASTQ), which need aligning (with bwa-mem2 or minimap2). {_CALL_FIRST}",
    (b">",): "is a FASTA sequence, with no genotypes. Import a VCF or an array file.",
    (b"BCF\2",): "is BCF. Convert it first: bcftools view -Oz -o genome.vcf.gz FILE",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Use the original download, or save it as UTF-8.",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed with bzip2, xz or zstd. Unpack it first.",
}


def cut_short(path: Path, sign: str) -> UserError:
    return UserError(f"{path} is cut short or damaged: {sign}. Download or copy it again.")


def read_chunks(path: Path, progress: Progress | None = None, *, fasta: bool = False) -> Iterator[bytes]:
    """Every chunk ends in a newline, except the last if the file does not."""
    size, expanded, lines, rest = path.stat().st_size, 0, 0, b""
    with ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        try:
            stream = _unpacked(path, raw, stack)
            while block := stream.read(CHUNK_BYTES):
                if not expanded:
                    block = block.removeprefix(b"\xef\xbb\xbf")
                    if not fasta:
                        _refuse_other_formats(path, block)
                expanded += len(block)
                if expanded > max(EXPANSION_FLOOR, MAX_EXPANSION * raw.tell()):
                    raise UserError(f"{path} expands past the limit of {MAX_EXPANSION} times its packed size.")
                if len(rest) + (block.find(b"\n") + 1 or len(block)) > MAX_LINE_BYTES:
                    raise UserError(f"{path}, line {lines + 1}: longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
                end = block.rfind(b"\n") + 1
                if end:
                    chunk, rest = rest + memoryview(block)[:end], block[end:]
                    lines += count_byte(chunk, b"\n")
                    yield chunk.replace(b"\r\n", b"\n") if b"\r" in chunk else chunk
                else:
                    rest += block
                if progress:
                    progress(raw.tell() / size)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error, zlib.error, zipfile.BadZipFile):  # type: ignore[misc]
            raise cut_short(path, f"the compressed data breaks off after line {lines}") from None
    if not expanded:
        raise UserError(f"{path} is empty.")
    if rest:
        yield rest.replace(b"\r", b"\n")  # the whole file, if it was saved with old Mac line ends


def count_byte(text: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def read_bytes(path: Path, *, fasta: bool = False) -> bytes:
    return b"".join(read_chunks(path, fasta=fasta))


def _unpacked(path: Path, raw: IO[bytes], stack: ExitStack) -> IO[bytes]:
    start = raw.read(16)
    if start.startswith(_BGZF_END[:4]) and start[12:14] == b"BC":
        # Cut between two blocks, a bgzip file is still valid gzip. Only its end marker tells.
        raw.seek(max(0, path.stat().st_size - len(_BGZF_END)))
        if raw.read() != _BGZF_END:
            raise cut_short(path, "the bgzip end marker is missing")
    raw.seek(0)
    stream, packed = raw, start.startswith(b"\x1f\x8b")
    if start.startswith(b"PK"):
        try:
            archive = stack.enter_context(zipfile.ZipFile(raw))
            name = _only_data_file(path, archive)
            stream, packed = stack.enter_context(archive.open(name)), name.endswith("gz")
        except (RuntimeError, OSError, ValueError):
            raise UserError(f"{path} has a password, damage or an unusual compression. Unpack it first.") from None
    return cast(IO[bytes], stack.enter_context(igzip.open(stream))) if packed else stream  # type: ignore[no-untyped-call]


def _only_data_file(path: Path, archive: zipfile.ZipFile) -> str:
    names = [
        name
        for name in archive.namelist()
        if name.lower().removesuffix(".gz").endswith((".vcf", ".gvcf", ".txt", ".csv", ".tsv"))
        and not Path(name).name.lower().startswith((".", "readme", "license"))
    ]
    if len(names) != 1:
        raise UserError(f"{path} holds {len(names)} genome files, not one. Unpack it and import the right file.")
    return names[0]


def _refuse_other_formats(path: Path, start: bytes) -> None:
    for signatures, advice in _OTHER_FORMATS.items():
        if start.startswith(signatures):
            raise UserError(f"{path} {advice}")
