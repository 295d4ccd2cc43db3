"""Adds databases, and changes how they are tracked."""

from contextlib import suppress
from typing import Any

from django.db import IntegrityError, transaction

from core.exceptions import DepotError
from core.sql_retry import retry_sql
from core.validators import validate_model
from databases.models import Database, Source, Store, Version
from databases.services.lookup import find_database, find_store

UNKNOWN_UPSTREAM = {"upstream_date": "", "upstream_fingerprint": "", "gone_upstream": False, "error": ""}


def track_database(
    name: str, source: Source | None = None, store: Store | None = None, **fields: Any
) -> Database:
    """Track the database `name`, or change how it is tracked. Does not contact the source."""
    check_tracking(name, source, store, **fields)
    return save_tracking(name, source, store, **fields)


def check_tracking(
    name: str, source: Source | None = None, store: Store | None = None, **fields: Any
) -> None:
    """Validate the input of `save_tracking`. This can contact Azure, so it must run outside a transaction."""
    database, changes = _apply_tracking(name, source, store, fields)
    if database.pk is None or changes.keys() & {"store", "removed_at"}:
        database.storage.check_name_available(name)


@retry_sql
def save_tracking(
    name: str, source: Source | None = None, store: Store | None = None, **fields: Any
) -> Database:
    """Write only the changed fields, because a job may be publishing a version concurrently."""
    with suppress(IntegrityError), transaction.atomic():  # Another process may add the same name.
        return _write_tracking(name, source, store, fields)
    with transaction.atomic():
        return _write_tracking(name, source, store, fields)


def _write_tracking(
    name: str, source: Source | None, store: Store | None, fields: dict[str, Any]
) -> Database:
    Database.objects.filter(name=name).update(name=name)  # Locks the row.
    database, changes = _apply_tracking(name, source, store, fields)
    database.save(update_fields=list(changes) if database.pk else None)
    if database.live_id and changes:
        # The live version's manifest includes the tracking fields.
        database.versions.filter(state=Version.State.LIVE).update(needs_storage_sync=True)
    return database


def _apply_tracking(
    name: str, source: Source | None, store: Store | None, fields: dict[str, Any]
) -> tuple[Database, dict[str, Any]]:
    """Return the unsaved row, and the fields that differ from the stored row."""
    database = Database.objects.filter(name__iexact=name).first()
    if database and database.name != name:
        # The names would collide on a case-insensitive file system, and are easy to confuse.
        raise DepotError(f"{database} is already tracked, and {name} differs from it only in case.")
    database = database or Database(name=name, store=store or find_store())
    values: dict[str, Any] = {"store": store or database.store, "removed_at": None}
    is_rebuild = bool(database.fasta and fields.get("fasta") and not database.removed_at)
    if is_rebuild:
        values["source"] = source or database.source
    elif source or fields.get("fasta") or fields.get("fasta") == "":
        values |= {"source": source, "fasta": "", "taxid_map": ""}
    values |= fields
    if any(
        values.get(field, getattr(database, field)) != getattr(database, field)
        for field in ("source", "fasta")
    ):
        values |= UNKNOWN_UPSTREAM
    changes = {field: value for field, value in values.items() if getattr(database, field) != value}
    for field, value in changes.items():
        setattr(database, field, value)
    validate_model(database, validate_unique=False)
    return database, changes


def detach_source(name: str) -> Database:
    """Stop updating a database, or a FASTA database's taxonomy, from its source. Its versions are kept."""
    database = find_database(name)
    with transaction.atomic():
        database.update_fields(source=None, **({} if database.fasta else UNKNOWN_UPSTREAM))
        database.versions.filter(state=Version.State.LIVE).update(needs_storage_sync=True)
    return database


def estimate_peak_space(version_size: int, store: Store, keep_count: int = 2) -> int:
    """Return the bytes for `keep_count` versions, one staging version and, on Azure, the flat copy."""
    return version_size * (keep_count + 1 + (store.kind == Store.Kind.AZURE and store.flat_copy_enabled))
