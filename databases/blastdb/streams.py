"""Reads multi-stream bz2 and xz files. The standard readers stop silently at a corrupt later stream."""

import bz2
import io
import lzma
from collections.abc import Callable
from typing import Any, BinaryIO

Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor
DECOMPRESSORS: dict[bytes, Callable[[], Decompressor]] = {
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7z": lzma.LZMADecompressor,
}
READ_BYTES = 1 << 16


class MultiStreamReader(io.RawIOBase):
    def __init__(self, file: BinaryIO, create_decompressor: Callable[[], Decompressor]) -> None:
        self._file, self._create_decompressor = file, create_decompressor
        self._decompressor = create_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while (compressed := self._read_next_input()) is not None:
            if decompressed := self._decompressor.decompress(compressed, len(buffer)):
                buffer[: len(decompressed)] = decompressed
                return len(decompressed)
        return 0

    def _read_next_input(self) -> bytes | None:
        if not self._decompressor.eof:
            if not self._decompressor.needs_input:
                return b""
            if compressed := self._file.read(READ_BYTES):
                return compressed
            raise EOFError("it ends inside a compressed stream")
        compressed = self._decompressor.unused_data
        while not (compressed := compressed.lstrip(b"\0")):  # Zeros may pad a stream.
            if not (compressed := self._file.read(READ_BYTES)):
                return None
        self._decompressor = self._create_decompressor()
        return compressed
