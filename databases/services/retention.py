"""The retention policy: which versions and files are kept and why, and which are prunable."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import Max, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.clock import get_latest_valid_time, is_future
from databases.models import Database, Store, Version
from databases.services import usage
from databases.services.job_names import STAGES_VERSION_TAG
from databases.storage.paths import TAXONOMY_DIRECTORY
from jobs.models import Job
from jobs.registry import get_job_names

ABANDONMENT_TIMEOUT = timedelta(days=7)
TAXONOMY_SET_NAME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d-[0-9a-f]{6}")
State = Version.State


def get_staging_jobs(database: Database) -> QuerySet[Job]:
    return Job.objects.filter(resource=database.resource, kind__in=get_job_names(STAGES_VERSION_TAG))


@dataclass(frozen=True)
class RetentionDecision:
    version: Version
    # Why the version is kept. Empty if it is prunable.
    reason: str

    @property
    def is_prunable(self) -> bool:
        return not self.reason


def evaluate_retention(database: Database, check_readers: bool = True) -> list[RetentionDecision]:
    """Return a decision for each version that has files."""
    versions = list(database.versions.exclude(state=State.PRUNED))
    reasons = {version: _get_policy_reason(database, version, versions) for version in versions}
    if check_readers:
        candidates = [
            version for version in versions if not reasons[version] and version.state != State.PRUNING
        ]
        readers = usage.get_readers_by_version(candidates)
        reasons |= {version: describe_readers(readers[version.pk]) for version in candidates}
    return [RetentionDecision(version, reason) for version, reason in reasons.items()]


def has_prunable_versions(database: Database) -> bool:
    """Return whether any version is prunable, ignoring readers."""
    return any(decision.is_prunable for decision in evaluate_retention(database, check_readers=False))


def find_unused_taxonomy(store: Store) -> list[str]:
    """Return the names of old taxonomy sets that no version uses, or that interrupted downloads left."""
    cutoff, taxonomy_sets = timezone.now() - ABANDONMENT_TIMEOUT, store.taxonomy_sets.all()
    used_set_ids = Version.objects.exclude(state=State.PRUNED).exclude(taxonomy=None).values("taxonomy")
    unused_sets = (
        taxonomy_sets.filter(confirmed_at__lt=cutoff)
        .exclude(pk__in=used_set_ids)
        .exclude(pk__in=taxonomy_sets.values("pk")[:1])
    )
    unused_names = list(unused_sets.values_list("name", flat=True))
    # A directory that predates this portal's first job may not have been registered yet.
    first_job = Job.objects.order_by("pk").first()
    if first_job and first_job.created_at < cutoff:
        start_date, end_date = (
            f"{timezone.localdate(timestamp)}" for timestamp in (first_job.created_at, cutoff)
        )
        unregistered_names = set(store.open_storage().list_directories(TAXONOMY_DIRECTORY)) - set(
            taxonomy_sets.values_list("name", flat=True)
        )
        unused_names += [
            name
            for name in unregistered_names
            if TAXONOMY_SET_NAME_PATTERN.fullmatch(name) and start_date < name[:10] < end_date
        ]
    return unused_names


def get_scratch_directory(database: Database) -> Path:
    if not settings.BUILD_SCRATCH:
        return Path(settings.SCRATCH, "fasta", database.name)
    # Other installations may share BUILD_SCRATCH.
    home_hash = hashlib.sha256(bytes(settings.HOME)).hexdigest()[:8]
    return Path(settings.BUILD_SCRATCH, f"blastdepot-{home_hash}", database.name)


def has_stale_scratch(database: Database) -> bool:
    return (
        get_scratch_directory(database).exists()
        and _get_resume_deadline(database, database.created_at) < timezone.now()
    )


def describe_readers(readers: list[usage.Reader]) -> str:
    return f"in use by {usage.format_readers(readers)}" if readers else ""


def _get_policy_reason(database: Database, version: Version, versions: list[Version]) -> str:
    if version.state == State.PRUNING:
        return ""
    if version.state == State.LIVE:
        return "live"
    if version.pinned:
        return "pinned"
    if version.pk == database.withdrawn_id:
        return "corrupt, and kept until it is repaired or replaced"
    if version.state == State.RETIRED and version.corruption:
        return _get_corrupt_version_reason(database, version)
    if version.state == State.RETIRED:
        return _get_retired_version_reason(database, version, versions)
    if version.state == State.WAITING:
        has_newer_update = any(other.pk > version.pk and other.state == State.WAITING for other in versions)
        return "" if has_newer_update or version.rejected else "waiting to be installed"
    return _get_incomplete_version_reason(database, version, versions)


def is_replaced(database: Database, corrupt_version: Version) -> bool:
    """Return whether an intact version has gone live since `corrupt_version` was found corrupt."""
    live, corrupt_since = database.live, corrupt_version.corrupt_since
    if database.is_corrupt or not (live and live.live_at and corrupt_since):
        return False
    return (
        live.live_at >= corrupt_since
        or is_future(corrupt_since)
        or live.fingerprint == corrupt_version.fingerprint
    )


def _get_corrupt_version_reason(database: Database, version: Version) -> str:
    """Keep an unreplaced version for GRACE_DAYS, so that staff can restore its files from a backup."""
    if is_replaced(database, version):
        return ""
    deadline = (version.corrupt_since or version.changed_at) + timedelta(days=settings.GRACE_DAYS)
    return f"corrupt, and kept until {_format_time(deadline)}" if deadline > timezone.now() else ""


def _get_retired_version_reason(database: Database, version: Version, versions: list[Version]) -> str:
    retired_versions = [other for other in versions if other.state == State.RETIRED and not other.corruption]
    # Rollback targets take precedence over rejected versions within `keep_count`.
    retired_versions.sort(key=lambda other: (not other.rejected, _get_last_live_time(other)), reverse=True)
    if version in retired_versions[: database.keep_count - 1]:
        return f"one of the {database.keep_count} versions to keep"
    deadline = _get_last_live_time(version) + timedelta(days=settings.GRACE_DAYS)
    return f"recently live, so kept until {_format_time(deadline)}" if deadline > timezone.now() else ""


def _get_incomplete_version_reason(database: Database, version: Version, versions: list[Version]) -> str:
    if get_staging_jobs(database).filter(state__in=Job.ACTIVE_STATES).exists():
        return "being staged"
    if any(other.pk > version.pk and other.state in Version.COMPLETE_STATES for other in versions):
        return ""
    deadline = _get_resume_deadline(database, version.changed_at)
    return (
        f"incomplete, and can be resumed until {_format_time(deadline)}" if deadline > timezone.now() else ""
    )


def _get_resume_deadline(database: Database, started_at: datetime) -> datetime:
    unsuccessful_jobs = get_staging_jobs(database).exclude(state=Job.State.SUCCEEDED)
    unsuccessful_jobs = unsuccessful_jobs.exclude(finished_at__gt=get_latest_valid_time())
    last_activity_at = unsuccessful_jobs.aggregate(
        latest=Max(Coalesce("finished_at", Value(timezone.now())))
    )["latest"]
    return max(started_at, last_activity_at or started_at) + ABANDONMENT_TIMEOUT


def _get_last_live_time(version: Version) -> datetime:
    return (
        version.retired_at if version.retired_at and not is_future(version.retired_at) else version.changed_at
    )


def _format_time(timestamp: datetime) -> str:
    return f"{timezone.localtime(timestamp):%Y-%m-%d %H:%M}"
