"""Create a version from files that are already on this host: a FASTA build or an adopted database."""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path

from core.concurrency import map_in_parallel
from databases.models import Database, StagedFile, Version
from databases.services import disk_space, pruning
from jobs.context import JobContext

MAX_CONCURRENT_FILES = 4
Role, Status = StagedFile.Role, StagedFile.Status


def create_version(context: JobContext, database: Database, **fields: object) -> Version:
    """Discard any incomplete version of `database`, and create an empty one with `fields`."""
    disk_space.prepare_store(context, database)
    for incomplete_version in database.versions.filter(state__in=Version.INCOMPLETE_STATES):
        pruning.discard_version(context, incomplete_version)
    with context.fenced_transaction():
        version = database.versions.create(**fields)
    context.save_checkpoint(version=version.pk)
    return version


def import_files(
    context: JobContext,
    version: Version,
    files: Sequence[Path],
    *,
    linkable_files: Collection[Path],
    record_md5: bool = False,
) -> None:
    """Import `files` into `version`.

    `linkable_files` are those that the caller deletes afterwards, so they may be hard-linked.
    If `record_md5` is true, store each file's MD5 for comparison with a bucket's.
    """
    storage, directory = version.database.storage, version.directory
    rows = {path: _build_row(version, path) for path in files}
    total_bytes = sum(row.size or 0 for row in rows.values())
    store_space = storage.get_space()
    linked_files = [
        path for path in linkable_files if store_space and str(path.stat().st_dev) == store_space.device
    ]
    disk_space.reserve_space(
        context, version, total_bytes - sum(rows[path].size or 0 for path in linked_files)
    )
    with context.fenced_transaction():
        StagedFile.objects.bulk_create(rows.values())

    def import_file(path: Path) -> None:
        row, digest = rows[path], hashlib.md5(usedforsecurity=False)

        def on_chunk(chunk: bytes) -> None:
            context.raise_if_interrupted()
            row.bytes_done += len(chunk)
            if record_md5:
                digest.update(chunk)

        row.sha256 = storage.import_file(path, f"{directory}/{path.name}", on_chunk, path in linkable_files)
        row.checksum = f"md5:{digest.hexdigest()}" if record_md5 else ""
        row.status = Status.DONE
        context.run_sql(row.save)

    context.phase = "installing"
    files_by_size = sorted(files, key=lambda path: -(rows[path].size or 0))
    map_in_parallel(
        import_file,
        files_by_size,
        MAX_CONCURRENT_FILES,
        lambda: context.report_progress(sum(row.bytes_done for row in rows.values()), total_bytes),
    )


def _build_row(version: Version, path: Path) -> StagedFile:
    role = Role.METADATA if path.name.endswith("-metadata.json") else Role.DATA
    return StagedFile(version=version, name=path.name, role=role, size=path.stat().st_size, attempt_count=1)
