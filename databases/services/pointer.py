"""Keeps a store's pointer at the live version. SQL is updated first, so no transaction waits for a store."""

from collections.abc import Callable
from contextlib import nullcontext

from django.utils import timezone

from core.exceptions import DepotError
from databases.models import Database, LivePeriod, Version
from databases.storage.base import StoreError
from jobs.context import JobContext
from jobs.semaphore import acquire_slot

State = Version.State


def switch_live_version(
    context: JobContext,
    database: Database,
    target: Version | None,
    before_switch: Callable[[], bool] = lambda: True,
) -> bool:
    """Make `target` live, or no version if it is None. Return whether the switch happened.

    `before_switch` runs in the same transaction, with the database's row locked, and returns False to abort.
    After a crash or a store's failure, `pointer_pending` makes the next job move the pointer.
    """
    storage = database.storage
    prepared_switch = (
        storage.prepare_switch(database.name, target.label, target.dbtype)
        if target
        else nullcontext(lambda: storage.delete_pointer(database.name))
    )
    with acquire_slot(context, get_semaphore_name(database)), prepared_switch as move_pointer:
        with context.fenced_transaction():
            database.lock_row()
            if target:
                target.refresh_from_db(fields=["state"])
                if target.state not in Version.COMPLETE_STATES:
                    raise DepotError(f"Version {target} of {database} was pruned before it could go live.")
            if not before_switch():
                return False
            if database.live != target:
                _record_switch(database, target)
        try:
            move_pointer()
        except StoreError as error:
            raise StoreError(f"{error} The next job on {database} moves its pointer.") from None
        with context.fenced_transaction():
            database.update_fields(pointer_pending=False)
    return True


def get_semaphore_name(database: Database) -> str:
    """Return the name of the semaphore that serializes switches of `database`.

    A job on another database can switch it too, after finding their shared taxonomy corrupt.
    """
    return f"pointer:{database.pk}"


def write_pointer(context: JobContext, database: Database) -> None:
    """Set the store's pointer to the version that is live in SQL."""
    live = database.live
    switch_live_version(context, database, live, lambda: database.live == live)


def _record_switch(database: Database, target: Version | None) -> None:
    now = timezone.now()
    if previous := database.live:
        previous.periods.filter(end=None).update(end=now)
        previous.transition_to(State.RETIRED, retired_at=now, needs_storage_sync=True)
    if target:
        database.versions.filter(fingerprint=target.fingerprint, pk__lt=target.pk).update(rejected=False)
        target.transition_to(
            State.LIVE, live_at=now, retired_at=None, rejected=False, hold_reason="", needs_storage_sync=True
        )
        LivePeriod.objects.create(version=target, start=now)
    database.update_fields(live=target, hook_pending=target is not None, pointer_pending=True)
