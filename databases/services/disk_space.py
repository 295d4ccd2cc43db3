"""Checks and reserves free space in a store before a transfer starts."""

from django.db.models import Sum

from core.exceptions import DepotError
from core.formatting import format_size
from databases.models import Database, Store, Version
from databases.services import pruning
from jobs.context import JobContext
from jobs.models import Job
from jobs.semaphore import acquire_slot

MIN_FREE_BYTES = 1 << 20


class InsufficientSpaceError(DepotError):
    pass


def get_available_space(store: Store, excluded_version: Version | None = None) -> tuple[int, int] | None:
    """Return the free bytes and the bytes that active jobs have reserved, or None if space is unlimited.

    The reservation of `excluded_version` is not counted.
    """
    space = store.open_storage().get_space()
    if space is None:
        return None
    active_database_names = {
        job.subject for job in Job.objects.filter(state__in=Job.ACTIVE_STATES).only("resource")
    }
    staging_versions = Version.objects.filter(
        state=Version.State.STAGING, database__name__in=active_database_names, reserved_bytes__gt=0
    )
    reserved_bytes = 0
    for other_store in Store.objects.filter(kind=store.kind):
        store_versions = staging_versions.filter(database__store=other_store).exclude(
            pk=excluded_version.pk if excluded_version else 0
        )
        if (store_bytes := store_versions.aggregate(total=Sum("reserved_bytes"))["total"]) and _is_on_device(
            other_store, space.device
        ):
            reserved_bytes += store_bytes
    return space.free, reserved_bytes


def _is_on_device(store: Store, device: str) -> bool:
    space = store.open_storage().get_space()
    return space is not None and space.device == device


def prepare_store(context: JobContext, database: Database) -> None:
    """Check that a new version can be created, which itself needs a small amount of free space."""
    store, storage = database.store, database.storage
    if (space := storage.get_space()) and space.free < MIN_FREE_BYTES:
        pruning.reclaim_space(context, store)
        if (space := storage.get_space()) and not space.free:
            raise InsufficientSpaceError(
                f"Not enough space in {store.location}: 0 B is free. {pruning.describe_space_usage(store)}"
            )
    storage.check_writable()
    storage.check_name_available(database.name)


def reserve_space(context: JobContext, version: Version, required_bytes: int) -> None:
    database = version.database

    def has_enough_space() -> bool:
        free_bytes, reserved_bytes = get_available_space(database.store, version) or (required_bytes, 0)
        return not required_bytes or required_bytes <= free_bytes - reserved_bytes

    with acquire_slot(context, "space"):
        if not has_enough_space():
            pruning.reclaim_space(context, database.store)
        for superseded in database.versions.filter(state=Version.State.WAITING, pinned=False):
            if not has_enough_space():
                pruning.discard_version(context, superseded)
        if not has_enough_space():
            raise InsufficientSpaceError(_describe_shortage(version, required_bytes))
        version.update_fields(reserved_bytes=required_bytes)


def _describe_shortage(version: Version, required_bytes: int) -> str:
    store = version.database.store
    free_bytes, reserved_bytes = get_available_space(store, version) or (0, 0)
    reservation_note = (
        f", of which other jobs have reserved {format_size(reserved_bytes)}" if reserved_bytes else ""
    )
    return (
        f"Not enough space in {store.location}: {version.database} needs {format_size(required_bytes)}, "
        f"{format_size(free_bytes)} is free{reservation_note}. {pruning.describe_space_usage(store)}"
    ).strip()
