"""The storage interface for database versions. A `Storage` may be used from several threads."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path

from core.exceptions import DepotError

CHUNK_BYTES = 1 << 20


class StoreError(DepotError):
    """A storage operation failed. The message names the file and the cause, and contains no secret."""


class MissingFileError(StoreError):
    pass


@dataclass(frozen=True)
class DiskSpace:
    free: int
    total: int
    # Stores with the same device share their free space.
    device: str


class Writer(ABC):
    """Writes one file. The content is not visible at its path until `commit`."""

    def read_resumed_chunks(self) -> Iterator[bytes]:
        """Yield the bytes left by an interrupted writer with the same `identity`. `write` appends."""
        return iter(())

    @abstractmethod
    def write(self, chunk: bytes) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Release large buffers. Called after the last `write` if `commit` is deferred."""

    @abstractmethod
    def commit(self, sha256: str) -> None:
        """Make the file durable and visible at its path, replacing any existing file."""

    @abstractmethod
    def discard(self) -> None:
        """Delete the uncommitted bytes, because they are invalid."""

    @abstractmethod
    def close(self) -> None:
        """Release resources, and keep uncommitted bytes for the next attempt.

        Has no effect after `commit` or `discard`.
        """


class Storage(ABC):
    @abstractmethod
    def check_writable(self) -> None:
        """Create the store if it is missing. Raise StoreError if it is not writable."""

    @abstractmethod
    def open_writer(self, path: str, identity: str = "") -> Writer:
        """Return a writer for `path`. `identity` identifies the content; if empty, nothing is resumed."""

    @abstractmethod
    def read_file(self, path: str, offset: int = 0, length: int | None = None) -> bytes: ...

    @abstractmethod
    def iterate_chunks(self, path: str, offset: int = 0) -> Iterator[bytes]: ...

    @abstractmethod
    def list_sizes(self, directory: str) -> dict[str, int]:
        """Return the size of each complete file directly in `directory`, including taxonomy files.

        The result is empty if `directory` does not exist.
        """

    @abstractmethod
    def list_directories(self, directory: str) -> list[str]: ...

    @abstractmethod
    def copy_file(self, source: str, target: str) -> None:
        """Copy by the cheapest method. Raise RescheduleJob while pending; a repeated call resumes."""

    @abstractmethod
    def delete_files(self, directory: str, names: Collection[str]) -> None:
        """Delete the files `names` in `directory`, ignoring missing ones."""

    @abstractmethod
    def delete_directory(self, directory: str, names: Collection[str]) -> None:
        """Delete `names`, the manifest, shards, taxonomy and partial files, then `directory` if empty."""

    @abstractmethod
    def get_live_label(self, db: str) -> str | None:
        """Return the version label in the pointer of `db`, or None if there is no pointer."""

    @abstractmethod
    def check_name_available(self, db: str) -> None:
        """Raise StoreError if the pointer of `db` would replace an unmanaged file."""

    @abstractmethod
    def prepare_switch(self, db: str, label: str, dbtype: str) -> AbstractContextManager[Callable[[], None]]:
        """Do every step that needs disk space, and yield a function that updates the pointer.

        The update is atomic and durable. It fails if another switch of `db` has happened since, so a
        superseded job cannot publish.
        """

    def prepare_version(self, db: str, label: str, dbtype: str) -> None:  # noqa: B027
        """Write or restore the files that the pointer needs for `label`, so that a switch needs no space."""

    @abstractmethod
    def set_marker(self, path: str, is_present: bool) -> None:
        """Create or delete an empty file. This also works on a full disk."""

    @abstractmethod
    def delete_pointer(self, db: str) -> None: ...

    @abstractmethod
    def set_taxonomy(self, directory: str, taxonomy: str, names: Collection[str]) -> None:
        """Expose exactly the files `names` of the set `taxonomy` in `directory` ("" is the store's root).

        A reader never sees `taxdb.btd` and `taxdb.bti` from different sets. May raise RescheduleJob, as
        `copy_file` does.
        """

    @abstractmethod
    def get_location(self, path: str) -> str:
        """Return the absolute path or URL of `path`, without secrets."""

    def get_local_path(self, path: str) -> Path | None:
        """Return the path at which BLAST+ on this host can open the file, or None if there is none."""
        return None

    def has_file(self, path: str) -> bool:
        try:
            self.read_file(path, 0, 1)
        except MissingFileError:
            return False
        return True

    def is_same_file(self, first_path: str, second_path: str) -> bool:
        """Return whether both paths name the same stored bytes, as hard links do."""
        return False

    def restore_permissions(self, directory: str) -> list[str]:
        """Apply the store's owner and modes in and above `directory`. Return the paths that differed."""
        return []

    def get_space(self) -> DiskSpace | None:
        """Return the free and total bytes, or None if the store has no practical limit."""
        return None

    def write_file(self, path: str, data: bytes) -> str:
        """Write a small file atomically, and return its SHA-256."""
        sha256 = hashlib.sha256(data).hexdigest()
        writer = self.open_writer(path)
        try:
            writer.write(data)
            writer.commit(sha256)
        finally:
            writer.close()
        return sha256

    def import_file(
        self, source: Path, path: str, on_chunk: Callable[[bytes], None], can_link: bool = False
    ) -> str:
        """Store the local file `source` at `path`, and return its SHA-256.

        `on_chunk` receives every chunk, and may raise to cancel. The result is independent of `source` unless
        `can_link` allows a hard link, for a source that is about to be deleted.
        """
        digest = hashlib.sha256()
        with source.open("rb", buffering=0) as file, closing(self.open_writer(path)) as writer:
            while chunk := file.read(CHUNK_BYTES):
                on_chunk(chunk)
                digest.update(chunk)
                writer.write(chunk)
            writer.commit(digest.hexdigest())
        return digest.hexdigest()

    def compute_sha256(self, path: str, on_progress: Callable[[int], None]) -> str:
        """Hash the entire file. `on_progress` receives each chunk's size, and may raise to cancel."""
        digest = hashlib.sha256()
        for chunk in self.iterate_chunks(path):
            digest.update(chunk)
            on_progress(len(chunk))
        return digest.hexdigest()

    def is_intact(self, path: str, sha256: str, on_progress: Callable[[int], None]) -> bool:
        """Return whether the file matches `sha256`. A store with integrity checks need not read it."""
        try:
            return self.compute_sha256(path, on_progress) == sha256
        except MissingFileError:
            return False

    def create_reader(self, directory: str) -> Callable[[str, int, int], bytes]:
        return lambda name, offset, length: self.read_file(f"{directory}/{name}", offset, length)
