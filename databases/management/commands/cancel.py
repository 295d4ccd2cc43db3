from argparse import ArgumentParser
from typing import Any

from core.formatting import format_count
from databases.management.base import DatabaseCommand, add_database_arguments
from jobs.foreground import get_command_user
from jobs.models import Job
from jobs.queue import cancel_job


class Command(DatabaseCommand):
    help = "Cancel the queued and running jobs of databases. Finished files are kept for the next sync."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_database_arguments(parser)

    def handle(self, **options: Any) -> None:
        for database in self.find_databases(options["names"]):
            jobs = Job.objects.filter(resource=database.resource, state__in=Job.ACTIVE_STATES)
            cancelled_count = sum(cancel_job(job, get_command_user()) for job in jobs)
            self.stdout.write(f"{database}: cancelled {format_count(cancelled_count, 'job')}.")
