"""The output directory of `blastdepot pull`. Pulled files are recorded, and no other file is replaced."""

import fcntl
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.storage import flat_order
from databases.storage.base import StoreError
from databases.storage.filesystem.disk import translate_os_errors
from databases.storage.filesystem.storage import FileStorage

RECORD_DIRECTORY = ".blastdepot-pull"


class PullDirectory:
    def __init__(self, directory: Path, db: str) -> None:
        self.storage = FileStorage(directory)
        self._db = db

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Hold an exclusive lock, because tasks of an array job may pull to one directory concurrently."""
        path = self.storage.get_local_path(f"{RECORD_DIRECTORY}/lock")
        with translate_os_errors("write to", self.storage.root):
            self.storage.disk.create_directory(path.parent)
            lock_file = path.open("ab")
        with lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    def get_label(self) -> str:
        return self._read_record(self._db)[0]

    def get_file_names(self) -> set[str]:
        return self._read_record(self._db)[1]

    def find_unmanaged_taxonomy(self) -> set[str]:
        database_names = (
            name[:-5] for name in self.storage.list_sizes(RECORD_DIRECTORY) if name.endswith(".json")
        )
        managed_names = {name for db in database_names for name in self._read_record(db)[1]}
        return (self.storage.list_sizes("").keys() & set(TAXONOMY_FILES)) - managed_names

    def require_no_unmanaged_files(self, requested_names: Collection[str]) -> None:
        for name in sorted(self.storage.list_sizes("").keys() - self.get_file_names() - set(TAXONOMY_FILES)):
            if name in requested_names or flat_order.is_database_file(self._db, name):
                raise StoreError(
                    f"{self.storage.get_location(name)} already exists, and was not written by "
                    "`blastdepot pull`. Pull into another directory."
                )

    def require_no_readers(self) -> None:
        """Raise StoreError if a process has a managed file mapped.

        BLAST maps the indexes first and each volume on demand, so it would mix two builds.
        """
        path_prefix = f" {self.storage.root.resolve()}/".encode()
        managed_paths = {path_prefix + name.encode() for name in self.get_file_names() - set(TAXONOMY_FILES)}
        for maps_path in Path("/proc").glob("[0-9]*/maps"):
            with suppress(OSError):
                lines = maps_path.read_bytes().splitlines()
                if any(line[line.rfind(b" ") :] in managed_paths for line in lines if path_prefix in line):
                    raise StoreError(
                        f"Process {maps_path.parent.name} is reading {self._db} in {self.storage.root}. "
                        "Retry after it exits, or pull into another directory."
                    )

    def delete_files(self, names: Collection[str]) -> None:
        for group in flat_order.get_deletion_order(self._db, names):
            self.storage.delete_files("", group)

    def save_record(self, label: str, names: Collection[str]) -> None:
        record = {"version": label, "files": sorted(names)}
        self.storage.write_file(f"{RECORD_DIRECTORY}/{self._db}.json", json.dumps(record, indent=1).encode())

    def _read_record(self, db: str) -> tuple[str, set[str]]:
        path = f"{RECORD_DIRECTORY}/{db}.json"
        if not self.storage.get_local_path(path).exists():
            return "", set()
        try:
            record = json.loads(self.storage.read_file(path))
            return str(record["version"]), set(map(str, record["files"]))
        except ValueError, LookupError, TypeError:
            raise StoreError(
                f"{self.storage.get_location(path)} is corrupt. Pull into an empty directory."
            ) from None
