"""Probes a source for its current release, and stores the release's catalog."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from core.clock import clamp_future_times
from core.formatting import format_count, sanitize_for_sql
from databases.models import CatalogEntry, Database, Snapshot, Source
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import open_upstream
from databases.sources.base import Upstream
from databases.sources.catalog import CatalogListing, Release, build_not_in_catalog_error
from databases.sources.exceptions import SourceError
from databases.sources.files import RemoteFile, compute_fingerprint
from jobs.context import JobContext, JobResult
from jobs.semaphore import acquire_slot

PROBE_CACHE_TTL = timedelta(minutes=10)
UNUSED_SNAPSHOT_RETENTION = timedelta(days=30)


@dataclass(frozen=True)
class RemoteRelease:
    """One database in one release."""

    snapshot: Snapshot
    release: Release
    listing: CatalogListing
    files: list[RemoteFile]

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.files)


def probe_release(
    context: JobContext, database: Database, upstream: Upstream, bypass_cache: bool = False
) -> RemoteRelease:
    assert database.source
    context.phase = "checking the source"
    with lock_current_snapshot(context, database.source, upstream, bypass_cache) as snapshot:
        entry = snapshot.catalog.filter(name=database.name).values_list("manifest_entry", flat=True).first()
        if entry is None:
            database.update_fields(checked_at=timezone.now(), gone_upstream=True, upstream_fingerprint="")
            raise build_not_in_catalog_error(
                database.name, list(snapshot.catalog.values_list("name", flat=True))
            )
    release = Release(snapshot.name, {database.name: json.loads(entry)})
    remote_release = RemoteRelease(
        snapshot, release, release.get_listing(database.name), upstream.list_files(release, database.name)
    )
    database.update_fields(
        checked_at=timezone.now(),
        gone_upstream=False,
        upstream_date=remote_release.listing.upstream_date,
        upstream_fingerprint=remote_release.fingerprint,
    )
    return remote_release


@contextmanager
def lock_current_snapshot(
    context: JobContext, source: Source, upstream: Upstream, bypass_cache: bool = False
) -> Iterator[Snapshot]:
    """Yield the current snapshot of `source` while holding its probe lock.

    Unless `bypass_cache` is true, reuse the result of a probe that started after the job was requested.
    """
    with acquire_slot(context, f"probe:{source.pk}"):
        source.refresh_from_db(fields=["snapshot", "checked_at", "error"])
        cutoff = max(context.job.run_after, timezone.now() - PROBE_CACHE_TTL)
        # No allowance for clock skew here: a `checked_at` in the future would hide a new release.
        if bypass_cache or not (source.checked_at and cutoff <= source.checked_at <= timezone.now()):
            _probe_source(source, upstream)
        elif source.error:
            raise SourceError(source.error)
        assert source.snapshot
        yield source.snapshot


def refresh_catalog(context: JobContext, names_only: bool) -> JobResult:
    source = Source.objects.filter(name=context.job.subject).first()
    if source is None:
        raise SourceError(f"The source {context.job.subject} has been deleted.")
    context.phase = "reading the catalog"
    with (
        open_upstream(source, SharedRequestLimiter(context, source)) as upstream,
        lock_current_snapshot(context, source, upstream) as snapshot,
    ):
        if not names_only:
            Snapshot.objects.filter(pk=snapshot.pk).update(taxonomy_probe=[], taxonomy_probed_at=None)
        return JobResult("refreshed", f"{format_count(snapshot.catalog.count(), 'database')} in {snapshot}.")


def _probe_source(source: Source, upstream: Upstream) -> None:
    started_at = timezone.now()
    source_query = Source.objects.filter(pk=source.pk)
    try:
        release = upstream.fetch_release()
    except SourceError as error:
        clamp_future_times(source_query, "reached_at")
        source_query.update(checked_at=started_at, error=sanitize_for_sql(str(error)))
        raise
    with transaction.atomic():
        snapshot = _save_snapshot(source, release)
        source_query.exclude(snapshot=snapshot).update(changed_at=started_at)
        clamp_future_times(source_query, "changed_at")
        source_query.update(snapshot=snapshot, checked_at=started_at, reached_at=started_at, error="")
        expired_snapshots = source.snapshots.filter(
            versions=None, first_seen_at__lt=started_at - UNUSED_SNAPSHOT_RETENTION
        )
        expired_snapshots.exclude(pk=snapshot.pk).delete()
    source.snapshot = snapshot


def _save_snapshot(source: Source, release: Release) -> Snapshot:
    snapshot, _ = source.snapshots.get_or_create(name=release.name)
    entries = {name: json.dumps(entry) for name, entry in release.entries.items()}
    if dict(snapshot.catalog.values_list("name", "manifest_entry")) != entries:
        CatalogEntry.objects.filter(snapshot__source=source).delete()
        CatalogEntry.objects.bulk_create(
            CatalogEntry(snapshot=snapshot, manifest_entry=entry, **asdict(release.get_listing(name)))
            for name, entry in entries.items()
        )
    return snapshot
