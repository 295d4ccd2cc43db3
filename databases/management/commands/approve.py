from argparse import ArgumentParser
from typing import Any

from databases.jobs.publishing import ApproveJob
from databases.management.base import DatabaseCommand, add_version_arguments, get_version


class Command(DatabaseCommand):
    help = "Approve a held update for publishing. `status` shows why it is held."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="DB")
        add_version_arguments(parser, "the waiting version")

    def handle(self, **options: Any) -> None:
        self.run_jobs(ApproveJob(version=get_version(options)), self.find_databases([options["name"]]))
