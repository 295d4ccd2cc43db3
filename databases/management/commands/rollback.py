from argparse import ArgumentParser
from typing import Any

from databases.jobs.publishing import RollbackJob
from databases.management.base import DatabaseCommand, add_version_arguments, get_version


class Command(DatabaseCommand):
    help = "Make an earlier version live again. No sync reinstalls the rejected version."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="DB")
        add_version_arguments(parser, "the previous version")
        parser.add_argument(
            "--allow-corrupt", action="store_true", help="publish VERSION even if it is corrupt"
        )

    def handle(self, **options: Any) -> None:
        self.run_jobs(
            RollbackJob(version=get_version(options), allow_corrupt=options["allow_corrupt"]),
            self.find_databases([options["name"]]),
        )
