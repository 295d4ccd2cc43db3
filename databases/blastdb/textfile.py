"""Reads a user's text file, compressed or not, in blocks."""

import codecs
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

lazy from xopen import xopen

from databases.blastdb.exceptions import BuildError
from databases.blastdb.streams import DECOMPRESSORS, MultiStreamReader

BLOCK_BYTES = 1 << 17  # A larger block would be allocated with mmap each time.
MAX_LINE_BYTES = 16 << 20


class Block(NamedTuple):
    """Complete lines, unless one exceeds `MAX_LINE_BYTES`. Line endings are normalized to LF."""

    text: bytes
    first_line: int
    is_line_start: bool


def build_line_error(path: Path, line_number: int, message: str, log: str = "") -> BuildError:
    return BuildError(f"{path.name}, line {line_number}: {message}", log)


def quote_bytes(text: bytes) -> str:
    return repr(text[:80].decode(errors="replace"))


def read_blocks(path: Path, raise_if_interrupted: Callable[[], None]) -> Iterator[Block]:
    line_number, is_line_start = 1, True
    for text in _read_decompressed_chunks(path):
        raise_if_interrupted()
        if line_number == 1 and text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise BuildError(f"{path.name} is UTF-16 text. Save it as UTF-8 or ASCII.")
        if line_number == 1 and text[257:263] in (b"ustar\0", b"ustar ") and b"\0" in text[:257]:
            raise BuildError(f"{path.name} is a tar archive. Extract it, and specify the extracted file.")
        if not text.isascii():
            # Concatenated files can each have a byte order mark.
            text = text.replace(codecs.BOM_UTF8, b"")
        yield Block(text, line_number, is_line_start)
        line_number += text.count(b"\n")
        is_line_start = text.endswith(b"\n")


def _open_decompressed(file: io.BufferedReader) -> BinaryIO:
    if create_decompressor := DECOMPRESSORS.get(file.peek(3)[:3]):
        return io.BufferedReader(MultiStreamReader(file, create_decompressor), BLOCK_BYTES)
    return xopen(file, "rb", threads=0)


def _read_decompressed_chunks(path: Path) -> Iterator[bytes]:
    try:
        # Reopen by descriptor, so that the format is detected from the content and not the file name.
        # Latin-1 preserves every byte.
        with (
            path.open("rb") as file,
            open(file.fileno(), "rb", closefd=False) as unnamed_file,
            io.TextIOWrapper(_open_decompressed(unnamed_file), encoding="latin-1") as stream,
        ):
            while text := stream.read(BLOCK_BYTES) + stream.readline(MAX_LINE_BYTES):
                yield text.encode("latin-1")
    except Exception as error:  # Each decompressor has its own exceptions, with no common base class.
        if isinstance(error, OSError) and error.errno:
            raise BuildError(
                f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
            ) from error
        raise BuildError(f"{path.name} is corrupt or truncated ({error}). Download it again.") from error
