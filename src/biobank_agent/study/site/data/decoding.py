"""A text file as blocks of whole UTF-8 lines, whatever its compression, encoding and line ends."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from isal import igzip, isal_zlib

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data.source import File

MAX_LINE_BYTES = 16 * 2**20
# What Excel writes.
_ENCODINGS, _WIDE_ENCODINGS = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be"]
_PEEK_BYTES = 2**16


def text_blocks(file: File, encoding: str | None, size: int) -> Iterator[bytes]:
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(file.open("rb"))
            if _peek(stream).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(igzip.open(stream))  # type: ignore[no-untyped-call]
            yield from _decoded(stream, encoding, size, str(file))
    except (igzip.BadGzipFile, EOFError, isal_zlib.error, zlib.error, zipfile.BadZipFile):  # type: ignore[misc]
        raise UserError(f"{file} is damaged or cut short. Copy or compress it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    except (UnicodeError, LookupError):
        raise UserError(
            f'{file} is not text in one known encoding. Save it as "CSV UTF-8", '
            'or name its encoding in catalog.json, such as "encoding": "cp1250".'
        ) from None


def _peek(stream: IO[bytes]) -> bytes:
    start = stream.read(_PEEK_BYTES)
    stream.seek(0)
    return start


def _encoding_of(text: bytes, candidates: list[str]) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(text, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise UnicodeError
    # The library ranks by how much the text looks like prose, but valid UTF-8 is never an accident.
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding


def _read_to_line_end(stream: IO[bytes], size: int) -> bytes:
    """Looking ahead for the line's end saves a copy of the block, and copying holds the interpreter's lock."""
    start = stream.tell()
    stream.seek(start + size)
    size += len(stream.readline(MAX_LINE_BYTES))
    stream.seek(start)
    return stream.read(size)


def _decoded(stream: IO[bytes], encoding: str | None, size: int, place: str) -> Iterator[bytes]:
    start = _peek(stream)
    if start.count(0) > len(start) / 10:  # two bytes a character: lines cannot be found before decoding
        text = io.TextIOWrapper(stream, encoding or _encoding_of(start, _WIDE_ENCODINGS))
        blocks, encoding = iter(lambda: (text.read(size) + text.readline(MAX_LINE_BYTES)).encode(), b""), "utf-8"
    elif b"\r" in start.replace(b"\r\n", b"")[:-1]:
        text = io.TextIOWrapper(stream, "latin-1")
        blocks = iter(lambda: (text.read(size) + text.readline(MAX_LINE_BYTES)).encode("latin-1"), b"")
    elif isinstance(stream, io.BufferedReader):
        blocks = iter(lambda: _read_to_line_end(stream, size), b"")
    else:
        blocks = iter(lambda: stream.read(size) + stream.readline(MAX_LINE_BYTES), b"")
    for block in blocks:
        if not block.endswith(b"\n"):
            if len(block) - block.rfind(b"\n") > MAX_LINE_BYTES:
                raise UserError(f"{place} has a line longer than the limit of {MAX_LINE_BYTES // 2**20} MB.")
            block = block.rstrip(b"\x1a") + b"\n"
        if not block.isascii():
            encoding = encoding or _encoding_of(block, _ENCODINGS)
            block = block.decode(encoding).encode().replace(codecs.BOM_UTF8, b"")
        yield block
