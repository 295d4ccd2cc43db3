"""Results directories and blob prefixes, which must be under a root in BLASTDEPOT_MERGE_ROOTS."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from django.conf import settings

from core.exceptions import DepotError
from databases.models import Store
from databases.storage import paths
from merges.engine.inputs import (
    InputFile,
    ListingEntry,
    Shard,
    group_into_shards,
    list_local_directory,
    list_results,
    require_distinct_files,
)
from merges.streams import create_stored_input

MAX_ENTRIES = 500_000


@dataclass(frozen=True)
class LocalDirectory:
    root: Path
    path: Path

    def list_shards(self) -> list[Shard]:
        listing = list_results(self._list_directory, max_entries=MAX_ENTRIES)
        shards = group_into_shards(listing, self._create_input)
        require_distinct_files(self.path / file.name for shard in shards for file in shard.batches)
        return shards

    def _list_directory(self, directory: str) -> Iterator[ListingEntry]:
        return list_local_directory(self._resolve_inside_root(self.path / directory))

    def _resolve_inside_root(self, path: Path) -> Path:
        real_path = Path(os.path.realpath(path))
        if not real_path.is_relative_to(self.root):
            raise DepotError(f"{path} is a symlink that leads out of {self.root}, so it is not read.")
        return real_path

    def _create_input(self, entry: ListingEntry) -> InputFile:
        path = self._resolve_inside_root(self.path / entry.path)
        if not path.exists():
            raise DepotError(f"{self.path / entry.path} is a symlink to a file that does not exist.")
        file_stat = path.lstat()
        if not stat.S_ISREG(file_stat.st_mode):
            raise DepotError(f"{self.path / entry.path} is not a regular file.")
        # Omit `path`, so that the engine can read only through `_open_without_symlinks`.
        return InputFile(entry.path, file_stat.st_size, lambda: self._open_without_symlinks(path))

    def _open_without_symlinks(self, path: Path) -> BinaryIO:
        """Open `path` component by component, because a symlink can have been created since the listing."""
        descriptor = os.open(self.root, os.O_RDONLY)
        for part in path.relative_to(self.root).parts:
            parent_descriptor = descriptor
            try:
                descriptor = os.open(
                    part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent_descriptor
                )
            finally:
                os.close(parent_descriptor)
        return os.fdopen(descriptor, "rb")


@dataclass(frozen=True)
class BlobPrefix:
    store: Store
    prefix: str

    def list_shards(self) -> list[Shard]:
        storage = self.store.open_storage()

        def list_directory(directory: str) -> Iterator[ListingEntry]:
            prefix = paths.join_path(self.prefix, directory) if directory else self.prefix
            yield from (ListingEntry(name, size) for name, size in storage.list_sizes(prefix).items())
            if not directory:  # Deeper prefixes are never searched, so do not request them.
                yield from (
                    ListingEntry(name, is_directory=True) for name in storage.list_directories(prefix)
                )

        def create_input(entry: ListingEntry) -> InputFile:
            return create_stored_input(
                storage, paths.join_path(self.prefix, entry.path), entry.path, entry.size or 0
            )

        return group_into_shards(list_results(list_directory, max_entries=MAX_ENTRIES), create_input)


def resolve_results_location(location: str) -> LocalDirectory | BlobPrefix:
    """Resolve `location`: an absolute path, `STORE:PREFIX` or a prefix's URL, which is never requested."""
    if not settings.MERGE_ROOTS:
        raise DepotError("No results directories are configured (BLASTDEPOT_MERGE_ROOTS). Upload the files.")
    for root in settings.MERGE_ROOTS if location.isprintable() else ():
        resolve = _resolve_local_directory if root.startswith(("/", "~")) else _resolve_blob_prefix
        if source := resolve(root, location):
            return source
    raise DepotError(f"Results can be read only under: {', '.join(settings.MERGE_ROOTS)}.")


def _resolve_local_directory(root: str, location: str) -> LocalDirectory | None:
    root_path, path = (Path(os.path.realpath(name)) for name in (Path(root).expanduser(), location))
    if not location.startswith("/") or not path.is_relative_to(root_path):
        return None
    if not path.is_dir():
        raise DepotError(f"{location} is not a directory that the portal can read.")
    return LocalDirectory(root_path, path)


def _resolve_blob_prefix(root: str, location: str) -> BlobPrefix | None:
    store_name, _, root_prefix = root.partition(":")
    store = Store.objects.filter(name=store_name, kind=Store.Kind.AZURE).first()
    if store is None or location.startswith("/"):
        return None
    store_base = (
        f"{store.open_storage().get_location('')}/"
        if location.startswith(("https://", "http://"))
        else f"{store_name}:"
    )
    prefix = location.removeprefix(store_base).strip("/")
    if not location.startswith(store_base) or not f"{prefix}/".startswith(
        paths.join_path(root_prefix.strip("/"), "")
    ):
        return None
    return BlobPrefix(store, paths.validate_path(prefix))
