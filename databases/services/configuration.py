"""Validates, saves and deletes sources and stores, for both the commands and the admin."""

from collections.abc import Collection

from django.conf import settings
from django.db import models, transaction

from core.exceptions import DepotError
from core.formatting import format_count
from databases.models import Source, Store, Version
from databases.storage import store_index
from databases.storage.paths import get_manifest_path

LOCATION_FIELDS = {"kind", "path", "container", "account_url", "secret_variable"}
ACCESS_FIELDS = {"owner", "group", "directory_mode", "file_mode"}
UNKNOWN_SOURCE_STATE = {
    **dict.fromkeys(("snapshot", "checked_at", "reached_at", "changed_at", "paused_until")),
    "error": "",
    "failure_count": 0,
}


def check_storage(store: Store, changed_fields: Collection[str]) -> None:
    """Check the store's location itself. This can contact Azure, so it must run outside a transaction."""
    if store.pk and not LOCATION_FIELDS.isdisjoint(changed_fields):
        _require_moved_versions(store)
    if not store.pk or not (LOCATION_FIELDS | ACCESS_FIELDS).isdisjoint(changed_fields):
        store.open_storage().check_writable()


@transaction.atomic
def save_configuration(instance: Source | Store, changed_fields: Collection[str]) -> None:
    """Write only `changed_fields` of an existing row, because workers write its other fields."""
    is_new = instance.pk is None
    instance.save(update_fields=None if is_new else list(changed_fields))
    if isinstance(instance, Source) and not is_new and {"url", "kind"} & set(changed_fields):
        Source.objects.filter(pk=instance.pk).update(**UNKNOWN_SOURCE_STATE)
        instance.snapshots.update(taxonomy_probe=[], taxonomy_probed_at=None)


def find_deletion_blocker(instance: Source | Store) -> str:
    """Return why `instance` cannot be deleted, or an empty string."""
    if tracked_databases := instance.databases.tracked():
        return (
            f"{instance} is used by {', '.join(map(str, tracked_databases[:10]))}. "
            "Remove or reassign them first."
        )
    if isinstance(instance, Source):
        return ""
    if removed_database := instance.databases.first():
        return (
            f"{instance} cannot be deleted: the history of removed database {removed_database} refers to it."
        )
    for relation in instance._meta.related_objects:  # Other apps also keep files in stores.
        if relation.on_delete is models.PROTECT and (
            related_count := getattr(instance, relation.name).count()
        ):
            dependents = format_count(related_count, str(relation.related_model._meta.verbose_name))
            return f"{instance} contains the files of {dependents}. Delete them, or wait until they expire."
    return ""


@transaction.atomic
def delete_configuration(instance: Source | Store) -> None:
    if blocker := find_deletion_blocker(instance):
        raise DepotError(blocker)
    if isinstance(instance, Source):
        instance.databases.update(source=None)
    instance.delete()


def write_store_index() -> None:
    stores = Store.objects.order_by("-is_default", "name")
    transaction.on_commit(
        lambda: store_index.write_index(settings.HOME, map(Store.serialize_index_entry, stores))
    )


def _require_moved_versions(store: Store) -> None:
    storage = store.open_storage()
    versions = Version.objects.filter(database__store=store, state__in=Version.COMPLETE_STATES)
    for version in versions.select_related("database").order_by("state"):
        name = version.database.name
        is_pointer_wrong = (
            version.state == Version.State.LIVE and storage.get_live_label(name) != version.label
        )
        if is_pointer_wrong or not storage.has_file(get_manifest_path(name, version.label)):
            raise DepotError(
                f"{store.location} does not contain the {version.state} version of {name} ({version}). "
                "Move the store's files there first, or add another store."
            )
