"""Detect the conditions that need operator attention, for the alerts and the dashboard."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Max, Min, Q
from django.utils import timezone

from core.clock import get_recent_range
from core.exceptions import DepotError
from core.formatting import format_count, format_size
from databases.jobs import DATABASE_JOB_TYPES
from databases.models import Alert, Database, HookFailure, Source, Store, Version
from databases.services import approval, retention
from databases.services.job_names import UNATTENDED_REQUESTER
from jobs.models import Job

ERROR, WARNING, INFO = SEVERITIES = ("error", "warning", "info")  # INFO conditions raise no alert.
DEFERRAL_ALERT_THRESHOLD = timedelta(days=7)
OUTAGE_ALERT_THRESHOLD = timedelta(days=3)
MAINTENANCE_FAILURE_WINDOW = timedelta(days=8)
# Hysteresis: free space that fluctuates around the threshold must not raise an alert every minute.
FREE_SPACE_RECOVERY_FACTOR = 1.2


@dataclass(frozen=True)
class Condition:
    key: str
    severity: str
    text: str
    database: Database | None = None


def evaluate_conditions() -> list[Condition]:
    """Return the current conditions, most severe first."""
    databases = {
        database.pk: database for database in Database.objects.tracked().select_related("live", "source")
    }
    conditions = [
        *(condition for database in databases.values() for condition in _find_database_conditions(database)),
        *_find_corrupt_versions(databases),
        *_find_held_updates(databases),
        *_find_long_deferrals(databases),
        *_find_failed_hooks(databases),
        *_find_failed_maintenance(databases),
        *_find_stale_sources(databases),
        *_find_low_disk_space(),
    ]
    return sorted(conditions, key=lambda condition: (SEVERITIES.index(condition.severity), condition.key))


def _find_database_conditions(database: Database) -> Iterator[Condition]:
    if database.gone_upstream:
        text = f"{database} is no longer offered by its source. The installed versions are kept."
        yield Condition(f"gone:{database}", WARNING, text, database)
    elif database.error:
        yield Condition(
            f"failed:{database}", ERROR, f"{database} failed to update: {database.error}", database
        )
    if database.live and database.needs_backfill:
        text = f"The taxonomy of {database} is {database.live.taxonomy_state}. It is backfilled nightly."
        yield Condition(f"taxonomy:{database}", INFO, text, database)


def _find_corrupt_versions(databases: dict[int, Database]) -> Iterator[Condition]:
    for version in Version.objects.filter(database__in=databases, state__in=Version.COMPLETE_STATES).exclude(
        corruption=""
    ):
        database = databases[version.database_id]
        if not version.pinned and retention.is_replaced(database, version):
            continue
        state, consequence = version.state, ""
        if version.pk == database.withdrawn_id:
            state = "withdrawn"
            consequence = f" Version {database.live} is live instead." if database.live else " Searches fail."
        severity = ERROR if state in ("withdrawn", Version.State.LIVE) else WARNING
        text = f"The {state} version {version} of {database} is corrupt: {version.corruption}{consequence}"
        yield Condition(f"damage:{database}:{version}", severity, text, database)


def _find_held_updates(databases: dict[int, Database]) -> Iterator[Condition]:
    waiting_versions = Version.objects.filter(
        database__in=databases, state=Version.State.WAITING, rejected=False
    )
    for version in waiting_versions.exclude(hold_reason=""):
        version.database = database = databases[version.database_id]
        yield Condition(f"held:{database}", WARNING, approval.describe_hold(version), database)


def _find_long_deferrals(databases: dict[int, Database]) -> Iterator[Condition]:
    # Measured from the first deferred update: a newer update replaces it without resetting the duration.
    unpublished_versions = Version.objects.filter(live_at=None, ready_at__gt=F("database__live__live_at"))
    deferrals = unpublished_versions.values("database").annotate(
        deferred_at=Min("ready_at"),
        waiting_id=Max("pk", filter=Q(state=Version.State.WAITING, hold_reason="")),
    )
    for deferral in deferrals.filter(
        deferred_at__lt=timezone.now() - DEFERRAL_ALERT_THRESHOLD, waiting_id__isnull=False
    ).order_by():
        if database := databases.get(deferral["database"]):
            text = (
                f"An update of {database} has been deferred "
                f"for {_format_age(deferral['deferred_at'])} by active readers. "
                f"`blastdepot status {database}` lists them. "
                f"`blastdepot install {database}` publishes the update now; the readers keep the old version."
            )
            yield Condition(f"deferred:{database}", WARNING, text, database)


def _find_failed_hooks(databases: dict[int, Database]) -> Iterator[Condition]:
    for failure in HookFailure.objects.filter(database__in=databases):
        database = databases[failure.database_id]
        yield Condition(f"hook:{database}", WARNING, f"{database} is published. {failure.text}", database)


def _find_failed_maintenance(databases: dict[int, Database]) -> Iterator[Condition]:
    databases_without_error = {row.resource: row for row in databases.values() if not row.error}
    finished_jobs = Job.objects.filter(
        kind__in=[name for name, job_type in DATABASE_JOB_TYPES.items() if job_type.alerts_on_failure],
        state__in=(Job.State.SUCCEEDED, Job.State.FAILED),
        created_at__range=get_recent_range(MAINTENANCE_FAILURE_WINDOW),
    )
    latest_job_ids = (
        finished_jobs.order_by().values("kind", "resource").annotate(last_id=Max("pk")).values("last_id")
    )
    failed_jobs = Job.objects.filter(
        pk__in=latest_job_ids, state=Job.State.FAILED, requested_by=UNATTENDED_REQUESTER
    )
    affected_versions = Version.objects.filter(database__name__in=[job.subject for job in failed_jobs])
    stored_versions = defaultdict(list)
    for version in affected_versions.exclude(state=Version.State.PRUNED).only(
        "database", "label", "state", "corruption"
    ):
        stored_versions[version.database_id].append(version)
    for job in failed_jobs:
        job_type, database = DATABASE_JOB_TYPES[job.kind], databases_without_error.get(job.resource)
        if database and job_type.needs_alert(job, database, stored_versions[database.pk]):
            text = f"“{job_type.label}” failed for {database}: {job.message}"
            yield Condition(f"{job.kind}:{database}", WARNING, text, database)


def _find_stale_sources(databases: dict[int, Database]) -> Iterator[Condition]:
    for source in {
        database.source for database in databases.values() if database.source and database.nightly
    }:
        if text := _describe_staleness(source):
            yield Condition(f"stale:{source}", WARNING, text)


def _describe_staleness(source: Source) -> str:
    if not (source.checked_at and source.reached_at):
        return ""
    if source.checked_at - source.reached_at > OUTAGE_ALERT_THRESHOLD:
        return (
            f"The source {source} has not been reached for {_format_age(source.reached_at)}: {source.error}"
        )
    if source.changed_at and source.reached_at - source.changed_at > timedelta(days=settings.STALE_DAYS):
        return (
            f"The source {source} has published no new release for {_format_age(source.changed_at)}. "
            "Consider another source."
        )
    return ""


def _find_low_disk_space() -> Iterator[Condition]:
    active_keys = set(Alert.objects.filter(cleared_at=None).values_list("key", flat=True))
    stores_in_use = Store.objects.filter(
        kind=Store.Kind.FILESYSTEM, pk__in=Database.objects.tracked().values("store")
    )
    for store in stores_in_use:
        key = f"disk:{store}"
        try:
            space = store.open_storage().get_space()
        except DepotError as error:
            yield Condition(key, ERROR, str(error))
            continue
        min_free_fraction = (
            settings.LOW_DISK_PERCENT / 100 * (FREE_SPACE_RECOVERY_FACTOR if key in active_keys else 1)
        )
        if space and space.free < min_free_fraction * space.total:
            text = f"The store {store} has {format_size(space.free)} free of {format_size(space.total)}."
            yield Condition(key, WARNING, f"{text} Prune, unpin or remove versions, or add space.")


def _format_age(timestamp: datetime) -> str:
    return format_count((timezone.now() - timestamp).days, "day")
