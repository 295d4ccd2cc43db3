"""The base class, arguments and foreground job helpers that the database commands share."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from django.core.management import CommandError

from core.exceptions import DepotError
from core.formatting import replace_control_characters
from core.management.base import DepotCommand
from databases.jobs.base import DatabaseJob
from databases.jobs.catalog import CatalogJob
from databases.models import Database, Source
from databases.services.lookup import find_database
from jobs.foreground import get_command_user, run_in_foreground
from jobs.models import Job


class DatabaseCommand(DepotCommand):
    def find_databases(self, names: Sequence[str]) -> list[Database]:
        databases = []
        for name in dict.fromkeys(names):
            try:
                databases.append(find_database(name))
            except DepotError as error:
                self.report_error(error)
        return databases

    def find_named_or_installed_databases(self, names: Sequence[str]) -> list[Database]:
        if names:
            return self.find_databases(names)
        if not (installed_databases := list(Database.objects.tracked().exclude(live=None, withdrawn=None))):
            print("No database is installed yet.", file=sys.stderr)
        return installed_databases

    def run_jobs(self, request: DatabaseJob, databases: Sequence[Database]) -> None:
        jobs = []
        for database in databases:
            try:
                jobs.append(submit_command_job(request, database))
            except DepotError as error:
                self.report_error(error)
        self.report_results(run_in_foreground(jobs))

    def report_results(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.state == Job.State.SUCCEEDED:
                self.stdout.write(
                    replace_control_characters(f"{job.subject}: {job.outcome}. {job.message}".strip())
                )
            else:
                self.report_error(f"{job.subject}: {job.message}")


def submit_command_job(request: DatabaseJob, database: Database) -> Job:
    return request.submit(database, get_command_user(), dispatch=False)


def run_job_or_raise(job: Job) -> Job:
    [job] = run_in_foreground([job])
    if job.state != Job.State.SUCCEEDED:
        raise DepotError(f"{job.subject}: {job.message}")
    return job


def read_catalog(source: Source, names_only: bool = True) -> Source:
    """Refresh the catalog of `source`. With `names_only`, keep the cached taxonomy information."""
    run_job_or_raise(CatalogJob(names_only=names_only).submit(source, get_command_user(), dispatch=False))
    source.refresh_from_db()
    return source


def add_database_arguments(parser: ArgumentParser, default: str = "") -> None:
    parser.add_argument(
        "names", nargs="*" if default else "+", metavar="DB", help=default and f"(default: {default})"
    )


def add_version_arguments(parser: ArgumentParser, default: str = "the live version") -> None:
    """Accept the version as a positional argument or as `--version`. Read it with `get_version`."""
    version_group = parser.add_mutually_exclusive_group()
    version_group.add_argument(
        "label", nargs="?", metavar="VERSION", help=f"a label from `status DB` (default: {default})"
    )
    version_group.add_argument("--version", metavar="LABEL", help="the same as VERSION")


def add_version_option(parser: ArgumentParser, help_text: str, *aliases: str) -> None:
    parser.add_argument("--version", *aliases, metavar="LABEL", help=help_text)


def get_version(options: dict[str, Any]) -> str:
    """Return the label that was given. It belongs to one database, so exactly one must be named."""
    label = options.get("label") or options["version"] or ""
    if label and len(options.get("names", [None])) != 1:
        raise CommandError("--version needs exactly one database.", returncode=2)
    return str(label)
