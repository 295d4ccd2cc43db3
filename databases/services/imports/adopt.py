"""Import a database that a site already has, with the same checks as a sync and no download."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil

from core.exceptions import DepotError
from core.flags import get_flag
from databases.blastdb.discovery import find_databases, has_blast_extension
from databases.blastdb.identifiers import check_identifiers
from databases.blastdb.index import create_directory_reader
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.blastdb.tree import FoundDatabase, find_dependents
from databases.blastdb.volumes import VolumeSet, inspect_volumes
from databases.models import Database, StagedFile, Version
from databases.names import is_valid_file_name
from databases.services import integrity, pruning
from databases.services.finalization import finalize_version
from databases.services.imports import adopt_flat_copy, local_files
from databases.services.taxonomy import attachment
from databases.services.taxonomy.repository import FILE_GROUPS, TaxonomyFile, TaxonomyRepository
from databases.services.update import Update
from databases.sources.files import RemoteFile, compute_fingerprint, hash_lines
from databases.storage.paths import VERSIONS_DIRECTORY
from jobs.context import JobContext, JobResult
from jobs.semaphore import acquire_slot


def inspect_directory(directory: Path, database_name: str, file_names: Sequence[str]) -> VolumeSet:
    """Run the checks that need no copy, so that a large corrupt database is rejected immediately."""
    for name in file_names:
        if not is_valid_file_name(name):
            raise DepotError(f"{name!r} in {directory} is not a valid file name for a store.")
    sizes = {name: (directory / name).stat().st_size for name in file_names}
    volumes = inspect_volumes(database_name, sizes, create_directory_reader(directory))
    check_identifiers(database_name, volumes, sizes, create_directory_reader(directory))
    return volumes


def adopt_database(
    context: JobContext, database: Database, directory: str = "", move: bool = False, root: str = ""
) -> JobResult:
    """Adopt `database` from `directory`, or from its flat copy if `directory` is empty.

    `root` is the directory that the user named, under which aliases of the database are searched.
    """
    if not directory:
        return adopt_flat_copy.adopt_from_container(context, database)
    update = Update(context, database, is_manual=True)
    with update.record_failures():
        version = update.get_planned_version()
        if version is None or version.state == Version.State.STAGING:
            version = _import_version(context, database, Path(directory), move, Path(root or directory))
        if version is None:
            return JobResult("unchanged", f"Version {database.live} already contains these files.")
        # A waiting version can be replaced by the next update, so it must never be the only copy.
        outcome, message = update.publish_version(version, defer=not move)
        if move and version.state == Version.State.LIVE:
            _delete_originals(context, version, Path(directory))
    return JobResult("adopted" if outcome == "updated" else outcome, message)


def _import_version(
    context: JobContext, database: Database, directory: Path, move: bool, root: Path
) -> Version | None:
    """Import the files as a new version. Return None if the live version already has them."""
    file_names = find_databases(directory).get(database.name)
    if not file_names:
        raise DepotError(f"{directory} contains no database named {database}.")
    volumes = inspect_directory(directory, database.name, file_names)
    files = [directory / name for name in file_names]
    change_token, live_version = _compute_change_token(files), database.live
    if (
        live_version
        and not move
        and live_version.input_change_token == change_token
        and not (live_version.corruption or integrity.find_size_mismatches(live_version))
    ):
        return None
    if move:
        check_movable(root, FoundDatabase(database.name, directory, file_names))
    version = local_files.create_version(
        context,
        database,
        origin=str(directory),
        release=Version.ADOPTED,
        unverified=True,
        upstream_date=_get_build_date(volumes),
        input_change_token=change_token,
    )
    try:
        local_files.import_files(
            context, version, files, linkable_files=_get_movable_files(files) if move else (), record_md5=True
        )
        if _compute_change_token(files) != change_token:
            raise DepotError(
                f"The files of {database} in {directory} changed during adoption. "
                "Retry when no process is writing to them."
            )
        version.update_fields(fingerprint=_compute_release_fingerprint(version, directory, volumes))
        _import_taxonomy(context, database, directory)
        finalize_version(context, version)
    except Exception:
        pruning.discard_version(context, version)  # Its files may be hard links to the originals.
        raise
    return version


def _compute_change_token(files: Sequence[Path]) -> str:
    return hash_lines(
        f"{path.name} {(file_stat := path.stat()).st_size} {file_stat.st_mtime_ns}" for path in files
    )


def _get_build_date(volumes: VolumeSet) -> str:
    with suppress(ValueError):
        return f"{datetime.strptime(volumes.volumes[0].build_time, '%b %d, %Y %I:%M %p'):%Y-%m-%d}"
    return ""


def _compute_release_fingerprint(version: Version, directory: Path, volumes: VolumeSet) -> str:
    """Return the fingerprint that a source gives the same release, so that the next sync fetches nothing."""
    archives = []
    for name in (f"{volume.name}.tar.gz" for volume in volumes.volumes):
        # update_blastdb.pl keeps each archive's .md5 file, and deletes the archive after extraction.
        if (directory / name).exists():
            break
        with suppress(OSError), (directory / f"{name}.md5").open("rb") as file:
            if md5_match := re.match(rb"[0-9a-f]{32}\b", file.read(100).lower()):
                archives.append(RemoteFile(name, "", checksum=f"md5:{md5_match[0].decode()}", archive=True))
    if len(archives) == len(volumes.volumes):
        return compute_fingerprint(archives)
    rows = (row for row in version.files.filter(role=StagedFile.Role.DATA) if has_blast_extension(row.name))
    return compute_fingerprint(RemoteFile(row.name, "", row.size, row.checksum) for row in rows)


def _import_taxonomy(context: JobContext, database: Database, directory: Path) -> None:
    """Copy the taxonomy files, even for a move, because other databases in `directory` may need them."""
    taxonomy_paths = [directory / name for name in TAXONOMY_FILES if (directory / name).is_file()]
    if not taxonomy_paths or not get_flag(attachment.TAXONOMY_FLAG):
        return
    change_token = _compute_change_token(taxonomy_paths)
    error_messages: list[str] = []
    with acquire_slot(context, f"taxonomy:{database.store_id}"):
        repository = TaxonomyRepository(context, database.store, database.storage, verify_content=False)
        if repository.find_by_change_token(change_token):
            return
        taxonomy_files = {}
        for path in taxonomy_paths:
            sha256 = database.storage.import_file(
                path, f"{repository.incoming_directory}/{path.name}", lambda _: context.raise_if_interrupted()
            )
            taxonomy_files[path.name] = TaxonomyFile(
                repository.incoming_directory, path.stat().st_size, sha256, "", [change_token]
            )
        taxonomy_files = repository.validate_incoming(taxonomy_files, error_messages)
        for group in FILE_GROUPS:
            taxonomy_files = repository.find_last_intact(group) | taxonomy_files
        repository.save_set(taxonomy_files, None)
    for error_message in error_messages:
        context.log(f"The taxonomy in {directory} was skipped: {error_message}", is_warning=True)


def _get_movable_files(files: Sequence[Path]) -> set[Path]:
    """Return the `files` that have a BLAST extension. Others may be the site's own, and are never deleted."""
    return {path for path in files if has_blast_extension(path.name)}


def check_movable(root: Path, found_database: FoundDatabase) -> None:
    directory, database_name = found_database.directory, found_database.name
    files = _get_movable_files([directory / name for name in found_database.file_names])
    if VERSIONS_DIRECTORY in directory.resolve().parts:
        raise DepotError(
            f"{directory} is a version directory of a store, which a move would empty. Adopt without --move."
        )
    if dependents := find_dependents(root, found_database):
        raise DepotError(
            f"{dependents[0]} depends on {database_name}, and a move would break it. Adopt without --move."
        )
    if not os.access(directory, os.W_OK):
        raise DepotError(f"This user may not delete files in {directory}. Adopt without --move.")
    resolved_paths = {str(path.resolve()) for path in files}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            open_paths = {file.path for file in process.open_files()} | {
                memory_map.path for memory_map in process.memory_maps()
            }
            if open_paths & resolved_paths:
                raise DepotError(
                    f"{process.name()} (pid {process.pid}) is reading {directory}, "
                    "and a move would interrupt its search. Wait for it to exit, or adopt without --move."
                )


def _delete_originals(context: JobContext, version: Version, directory: Path) -> None:
    """Delete the original files of `version`, which must be live.

    Alias and index files are deleted first, so that a partial database cannot be searched.
    """
    imported_rows = version.files.exclude(role=StagedFile.Role.TAXONOMY).exclude(checksum="")
    for name in sorted(
        imported_rows.values_list("name", flat=True), key=lambda name: name[-2:] not in ("al", "in")
    ):
        context.raise_if_interrupted()
        if not has_blast_extension(name):
            context.log(f"{directory / name} was copied but not deleted, because it has no BLAST extension.")
            continue
        with suppress(FileNotFoundError):
            # A job that resumes days later may find a newer release in the directory.
            if (directory / name).lstat().st_mtime <= (version.ready_at or version.created_at).timestamp():
                (directory / name).unlink()
