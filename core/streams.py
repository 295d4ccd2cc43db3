import hashlib
import io
import shutil
from collections.abc import Buffer, Iterator
from pathlib import Path
from typing import BinaryIO


class ChunkReader(io.RawIOBase):
    """A readable stream over an iterator of byte strings."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._remainder = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        self._remainder = self._remainder or memoryview(next(self._chunks, b""))
        target = memoryview(buffer)
        data, self._remainder = self._remainder[: len(target)], self._remainder[len(target) :]
        target[: len(data)] = data
        return len(data)


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_file(source: Path, output: BinaryIO) -> None:
    with source.open("rb") as file:
        shutil.copyfileobj(file, output)
