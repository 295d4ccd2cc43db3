"""Schedule the maintenance jobs of stored versions: backfill, prune and periodic verification."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.clock import get_recent_range
from core.flags import get_flag
from databases.jobs.deletion import PruneJob
from databases.jobs.maintenance import BackfillJob, VerifyJob
from databases.models import Database, Version
from databases.services import retention
from databases.services.job_names import UNATTENDED_REQUESTER
from jobs.models import Job


def queue_maintenance(database: Database, dispatch: bool, allow_download: bool) -> None:
    if _can_backfill(database, allow_download) and get_flag("PREPARE_DB_INCLUDE_TAXONOMY"):
        BackfillJob(nightly=True).submit(database, UNATTENDED_REQUESTER, dispatch=dispatch)
    if (
        retention.has_prunable_versions(database)
        or retention.has_stale_scratch(database)
        or _needs_store_cleanup(database)
    ):
        PruneJob().submit(database, UNATTENDED_REQUESTER, dispatch=dispatch)


def _can_backfill(database: Database, allow_download: bool) -> bool:
    if database.source_id:
        return allow_download and database.needs_backfill
    # Without a source, a backfill can only reuse the store's taxonomy files.
    live_version = database.live
    is_taxonomy_missing = (
        live_version is not None
        and not live_version.pinned
        and live_version.taxonomy_state == Version.Taxonomy.MISSING
    )
    return is_taxonomy_missing and database.store.taxonomy_sets.exists()


def _needs_store_cleanup(database: Database) -> bool:
    """Return whether `database` is its store's first database and is due for the weekly prune.

    Any prune also deletes the store's unused taxonomy sets.
    """
    first_database = database.store.databases.tracked().first()
    recent_prunes = Job.objects.filter(
        kind=PruneJob.name, created_at__range=get_recent_range(retention.ABANDONMENT_TIMEOUT)
    )
    is_old = database.created_at < timezone.now() - retention.ABANDONMENT_TIMEOUT
    return (
        is_old
        and database == first_database
        and not recent_prunes.filter(resource=database.resource).exists()
    )


def queue_verifications(dispatch: bool) -> None:
    """Queue one day's share of the stored bytes, so that a store filled in one day is not reread in one."""
    if not (interval_days := settings.VERIFY_EVERY_DAYS):
        return
    stored_versions = Version.objects.filter(state__in=Version.COMPLETE_STATES, corruption="")
    remaining_bytes = (stored_versions.aggregate(total=Sum("size"))["total"] or 0) / interval_days
    annotated_versions = stored_versions.annotate(
        last_checked_at=Coalesce("verified_at", "ready_at", "created_at")
    )
    period = get_recent_range(timedelta(days=interval_days))
    due_versions = (
        annotated_versions.exclude(last_checked_at__range=period)
        .select_related("database")
        .order_by("last_checked_at")
    )
    uncompared_versions = _find_uncompared_versions(period) if get_flag("NIGHTLY_SYNC") else []
    for version in dict.fromkeys([*due_versions, *uncompared_versions]):
        compare_upstream = version in uncompared_versions
        VerifyJob(version=version.label, upstream=compare_upstream).submit(
            version.database, UNATTENDED_REQUESTER, dispatch=dispatch
        )
        if (remaining_bytes := remaining_bytes - version.size) <= 0:
            break


def _find_uncompared_versions(period: tuple[datetime, datetime]) -> list[Version]:
    """Return the adopted live versions that have a source, unless a comparison ran within `period`."""
    adopted_versions = Version.objects.filter(
        state=Version.State.LIVE, unverified=True, corruption="", database__nightly=True, database__fasta=""
    )
    comparison_jobs = Job.objects.filter(
        kind=VerifyJob.name, state=Job.State.SUCCEEDED, params__upstream=True, created_at__range=period
    )
    return [
        version
        for version in adopted_versions.exclude(database__source=None).select_related("database")
        if not comparison_jobs.filter(
            resource=version.database.resource, params__version=version.label
        ).exists()
    ]
