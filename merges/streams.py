"""Adapts files in a store to the streams that the engine reads and writes."""

import hashlib
import io
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from isal import isal_zlib

from core.streams import ChunkReader
from databases.storage.base import Storage, Writer
from merges.engine.inputs import InputFile

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

HEAD_BYTES = 256 << 10
_GZIP_WBITS = 16 + isal_zlib.MAX_WBITS


def create_stored_input(storage: Storage, path: str, name: str, size: int) -> InputFile:
    return InputFile(name, size, lambda: io.BufferedReader(ChunkReader(storage.iterate_chunks(path))))


def store_chunks(storage: Storage, path: str, chunks: Iterable[bytes], sha256: str) -> None:
    with closing(storage.open_writer(path)) as writer:
        for chunk in chunks:
            writer.write(chunk)
        writer.commit(sha256)


class CompressedResultWriter:
    """Writes gzip data to a store, and keeps the first `HEAD_BYTES` of the text for the preview."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._compressor = isal_zlib.compressobj(1, wbits=_GZIP_WBITS)
        self._digest = hashlib.sha256()
        self.head = b""
        self.size = 0

    def write(self, data: ReadableBuffer) -> int:
        text = memoryview(data).cast("B")
        self.head += text[: HEAD_BYTES - len(self.head)]
        self._write_compressed(self._compressor.compress(text))
        return len(text)

    def flush(self) -> None:
        """Do nothing, because the file is not readable before `commit`."""

    def commit(self) -> str:
        self._write_compressed(self._compressor.flush())
        self._writer.commit(self._digest.hexdigest())
        return self._digest.hexdigest()

    def _write_compressed(self, compressed_data: bytes) -> None:
        self._writer.write(compressed_data)
        self._digest.update(compressed_data)
        self.size += len(compressed_data)
