"""`blastdepot status` for users without a home directory. It shows what the stores' manifests record."""

import argparse
import json
import sys
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any

from core.formatting import format_size, format_table
from databases.cli.locate import create_parser
from databases.storage import discovery
from databases.storage.base import MissingFileError, Storage
from databases.storage.paths import (
    HISTORY_DIRECTORY,
    VERSIONS_DIRECTORY,
    get_manifest_path,
    get_version_directory,
)
from databases.storage.stored_version import read_manifest

DESCRIPTION = "Show each database's live version and readers. For named databases, also list the versions."
# Manifest keys that the JSON of a version repeats.
VERSION_KEYS = (
    "dbtype", "title", "sequences", "letters", "volumes", "size", "file_count", "origin", "release",
    "upstream_date", "fingerprint", "pinned", "rejected", "shard_counts", "created_at", "ready_at", "live_at",
    "retired_at",
)  # fmt: skip
Record = dict[str, Any]


def run_status(argv: list[str]) -> int:
    parser = create_parser("status", DESCRIPTION)
    parser.add_argument("names", nargs="*", metavar="DB", help="(default: all)")
    add_status_options(parser, UTC)
    options = parser.parse_args(argv)
    if options.version and len(options.names) != 1:
        parser.error("--version needs exactly one database.")
    stores = discovery.list_stores(options.store)
    stores_by_name = {
        name: store
        for store in reversed(stores)
        for name in store.storage.list_directories(VERSIONS_DIRECTORY)
    }
    for name in options.names:
        if name not in stores_by_name:
            raise discovery.build_not_installed_error(stores, name, list(stores_by_name))
    databases = [
        _describe_database(stores_by_name[name], name, options.version)
        for name in options.names or sorted(stores_by_name)
    ]
    if options.at:
        periods = [period for database in databases for period in _list_live_periods(database, *options.at)]
        print(json.dumps({"databases": periods}, indent=2) if options.json else _format_periods(periods))
    elif options.json:
        print(json.dumps({"databases": databases, "sees_all_processes": False}, indent=2))
    elif databases:
        print(_format_databases(databases, lists_versions=bool(options.names)))
    else:
        print(
            "No database was found. `blastdepot sync NAME` installs one. "
            "To use an existing store, set BLASTDB or give --store DIR.",
            file=sys.stderr,
        )
    return 0


def add_status_options(parser: argparse.ArgumentParser, time_zone: tzinfo) -> None:
    parser.add_argument("--version", metavar="LABEL", help="list only this version of DB")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--at",
        type=lambda text: parse_time_range(text, time_zone),
        metavar="DATE",
        help="show the versions that were live on this day, or at this time",
    )


def parse_time_range(text: str, time_zone: tzinfo) -> tuple[datetime, datetime]:
    """Parse a date or a time into a (start, end) range. A date covers the entire day."""
    try:
        if len(text) <= len("2027-01-31"):
            bounds = [
                datetime.combine(date.fromisoformat(text), time_of_day)
                for time_of_day in (time.min, time.max)
            ]
        else:
            bounds = [datetime.fromisoformat(text)] * 2
        start, end = (bound.replace(tzinfo=bound.tzinfo or time_zone) for bound in bounds)
        if not 1970 <= start.year <= 9000:
            raise ValueError
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text[:40]!r} is not a date or time such as 2027-01-31 or 2027-01-31T14:30"
        ) from None
    return start, end


def build_content_cells(version: Record) -> list[str]:
    return [f"{version['sequences']:,}", format_size(version["size"]), version["taxonomy"]]


def _describe_database(store: discovery.StoreLocation, name: str, label: str | None) -> Record:
    live_label = store.storage.get_live_label(name)
    versions = [
        _describe_version(store.storage, manifest, is_pruned, live_label)
        for manifest, is_pruned in _read_manifests(store.storage, name)
    ]
    versions.sort(key=lambda version: version["created_at"], reverse=True)
    live = next((version for version in versions if version["state"] == "live"), None)
    if label and not (versions := [version for version in versions if version["label"] == label]):
        raise MissingFileError(f"{name} has no version {label[:100]}. Run `blastdepot status {name}`.")
    is_corrupt = any(version["damage"] for version in ([live] if live else versions))
    state = "damaged" if is_corrupt else "installed" if live else "not installed"
    return {"name": name, "state": state, "store": store.entry["name"], "live": live, "versions": versions}


def _read_manifests(storage: Storage, name: str) -> list[tuple[Record, bool]]:
    """Return the manifest of each version of `name`, and whether the version has been pruned."""
    history_directory = f"{HISTORY_DIRECTORY}/{name}"
    paths = [f"{history_directory}/{file_name}" for file_name in storage.list_sizes(history_directory)]
    paths += [
        get_manifest_path(name, label) for label in storage.list_directories(f"{VERSIONS_DIRECTORY}/{name}")
    ]
    manifests = {}
    for path in paths:
        try:
            manifest = read_manifest(storage, path)
        except MissingFileError:  # The version is being staged or pruned.
            continue
        manifests[manifest["version"]] = manifest, path.startswith(HISTORY_DIRECTORY)
    return list(manifests.values())


def _describe_version(storage: Storage, manifest: Record, is_pruned: bool, live_label: str | None) -> Record:
    name, label = manifest["database"], manifest["version"]
    stored_state = "live" if label == live_label else "retired" if manifest["live_at"] else "waiting"
    return {
        "label": label,
        "state": "pruned" if is_pruned else stored_state,
        **{key: manifest[key] for key in VERSION_KEYS},
        "damage": "" if is_pruned else manifest.get("damage", ""),
        "taxonomy": manifest["taxonomy_state"],
        "live_periods": manifest["live_periods"],
        "db": None if is_pruned else storage.get_location(f"{get_version_directory(name, label)}/{name}"),
    }


def _list_live_periods(database: Record, start: datetime, end: datetime) -> list[Record]:
    return [
        {"name": database["name"], "from": period["start"], "until": period["end"], "live": version}
        for version in reversed(database["versions"])
        for period in version["live_periods"]
        if datetime.fromisoformat(period["start"]) <= end
        and (not period["end"] or datetime.fromisoformat(period["end"]) > start)
    ]


def _format_periods(periods: list[Record]) -> str:
    rows = [
        (
            period["name"],
            version["label"],
            *map(_format_time, (period["from"], period["until"])),
            version["upstream_date"],
            version["state"],
        )
        for period in periods
        for version in [period["live"]]
    ]
    return format_table(("NAME", "VERSION", "LIVE FROM (UTC)", "UNTIL", "RELEASED", "NOW"), rows)


def _format_databases(databases: list[Record], lists_versions: bool) -> str:
    rows = [
        [
            database["name"],
            database["state"],
            *(_build_version_cells(database["live"]) if database["live"] else [""] * 5),
        ]
        for database in databases
    ]
    columns = ("RELEASED", "SEQUENCES", "SIZE", "TAXONOMY")
    tables = [format_table(("NAME", "STATE", "VERSION", *columns), rows)]
    for database in databases if lists_versions else ():
        rows = [
            [
                *_build_version_cells(version),
                version["state"],
                "corrupt" if version["damage"] else "pinned" * version["pinned"],
            ]
            for version in database["versions"]
        ]
        tables.append(format_table((f"VERSIONS OF {database['name']}", *columns, "STATE", "NOTES"), rows))
    return "\n\n".join(tables)


def _build_version_cells(version: Record) -> list[str]:
    return [version["label"], version["upstream_date"], *build_content_cells(version)]


def _format_time(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp):%Y-%m-%d %H:%M}" if timestamp else ""
