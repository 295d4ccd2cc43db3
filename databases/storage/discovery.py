"""Finds stores and versions without SQL: through `--store`, the home's store index, and BLASTDB."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from core.exceptions import DepotError
from core.home import get_home_path
from core.names import check_name, suggest_names
from databases.storage import store_index
from databases.storage.base import Storage
from databases.storage.paths import VERSIONS_DIRECTORY, get_manifest_path
from databases.storage.stored_version import require_not_corrupt


@dataclass(frozen=True)
class StoreLocation:
    # As in the store index, but with an absolute path.
    entry: dict[str, Any]
    # (database, label), if the store was found through that version's directory.
    selected_version: tuple[str, str] | None = None

    @cached_property
    def storage(self) -> Storage:
        return store_index.open_storage(Path(), self.entry)

    def get_selected_label(self, name: str) -> str:
        return self.selected_version[1] if self.selected_version and self.selected_version[0] == name else ""


def locate_directory(directory: str | Path) -> StoreLocation | None:
    """Return the store that `directory` is, or of which it is a version's directory or a database's link."""
    path = Path(os.path.abspath(directory))  # noqa: PTH100 (keep symlinks)
    if os.path.isdir(path / VERSIONS_DIRECTORY):  # noqa: PTH112 (false if it is not readable)
        return _create_location(path)
    for candidate in (path, path.resolve()):
        if candidate.parent.parent.name == VERSIONS_DIRECTORY:
            return _create_location(candidate.parents[2], (candidate.parent.name, candidate.name))
    return None


def _create_location(root: Path, selected_version: tuple[str, str] | None = None) -> StoreLocation:
    return StoreLocation({"name": str(root), "kind": "filesystem", "path": str(root)}, selected_version)


def list_indexed_stores(name_or_path: str | None = None) -> list[StoreLocation]:
    """Return the home's stores, or only the one that `name_or_path` selects."""
    if name_or_path and "/" in name_or_path:
        return [_create_location(Path(os.path.abspath(name_or_path)))]  # noqa: PTH100 (keep symlinks)
    home = get_home_path()
    entries = store_index.read_index(home)
    if name_or_path and not (entries := [entry for entry in entries if entry["name"] == name_or_path]):
        raise DepotError(
            f"There is no store named {name_or_path[:160]}. "
            f"A directory path must contain a slash, such as ./{name_or_path[:160]}."
        )
    return [StoreLocation(store_index.resolve_entry(home, entry)) for entry in entries]


def list_blastdb_stores() -> list[StoreLocation]:
    directories = filter(None, os.environ.get("BLASTDB", "").split(os.pathsep))
    return list(filter(None, map(locate_directory, directories)))


def list_stores(name_or_path: str | None = None) -> list[StoreLocation]:
    """Return the stores in search order. Azure is last, because a request is slow and needs credentials."""
    stores = [*([] if name_or_path else list_blastdb_stores()), *list_indexed_stores(name_or_path)]
    return sorted(stores, key=lambda store: store.entry["kind"] == "azure")


def find_label(
    stores: list[StoreLocation], name: str, requested_label: str = ""
) -> tuple[StoreLocation, str]:
    """Return the first store with the requested or live version of `name`, and that version's label."""
    check_name(name)
    stored_names = []
    for store in stores:
        if label := _find_searchable_label(
            store.storage, name, requested_label or store.get_selected_label(name)
        ):
            return store, label
        stored_names += store.storage.list_directories(VERSIONS_DIRECTORY)
    if requested_label and name in stored_names:
        raise DepotError(f"{name} has no stored version {requested_label}. Run `blastdepot status {name}`.")
    raise build_not_installed_error(stores, name, stored_names)


def build_not_installed_error(stores: list[StoreLocation], name: str, stored_names: list[str]) -> DepotError:
    locations = dict.fromkeys(store.entry.get("path") or store.entry["name"] for store in stores)
    hint = suggest_names(name, set(stored_names) - {name}) or (
        f"`blastdepot sync {name}` installs it. To use another store, set BLASTDB or give --store DIR."
    )
    return DepotError(f"{name} is not installed in {', '.join(locations)}. {hint}")


def _find_searchable_label(storage: Storage, name: str, requested_label: str) -> str | None:
    """Return the label, or None if `storage` lacks the version. Raise DepotError if it is marked corrupt.

    With no requested or live version, any corrupt version raises, because it may have been withdrawn.
    """
    label = check_name(requested_label) if requested_label else storage.get_live_label(name)
    for candidate in [label] if label else reversed(storage.list_directories(f"{VERSIONS_DIRECTORY}/{name}")):
        require_not_corrupt(storage, name, candidate)
    return (
        None if requested_label and not storage.has_file(get_manifest_path(name, requested_label)) else label
    )
