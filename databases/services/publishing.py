"""Publishes, rolls back and pins versions. A publish or rollback moves the store's pointer."""

from collections.abc import Iterable

from core.clock import get_latest_valid_time
from core.exceptions import DepotError
from core.formatting import format_count, format_size
from databases.models import Database, Version
from databases.services import approval, flat_copy, integrity, manifest, pointer, usage
from databases.services.configuration import write_store_index
from jobs.context import JobContext, JobResult
from jobs.semaphore import acquire_slot

State = Version.State


def install_update(
    context: JobContext, database: Database, when_free: bool = False, version: str = ""
) -> JobResult:
    waiting_version = get_waiting_version(database, version)
    if waiting_version is None:
        finish_switch(context, database, is_manual=not when_free)
        return JobResult("unchanged", "No update is waiting.")
    if waiting_version.hold_reason and not when_free:
        raise DepotError(approval.describe_hold(waiting_version))
    return publish_version(context, waiting_version, defer=when_free, is_manual=not when_free)


def approve_update(context: JobContext, database: Database, version: str) -> JobResult:
    """Release the hold on `version`, and publish it under the database's `in_use_policy`."""
    target = database.get_version(version)
    if target.state not in (State.WAITING, State.LIVE):
        raise DepotError(f"Version {target} of {database} is {target.state}, so it cannot be approved.")
    with context.fenced_transaction():
        database.versions.filter(fingerprint=target.fingerprint).update(rejected=False)
        target.update_fields(hold_reason="", needs_storage_sync=True)
    sync_pending_versions(context, database)
    return publish_version(context, target, defer=True, is_manual=True)


def get_waiting_version(database: Database, label: str = "") -> Version | None:
    if not label:
        return database.versions.filter(state=State.WAITING).first()
    version = database.get_version(label)
    if version.state not in (State.WAITING, State.LIVE):
        raise DepotError(f"Version {version} of {database} is {version.state}, not waiting to be installed.")
    return version if version.state == State.WAITING else None


def publish_version(context: JobContext, version: Version, *, defer: bool, is_manual: bool) -> JobResult:
    """Publish `version`. If `defer` is true, apply `in_use_policy` first."""
    database = version.database
    if version.state == State.WAITING:
        if version.hold_reason:
            return JobResult("deferred", approval.describe_hold(version))
        context.phase = "publishing"
        _require_intact(context, version)
        if readers := _switch_to_version(context, version, defer):
            return JobResult(
                "deferred", f"Version {version} is ready. In use by {usage.format_readers(readers)}."
            )
    finish_switch(context, database, is_manual)
    totals = f"{format_count(version.sequence_count, 'sequence')}, {format_size(version.size)}"
    return JobResult("updated", f"Version {version} is live: {totals}, taxonomy {version.taxonomy_state}.")


def roll_back_database(
    context: JobContext, database: Database, version: str = "", allow_corrupt: bool = False
) -> JobResult:
    live = database.intended_version or database.get_version()
    target = database.get_version(version) if version else database.get_previous_version()
    if target is None:
        raise DepotError(f"{database} has no earlier intact version to roll back to.")
    if target.state not in (State.LIVE, State.RETIRED):
        raise DepotError(
            f"Version {target} of {database} is {target.state}, so it is not a valid rollback target."
        )
    job_time_range = (context.job.started_at, get_latest_valid_time())
    if target.state == State.RETIRED and live.periods.filter(start__range=job_time_range).exists():
        raise DepotError(
            f"Version {live} went live after this rollback was interrupted. "
            f"Run `blastdepot rollback {database} {target}` again if it is still needed."
        )
    _require_intact(context, target, allow_corrupt)
    if target != live or target.state != State.LIVE:
        _switch_to_version(context, target, defer=False)
    finish_switch(context, database, is_manual=True)
    warning = (
        f" It is corrupt, and BLAST may give wrong results: {target.corruption}" if target.corruption else ""
    )
    return JobResult("rolled back", f"Version {target} is live again.{warning}")


def set_pinned(context: JobContext, database: Database, version: str = "", pinned: bool = True) -> JobResult:
    with context.fenced_transaction():
        database.lock_row()
        target = database.get_version(version)
        if target.state not in (State.LIVE, State.RETIRED):
            raise DepotError(
                f"Version {target} of {database} is {target.state}. "
                "Only a live or retired version can be pinned."
            )
        target.update_fields(pinned=pinned, needs_storage_sync=True)
    sync_pending_versions(context, database)
    if pinned:
        return JobResult("pinned", f"Version {target} is kept until it is unpinned.")
    return JobResult("unpinned", f"Version {target} is no longer protected from pruning.")


def unpin_version(context: JobContext, database: Database, version: str = "") -> JobResult:
    pinned_versions = database.versions.filter(pinned=True)
    default_label = pinned_versions[0].label if len(pinned_versions) == 1 else ""
    return set_pinned(context, database, version or default_label, pinned=False)


def find_blocked_databases(databases: Iterable[Database]) -> set[Database]:
    """Return the databases whose update would be deferred because their live version has readers."""
    live_versions = {
        database: database.live
        for database in databases
        if database.live and _should_wait_for_readers(database)
    }
    readers = usage.get_readers_by_version(live_versions.values())
    return {database for database, live in live_versions.items() if readers[live.pk]}


def _should_wait_for_readers(database: Database) -> bool:
    """Return whether an update waits for readers. It never waits for those of a corrupt version."""
    return database.in_use_policy == Database.InUsePolicy.DEFER and not (
        database.live and database.live.corruption
    )


def finish_switch(context: JobContext, database: Database, is_manual: bool) -> None:
    """Run the steps that follow a switch. Each is idempotent, so they can be repeated after a crash."""
    sync_pending_versions(context, database)
    write_store_index()  # Each host has its own index, in its home directory.
    flat_copy.refresh_flat_copy(context, database, is_manual)


def reconcile_pointer(context: JobContext, database: Database) -> None:
    """Make the store's pointer and SQL agree, after a crash or after a backup was restored."""
    integrity.propagate_legacy_records(context, database)
    label = database.storage.get_live_label(database.name)
    if label != (database.live and database.live.label):  # Another job may be switching it concurrently.
        with acquire_slot(context, pointer.get_semaphore_name(database)):
            database.refresh_from_db(fields=["live", "withdrawn", "pointer_pending"])
            label = database.storage.get_live_label(database.name)
    if database.pointer_pending:
        pointer.write_pointer(context, database)
    elif label != (database.live and database.live.label):
        version = (
            database.versions.filter(label=label, state__in=Version.COMPLETE_STATES).first()
            if label
            else database.live
        )
        if version is None:
            raise DepotError(
                f"{database.store.location} has version {label} of {database} live, but that version is not "
                f"registered. Run `blastdepot adopt --store {database.store}` to register it."
            )
        version.database = database
        if not database.storage.list_sizes(version.directory):
            integrity.record_corruption(context, version, integrity.find_size_mismatches(version))
        elif label:
            _switch_to_version(context, version, defer=False)
        elif not version.is_blocked:
            pointer.write_pointer(context, database)
    sync_pending_versions(context, database)


def sync_pending_versions(context: JobContext, database: Database) -> None:
    for version in database.versions.filter(needs_storage_sync=True, state__in=Version.COMPLETE_STATES):
        manifest.try_sync_to_storage(context, version)


def _require_intact(context: JobContext, version: Version, allow_corrupt: bool = False) -> None:
    integrity.record_corruption(context, version, integrity.find_size_mismatches(version))
    if version.corruption and allow_corrupt:
        version.update_fields(allow_corrupt=True, needs_storage_sync=True)
    elif version.is_blocked:
        raise DepotError(
            f"Version {version} of {version.database} is corrupt, so it cannot go live: {version.corruption}"
        )


def _switch_to_version(context: JobContext, version: Version, defer: bool) -> list[usage.Reader]:
    """Return the readers that prevented the switch. The row lock excludes leases, prunes and cancels."""
    database = version.database
    readers: list[usage.Reader] = []

    def before_switch() -> bool:
        previous = database.live
        # A switch to a version with the same fingerprint does not affect readers.
        if (
            defer
            and _should_wait_for_readers(database)
            and previous
            and previous.fingerprint != version.fingerprint
        ):
            readers.extend(usage.get_readers(previous))
        if not readers:
            if version.state != State.WAITING:
                _record_rollback(version)
            database.update_fields(withdrawn=None)
        return not readers

    pointer.switch_live_version(context, database, version, before_switch)
    return readers


def _record_rollback(target: Version) -> None:
    """Reject or hold the versions newer than `target`, so that none replaces it without approval."""
    current = target.database.intended_version
    if current and target.pk < current.pk:
        newer_versions = target.database.versions.filter(pk__gt=target.pk)
        newer_versions.exclude(live_at=None).update(rejected=True, needs_storage_sync=True)
        pending_versions = newer_versions.filter(
            state__in=(State.WAITING, *Version.INCOMPLETE_STATES), hold_reason=""
        )
        pending_versions.update(hold_reason=approval.ROLLBACK_REASON, needs_storage_sync=True)
