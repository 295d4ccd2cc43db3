"""Update a database from FASTA in three stages: download, format and install."""

import shutil
from contextlib import closing
from pathlib import Path

from django.utils import timezone

from core.exceptions import DepotError
from core.formatting import sanitize_for_sql
from databases.blastdb.makeblastdb import BuildError, BuildOptions, build_database
from databases.blastdb.process import find_program
from databases.models import Version
from databases.services.finalization import finalize_version
from databases.services.imports import local_files
from databases.services.imports.fasta_inputs import (
    FastaInputs,
    check_inputs,
    get_local_copy,
    require_unchanged,
)
from databases.services.manifest import redact_location
from databases.services.retention import get_scratch_directory
from databases.services.transfer.connections import create_http_client
from databases.services.update import Update
from databases.sources.exceptions import TransientSourceError
from databases.sources.urls import is_url
from databases.storage.filesystem.storage import FileStorage
from jobs.context import JobContext, JobResult
from jobs.exceptions import RescheduleJob
from jobs.queue_names import COMPUTE_QUEUE


def update_from_fasta(update: Update) -> JobResult:
    scratch_directory = get_scratch_directory(update.database)
    try:
        result = _build_and_publish(
            update, FileStorage(scratch_directory, directory_mode=0o700, file_mode=0o600)
        )
    except TransientSourceError:
        raise  # Keep the partial download, so that it can be resumed.
    except DepotError, OSError:
        shutil.rmtree(scratch_directory, ignore_errors=True)
        raise
    shutil.rmtree(scratch_directory, ignore_errors=True)
    return result


def _build_and_publish(update: Update, scratch_storage: FileStorage) -> JobResult:
    context, database = update.context, update.database
    if (planned_version := update.get_planned_version()) and planned_version.state != Version.State.STAGING:
        return update.publish_version(planned_version)
    inputs, previous_fingerprint = check_inputs(context, database)
    if previous_fingerprint and (result := update.resolve_without_build(previous_fingerprint)):
        return result
    find_program("makeblastdb")
    scratch_storage.check_writable()
    local_copies = {
        role: get_local_copy(context, scratch_storage, role, file) for role, file in inputs.files.items()
    }
    fingerprint = inputs.compute_digest({role: sha256 for role, (_, sha256) in local_copies.items()})
    _require_local_unchanged(inputs)
    database.update_fields(upstream_fingerprint=fingerprint)
    database.versions.filter(fingerprint=fingerprint).update(input_change_token=inputs.change_token)
    if fingerprint != previous_fingerprint and (result := update.resolve_without_build(fingerprint)):
        return result
    if context.is_in_worker and context.job.queue != COMPUTE_QUEUE:
        raise RescheduleJob("waiting to be formatted", queue=COMPUTE_QUEUE)
    version = local_files.create_version(
        context,
        database,
        origin=redact_location(database.fasta),
        upstream_date=f"{timezone.localdate()}",
        fingerprint=fingerprint,
        input_change_token=inputs.change_token,
    )
    output_directory = scratch_storage.get_local_path("built")
    _run_makeblastdb(
        context, version, {role: path for role, (path, _) in local_copies.items()}, output_directory
    )
    _require_local_unchanged(inputs)
    built_files = sorted(output_directory.iterdir())
    local_files.import_files(context, version, built_files, linkable_files=set(built_files))
    finalize_version(
        context, version, bypass_cache=update.reprepare, is_size_checked=inputs.fasta.size is not None
    )
    if version.hold_reason and inputs.fasta.size is None:
        version.update_fields(input_change_token="")  # The next sync downloads the file again.
    return update.publish_version(version)


def _run_makeblastdb(
    context: JobContext, version: Version, input_paths: dict[str, Path], output_directory: Path
) -> None:
    database = version.database
    options = BuildOptions(
        database.fasta_dbtype or None,
        database.fasta_title,
        database.parse_seqids,
        input_paths.get("taxids"),
        database.max_file_size or None,
    )
    context.phase = "formatting"
    context.report_progress(0, 0)
    shutil.rmtree(output_directory, ignore_errors=True)
    try:
        build_result = build_database(
            input_paths["fasta"], output_directory, database.name, options, context.raise_if_interrupted
        )
    except BuildError as error:
        version.update_fields(build_log=sanitize_for_sql(error.log))
        raise
    version.update_fields(
        build_log=sanitize_for_sql(build_result.log),
        sequence_count=build_result.sequence_count,
        letter_count=build_result.letter_count,
    )
    if build_result.warning:
        context.log(build_result.warning, is_warning=True)


def _require_local_unchanged(inputs: FastaInputs) -> None:
    """Raise UpstreamChangedError if a local input changed. It is read in place, so it may have a writer."""
    with closing(create_http_client()) as client:
        for file in inputs.files.values():
            if not is_url(file.url):
                require_unchanged(file, client)
