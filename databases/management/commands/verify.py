from argparse import ArgumentParser
from typing import Any

from databases.jobs.maintenance import VerifyJob
from databases.management.base import DatabaseCommand, add_database_arguments, add_version_option, get_version


class Command(DatabaseCommand):
    help = "Check stored files against their SHA-256, and list the corrupt files."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser, "all")
        add_version_option(parser, "check this version (default: the live version)", "--label")
        parser.add_argument("--deep", action="store_true", help="also run a real search, which needs BLAST+")
        parser.add_argument(
            "--upstream", action="store_true", help="also compare adopted files with the source's"
        )

    def handle(self, **options: Any) -> None:
        self.run_jobs(
            VerifyJob(version=get_version(options), upstream=options["upstream"], deep=options["deep"]),
            self.find_named_or_installed_databases(options["names"]),
        )
