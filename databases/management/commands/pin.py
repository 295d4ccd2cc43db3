from argparse import ArgumentParser
from typing import Any

from databases.jobs.publishing import PinJob
from databases.management.base import DatabaseCommand, add_version_arguments, get_version


class Command(DatabaseCommand):
    help = "Protect a version from pruning, and freeze its taxonomy. Updates are still installed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="DB")
        add_version_arguments(parser)

    def handle(self, **options: Any) -> None:
        self.run_jobs(PinJob(version=get_version(options)), self.find_databases([options["name"]]))
