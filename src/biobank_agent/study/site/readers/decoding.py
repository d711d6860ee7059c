"""A stream of bytes as blocks of whole UTF-8 lines that end in a line feed."""

import codecs
import io
from collections.abc import Iterator
from itertools import islice

from biobank_agent.core.errors import UserError

MAX_LINE_BYTES = 16 * 2**20
_PIECE_BYTES = 2 * 2**20  # decoding makes several copies, which at this size stay in the processor's cache
_EXCELS_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_blocks(stream: io.BufferedReader, encoding: str | None, size: int, place: str) -> Iterator[bytes]:
    pieces = _whole_lines(stream, encoding, min(size, _PIECE_BYTES), place)
    while block := b"".join(islice(pieces, max(1, size // _PIECE_BYTES))):
        yield block


def _whole_lines(stream: io.BufferedReader, encoding: str | None, size: int, place: str) -> Iterator[bytes]:
    rest = b""
    try:
        for piece in _as_utf8(stream, encoding, size):
            block = rest + piece
            if len(block) > MAX_LINE_BYTES and max(map(len, io.BytesIO(block))) > MAX_LINE_BYTES:
                raise UserError(f"{place} has a line longer than the limit of {MAX_LINE_BYTES // 2**20} MB.")
            end = block.rfind(b"\n") + 1
            block, rest = block[:end], block[end:]
            if block:
                yield block
    except UnicodeError:
        raise UserError(
            f'{place} is not text in one known encoding. Save it as "CSV UTF-8", '
            'or name its encoding in catalog.json, such as "encoding": "cp1250".'
        ) from None


def _as_utf8(stream: io.BufferedReader, encoding: str | None, size: int) -> Iterator[bytes]:
    decoder, line_ends = codecs.getincrementaldecoder(encoding or "ascii")(), io.IncrementalNewlineDecoder(None, True)
    while block := stream.read(size) + stream.readline(MAX_LINE_BYTES):
        if not encoding and not block.isascii():  # the first accent may be a million rows down
            decoder = codecs.getincrementaldecoder(encoding := _encoding_of(block))()
        is_last = not stream.peek(1)
        has_pending_return = line_ends.getstate()[1] & 1
        if not (encoding or is_last or has_pending_return or b"\r" in block):
            yield block  # ASCII with line feeds needs no change
            continue
        text = line_ends.decode(decoder.decode(block, is_last), is_last)
        if is_last:
            text = text.rstrip("\x1a").removesuffix("\n") + "\n"
        yield text.replace("\ufeff", "").encode()  # exports that were joined have several marks


def _encoding_of(lines: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table is no prose, so only valid decoding may count. In UTF-16 the last line feed lacks its second byte.
    whole = lines + bytes(len(lines) % 2)
    match = from_bytes(
        whole, steps=1, chunk_size=1, threshold=100, cp_isolation=_EXCELS_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise UnicodeError
    return match.encoding
