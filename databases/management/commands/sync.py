import sys
from argparse import ArgumentParser
from typing import Any

from core.exceptions import DepotError
from databases.jobs.updates import ReprepareJob, SyncJob
from databases.management.base import DatabaseCommand, add_database_arguments, read_catalog
from databases.models import Database, Source, Store
from databases.services.lookup import find_catalog_entry, find_source, find_store
from databases.services.tracking import track_database
lazy from databases.services.sync.preview import preview_sync


class Command(DatabaseCommand):
    help = "Install or update databases, in this process. An untracked name is added from the default source."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser, "all that are tracked")
        parser.add_argument(
            "--dry-run", action="store_true", help="show files, bytes and space; change nothing"
        )
        parser.add_argument(
            "--reprepare",
            action="store_true",
            help="also verify and repair the live version, and reinstall a rolled-back release",
        )
        parser.add_argument("--source", metavar="NAME", help="set the source of the named databases")
        parser.add_argument("--store", metavar="NAME", help="set the store of the named databases")

    def handle(self, **options: Any) -> None:
        self._source = find_source(options["source"]) if options["source"] else None
        self._store = find_store(options["store"]) if options["store"] else None
        self._refreshed_source: Source | None = None
        names = list(dict.fromkeys(options["names"]))
        if not names:
            names, self._source, self._store = (
                [database.name for database in Database.objects.tracked()],
                None,
                None,
            )
        if not names:
            print(
                "No database is tracked yet. `blastdepot catalog` lists the available databases.",
                file=sys.stderr,
            )
        databases = []
        for name in names:
            try:
                if options["dry_run"]:
                    self._print_preview(name)
                else:
                    databases.append(self._ensure_tracked(name))
            except DepotError as error:
                self.report_error(f"{name}: {error}")
        self.run_jobs(ReprepareJob() if options["reprepare"] else SyncJob(), databases)

    def _ensure_tracked(self, name: str) -> Database:
        existing_database = Database.objects.tracked().filter(name=name).first()
        if existing_database and self._source in (None, existing_database.source):
            return track_database(name, store=self._store) if self._store else existing_database
        self._refreshed_source = self._refreshed_source or read_catalog(self._source or find_source())
        find_catalog_entry(self._refreshed_source, name)
        return track_database(name, self._refreshed_source, self._store)

    def _print_preview(self, name: str) -> None:
        database = Database.objects.tracked().filter(name=name).first()
        store: Store = self._store or (database.store if database else find_store())
        database = database or Database(name=name, source=self._source or find_source())
        database.source, database.store = self._source or database.source, store
        for line in preview_sync(database):
            self.stdout.write(line)
