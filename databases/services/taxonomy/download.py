"""Probe and download a source's taxonomy files. Source errors are logged, and do not fail an update."""

from dataclasses import asdict
from datetime import timedelta

from django.utils import timezone

from core.clock import is_since
from databases.blastdb.taxonomy import TAXDB_FILES, TAXONOMY_FILES, TAXONOMY_TREE_FILE
from databases.models import Snapshot, Source
from databases.services import catalog
from databases.services.taxonomy.repository import TaxonomyFile, TaxonomyRepository
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import open_upstream
from databases.services.transfer.file_transfer import FileTransfer, StoredFile
from databases.sources.base import Upstream
from databases.sources.exceptions import NotFoundError, SourceError
from databases.sources.files import RemoteFile, compute_fingerprint
from jobs.context import JobContext

PROBE_CACHE_TTL = timedelta(hours=1)
MAX_ATTEMPTS = 3


def download_taxonomy(
    context: JobContext,
    source: Source,
    repository: TaxonomyRepository,
    bypass_cache: bool,
    error_messages: list[str],
) -> dict[str, TaxonomyFile]:
    limiter = SharedRequestLimiter(context, source, counts_failures=False)
    with open_upstream(source, limiter) as upstream:
        try:
            with catalog.lock_current_snapshot(context, source, upstream) as snapshot:
                snapshot.refresh_from_db()
        except SourceError as error:
            error_messages.append(str(error))
            return {}
        limiter.is_pausable = True  # Not earlier, because other jobs wait for the snapshot lock above.
        if not bypass_cache and is_since(snapshot.taxonomy_probed_at, timezone.now() - PROBE_CACHE_TTL):
            cached_files = [RemoteFile(**remote_file) for remote_file in snapshot.taxonomy_probe]
            taxonomy_files = _collect_files(context, upstream, repository, cached_files, [])
            if len(taxonomy_files) == len(TAXONOMY_FILES):
                return taxonomy_files
        remote_files = _probe_files(context, upstream, snapshot, error_messages)
        taxonomy_files = _collect_files(context, upstream, repository, remote_files, error_messages)
    is_complete = len(taxonomy_files) == len(TAXONOMY_FILES)
    Snapshot.objects.filter(pk=snapshot.pk).update(
        taxonomy_probe=[asdict(remote_file) for remote_file in remote_files if is_complete],
        taxonomy_probed_at=timezone.now() if is_complete else None,
    )
    return taxonomy_files


def _probe_files(
    context: JobContext, upstream: Upstream, snapshot: Snapshot, error_messages: list[str]
) -> list[RemoteFile]:
    remote_files = []
    for name in upstream.taxonomy_names:
        try:
            remote_files.append(upstream.probe_file(snapshot.name, name))
        except NotFoundError:
            context.log(f"The source has no {name}.")
        except SourceError as error:
            error_messages.append(str(error))
    return remote_files


def _collect_files(
    context: JobContext,
    upstream: Upstream,
    repository: TaxonomyRepository,
    remote_files: list[RemoteFile],
    error_messages: list[str],
) -> dict[str, TaxonomyFile]:
    """Return the valid files among `remote_files`, downloading those that `repository` does not have."""
    taxdb_pair = [remote_file for remote_file in remote_files if remote_file.name in TAXDB_FILES]
    groups = [
        [remote_file]
        for remote_file in remote_files
        if remote_file.archive or remote_file.name == TAXONOMY_TREE_FILE
    ]
    taxonomy_files: dict[str, TaxonomyFile] = {}
    for group in [taxdb_pair, *groups] if len(taxdb_pair) == len(TAXDB_FILES) else groups:
        try:
            taxonomy_files |= repository.find_by_change_token(
                compute_fingerprint(group)
            ) or repository.validate_incoming(
                _download_group(context, upstream, repository, group), error_messages
            )
        except SourceError as error:
            error_messages.append(str(error))
    return taxonomy_files


def _download_group(
    context: JobContext, upstream: Upstream, repository: TaxonomyRepository, group: list[RemoteFile]
) -> dict[str, TaxonomyFile]:
    context.phase = "fetching taxonomy"
    change_tokens = [compute_fingerprint(group)]
    return {
        file.name: TaxonomyFile(
            repository.incoming_directory, file.size, file.sha256, file.verified_by, change_tokens
        )
        for remote_file in group
        for file in _transfer_file(context, upstream, repository, remote_file)
    }


def _transfer_file(
    context: JobContext, upstream: Upstream, repository: TaxonomyRepository, remote_file: RemoteFile
) -> list[StoredFile]:
    def report_progress() -> None:
        context.raise_if_interrupted()
        context.report_progress(
            initial_bytes + transfer.transferred_bytes, initial_bytes + (remote_file.size or 0)
        )

    initial_bytes, concurrency = context.get_byte_counts()["bytes_done"], upstream.client.max_connections
    transfer = FileTransfer(
        upstream,
        remote_file,
        repository.storage,
        repository.incoming_directory,
        report_progress,
        concurrency=concurrency,
        max_attempts=MAX_ATTEMPTS,
    )
    return transfer.transfer_file(TAXONOMY_FILES.__contains__, lambda members: None)
