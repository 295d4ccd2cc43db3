"""Create a version's rows from a remote release, keeping the staged files that still match it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from django.db.models import Q

from databases.blastdb.metadata import get_metadata_name
from databases.models import Database, StagedFile, Version
from databases.services.catalog import RemoteRelease
from databases.services.finalization import add_metadata
from databases.services.sync.reuse import ReusableFiles
from databases.sources.base import Upstream
from databases.sources.catalog import CatalogListing
from databases.sources.files import RemoteFile
from jobs.context import JobContext

Role, Status = StagedFile.Role, StagedFile.Status
# The ratio of extracted size to archive size. The ratio from the manifest is clamped to these bounds.
MIN_EXPANSION_RATIO, DEFAULT_EXPANSION_RATIO, MAX_EXPANSION_RATIO = 1, 2, 10


@dataclass(frozen=True)
class DownloadEstimate:
    files: list[RemoteFile]
    files_to_fetch: list[RemoteFile]
    # Bytes in the store for each byte fetched.
    expansion_ratio: float

    @property
    def download_bytes(self) -> int:
        return sum(file.size or 0 for file in self.files_to_fetch)

    @property
    def required_bytes(self) -> int:
        return round(self.download_bytes * self.expansion_ratio)


def estimate_download(
    database: Database, upstream: Upstream, listing: CatalogListing, remote_files: list[RemoteFile]
) -> DownloadEstimate:
    reusable_files = ReusableFiles(database)
    incomplete_version_rows = StagedFile.objects.filter(
        version__database=database.pk or 0, version__state__in=Version.INCOMPLETE_STATES
    )
    staged_rows = {
        (row.name, row.checksum): row for row in incomplete_version_rows.fetched().filter(status=Status.DONE)
    }
    stored_files, missing_files = [], []
    for file in remote_files:
        matching_row = staged_rows.get((file.name, file.checksum)) or next(
            (match.fetched_row for match in reusable_files.find_matches(file)), None
        )
        if matching_row:
            stored_files.append(replace(file, size=matching_row.size) if file.archive else file)
        else:
            missing_files.append(file)
    files_to_fetch = upstream.fetch_sizes(missing_files)
    files = sorted([*stored_files, *files_to_fetch], key=lambda file: file.name)
    return DownloadEstimate(files, files_to_fetch, _estimate_expansion_ratio(listing, files))


def _estimate_expansion_ratio(listing: CatalogListing, files: list[RemoteFile]) -> float:
    archive_bytes = sum(file.size or 0 for file in files if file.archive)
    if not archive_bytes:
        return 1
    return (
        min(max(listing.size / archive_bytes, MIN_EXPANSION_RATIO), MAX_EXPANSION_RATIO)
        if listing.size
        else DEFAULT_EXPANSION_RATIO
    )


def plan_version(
    context: JobContext,
    database: Database,
    upstream: Upstream,
    remote_release: RemoteRelease,
    files: list[RemoteFile],
) -> Version:
    listing = remote_release.listing
    with context.fenced_transaction():
        version = (
            database.versions.filter(state__in=Version.INCOMPLETE_STATES).first()
            or database.versions.create()
        )
        if version.state == Version.State.FAILED:
            version.transition_to(Version.State.STAGING)
        version.update_fields(
            snapshot=remote_release.snapshot,
            origin=upstream.url,
            release=remote_release.release.name,
            upstream_date=listing.upstream_date,
            fingerprint=remote_release.fingerprint,
            hold_reason=version.hold_reason if version.fingerprint == remote_release.fingerprint else "",
            dbtype=listing.dbtype,
            title=listing.title,
            sequence_count=listing.sequence_count,
            letter_count=listing.letter_count,
            volume_count=listing.volume_count,
            error="",
        )
        _reconcile_rows(version, files)
    if listing.dbtype:
        metadata_name = get_metadata_name(database.name, listing.dbtype)
        add_metadata(
            version,
            metadata_name,
            upstream.fetch_metadata(remote_release.release, database.name, metadata_name),
        )
    return version


def _reconcile_rows(version: Version, files: list[RemoteFile]) -> None:
    files_by_name = {file.name: file for file in files}
    version.files.filter(Q(url="", archive="")).delete()
    rows = {row.name: row for row in version.files.fetched()}
    outdated_names = [
        name for name, row in rows.items() if not _has_same_content(row, files_by_name.get(name))
    ]
    reset_files(version, outdated_names)
    version.files.fetched().filter(name__in=outdated_names).delete()
    kept_rows = (
        [row for name, row in rows.items() if name not in set(outdated_names)]
        if outdated_names
        else list(rows.values())
    )
    relocated_rows = [
        row
        for row in kept_rows
        if (row.url, row.etag) != (files_by_name[row.name].url, files_by_name[row.name].etag)
    ]
    for row in relocated_rows:
        version.files.filter(pk=row.pk).update(
            url=files_by_name[row.name].url, etag=files_by_name[row.name].etag
        )
    new_names = files_by_name.keys() - {row.name for row in kept_rows}
    StagedFile.objects.bulk_create(_build_row(version, files_by_name[name]) for name in sorted(new_names))


def _has_same_content(row: StagedFile, file: RemoteFile | None) -> bool:
    return (
        bool(file and file.checksum)
        and file is not None
        and (row.checksum, row.size) == (file.checksum, file.size)
    )


def _build_row(version: Version, file: RemoteFile) -> StagedFile:
    role = Role.ARCHIVE if file.archive else Role.DATA
    return StagedFile(
        version=version,
        name=file.name,
        role=role,
        url=file.url,
        size=file.size,
        checksum=file.checksum,
        etag=file.etag,
    )


def reset_files(version: Version, names: Collection[str]) -> None:
    """Reset the fetched files `names` to pending, and any archive whose member they may have overwritten."""
    if not names:
        return
    members = set(version.files.filter(archive__in=names).values_list("name", "sha256"))
    same_name_rows = version.files.filter(name__in={name for name, _ in members}).exclude(archive="")
    conflicting_archives = {row.archive for row in same_name_rows if (row.name, row.sha256) not in members}
    names_to_reset = {*names, *conflicting_archives}
    version.files.filter(archive__in=names_to_reset).delete()
    version.files.fetched().filter(name__in=names_to_reset).update(
        status=Status.PENDING, bytes_done=0, sha256=""
    )


def to_remote_file(row: StagedFile) -> RemoteFile:
    return RemoteFile(row.name, row.url, row.size, row.checksum, row.etag, row.role == Role.ARCHIVE)
