"""Resolves the -db of a search to a store, and leases or pins its version where the caller can."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from core.environment import get_string
from core.home import has_own_home
from databases.cli.leasing import describe_holder, hold_grant, hold_remote_lease
from databases.services.leased_versions import get_leased_label
from databases.storage import discovery
from databases.storage.stored_version import StoredVersion
from searches.engine.command import BlastCommand
from searches.engine.exceptions import SearchError
lazy from databases.cli.local_lease import acquire_local_lease
lazy from searches.cli.local_portal import LocalPortal
lazy from searches.cli.remote_portal import RemotePortal


@dataclass(frozen=True)
class DatabaseChoice:
    name: str
    # Empty for the live version.
    label: str
    stores: list[discovery.StoreLocation]

    @classmethod
    def from_command(
        cls, command: BlastCommand, label: str | None, store_option: str | None
    ) -> DatabaseChoice:
        """-db is a name, or a path in a store such as `blastdepot path` prints."""
        if len(words := (command.options.get("db") or "").split()) != 1:
            raise SearchError("Name exactly one database with -db, as in: -db nt")
        directory, name = os.path.split(words[0])
        if not directory:
            stores = discovery.list_stores(store_option)
        elif store := discovery.locate_directory(directory):
            stores = [store]
        else:
            raise SearchError(
                f"{directory} is not in a BLAST Depot store. Name a database that `blastdepot status` lists."
            )
        path_label = stores[0].get_selected_label(name) if directory else ""
        return cls(name, label or path_label or get_leased_label(name), stores)

    def find_version(self) -> tuple[discovery.StoreLocation, StoredVersion]:
        store, label = discovery.find_label(self.stores, self.name, self.label)
        return store, StoredVersion.from_store(store.storage, self.name, label)


def hold_lease(
    version: StoredVersion, start_django: Callable[[], None], on_lost: Callable[[], object]
) -> AbstractContextManager[None]:
    if get_string("BLASTDEPOT_URL"):
        return hold_remote_lease(version, "search", on_lost)
    if not _is_in_own_store(version):
        return nullcontext()
    return hold_grant(
        acquire_local_lease(version.name, describe_holder("search"), version.label, start_django), on_lost
    )


def connect_to_portal(option: str, start_django: Callable[[], None]) -> LocalPortal | RemotePortal:
    """Return the portal that `option` needs: the one at BLASTDEPOT_URL, or the one in the caller's home."""
    if get_string("BLASTDEPOT_URL"):
        return RemotePortal()
    if not has_own_home() and not get_string("DATABASE_URL"):
        raise SearchError(f"{option} needs the portal. Set BLASTDEPOT_URL and BLASTDEPOT_TOKEN.")
    start_django()
    return LocalPortal()


def _is_in_own_store(version: StoredVersion) -> bool:
    """Only a home's index lists Azure stores. A directory can also belong to another installation."""
    if not has_own_home() or version.local_directory is None:
        return has_own_home()
    roots = (
        Path(store.entry["path"]).resolve()
        for store in discovery.list_indexed_stores()
        if store.entry["kind"] == "filesystem"
    )
    return Path(version.storage.get_location("")).resolve() in roots
