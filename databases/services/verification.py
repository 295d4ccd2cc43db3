"""Verifies the content of a stored version."""

from os import cpu_count

from django.utils import timezone

from core.concurrency import map_in_parallel
from core.exceptions import DepotError
from core.formatting import format_count, format_size
from databases.blastdb import tools
from databases.blastdb.exceptions import CorruptDatabaseError, MixedBuildError
from databases.models import Database, StagedFile, Version
from databases.services import approval, failover, flat_copy, inspection, integrity, publishing, shards
from jobs.context import JobContext, JobResult
lazy from databases.services.upstream_comparison import compare_with_upstream

MAX_READ_CONCURRENCY = 8


def verify_version(
    context: JobContext, database: Database, version: str = "", deep: bool = False, upstream: bool = False
) -> JobResult:
    """Verify a version. `deep` also runs a search. `upstream` compares adopted files with the source's."""
    target = database.get_version(version) if version else database.intended_version or database.get_version()
    if target.state not in Version.COMPLETE_STATES:
        raise DepotError(f"Version {target} of {database} is {target.state}, so it cannot be verified.")
    local_directory = database.storage.get_local_path(target.directory)
    if deep and not (local_directory and tools.is_blast_installed()):
        raise DepotError("A deep check runs a search, so it needs BLAST+ and a store on a file system.")
    check_stored_files(context, target)
    upstream_note = ""
    if upstream and target.unverified and not target.corruption:
        upstream_note = compare_with_upstream(context, target)
    if corruption := target.corruption:
        failover.apply_to_store(context, database)
        target = database.get_version(target.label)
        raise DepotError(f"Version {target} is corrupt: {corruption} {_describe_remedy(target)}")
    volumes = inspection.read_volumes(target)
    inspection.check_blast_can_open(target, volumes)
    if deep and local_directory:
        context.phase = "searching"
        tools.run_self_search(local_directory, database.name, volumes)
    shards.repair_shards(context, target, volumes)
    target.update_fields(needs_storage_sync=True)  # Its manifest may have been deleted or changed.
    publishing.sync_pending_versions(context, database)
    return _build_result(target, upstream_note)


def check_stored_files(context: JobContext, version: Version) -> None:
    """Read every file of `version`, and record any corruption."""
    context.phase = "verifying"
    _restore_permissions(context, version)
    causes = integrity.find_size_mismatches(version)
    files = {file.name: file for file in version.files.stored() if file.name not in causes}
    causes |= _find_content_mismatches(
        context, version, sorted(files.values(), key=lambda file: -(file.size or 0))
    )
    try:
        if not causes:
            inspection.check_consistency(version)
    except (CorruptDatabaseError, MixedBuildError) as error:
        integrity.record_inconsistency(context, version, str(error))
    else:
        flat_copy.delete_corrupt_copies(context, version, causes)
        integrity.record_corruption(context, version, causes, replace=True)
    version.update_fields(verified_at=timezone.now())


def _restore_permissions(context: JobContext, version: Version) -> None:
    directories = [version.directory, *([version.taxonomy.directory] if version.taxonomy else [])]
    if paths := [
        path for directory in directories for path in version.database.storage.restore_permissions(directory)
    ]:
        context.log(
            f"Restored the owner and mode of {format_count(len(paths), 'path')}, such as {paths[0]}.", True
        )


def _find_content_mismatches(
    context: JobContext, version: Version, files: list[StagedFile]
) -> dict[str, str]:
    storage, directory = version.database.storage, version.directory
    byte_counts = dict.fromkeys((file.name for file in files), 0)

    def check_file(file: StagedFile) -> str:
        def on_read(size: int) -> None:
            context.raise_if_interrupted()
            byte_counts[file.name] += size

        return integrity.check_content(storage, f"{directory}/{file.name}", file.sha256, on_read)

    total_bytes = sum(file.size or 0 for file in files)
    concurrency = min(2 * (cpu_count() or 1), MAX_READ_CONCURRENCY)
    causes = map_in_parallel(
        check_file,
        files,
        concurrency,
        lambda: context.report_progress(sum(byte_counts.values()), total_bytes),
    )
    return {file.name: cause for file, cause in zip(files, causes, strict=True) if cause}


def _build_result(version: Version, upstream_note: str) -> JobResult:
    sizes = dict(version.files.stored().values_list("name", "size"))
    totals = f"{format_count(len(sizes), 'file')}, {format_size(sum(size or 0 for size in sizes.values()))}"
    if version.unverified:
        hint = f"Run `blastdepot verify {version.database} --upstream`." if version.database.source_id else ""
        summary = f"Version {version} is unchanged since its adoption ({totals}), and has not been compared"
        return JobResult("unverified", f"{summary} with upstream. {upstream_note or hint}".strip())
    unhashed_count = version.files.stored().filter(sha256="").count()
    caveat = f"{format_count(unhashed_count, 'file')} had no SHA-256, so only their size was checked."
    notes = caveat if unhashed_count else upstream_note
    return JobResult("verified", f"Version {version} is intact: {totals}. {notes}".strip())


def _describe_remedy(version: Version) -> str:
    database = version.database
    if not version.corruption:
        return "Its taxonomy files were replaced with an intact set."
    if version != database.intended_version:
        return f"It is not served. Version {database.live} is live." if database.live else "It is not served."
    if version.allow_corrupt:
        state = "It stays live, because corruption was explicitly allowed."
    else:
        state = f"Version {database.live} is live instead." if database.live else "No version is live."
    if not (database.source or database.fasta):
        return f"{state} It has no source: restore the files and verify again, or adopt an intact copy."
    release_date = "" if database.fasta else database.upstream_date
    if objection := approval.find_release_objection(database, database.upstream_fingerprint, release_date):
        return (
            f"{state} {objection} "
            f"Run `blastdepot sync {database} --reprepare` to fetch it and hold it for approval."
        )
    if version.allow_corrupt:
        return f"{state} Run `blastdepot sync {database}` to repair it."
    return f"{state} A repair is queued. Run `blastdepot sync {database}` to start it now."
