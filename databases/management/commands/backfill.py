from argparse import ArgumentParser
from typing import Any

from databases.jobs.maintenance import BackfillJob
from databases.management.base import DatabaseCommand, add_database_arguments, add_version_option, get_version


class Command(DatabaseCommand):
    help = "Add or refresh the taxonomy of installed databases. No volumes are downloaded."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser, "all")
        add_version_option(parser, "backfill this version (default: the live version)")

    def handle(self, **options: Any) -> None:
        self.run_jobs(
            BackfillJob(version=get_version(options)),
            self.find_named_or_installed_databases(options["names"]),
        )
