from argparse import ArgumentParser
from typing import Any

from databases.jobs.deletion import PruneJob
from databases.management.base import DatabaseCommand, add_database_arguments, add_version_option, get_version


class Command(DatabaseCommand):
    help = "Delete old versions. Versions that are live, pinned, in use or recently live are kept."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser, "all")
        add_version_option(parser, "delete only this version, if it is eligible")

    def handle(self, **options: Any) -> None:
        labels = [label] if (label := get_version(options)) else None
        self.run_jobs(PruneJob(versions=labels), self.find_named_or_installed_databases(options["names"]))
