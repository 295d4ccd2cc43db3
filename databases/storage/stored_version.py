"""A version as its store describes it. Needs only read access: no SQL and no account."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from databases.storage.base import MissingFileError, Storage, StoreError
from databases.storage.paths import get_corruption_marker_path, get_manifest_path, get_version_directory
lazy from databases.blastdb.volumes import VolumeSet, inspect_volumes

MANIFEST_FORMAT = 1


@dataclass(frozen=True)
class ExpectedFile:
    size: int
    # Empty for a file that Azure fetched by server-side copy.
    sha256: str


@dataclass(frozen=True)
class StoredVersion:
    storage: Storage
    name: str
    label: str
    manifest: dict[str, Any]

    @classmethod
    def from_store(cls, storage: Storage, name: str, label: str) -> StoredVersion:
        try:
            return cls(storage, name, label, read_manifest(storage, get_manifest_path(name, label)))
        except MissingFileError:
            raise MissingFileError(
                f"{name} has no stored version {label}. Run `blastdepot status {name}`."
            ) from None

    @property
    def directory(self) -> str:
        return get_version_directory(self.name, self.label)

    @property
    def db_path(self) -> str:
        """The value for BLAST's -db option. On Azure it is a URL."""
        return self.storage.get_location(f"{self.directory}/{self.name}")

    @property
    def local_directory(self) -> Path | None:
        return self.storage.get_local_path(self.directory)

    @cached_property
    def files(self) -> dict[str, ExpectedFile]:
        return {
            entry["name"]: ExpectedFile(entry["size"] or 0, entry["sha256"])
            for entry in self.manifest["files"]
        }

    @cached_property
    def volumes(self) -> VolumeSet:
        """The volumes. Reading them also detects a missing or truncated file."""
        sizes = self.storage.list_sizes(self.directory)
        sizes = {name: size for name, size in sizes.items() if name in self.files}
        return inspect_volumes(self.name, sizes, self.storage.create_reader(self.directory))

    def require_searchable(self) -> None:
        """Raise StoreError if the version has been marked corrupt or pruned."""
        require_not_corrupt(self.storage, self.name, self.label)
        if not self.storage.has_file(get_manifest_path(self.name, self.label)):
            raise StoreError(f"Version {self.label} of {self.name} has been pruned.")


def require_not_corrupt(storage: Storage, name: str, label: str) -> None:
    if storage.has_file(get_corruption_marker_path(name, label)):
        raise StoreError(
            f"Version {label} of {name} is corrupt, and BLAST may give wrong results on it. "
            f"Run `blastdepot status {name}` for details."
        )


def read_manifest(storage: Storage, path: str) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(storage.read_file(path)))
        manifest_format, _ = manifest["format"], manifest["files"]
    except ValueError, TypeError, KeyError:
        raise StoreError(
            f"{storage.get_location(path)} is corrupt. "
            "An administrator can rewrite it with `blastdepot verify`."
        ) from None
    if manifest_format != MANIFEST_FORMAT:
        raise StoreError(
            f"{storage.get_location(path)} has the unknown format {manifest_format!r}. Upgrade BLAST Depot."
        )
    return manifest
