"""Copies one version, or one shard of it, to a flat directory on this host."""

import hashlib
import threading
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from core.concurrency import map_in_parallel
from core.exceptions import DepotError
from core.formatting import format_size
from databases.blastdb.shards import Shard, split_into_shards
from databases.blastdb.taxonomy import TAXDB_INDEX_FILE, TAXDB_NAMES_FILE, TAXONOMY_FILES
from databases.storage import flat_order
from databases.storage.base import Storage, StoreError
from databases.storage.filesystem.disk import PARTIAL_DIRECTORY
from databases.storage.pull_directory import PullDirectory
from databases.storage.stored_version import ExpectedFile, StoredVersion
from jobs.exceptions import JobInterrupted

COPY_CONCURRENCY = 8
ProgressCallback = Callable[[int, int], None]


@dataclass(frozen=True)
class PullResult:
    db_path: str  # The value for BLAST's -db.
    version: str
    file_count: int
    copied_count: int
    unhashed_count: int
    unmanaged_taxonomy: Collection[str]


def pull_version(
    version: StoredVersion,
    output_directory: Path,
    shard: tuple[int, int] | None = None,
    on_progress: ProgressCallback = lambda copied_bytes, total_bytes: None,
) -> PullResult:
    """Copy `version` to `output_directory`. `shard` is (K, N), where K counts from 1."""
    destination = PullDirectory(output_directory, version.name)
    with destination.hold_lock():
        selected_shard = _select_shard(version, *shard) if shard else None
        unmanaged_taxonomy = destination.find_unmanaged_taxonomy()
        excluded_names = set(TAXONOMY_FILES) - flat_order.get_addable_taxonomy(unmanaged_taxonomy)
        files = {
            name: version.files[name]
            for name in (selected_shard.files if selected_shard else version.files)
            if name not in excluded_names
        }
        copier = _Copier(version.storage, version.directory, destination.storage, files, on_progress)
        with closing(copier):
            missing_names = _prepare_destination(
                destination, version, copier, [selected_shard.alias_name] if selected_shard else []
            )
            copier.copy_groups(flat_order.get_write_order(version.name, missing_names))
        if selected_shard:
            destination.storage.write_file(selected_shard.alias_name, selected_shard.render_alias(""))
    unhashed_count = sum(not file.sha256 for file in files.values())
    db_path = destination.storage.get_location(selected_shard.name if selected_shard else version.name)
    return PullResult(
        db_path, version.label, len(files), len(missing_names), unhashed_count, unmanaged_taxonomy
    )


def _select_shard(version: StoredVersion, shard_number: int, shard_count: int) -> Shard:
    if not 1 <= shard_number <= shard_count:
        raise DepotError(f"Shard {shard_number} of {shard_count} does not exist. Shard numbers start at 1.")
    return split_into_shards(version.name, version.volumes, version.files, shard_count)[shard_number - 1]


def _prepare_destination(
    destination: PullDirectory, version: StoredVersion, copier: _Copier, alias_names: list[str]
) -> set[str]:
    """Delete stale files and those of another version. Return the names that remain to be copied."""
    database_name, files, managed_names = version.name, copier.files, destination.get_file_names()
    destination.require_no_unmanaged_files([*files, *alias_names])
    is_same_version = destination.get_label() == version.label
    existing_sizes = destination.storage.list_sizes("")
    intact_names = copier.find_intact_names(existing_sizes, trust_unhashed=is_same_version)
    stale_names = (files.keys() & existing_sizes.keys()) - intact_names
    if not is_same_version:
        destination.require_no_readers()
        stale_names |= {
            name
            for name in managed_names - set(TAXONOMY_FILES)
            if name not in intact_names or flat_order.is_entry_file(database_name, name)
        }
    if TAXDB_NAMES_FILE in stale_names:
        stale_names.add(TAXDB_INDEX_FILE)
    missing_names = (files.keys() - intact_names) | (stale_names & files.keys())
    partial_sizes = destination.storage.list_sizes(PARTIAL_DIRECTORY)
    reclaimable_bytes = sum(existing_sizes.get(name, 0) for name in stale_names) + sum(partial_sizes.values())
    required_bytes, free_bytes = (
        sum(files[name].size for name in missing_names) - reclaimable_bytes,
        destination.storage.get_space().free,
    )
    if required_bytes > free_bytes:
        raise DepotError(
            f"{destination.storage.root} has {format_size(free_bytes)} free, "
            f"and {database_name} needs {format_size(required_bytes)}."
        )
    # Other databases share the taxonomy files, so those are overwritten instead of deleted.
    destination.delete_files(stale_names - (set(TAXONOMY_FILES) - {TAXDB_INDEX_FILE}))
    destination.save_record(version.label, {*(managed_names - stale_names), *files, *alias_names})
    return missing_names


class _Copier:
    def __init__(
        self,
        source: Storage,
        source_directory: str,
        target: Storage,
        files: dict[str, ExpectedFile],
        on_progress: ProgressCallback,
    ) -> None:
        self.files = files
        self._source, self._source_directory, self._target = source, source_directory, target
        self._on_progress = on_progress
        self._copied_bytes = self._total_bytes = 0
        self._progress_lock = threading.Lock()
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    def find_intact_names(self, existing_sizes: dict[str, int], trust_unhashed: bool) -> set[str]:
        def is_intact(name: str) -> bool:
            sha256 = self.files[name].sha256
            return self._target.is_intact(name, sha256, self._on_read) if sha256 else trust_unhashed

        names = [name for name, file in self.files.items() if existing_sizes.get(name) == file.size]
        return {
            name
            for name, is_valid in zip(
                names, map_in_parallel(is_intact, names, COPY_CONCURRENCY, on_abort=self.close), strict=True
            )
            if is_valid
        }

    def copy_groups(self, groups: list[list[str]]) -> None:
        self._total_bytes = sum(self.files[name].size for names in groups for name in names)
        for names in groups:
            map_in_parallel(
                self._copy_file,
                sorted(names, key=lambda name: -self.files[name].size),
                COPY_CONCURRENCY,
                on_abort=self.close,
            )

    def _copy_file(self, name: str) -> None:
        file, path = self.files[name], f"{self._source_directory}/{name}"
        digest, size = hashlib.sha256(), 0
        with closing(self._target.open_writer(name, file.sha256 or path)) as writer:
            for chunk in writer.read_resumed_chunks():
                digest.update(chunk)
                size += self._add_progress(len(chunk))
            resumed_bytes = size
            for chunk in self._source.iterate_chunks(path, size):
                writer.write(chunk)
                digest.update(chunk)
                size += self._add_progress(len(chunk))
            is_content_valid = (
                file.sha256 == digest.hexdigest() if file.sha256 else self._is_source_unmodified(path)
            )
            if is_content_valid and size == file.size:
                writer.commit(digest.hexdigest())
                return
            writer.discard()
        if not resumed_bytes:
            raise StoreError(
                f"{self._source.get_location(path)} does not match its recorded size or checksum. "
                "Pull again. If the error persists, run `blastdepot verify` and "
                "`blastdepot sync --reprepare` on the database."
            )
        self._add_progress(-size)
        self._copy_file(name)

    def _is_source_unmodified(self, path: str) -> bool:
        return self._source.is_intact(path, "", self._on_read)

    def _on_read(self, _size: int) -> None:
        self._add_progress(0)

    def _add_progress(self, size: int) -> int:
        if self._is_closed:
            raise JobInterrupted
        with self._progress_lock:
            self._copied_bytes += size
            self._on_progress(self._copied_bytes, self._total_bytes)
        return size
