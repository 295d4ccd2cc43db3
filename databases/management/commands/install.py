from argparse import ArgumentParser
from typing import Any

from databases.jobs.publishing import InstallJob
from databases.management.base import DatabaseCommand, add_database_arguments, add_version_option, get_version


class Command(DatabaseCommand):
    help = "Publish a deferred update now, even if the database is in use. Readers keep the old version."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser)
        add_version_option(parser, "fail unless this is the waiting version")

    def handle(self, **options: Any) -> None:
        self.run_jobs(InstallJob(version=get_version(options)), self.find_databases(options["names"]))
