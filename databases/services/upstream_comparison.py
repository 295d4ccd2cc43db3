"""Compares an adopted version with its source's files. Nothing is written to the version's data files."""

import hashlib
from collections.abc import Callable
from contextlib import closing

from core.concurrency import map_in_parallel
from databases.models import StagedFile, Version
from databases.services import catalog, integrity
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import open_upstream
from databases.services.transfer.file_transfer import belongs_to_database
from databases.sources import extract
from databases.sources.base import Upstream
from databases.sources.download import Download
from databases.sources.exceptions import ContentValidationError
from databases.sources.files import RemoteFile
from jobs.context import JobContext

# A volume's index contains its build time, so it is equal only for the same build.
INDEX_SUFFIXES = (".nin", ".pin")


def compare_with_upstream(context: JobContext, version: Version) -> str:
    """Clear `unverified`, or record corruption. Return a sentence about the result."""
    database, source = version.database, version.database.source
    if source is None or database.fasta:
        return "It has no source to compare with."
    other_release_message = f"The source {source} has another release, so a comparison is not possible."
    data_files = {row.name: row for row in version.files.filter(role=StagedFile.Role.DATA)}
    with open_upstream(source, SharedRequestLimiter(context, source)) as upstream:
        remote_release = catalog.probe_release(context, database, upstream)
    if (remote_release.listing.sequence_count, remote_release.listing.letter_count) not in (
        (version.sequence_count, version.letter_count),
        (0, 0),
    ):
        return other_release_message
    with open_upstream(source, SharedRequestLimiter(context, source, is_pausable=True)) as upstream:
        matches = _compare_files(
            context, version, data_files, upstream, upstream.fetch_sizes(remote_release.files)
        )
    index_names = [name for name in data_files if name.endswith(INDEX_SUFFIXES)]
    is_same_build = any(matches.get(name) for name in index_names)
    if not is_same_build or matches.keys() - data_files.keys():
        # The fingerprint from the adopted .md5 files may equal this release's. Reset it, so that the next
        # sync does not treat the version as current.
        version.update_fields(fingerprint=version.input_change_token, needs_storage_sync=True)
    if not is_same_build:
        return other_release_message
    if mismatched_names := [name for name in data_files if matches.get(name) is False]:
        integrity.record_corruption(
            context, version, dict.fromkeys(mismatched_names, integrity.DIFFERS_FROM_UPSTREAM)
        )
        return ""
    with context.fenced_transaction():
        version.files.filter(name__in=matches).update(verified_by="comparison with upstream")
        version.update_fields(unverified=False, needs_storage_sync=True)
        if matches.keys() <= data_files.keys():
            version.update_fields(fingerprint=remote_release.fingerprint)
    return f"Its files equal those of the source {source}."


def _compare_files(
    context: JobContext,
    version: Version,
    data_files: dict[str, StagedFile],
    upstream: Upstream,
    remote_files: list[RemoteFile],
) -> dict[str, bool]:
    """Return, for each of upstream's database files, whether the version has the same content."""
    byte_counts = dict.fromkeys(remote_files, 0)

    def compare_file(remote_file: RemoteFile) -> dict[str, bool]:
        def on_chunk(size: int) -> None:
            context.raise_if_interrupted()
            byte_counts[remote_file] += size

        if (
            not remote_file.archive
            and (is_equal := _compare_checksum(version, upstream, remote_file, on_chunk)) is not None
        ):
            return {remote_file.name: is_equal}
        hashes = _hash_download(upstream, remote_file, on_chunk)
        return {
            name: name in data_files and data_files[name].sha256 == sha256 for name, sha256 in hashes.items()
        }

    context.phase = "comparing with upstream"
    total_bytes = sum(remote_file.size or 0 for remote_file in remote_files)
    results = map_in_parallel(
        compare_file,
        remote_files,
        upstream.client.max_connections,
        lambda: context.report_progress(sum(byte_counts.values()), total_bytes),
    )
    return {name: is_equal for result in results for name, is_equal in result.items()}


def _compare_checksum(
    version: Version, upstream: Upstream, remote_file: RemoteFile, on_chunk: Callable[[int], None]
) -> bool | None:
    """Compute a bucket's checksum from the stored file. Return None if it has none that is usable."""
    storage, path = version.database.storage, f"{version.directory}/{remote_file.name}"
    if not storage.has_file(path):
        return False
    checksum = upstream.create_checksum(remote_file)
    for chunk in storage.iterate_chunks(path):
        on_chunk(len(chunk))
        checksum.update(chunk)
    try:
        return None if checksum.verify_digest() == "size" else True
    except ContentValidationError:
        return False


def _hash_download(
    upstream: Upstream, remote_file: RemoteFile, on_chunk: Callable[[int], None]
) -> dict[str, str]:
    """Return the SHA-256 of the file, or of each database file in the archive."""
    checksum, hashes = upstream.create_checksum(remote_file), {}
    with closing(Download(upstream.client, remote_file).iterate_chunks()) as stream:
        chunks = checksum.hash_chunks(stream, on_chunk)
        extraction_limit = extract.get_extraction_limit(remote_file.size)
        for name, content in (
            extract.iterate_members(remote_file.name, chunks, extraction_limit)
            if remote_file.archive
            else [(remote_file.name, chunks)]
        ):
            if belongs_to_database(name):
                digest = hashlib.sha256()
                for chunk in content:
                    digest.update(chunk)
                hashes[name] = digest.hexdigest()
    checksum.verify_digest()
    return hashes
