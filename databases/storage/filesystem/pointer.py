"""The links through which BLAST finds a database's live version. One rename switches all of them.

    nt -> .versions/nt/LABEL        nt.nal -> nt/.alias-nucl, which lists .versions/nt/LABEL/nt

The alias names the version's directory and not the link `nt`: BLAST resolves a listed path once for
each volume, so a switch while it opens the database could mix two versions.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from databases.storage import paths
from databases.storage.base import StoreError
from databases.storage.filesystem.disk import (
    Disk,
    flush_directory,
    list_entries,
    read_link,
    translate_os_errors,
)

ALIAS_HEADER = b"# Written by BLAST Depot, which replaces this file at each update.\n"
VERSION_ALIAS_NAMES = {"nucl": ".alias-nucl", "prot": ".alias-prot"}


class FilePointer:
    def __init__(self, disk: Disk, root: Path, db: str) -> None:
        self._disk, self._root, self._db = disk, root, db
        self._link = root / paths.validate_path(db)
        self._temporary_prefix = f".switch-{db}@"

    def get_label(self) -> str | None:
        with translate_os_errors("read", self._link):
            directory, _, label = read_link(self._link).rpartition("/")
        return label if directory == f"{paths.VERSIONS_DIRECTORY}/{self._db}" else None

    def require_managed(self, *dbtypes: str, other_paths: tuple[Path, ...] = ()) -> None:
        """Raise StoreError if the link, an alias or one of `other_paths` exists and is unmanaged."""
        with translate_os_errors("list", self._root):
            unmanaged_paths = [] if self.get_label() else [self._link]
            unmanaged_paths += [
                self._get_alias_path(dbtype) for dbtype in dbtypes if not self._has_alias(dbtype)
            ]
            for path in filter(os.path.lexists, [*unmanaged_paths, *other_paths]):
                raise StoreError(
                    f"{path} conflicts with the database {self._db}, and was not created by BLAST Depot. "
                    "Move it out of the store, or use another store."
                )

    def restore_aliases(self, label: str, dbtype: str) -> None:
        self._write_version_alias(label, dbtype)
        if self.get_label() == label:
            self.require_managed(dbtype)
            with translate_os_errors("write", self._get_alias_path(dbtype)):
                self._link_alias(dbtype)
                self._delete_aliases(except_dbtype=dbtype)

    def _write_version_alias(self, label: str, dbtype: str) -> None:
        directory = paths.validate_path(paths.get_version_directory(self._db, label))
        path = self._root / directory / VERSION_ALIAS_NAMES[dbtype]
        content = ALIAS_HEADER + f"DBLIST {directory}/{self._db}\n".encode()
        with translate_os_errors("write", path):
            if path.parent.is_dir() and not (path.exists() and path.read_bytes() == content):
                self._disk.write_file(path, content)

    @contextmanager
    def prepare_switch(self, label: str, dbtype: str) -> Iterator[Callable[[], None]]:
        directory = paths.get_version_directory(self._db, label)
        temporary_link = self._root / f"{self._temporary_prefix}{os.urandom(6).hex()}"

        def commit_switch() -> None:
            with translate_os_errors("publish", self._root / directory):
                temporary_link.replace(self._link)
                self._delete_aliases(except_dbtype=dbtype)
                flush_directory(self._root)

        self.require_managed(dbtype)
        with translate_os_errors("publish", self._root / directory):
            flush_directory(self._root / directory)
            self._write_version_alias(label, dbtype)
            self._link_alias(dbtype)
            self._cancel_pending_switches()
            temporary_link.symlink_to(directory)
        try:
            yield commit_switch
        finally:
            temporary_link.unlink(missing_ok=True)

    def delete(self) -> None:
        with translate_os_errors("delete", self._link):
            self._cancel_pending_switches()
            if self.get_label():
                self._link.unlink()
                flush_directory(self._root)
            self._delete_aliases()

    def _link_alias(self, dbtype: str) -> None:
        path, target = self._get_alias_path(dbtype), self._get_alias_target(dbtype)
        if not os.path.lexists(path):
            with suppress(FileExistsError):
                path.symlink_to(target)
        elif read_link(path) != target:  # Version 0.1.0 wrote a regular file.
            if label := self.get_label():
                self._write_version_alias(label, dbtype)
            self._disk.create_symlink(path, target)

    def _cancel_pending_switches(self) -> None:
        for entry in list_entries(self._root):
            if entry.name.startswith(self._temporary_prefix):
                Path(entry.path).unlink(missing_ok=True)

    def _delete_aliases(self, except_dbtype: str = "") -> None:
        for dbtype in VERSION_ALIAS_NAMES.keys() - {except_dbtype}:
            if self._has_alias(dbtype):
                self._get_alias_path(dbtype).unlink(missing_ok=True)

    def _has_alias(self, dbtype: str) -> bool:
        path = self._get_alias_path(dbtype)
        if read_link(path) == self._get_alias_target(dbtype):
            return True
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(ALIAS_HEADER)) == ALIAS_HEADER

    def _get_alias_path(self, dbtype: str) -> Path:
        return self._root / f"{self._db}.{dbtype[0]}al"

    def _get_alias_target(self, dbtype: str) -> str:
        return f"{self._db}/{VERSION_ALIAS_NAMES[dbtype]}"
