"""Writes a version's shard layouts: alias files, each for a contiguous range of its volumes."""

from dataclasses import dataclass
from typing import Any

from core.formatting import format_count
from databases.blastdb.shards import Shard, split_into_shards
from databases.blastdb.volumes import VolumeSet
from databases.models import Database, Version
from databases.services import inspection, manifest
from databases.storage.base import MissingFileError, Storage
from databases.storage.paths import get_shard_directory
from jobs.context import JobContext, JobResult


@dataclass(frozen=True)
class StoredShard:
    shard: Shard
    directory: str
    # The value for BLAST's -db.
    db_path: str

    def to_json(self) -> dict[str, Any]:
        return self.shard.to_json(self.db_path)

    def find_outdated_files(self, storage: Storage) -> dict[str, bytes]:
        """Return the expected content, by path, of the shard's files that are missing or different.

        The `.files` list names the version's files that the shard needs.
        """
        contents = {
            f"{self.directory}/{self.shard.name}.files": "".join(
                f"{name}\n" for name in self.shard.files
            ).encode(),
            f"{self.directory}/{self.shard.alias_name}": self.shard.render_alias(),
        }
        return {
            path: content
            for path, content in contents.items()
            if _read_file_if_exists(storage, path) != content
        }


def _read_file_if_exists(storage: Storage, path: str) -> bytes | None:
    try:
        return storage.read_file(path)
    except MissingFileError:
        return None


def plan_shards(version: Version, shard_count: int, volumes: VolumeSet | None = None) -> list[StoredShard]:
    """Return the shards of `version`, whether or not their files exist. Reads the index headers."""
    database = version.database
    version.require_searchable()
    names = version.files.stored().values_list("name", flat=True)
    directory = get_shard_directory(database.name, version.label, shard_count)
    shards = split_into_shards(database.name, volumes or inspection.read_volumes(version), names, shard_count)
    return [
        StoredShard(shard, directory, database.storage.get_location(f"{directory}/{shard.name}"))
        for shard in shards
    ]


def create_shards(context: JobContext, database: Database, shard_count: int, version: str = "") -> JobResult:
    target = database.get_version(version)
    write_shards(target, shard_count)
    if shard_count not in target.shard_counts:
        target.update_fields(
            shard_counts=sorted([*target.shard_counts, shard_count]), needs_storage_sync=True
        )
        manifest.sync_to_storage(target)
    return JobResult("sharded", f"Version {target} is split into {format_count(shard_count, 'shard')}.")


def write_shards(version: Version, shard_count: int, volumes: VolumeSet | None = None) -> list[str]:
    """Write the shard files that are missing or different, and return their paths."""
    storage = version.database.storage
    outdated_files = {
        path: content
        for stored_shard in plan_shards(version, shard_count, volumes)
        for path, content in stored_shard.find_outdated_files(storage).items()
    }
    for path, content in outdated_files.items():
        storage.write_file(path, content)
    return list(outdated_files)


def repair_shards(context: JobContext, version: Version, volumes: VolumeSet | None = None) -> None:
    for shard_count in version.shard_counts:
        for path in write_shards(version, shard_count, volumes):
            if not path.endswith(".files"):  # The lists change with the taxonomy.
                context.log(f"{path} was missing or changed, and was rewritten.", is_warning=True)
