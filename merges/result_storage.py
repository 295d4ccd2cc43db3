"""Where the portal keeps users' uploads and results, for merges and for searches."""

from django.conf import settings

from core.exceptions import DepotError
from databases.models import Store
from databases.storage.base import Storage
lazy from databases.storage.filesystem.storage import FileStorage


def get_result_store() -> Store | None:
    """Return the store for new files, or None for the home's private directory."""
    store = Store.objects.filter(name=settings.MERGE_STORE).first()
    if settings.MERGE_STORE and store is None:
        raise DepotError(f"BLASTDEPOT_MERGE_STORE names {settings.MERGE_STORE}, and there is no such store.")
    return store


def open_result_storage(store: Store | None) -> Storage:
    if store and store.kind != Store.Kind.FILESYSTEM:
        return store.open_storage()
    # A store's databases are world-readable, but users' files must not be.
    return FileStorage(store.root if store else settings.PRIVATE, directory_mode=0o700, file_mode=0o600)
