"""A world-readable list of the stores, so that any user can find a database without SQL. Has no secrets."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from databases.storage.base import Storage, StoreError
lazy from databases.storage.azure.storage import AzureStorage
lazy from databases.storage.filesystem.storage import FileStorage

INDEX_FILE_NAME = "stores.json"
BUILT_IN_STORE = {"name": "local", "kind": "filesystem", "path": "blastdb"}


def write_index(home: Path, stores: Iterable[Mapping[str, Any]]) -> None:
    stores = list(stores)
    if stores != read_index(home):
        temporary_path = home / f".{INDEX_FILE_NAME}.{os.urandom(4).hex()}"
        with temporary_path.open("w") as file:
            json.dump(stores, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.chmod(0o644)
        temporary_path.replace(home / INDEX_FILE_NAME)


def read_index(home: Path) -> list[dict[str, Any]]:
    try:
        return list(json.loads((home / INDEX_FILE_NAME).read_bytes()))
    except FileNotFoundError:
        return [BUILT_IN_STORE]
    except ValueError, TypeError:
        raise StoreError(
            f"{home / INDEX_FILE_NAME} is corrupt. "
            "Delete it, then run `blastdepot store list` to recreate it."
        ) from None


def resolve_entry(home: Path, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return `entry` with an absolute path, so that it is valid without `home`."""
    return {**entry} if entry["kind"] == "azure" else {**entry, "path": str(home / entry["path"])}


class FileAccess(NamedTuple):
    """The ownership and modes of new files. A process that only reads can use the defaults."""

    owner: str = ""
    group: str = ""
    directory_mode: int = 0o755
    file_mode: int = 0o644


def open_storage(home: Path, entry: Mapping[str, Any], access: FileAccess | None = None) -> Storage:
    if entry["kind"] == "azure":
        return AzureStorage(entry["container"], entry["account_url"], entry["secret_variable"])
    return FileStorage(home / entry["path"], *access or FileAccess())
