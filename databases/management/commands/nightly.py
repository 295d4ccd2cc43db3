import sys
from typing import Any

from django.core.management import CommandError, CommandParser

from core.exceptions import DepotError
from core.flags import get_flag
from core.formatting import format_single_line
from core.management.base import DepotCommand
from databases.alerts import delivery
from databases.models import NightlyRun
from databases.scheduling import nightly, periodic
from databases.services.job_names import UNATTENDED_REQUESTER
from jobs import attempts
from jobs.foreground import run_in_foreground
from jobs.models import Job


class Command(DepotCommand):
    help = "Run the nightly updates and maintenance now. Exits 1 if a database failed to update."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--last", action="store_true", help="only show the results of the last run")

    def handle(self, *args: Any, **options: Any) -> None:
        nightly_run = NightlyRun.objects.first() if options["last"] else _execute_nightly_run()
        if nightly_run is None:
            raise DepotError("There has been no nightly run yet. Run `blastdepot nightly` to start one.")
        print(f"Nightly run of {nightly_run}", file=sys.stderr)
        results = list(nightly_run.results.select_related("database", "job"))
        name_width = max((len(result.database.name) for result in results), default=0)
        for result in results:
            outcome, reason = nightly.get_result(result)
            self.stdout.write(
                f"{result.database.name:<{name_width}}  {outcome:<9}  {format_single_line(reason)}".rstrip()
            )
        if not options["last"] and any(result.outcome == nightly.FAILED for result in results):
            raise CommandError("")


def _execute_nightly_run() -> NightlyRun:
    if not get_flag("NIGHTLY_SYNC"):
        print("The flag NIGHTLY_SYNC is off, so no source is checked for updates.", file=sys.stderr)
    attempts.requeue_stale_attempts()
    nightly_run = nightly.start_nightly_run(dispatch=False)
    _run_queued_jobs(nightly_run)
    periodic.run_periodic_check(dispatch=False)
    _run_queued_jobs(nightly_run)
    delivery.update_alerts()
    return nightly_run


def _run_queued_jobs(nightly_run: NightlyRun) -> None:
    """Run the queued unattended jobs, except on resources that a job older than `nightly_run` holds.

    A run that cron starts then does not wait for the previous day's run.
    """
    queued_jobs = Job.objects.filter(requested_by=UNATTENDED_REQUESTER, state=Job.State.QUEUED).order_by("pk")
    earlier_jobs = Job.objects.filter(state=Job.State.RUNNING, created_at__lt=nightly_run.started_at)
    run_in_foreground(list(queued_jobs.exclude(resource__in=earlier_jobs.values("resource"))))
