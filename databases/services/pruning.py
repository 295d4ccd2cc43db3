"""Deletes versions. Each is first marked PRUNING under the row lock, so deletion resumes after a crash."""

from contextlib import suppress

from django.utils import timezone

from core.clock import get_latest_valid_time
from core.exceptions import DepotError
from core.formatting import format_count, format_size
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.models import Database, HookFailure, LivePeriod, Store, Version
from databases.services import flat_copy, manifest, pointer, retention, usage
from databases.storage import paths
from databases.storage.base import MissingFileError, StoreError
from databases.storage.filesystem.disk import remove_tree
from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue import cancel_job

State = Version.State
MAX_LISTED_VERSIONS = 8


def prune_database(context: JobContext, database: Database, versions: list[str] | None = None) -> JobResult:
    """Delete prunable versions. If `versions` is given, delete only prunable versions with those labels."""
    for label in versions or ():
        database.get_version(label)  # Raises DepotError for an unknown label.
    deleted_versions = _prune_versions(context, database, versions)
    if versions is None:
        _prune_taxonomy(context, database.store)
        if retention.has_stale_scratch(database):
            remove_tree(retention.get_scratch_directory(database))
    decisions = retention.evaluate_retention(database)
    kept_text = "; ".join(
        f"{decision.version} ({decision.reason or 'not requested'})" for decision in decisions
    )
    summary = (
        f"Deleted {', '.join(map(str, deleted_versions))}."
        if deleted_versions
        else f"No {'' if versions is None else 'requested '}version of {database} is eligible for pruning."
    )
    return JobResult(
        "pruned" if deleted_versions else "unchanged",
        f"{summary} Kept: {kept_text}." if kept_text else summary,
    )


def reject_update(context: JobContext, database: Database, version: str) -> JobResult:
    """Delete a waiting update. No sync fetches its release again."""
    target = database.get_version(version)
    if target.state != State.WAITING and not (target.rejected and target.live_at is None):
        raise DepotError(f"Version {target} of {database} is {target.state}, not waiting to be installed.")
    target.update_fields(
        rejected=True, hold_reason=target.hold_reason or "It was rejected.", needs_storage_sync=True
    )
    if target.state == State.WAITING:
        manifest.try_sync_to_storage(context, target)
    is_deleted = discard_version(context, target)
    return JobResult(
        "rejected",
        f"Version {target} {'was deleted' if is_deleted else 'is kept while it is pinned or in use'}.",
    )


def try_prune(context: JobContext, database: Database) -> None:
    """Prune `database` as a side task of another job. Log a StoreError instead of failing that job."""
    try:
        _prune_versions(context, database)
    except StoreError as error:
        context.log(f"{database} could not be pruned: {error}", is_warning=True)


def discard_version(context: JobContext, version: Version) -> bool:
    """Delete an incomplete or waiting version unless it is pinned or in use. Return whether it is deleted."""
    served_label = version.database.storage.get_live_label(version.database.name)
    with context.fenced_transaction():
        version.database.lock_row()
        version.refresh_from_db(fields=["state", "pinned"])
        if version.state not in (State.PRUNING, State.PRUNED):
            if version.pinned or version.label == served_label or usage.get_readers(version):
                return False
            version.transition_to(State.PRUNING)
    _delete_version(context, version)
    return True


def remove_database(context: JobContext, database: Database, versions: list[str] | None = None) -> JobResult:
    """Delete all versions of `database`, and stop tracking it.

    If `versions` is given, raise DepotError if a stored version has a label that is not in it.
    The database stays tracked until its files are deleted, so that a removal can be requested again.
    """
    with context.fenced_transaction():
        database.lock_row()
        stored_versions = database.versions.exclude(state=State.PRUNED)
        if stored_versions.filter(
            created_at__range=(context.job.started_at, get_latest_valid_time())
        ).exists():
            raise DepotError(
                f"{database} was synced after its removal was interrupted. "
                f"Run `blastdepot remove {database}` again to remove it."
            )
        if versions is not None and (unlisted_version := stored_versions.exclude(label__in=versions).first()):
            raise DepotError(
                f"Version {unlisted_version} of {database} was not listed when the removal was confirmed, "
                "so nothing was removed. Request the removal again."
            )
        _require_deletable(database, list(stored_versions.exclude(state=State.PRUNING)))
        deleted_versions = list(stored_versions)
        _mark_for_removal(database, deleted_versions)
    pointer.write_pointer(context, database)
    flat_copy.delete_flat_copy(context, database)
    for version in deleted_versions:
        _delete_version(context, version)
    _prune_taxonomy(context, database.store)
    remove_tree(retention.get_scratch_directory(database))
    with context.fenced_transaction():
        database.update_fields(removed_at=timezone.now())
    for job in Job.objects.filter(resource=database.resource, state=Job.State.QUEUED):
        cancel_job(job, f"the removal of {database}")
    return JobResult(
        "removed", f"Deleted {format_count(len(deleted_versions), 'version')}. The history is kept."
    )


def reclaim_space(context: JobContext, store: Store) -> None:
    # Another job may be linking files from an old version concurrently.
    busy_resources = (
        Job.objects.filter(state=Job.State.RUNNING)
        .exclude(pk=context.job.pk)
        .values_list("resource", flat=True)
    )
    candidates = store.databases.filter(
        versions__in=Version.objects.exclude(state__in=(State.LIVE, State.PRUNED))
    )
    for database in candidates.distinct():
        if not busy_resources.filter(resource=database.resource).exists():
            try_prune(context, database)
    _prune_taxonomy(context, store)


def describe_space_usage(store: Store) -> str:
    """Return a sentence that lists the largest versions in `store` and why each is kept."""
    entries = [
        (decision.version, decision.reason or "prunable")
        for database in store.databases.all()
        for decision in retention.evaluate_retention(database)
        if decision.version.size > decision.version.reserved_bytes
    ]
    if not entries:
        return "The store contains no versions, so the space is used by other files."
    entries.sort(key=lambda pair: pair[0].reserved_bytes - pair[0].size)
    largest_text = "; ".join(
        f"{version.database} {version}, {format_size(version.size - version.reserved_bytes)} ({reason})"
        for version, reason in entries[:MAX_LISTED_VERSIONS]
    )
    remainder_text = (
        f"; and {format_count(len(entries) - MAX_LISTED_VERSIONS, 'smaller version')}"
        if len(entries) > MAX_LISTED_VERSIONS
        else ""
    )
    return f"The space is used by: {largest_text}{remainder_text}."


def _prune_versions(
    context: JobContext, database: Database, labels: list[str] | None = None
) -> list[Version]:
    if not retention.has_prunable_versions(database):
        return []
    # After a crash or a store's failure, the pointer can differ from the live version in SQL.
    served_label = database.storage.get_live_label(database.name)
    with context.fenced_transaction():
        database.lock_row()
        prunable_versions = [
            decision.version for decision in retention.evaluate_retention(database) if decision.is_prunable
        ]
        selected_versions = [
            version
            for version in prunable_versions
            if (labels is None or version.label in labels)
            if version.state == State.PRUNING or version.label != served_label
        ]
        for version in selected_versions:
            if version.state != State.PRUNING:
                version.transition_to(State.PRUNING)
    for version in selected_versions:
        _delete_version(context, version)
    return selected_versions


def _require_deletable(database: Database, versions: list[Version]) -> None:
    readers = usage.get_readers_by_version(versions)
    for version in versions:
        if version.pinned:
            raise DepotError(
                f"Version {version} of {database} is pinned. "
                f"Run `blastdepot unpin {database} {version}` first."
            )
        if reason := retention.describe_readers(readers[version.pk]):
            raise DepotError(f"Version {version} of {database} is {reason}. Retry when it has no readers.")


def _mark_for_removal(database: Database, versions: list[Version]) -> None:
    now = timezone.now()
    LivePeriod.objects.filter(version__database=database, end=None).update(end=now)
    for version in versions:
        if version.state == State.LIVE:
            version.transition_to(State.RETIRED, retired_at=now)
        if version.state != State.PRUNING:
            version.transition_to(State.PRUNING)
    database.update_fields(live=None, withdrawn=None, pointer_pending=True, error="", hook_pending=False)
    HookFailure.objects.filter(database=database).delete()


def _delete_version(context: JobContext, version: Version) -> None:
    name, storage = version.database.name, version.database.storage
    context.raise_if_interrupted()
    managed_names = _get_managed_names(version)
    # Delete the data first, so that a full disk has space for the archived manifest.
    storage.delete_files(version.directory, managed_names - set(TAXONOMY_FILES))
    _archive_manifest(context, version)
    storage.delete_directory(version.directory, managed_names)
    with context.fenced_transaction():
        version.database.lock_row()
        version.refresh_from_db(fields=["state"])
        if version.state == State.PRUNING:
            version.transition_to(State.PRUNED, reserved_bytes=0)
            version.leases.all().delete()
    context.log(f"Deleted version {version} of {name}.")
    if unmanaged_names := sorted(storage.list_sizes(version.directory)):
        location = storage.get_location(version.directory)
        context.log(
            f"{location} was not deleted, because it has unmanaged files such as {unmanaged_names[0]}.",
            is_warning=True,
        )


def _archive_manifest(context: JobContext, version: Version) -> None:
    name, storage = version.database.name, version.database.storage
    try:
        with suppress(MissingFileError):
            content = storage.read_file(paths.get_manifest_path(name, version.label))
            storage.write_file(paths.get_history_path(name, version.label), content)
    except StoreError as error:
        context.log(f"The manifest of version {version} could not be archived: {error}", is_warning=True)


def _get_managed_names(version: Version) -> set[str]:
    names = set(version.files.stored().values_list("name", flat=True))
    if version.ready_at is None:
        # An archive's members get their rows only after they are written.
        prefixes = (f"{version.database.name}.", f"{version.database.name}-")
        names |= {
            name
            for name in version.database.storage.list_sizes(version.directory)
            if name.startswith(prefixes)
        }
    return names


def _prune_taxonomy(context: JobContext, store: Store) -> None:
    for name in retention.find_unused_taxonomy(store):
        context.raise_if_interrupted()
        store.open_storage().delete_directory(paths.get_taxonomy_directory(name), TAXONOMY_FILES)
        with context.fenced_transaction():
            store.taxonomy_sets.filter(name=name).delete()
