import os
import sys
from argparse import ArgumentParser
from collections.abc import Collection
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from core.exceptions import DepotError
from core.formatting import format_count, format_size, replace_control_characters
from core.names import suggest_names
from core.validators import validate_model
from databases.blastdb.index import RangeReader, create_directory_reader
from databases.blastdb.tree import FoundDatabase, TreeScan, scan_tree
from databases.blastdb.volumes import VolumeSet, inspect_volumes
from databases.jobs.imports import AdoptJob, RegisterJob
from databases.management.base import (
    DatabaseCommand,
    add_database_arguments,
    read_catalog,
    submit_command_job,
)
from databases.models import Database, Source, Store, Version
from databases.services.imports import adopt_flat_copy, restore
from databases.services.imports.adopt import check_movable, inspect_directory
from databases.services.imports.source_binding import find_binding_objection
from databases.services.lookup import find_source, find_store
from databases.services.tracking import check_tracking, track_database
from databases.storage.paths import HISTORY_DIRECTORY, VERSIONS_DIRECTORY
from jobs.foreground import run_in_foreground

MAX_LISTED_PATHS = 5


class Command(DatabaseCommand):
    help = "Adopt the databases under a directory, with no download. Given a store, register its versions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("directory", nargs="?", metavar="DIR", help="omit it to register the --store")
        add_database_arguments(parser, "all under DIR")
        parser.add_argument("--move", action="store_true", help="delete the originals once they are stored")
        parser.add_argument(
            "--source",
            metavar="NAME",
            help="update the databases that match this source from it (default: none)",
        )
        parser.add_argument("--store", metavar="NAME", help="(default: the default store)")
        parser.add_argument(
            "--flat", metavar="DB", help="adopt the flat copy DB/ in an Azure store instead of DIR"
        )
        parser.add_argument("--dry-run", action="store_true", help="show what would be adopted and skipped")

    def handle(self, **options: Any) -> None:
        self._is_dry_run = options["dry_run"]
        if options["flat"]:
            self._adopt_flat_copy(options)
            return
        if not options["directory"] and not options["store"]:
            raise CommandError("Give a directory to adopt, or a --store to register.", returncode=2)
        directory = Path(os.path.abspath(options["directory"] or "."))  # noqa: PTH100 (keep symlinks)
        if not options["directory"]:
            self._register_store(find_store(options["store"]), [])
        elif (directory / VERSIONS_DIRECTORY).is_dir() or (directory / HISTORY_DIRECTORY).is_dir():
            self._register_store(self._get_store_at(directory, options["store"]), options["names"])
        else:
            self._adopt_directory(directory, options)

    def _adopt_flat_copy(self, options: dict[str, Any]) -> None:
        if options["directory"] or options["move"]:
            raise CommandError("--flat takes no DIR and no --move.", returncode=2)
        name, store = options["flat"], find_store(options["store"])
        sizes = adopt_flat_copy.require_flat_copy(store, name)
        if source := self._read_source(options["source"]):
            read_range = store.open_storage().create_reader(name)
            source = self._choose_source(
                source, name, inspect_volumes(name, sizes, read_range), sizes, read_range
            )
        if self._is_dry_run:
            self.stdout.write(f"{name}: would adopt {store.open_storage().get_location(name)}/.")
        else:
            self.run_jobs(AdoptJob(), [track_database(name, source, store)])

    def _register_store(self, store: Store, names: list[str]) -> None:
        stored_names = restore.list_stored_databases(store.open_storage())
        databases = []
        for name in self._select_names(names, stored_names, store.location):
            try:
                if self._is_dry_run:
                    self.stdout.write(f"{name}: would register its versions in {store.location}.")
                else:
                    databases.append(restore.prepare_registration(store, name))
            except DepotError as error:
                self.report_error(error)
        self.run_jobs(RegisterJob(), databases)

    def _adopt_directory(self, root: Path, options: dict[str, Any]) -> None:
        store = find_store(options["store"]) if options["store"] else None
        scan = scan_tree(root)
        self._report_skipped(scan)
        names = self._select_names(options["names"], list(scan.databases), str(root))
        source = self._read_source(options["source"])
        jobs = []
        for name in names:
            if not options["names"] and _has_intact_installed_version(name):
                self.stdout.write(
                    f"{name}: skipped. It is installed already; name it to replace that version."
                )
                continue
            found_database = scan.databases[name]
            try:
                if database := self._track_found_database(
                    root, found_database, source, store, options["move"]
                ):
                    request = AdoptJob(
                        directory=str(found_database.directory), root=str(root), move=options["move"]
                    )
                    jobs.append(submit_command_job(request, database))
            except (DepotError, OSError) as error:
                self.report_error(f"{name}: {error}")
        self.report_results(run_in_foreground(jobs))

    def _track_found_database(
        self,
        root: Path,
        found_database: FoundDatabase,
        source: Source | None,
        store: Store | None,
        move: bool,
    ) -> Database | None:
        """Validate and track `found_database`. In a dry run, print the plan and return None."""
        name, directory = found_database.name, found_database.directory
        volumes = inspect_directory(directory, name, found_database.file_names)
        if move:
            check_movable(root, found_database)
        existing_database = Database.objects.tracked().filter(name=name, fasta="").first()
        fields = {}
        if source := source or (existing_database.source if existing_database else None):
            source = self._choose_source(
                source, name, volumes, found_database.file_names, create_directory_reader(directory)
            )
            fields = (
                {"fasta": ""} if existing_database else {}
            )  # With no source, this detaches the previous one.
        if not self._is_dry_run:
            return track_database(name, source, store, **fields)
        check_tracking(name, source, store, **fields)
        size = format_size(
            sum((directory / file_name).stat().st_size for file_name in found_database.file_names)
        )
        action = (
            f"would {'move' if move else 'copy'} "
            f"{format_count(len(found_database.file_names), 'file')}, {size}"
        )
        source_suffix = f", and update it from {source}" if source else ""
        self.stdout.write(replace_control_characters(f"{name}: {action}, from {directory}{source_suffix}."))
        for file_name in found_database.file_names:
            self.stdout.write(f"  {file_name}")
        return None

    def _read_source(self, name: str | None) -> Source | None:
        if not name:
            return None
        source = find_source(name)
        try:
            return read_catalog(source)
        except DepotError as error:  # Adoption also works offline, with fewer checks against the source.
            print(replace_control_characters(f"warning: {error}"), file=sys.stderr)
            return source

    def _choose_source(
        self,
        source: Source,
        name: str,
        volumes: VolumeSet,
        file_names: Collection[str],
        read_range: RangeReader,
    ) -> Source | None:
        if objection := find_binding_objection(source, name, volumes, file_names, read_range):
            hint = f"If it came from that source, run `blastdepot add {name} --source {source}`."
            print(
                replace_control_characters(f"{name}: not updated from {source}: {objection}. {hint}"),
                file=sys.stderr,
            )
            return None
        return source

    def _report_skipped(self, scan: TreeScan) -> None:
        for reason, paths in scan.skipped.items():
            listed_paths = sorted(paths)[: None if self._is_dry_run else MAX_LISTED_PATHS]
            for path in listed_paths:
                print(replace_control_characters(f"Skipped {path}: {reason}."), file=sys.stderr)
            if unlisted_count := len(paths) - len(listed_paths):
                print(f"Skipped {unlisted_count:,} more: {reason}. --dry-run lists all.", file=sys.stderr)

    def _get_store_at(self, directory: Path, name: str | None) -> Store:
        for store in Store.objects.filter(kind=Store.Kind.FILESYSTEM):
            if store.root.resolve() == directory.resolve():
                return store
        store = Store(name=name or directory.name, path=str(directory))
        try:
            validate_model(store)
        except DepotError as error:
            raise DepotError(
                f"{directory} is a store that is not configured here. {error} Give its name with --store."
            ) from error
        if not self._is_dry_run:
            store.save()
        return store

    def _select_names(
        self, requested_names: list[str], available_names: list[str], location: str
    ) -> list[str]:
        if not available_names:
            raise DepotError(f"{location} contains no BLAST database.")
        for name in set(requested_names) - set(available_names):
            self.report_error(
                f"{location} contains no database named {name}. "
                f"{suggest_names(name, available_names)}".strip()
            )
        return [name for name in available_names if name in requested_names or not requested_names]


def _has_intact_installed_version(name: str) -> bool:
    intact_databases = Database.objects.filter(name=name, live__corruption="")
    return intact_databases.exclude(live__release=Version.ADOPTED).exists()
