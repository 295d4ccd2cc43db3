"""A resumable writer for a file system store."""

import fcntl
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

from databases.storage.base import CHUNK_BYTES, StoreError, Writer
from databases.storage.filesystem.disk import (
    PARTIAL_DIRECTORY,
    Disk,
    flush_directory,
    list_entries,
    remove_if_empty,
    translate_os_errors,
)

WRITE_BACK_BYTES = 16 << 20


class FileWriter(Writer):
    """Holds a lock on its partial file, so that no two writers ever share one."""

    def __init__(self, disk: Disk, target: Path, identity: str) -> None:
        self._disk = disk
        self._target = target
        self._is_resumable = bool(identity)
        tag = hashlib.sha256(identity.encode()).hexdigest()[:16]
        with translate_os_errors("write", target):
            self._partial_path, self._file = self._claim_partial_file(tag) or disk.create_temporary(
                target, tag, self._create_partial_file
            )
            self._resumed_bytes = self._size = self._written_back_bytes = self._file.seek(0, os.SEEK_END)

    def read_resumed_chunks(self) -> Iterator[bytes]:
        with translate_os_errors("read", self._partial_path):
            for offset in range(0, self._resumed_bytes, CHUNK_BYTES):
                yield os.pread(self._file.fileno(), min(CHUNK_BYTES, self._resumed_bytes - offset), offset)

    def write(self, chunk: bytes) -> None:
        with translate_os_errors("write", self._target):
            remainder = memoryview(chunk)
            while remainder:
                written_bytes = self._file.write(remainder)
                remainder, self._size = remainder[written_bytes:], self._size + written_bytes
            dirty_bytes = self._size - self._written_back_bytes
            if dirty_bytes >= WRITE_BACK_BYTES and sys.platform == "linux":
                # Start asynchronous writeback, so that the final fsync has little to flush.
                os.posix_fadvise(
                    self._file.fileno(), self._written_back_bytes, dirty_bytes, os.POSIX_FADV_DONTNEED
                )
                self._written_back_bytes = self._size

    def commit(self, sha256: str) -> None:
        with translate_os_errors("write", self._target):
            os.fsync(self._file.fileno())
            try:
                self._disk.apply_permissions(self._partial_path, self._disk.file_mode)
                self._partial_path.replace(self._target)
            except FileNotFoundError:
                raise StoreError(
                    f"Cannot write {self._target}: another writer has deleted its partial file."
                ) from None
            flush_directory(self._target.parent)
        self.close()

    def discard(self) -> None:
        self._is_resumable = False
        self.close()

    def close(self) -> None:
        if self._file.closed:
            return
        with translate_os_errors("write", self._target), self._file:
            if not (self._is_resumable and self._size):
                self._partial_path.unlink(missing_ok=True)
        remove_if_empty(self._partial_path.parent)

    def _claim_partial_file(self, tag: str) -> tuple[Path, FileIO] | None:
        """Lock and return a partial file with the same `tag`, and delete the target's other partial files."""
        claimed_file = None
        for entry in list_entries(self._target.parent / PARTIAL_DIRECTORY):
            path = Path(entry.path)
            if not entry.name.startswith(f"{self._target.name}@"):
                continue
            if f"@{tag}@" not in entry.name:
                path.unlink(missing_ok=True)  # If its writer still runs, it can no longer commit.
                continue
            with suppress(BlockingIOError, FileNotFoundError, PermissionError):
                file = _open_locked(path, "r+")
                # Its writer may have committed just before it released the lock.
                if path.exists() and self._is_resumable and not claimed_file:
                    claimed_file = path, file
                else:
                    with file:
                        path.unlink()
        return claimed_file

    def _create_partial_file(self, path: Path) -> FileIO:
        try:
            file = _open_locked(path, "x+")
        except BlockingIOError:
            raise FileNotFoundError from None
        if not path.exists():  # Another writer deleted it as stale before it was locked.
            file.close()
            raise FileNotFoundError
        return file


def _open_locked(path: Path, mode: str) -> FileIO:
    file = FileIO(path, mode)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file
