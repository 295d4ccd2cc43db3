"""Keeps an Azure store's flat copy at the live version, and decides when it may be replaced.

The keys of `Database.flat_copy_state`:

- `content_key`: identifies what the flat copy contained when it was last complete.
- `initial_change_token`: the flat copy's change token at the start of an unfinished refresh.
- `reason`: why the flat copy is outdated.
- `is_deferred`: whether the refresh waits for a manual request or the maintenance window.
- `attempted_at`: when a refresh was last attempted.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, cast

from django.utils import timezone

from core.clock import is_since
from databases.models import Database, Lease, Store, Version
from databases.services import integrity, usage
from databases.services.job_names import FLAT_COPY_JOB
from databases.storage.base import StoreError
from jobs.context import JobContext, JobResult
from jobs.exceptions import RescheduleJob
from jobs.queue import enqueue_job
lazy from databases.storage import flat_order
lazy from databases.storage.azure.flat_copy import BlobsByName, FlatCopy
lazy from databases.storage.azure.storage import AzureStorage

RETRY_INTERVAL = timedelta(minutes=5)
UNKNOWN_VALUE = "?"


def refresh_flat_copy(context: JobContext, database: Database, is_manual: bool) -> None:
    while _uses_flat_copy(database):
        try:
            _attempt_refresh(context, database, is_manual)
        except RescheduleJob as reschedule:
            if not context.is_in_worker:  # There may be no worker to run a follow-up job.
                context.phase = str(reschedule)
                context.sleep(reschedule.delay_seconds)
                continue
            enqueue_job(FLAT_COPY_JOB, database.resource, {}, context.job.requested_by)
        return


def run_pending_refresh(context: JobContext, database: Database) -> JobResult:
    if _uses_flat_copy(database):
        _attempt_refresh(context, database, is_manual=False)
    if reason := get_outdated_reason(database):
        return JobResult("deferred", reason)
    return JobResult("refreshed", "The flat copy is up to date.")


def delete_flat_copy(context: JobContext, database: Database) -> None:
    if database.store.kind == Store.Kind.AZURE:
        listing = list_flat_copy(context, database)
        if not listing.unmanaged_names:
            listing.delete_files(set(listing.files))
        _save_state(context, database)


def delete_corrupt_copies(context: JobContext, version: Version, names: Collection[str]) -> None:
    """Make the flat copy unsearchable if its copy of any of the corrupt files `names` is corrupt too."""
    database = version.database
    if not (names and database.store.kind == Store.Kind.AZURE and database.flat_copy_state):
        return
    listing = list_flat_copy(context, database)
    corrupt_names = {
        name
        for name, blob in listing.files.items()
        if name in names and blob.is_managed
        if integrity.check_content(
            database.storage,
            blob.path,
            blob.metadata.get("sha256", ""),
            lambda _: context.raise_if_interrupted(),
        )
    }
    if corrupt_names:
        # With `initial_change_token` set, the next refresh is not deferred: no reader can open the copy.
        _save_state(
            context,
            database,
            initial_change_token=UNKNOWN_VALUE,
            reason="The flat copy had a corrupt file, and was withdrawn.",
        )
        listing.delete_files(
            corrupt_names | {name for name in listing.files if flat_order.is_entry_file(database.name, name)}
        )


def is_outdated(database: Database) -> bool:
    state = database.flat_copy_state
    return _uses_flat_copy(database) and (
        "initial_change_token" in state or state.get("content_key", "") != _get_expected_content_key(database)
    )


def get_outdated_reason(database: Database) -> str:
    """Return why the flat copy is outdated, or an empty string if it is current."""
    return (
        database.flat_copy_state.get("reason", "The flat copy is outdated.") if is_outdated(database) else ""
    )


def find_refreshable_databases() -> list[Database]:
    databases = (
        Database.objects.tracked().filter(store__kind=Store.Kind.AZURE).select_related("store", "live")
    )
    return [database for database in databases if is_outdated(database) and _is_refresh_due(database)]


def is_in_maintenance_window(store: Store) -> bool:
    if store.window_start is None:
        return False
    now = timezone.localtime().replace(tzinfo=None)
    elapsed = (now - datetime.combine(now, store.window_start)) % timedelta(days=1)
    return elapsed < timedelta(hours=store.window_hours)


def format_adoption_hint(database: Database) -> str:
    return f"Run `blastdepot adopt --store {database.store} --flat {database}` to manage it."


def get_azure_storage(database: Database) -> AzureStorage:
    return cast("AzureStorage", database.storage)


def list_flat_copy(context: JobContext, database: Database) -> FlatCopy:
    return FlatCopy(get_azure_storage(database), database.name, context.raise_if_interrupted)


def _uses_flat_copy(database: Database) -> bool:
    has_flat_copy = database.store.flat_copy_enabled or bool(database.flat_copy_state)
    return database.store.kind == Store.Kind.AZURE and has_flat_copy and database.live_id is not None


def _get_expected_content_key(database: Database) -> str:
    return (
        f"{database.get_version()} {database.get_version().taxonomy_id}"
        if database.store.flat_copy_enabled
        else ""
    )


def _is_refresh_due(database: Database) -> bool:
    state = database.flat_copy_state
    if "attempted_at" in state and is_since(
        datetime.fromisoformat(state["attempted_at"]), timezone.now() - RETRY_INTERVAL
    ):
        return False
    if "initial_change_token" in state or not state.get("is_deferred"):
        return True
    return is_in_maintenance_window(database.store) and not _get_lease_holders(database)


def _attempt_refresh(context: JobContext, database: Database, is_manual: bool) -> None:
    context.phase = "refreshing the flat copy"
    try:
        listing = list_flat_copy(context, database)
        expected_blobs = (
            _get_version_blobs(database.get_version()) if database.store.flat_copy_enabled else {}
        )
        if not listing.has_same_files(expected_blobs):
            if reason := _start_refresh(context, database, listing, expected_blobs, is_manual):
                _defer_refresh(context, database, listing, expected_blobs, reason)
                return
            listing.replace_with(expected_blobs)
            context.log(
                f"The flat copy is at version {database.live}."
                if expected_blobs
                else "Deleted the flat copy."
            )
    except StoreError as error:
        reason = f"Version {database.live} is live, but its flat copy is not ready: {error}"
        failure_state = {
            "content_key": UNKNOWN_VALUE,
            "reason": reason,
            "is_deferred": False,
            "attempted_at": timezone.now().isoformat(),
        }
        _save_state(context, database, **database.flat_copy_state | failure_state)
        raise StoreError(reason) from None
    _save_state(
        context, database, **{"content_key": _get_expected_content_key(database)} if expected_blobs else {}
    )


def _get_version_blobs(version: Version) -> BlobsByName:
    storage = get_azure_storage(version.database)
    complete_blobs = {
        name: blob for name, blob in storage.list_blobs(version.directory).items() if blob.is_complete
    }
    version_blobs = {}
    for name, size, sha256 in version.files.stored().values_list("name", "size", "sha256"):
        blob = complete_blobs.get(name)
        if blob is None or blob.size != size or not (blob.is_managed or blob.content_id == sha256):
            raise StoreError(
                f"{storage.get_location(f'{version.directory}/{name}')} is corrupt. "
                f"Run `blastdepot sync {version.database} --reprepare` to repair it."
            )
        version_blobs[name] = blob
    if version.is_blocked:
        raise StoreError(
            f"Version {version} is corrupt: {version.corruption} "
            f"Run `blastdepot sync {version.database} --reprepare` to repair it."
        )
    return version_blobs


def _start_refresh(
    context: JobContext, database: Database, listing: FlatCopy, expected_blobs: BlobsByName, is_manual: bool
) -> str:
    """Record the start of a refresh. Return why it must be deferred instead, or an empty string."""
    if listing.unmanaged_names:
        unmanaged_location = database.storage.get_location(f"{database}/{listing.unmanaged_names[0]}")
        return (
            f"{unmanaged_location} is unmanaged, so the flat copy is not replaced. "
            f"{format_adoption_hint(database)}"
        )
    initial_token = database.flat_copy_state.get("initial_change_token")
    is_partially_replaced = initial_token not in (None, listing.change_token)
    with context.fenced_transaction():
        database.lock_row()
        if listing.find_obsolete_names(expected_blobs) and not is_partially_replaced:
            if lease_holders := _get_lease_holders(database):
                return f"The flat copy is not replaced while in use by {usage.format_readers(lease_holders)}."
            if not (is_manual or initial_token or is_in_maintenance_window(database.store)):
                return (
                    f"The flat copy is outdated. Run `blastdepot sync {database}` to replace it, "
                    "or wait for the store's maintenance window."
                )
        database.update_fields(
            flat_copy_state={
                "initial_change_token": initial_token or listing.change_token,
                "reason": "The flat copy is being replaced.",
            }
        )
    return ""


def _defer_refresh(
    context: JobContext, database: Database, listing: FlatCopy, expected_blobs: BlobsByName, reason: str
) -> None:
    if not database.store.flat_copy_enabled and listing.unmanaged_names:
        _save_state(context, database)
        return
    listing.add_files(listing.find_addable_taxonomy(expected_blobs))
    if reason != database.flat_copy_state.get("reason") or context.job.kind != FLAT_COPY_JOB:
        context.log(reason, is_warning=True)
    _save_state(
        context,
        database,
        content_key=UNKNOWN_VALUE,
        reason=reason,
        is_deferred=True,
        attempted_at=timezone.now().isoformat(),
    )


def _get_lease_holders(database: Database) -> list[usage.Reader]:
    leases = Lease.objects.current().filter(version__database=database)
    return [usage.Reader(lease.holder, lease.created_at) for lease in leases]


def _save_state(context: JobContext, database: Database, **state: Any) -> None:
    with context.fenced_transaction():
        database.update_fields(flat_copy_state=state)
