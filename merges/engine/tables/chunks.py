"""Splits a table into chunks of complete lines that can be validated independently."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from merges.engine.exceptions import MergeError
from merges.engine.input_reader import MAX_LINE_LENGTH, InputReader
from merges.engine.tables.arrays import PADDING
from merges.engine.tables.byte_store import ByteStore

CHUNK_BYTES = 2 << 20


@dataclass(frozen=True)
class Chunk:
    text: bytes  # Ends with a newline, then PADDING.
    address: int
    store: ByteStore

    def create_error(self, offset: int, message: str) -> MergeError:
        return self.store.create_error(self.address + offset, message)

    def get_line(self, start: int) -> bytes:
        return self.text[start : self.text.index(b"\n", start)]


def read_chunks(reader: InputReader, store: ByteStore, is_commented: bool) -> Iterator[Chunk]:
    """Yield the chunks of a file. In format 7, the comments that start a query stay in one chunk."""
    store.begin_file(reader.name, reader.path)
    offset = 0
    for raw_text in _iterate_line_blocks(reader, is_commented):
        text = _normalize_text(raw_text)
        address = store.append(
            memoryview(text)[: -len(PADDING)], reader.path if text is raw_text else None, offset
        )
        offset += len(raw_text) - len(PADDING)
        chunk = Chunk(text, address, store)
        if (null_offset := text.find(b"\0")) < len(text) - len(PADDING):
            raise chunk.create_error(
                null_offset, "this is binary data, so the file is corrupt or is not a BLAST table."
            )
        yield chunk if text.endswith(b"\n" + PADDING) else _terminate_last_line(chunk)


def _iterate_line_blocks(reader: InputReader, is_commented: bool) -> Iterator[bytes]:
    parts: list[bytes] = []
    size = 0
    while data := reader.read(CHUNK_BYTES):
        size += len(data)
        end = _find_last_boundary(data, is_commented) if size >= CHUNK_BYTES else 0
        if end:
            yield b"".join([*parts, memoryview(data)[:end], PADDING])
            parts, size = [data[end:]], len(data) - end
        elif size > MAX_LINE_LENGTH:
            raise MergeError(f"{reader.name} has a line of more than {MAX_LINE_LENGTH >> 20} MB.")
        else:
            parts.append(data)
    if size:
        yield b"".join([*parts, PADDING])


def _find_last_boundary(data: bytes, is_commented: bool) -> int:
    """Return the last offset in `data` at which a chunk can end, or 0."""
    end = data.rfind(b"\n") + 1
    while is_commented and end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        line = data[start:end].strip()
        if start and (line.endswith(b"hits found") or line[:1] not in (b"", b"#")):
            break
        end = start
    return end


def _normalize_text(text: bytes) -> bytes:
    """Normalize line endings and remove byte-order marks, keeping the line numbers.

    Return the same object if nothing changes.
    """
    if b"\r" in text:
        text = (
            text.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")
            if b"\n" in text
            else text.replace(b"\r", b"\n")
        )
    if b"\xef" in text:  # Each of several concatenated files may have a byte-order mark.
        text = text.replace(b"\n" + codecs.BOM_UTF8, b"\n").removeprefix(codecs.BOM_UTF8)
    return text


def _terminate_last_line(chunk: Chunk) -> Chunk:
    """Append the missing final newline, unless the last line can be a truncated row.

    BLAST terminates every line, and a row that is truncated inside its last number looks complete.
    """
    text = chunk.text.removesuffix(PADDING)
    start = text.rfind(b"\n") + 1
    if not re.fullmatch(rb"\s*|# BLAST processed \d+ queries\s*", text[start:]):
        raise chunk.create_error(
            start,
            "the file is truncated: its last line has no newline. "
            "Search again, or add the newline if the file is complete.",
        )
    chunk.store.append(memoryview(b"\n"))
    return Chunk(text + b"\n" + PADDING, chunk.address, chunk.store)
