"""Databases and versions as plain data, for `status`, the API and the dashboard. The keys are released."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from databases.models import CatalogEntry, Database, LivePeriod, StagedFile, Version
from databases.services import flat_copy, usage
from databases.services.job_names import STAGES_VERSION_TAG
from databases.storage.base import StoreError
from jobs.models import Job
from jobs.registry import get_job_names
from jobs.selectors import serialize_progress

State = Version.State


def serialize_databases(databases: Iterable[Database]) -> list[dict[str, Any]]:
    """Serialize `databases` in a constant number of queries.

    Rows that are not in a QuerySet must already have their source, store and live version loaded.
    """
    if isinstance(databases, QuerySet):
        databases = databases.select_related("source", "store", "live", "withdrawn")
    databases_by_pk = {database.pk: database for database in databases}
    complete_versions = Version.objects.filter(
        database__in=databases_by_pk, state__in=Version.COMPLETE_STATES
    )
    versions = [
        *complete_versions.exclude(state=State.RETIRED).defer("build_log"),
        # Of retired versions, only the readers are shown.
        *complete_versions.filter(state=State.RETIRED).only("database", "label", "state"),
    ]
    versions_by_database: dict[int, list[Version]] = {pk: [] for pk in databases_by_pk}
    for version in versions:
        version.database = databases_by_pk[version.database_id]
        versions_by_database[version.database_id].append(version)
    readers = usage.get_readers_by_version(versions)
    active_jobs = Job.objects.filter(state__in=Job.ACTIVE_STATES, resource__startswith="database:").order_by(
        "state", "-id"
    )
    jobs_by_database = {job.subject: job for job in active_jobs}
    return [
        _serialize_database(database, versions_by_database[pk], readers, jobs_by_database.get(database.name))
        for pk, database in databases_by_pk.items()
    ]


def _serialize_database(
    database: Database, versions: list[Version], readers: dict[int, list[usage.Reader]], job: Job | None
) -> dict[str, Any]:
    live, waiting = (
        next((version for version in versions if version.state == state), None)
        for state in (State.LIVE, State.WAITING)
    )
    withdrawn = database.withdrawn_id and database.intended_version
    return {
        "name": database.name,
        "state": _get_database_state(database, live, waiting, job),
        "source": database.source.name if database.source else None,
        "from_fasta": bool(database.fasta),
        "store": database.store.name,
        "nightly": database.nightly,
        "in_use_policy": database.in_use_policy,
        "keep": database.keep_count,
        "live": live and serialize_version(live),
        "waiting": waiting and serialize_version(waiting),
        "withdrawn": serialize_version(withdrawn) if withdrawn else None,
        "pointer_pending": database.pointer_pending,
        "in_use": [
            {"who": reader.name, "since": reader.since, "kind": reader.kind, "version": version.label}
            for version in versions
            for reader in readers[version.pk]
        ],
        "update_available": database.update_available,
        "upstream_date": database.upstream_date,
        "gone_upstream": database.gone_upstream,
        "flat_folder_behind": flat_copy.is_outdated(database),
        "checked_at": database.checked_at,
        "error": database.error,
        "job": job and serialize_progress(job),
    }


def _get_database_state(
    database: Database, live: Version | None, waiting: Version | None, job: Job | None
) -> str:
    conditions = {
        "removed": database.removed_at,
        "damaged": database.withdrawn_id or (live and live.corruption),
        "updating": job and job.kind in get_job_names(STAGES_VERSION_TAG),
        "failed": database.error or (database.pointer_pending and not job),
        "held": waiting and waiting.hold_reason,
        "deferred": waiting,
        "not installed": not live,
        "behind": database.update_available,
    }
    return next((state for state, is_met in conditions.items() if is_met), "current")


def serialize_version(version: Version) -> dict[str, Any]:
    return {
        "label": version.label,
        "state": version.state,
        "dbtype": version.dbtype,
        "title": version.title,
        "sequences": version.sequence_count,
        "letters": version.letter_count,
        "volumes": version.volume_count,
        "size": version.size,
        "file_count": version.file_count,
        "origin": version.origin,
        "release": version.release,
        "upstream_date": version.upstream_date,
        "fingerprint": version.fingerprint,
        "pinned": version.pinned,
        "rejected": version.rejected,
        "damage": version.corruption,
        "error": version.error,
        "shard_counts": version.shard_counts,
        "created_at": version.created_at,
        "ready_at": version.ready_at,
        "live_at": version.live_at,
        "retired_at": version.retired_at,
        "verified_at": version.verified_at,
        "allow_corrupt": version.allow_corrupt,
        "hold_reason": version.hold_reason,
        "unverified": version.unverified,
        "taxonomy": version.taxonomy_state,
        "db": _get_db_path(version),
    }


def serialize_file(file: StagedFile) -> dict[str, Any]:
    return {
        "name": file.name,
        "role": file.role,
        "archive": file.archive,
        "size": file.size,
        "sha256": file.sha256,
        "checksum": file.checksum,
        "verified_by": file.verified_by,
        "reused": file.reused,
        "status": file.status,
        "bytes_done": file.bytes_done,
        "attempts": file.attempt_count,
        "error": file.error,
    }


def serialize_catalog_entry(entry: CatalogEntry) -> dict[str, Any]:
    return {
        "name": entry.name,
        "dbtype": entry.dbtype,
        "title": entry.title,
        "updated": entry.upstream_date,
        "sequences": entry.sequence_count,
        "letters": entry.letter_count,
        "volumes": entry.volume_count,
        "size": entry.size,
        "compressed_size": entry.compressed_size,
    }


def _get_db_path(version: Version) -> str | None:
    try:
        return (
            version.db_path if version.state in Version.COMPLETE_STATES and not version.is_blocked else None
        )
    except StoreError:  # This process lacks the store's secret.
        return None


def get_live_periods(start: datetime, end: datetime) -> QuerySet[LivePeriod]:
    overlapping_periods = LivePeriod.objects.filter(Q(end=None) | Q(end__gt=start), start__lte=end)
    return overlapping_periods.select_related("version__database__store").order_by(
        "version__database__name", "start"
    )


def format_citation(version: Version) -> str:
    title = f" ({version.title})" if version.title else ""
    released = f", released {version.upstream_date}" if version.upstream_date else ""
    return (
        f"{version.database}{title}, {version.sequence_count:,} sequences and "
        f"{version.letter_count:,} letters{released}; "
        f"obtained from {version.origin} on {version.created_at:%Y-%m-%d} "
        f"(BLAST Depot version {version}, fingerprint {version.fingerprint[:12]})."
    )


@dataclass(frozen=True)
class VersionDifference:
    """The counts and `size` are the newer version's value minus the older version's."""

    added: list[str]
    removed: list[str]
    changed: list[str]
    unchanged_count: int
    sequence_count: int
    letter_count: int
    volume_count: int
    size: int


def compare_versions(old: Version, new: Version) -> VersionDifference:
    old_files, new_files = _get_file_signatures(old), _get_file_signatures(new)
    changed = sorted(
        name for name in old_files.keys() & new_files.keys() if old_files[name] != new_files[name]
    )
    return VersionDifference(
        sorted(new_files.keys() - old_files.keys()),
        sorted(old_files.keys() - new_files.keys()),
        changed,
        len(old_files.keys() & new_files.keys()) - len(changed),
        new.sequence_count - old.sequence_count,
        new.letter_count - old.letter_count,
        new.volume_count - old.volume_count,
        new.size - old.size,
    )


def _get_file_signatures(version: Version) -> dict[str, tuple[int | None, str]]:
    rows = (
        StagedFile.objects.filter(version=version).stored().values_list("name", "size", "sha256", "checksum")
    )
    return {name: (size, sha256 or checksum) for name, size, sha256, checksum in rows}
