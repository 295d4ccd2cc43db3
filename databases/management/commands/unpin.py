from argparse import ArgumentParser
from typing import Any

from databases.jobs.publishing import UnpinJob
from databases.management.base import DatabaseCommand, add_version_arguments, get_version


class Command(DatabaseCommand):
    help = "Make a pinned version eligible for pruning again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="DB")
        add_version_arguments(parser, "the pinned version")

    def handle(self, **options: Any) -> None:
        self.run_jobs(UnpinJob(version=get_version(options)), self.find_databases([options["name"]]))
