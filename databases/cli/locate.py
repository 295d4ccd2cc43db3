"""The `path` and `env` commands. They read only the stores, so they work for any user and without Django."""

import argparse
import os
import shlex

from core.exceptions import DepotError
from databases.services.leased_versions import get_leased_label
from databases.storage import discovery
from databases.storage.paths import get_version_directory
from databases.storage.stored_version import StoredVersion


def run_path(argv: list[str]) -> int:
    parser = create_parser(
        "path", "Print the -db value of a database's live version, inside its version directory."
    )
    parser.add_argument("database", metavar="DB")
    parser.add_argument("--version", metavar="LABEL", help="(default: the leased version, or the live one)")
    options = parser.parse_args(argv)
    name = options.database
    store, label = _find_label(name, options.version, options.store)
    print(store.storage.get_location(f"{get_version_directory(name, label)}/{name}"))
    return 0


def run_env(argv: list[str]) -> int:
    parser = create_parser(
        "env", 'Print the line that lets BLAST find every database: eval "$(blastdepot env)".'
    )
    parser.add_argument(
        "--prepend", action="store_true", help="keep the other entries of BLASTDB, after the stores"
    )
    options = parser.parse_args(argv)
    stores = [
        store for store in discovery.list_indexed_stores(options.store) if store.entry["kind"] == "filesystem"
    ]
    if not stores:
        raise DepotError(
            "BLAST cannot search an Azure store. Copy a database to this host with `blastdepot pull DB DIR`."
        )
    directories = [
        *os.environ.get("BLASTDEPOT_LEASED", "").split(os.pathsep),
        *(store.storage.get_location("") for store in stores),
        *(os.environ.get("BLASTDB", "").split(os.pathsep) if options.prepend else ()),
    ]
    print(f"export BLASTDB={shlex.quote(os.pathsep.join(dict.fromkeys(filter(None, directories))))}")
    return 0


def create_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"blastdepot {command}", description=description)
    add_store_option(parser)
    return parser


def add_store_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store", help="a store's name or directory (default: those in BLASTDB and in BLASTDEPOT_HOME)"
    )


def find_version(name: str, label: str | None, store_option: str | None) -> StoredVersion:
    store, found_label = _find_label(name, label, store_option)
    return StoredVersion.from_store(store.storage, name, found_label)


def _find_label(
    name: str, label: str | None, store_option: str | None
) -> tuple[discovery.StoreLocation, str]:
    return discovery.find_label(discovery.list_stores(store_option), name, label or get_leased_label(name))
