import sys
from argparse import ArgumentParser
from typing import Any

from databases.jobs.deletion import RemoveJob
from databases.management.base import DatabaseCommand, add_database_arguments, submit_command_job
from jobs.foreground import run_in_foreground


class Command(DatabaseCommand):
    help = "Stop tracking databases, and delete their files. Fails while a version is in use or pinned."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser)
        parser.add_argument("-y", "--yes", action="store_true", help="do not prompt for confirmation")

    def handle(self, **options: Any) -> None:
        databases = self.find_databases(options["names"])
        if not databases or options["yes"] or not sys.stdin.isatty():
            return self.run_jobs(RemoveJob(), databases)
        labels_by_database = {
            database: sorted(database.versions.exclude(state="pruned").values_list("label", flat=True))
            for database in databases
        }
        for database in databases:
            print(
                f"{database}: {', '.join(labels_by_database[database]) or 'no stored version'}",
                file=sys.stderr,
            )
        print("Delete these versions, and stop tracking? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return self.report_error("Nothing was removed.")
        return self.report_results(
            run_in_foreground(
                [
                    submit_command_job(RemoveJob(versions=labels_by_database[database]), database)
                    for database in databases
                ]
            )
        )
