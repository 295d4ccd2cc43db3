"""The periodic check. It is idempotent, so a missed or duplicated run is harmless."""

from datetime import timedelta

from core.clock import get_recent_range
from databases.jobs.maintenance import FlatCopyJob
from databases.jobs.publishing import InstallJob
from databases.models import Database, Version
from databases.scheduling import nightly
from databases.services import failover, flat_copy, leases, publishing
from databases.services.job_names import UNATTENDED_REQUESTER
from databases.services.retention import get_staging_jobs
from jobs.models import Job

FAILURE_COOLDOWN = timedelta(hours=1)


def run_periodic_check(dispatch: bool = True) -> None:
    for database in _find_installable_databases():
        if _can_submit_job(InstallJob.name, database) and not _is_staging_cancelled(database):
            InstallJob(when_free=True).submit(database, UNATTENDED_REQUESTER, dispatch=dispatch)
    # Every job first moves a pending pointer and withdraws a corrupt version.
    for database in {*failover.get_pending_databases(), *Database.objects.filter(pointer_pending=True)}:
        if _can_submit_job(InstallJob.name, database):
            InstallJob(when_free=True).submit(database, UNATTENDED_REQUESTER, dispatch=dispatch)
    for database in flat_copy.find_refreshable_databases():
        if _can_submit_job(FlatCopyJob.name, database):
            FlatCopyJob().submit(database, UNATTENDED_REQUESTER, dispatch=dispatch)
    nightly.record_results(dispatch)
    leases.limit_expiry_times()
    leases.delete_expired_leases()


def _find_installable_databases() -> list[Database]:
    waiting_versions = Version.objects.filter(
        state=Version.State.WAITING, rejected=False, corruption="", hold_reason=""
    )
    databases = (
        Database.objects.tracked().filter(pk__in=waiting_versions.values("database")).select_related("live")
    )
    blocked_databases = publishing.find_blocked_databases(databases)
    return [database for database in databases if database not in blocked_databases]


def _can_submit_job(kind: str, database: Database) -> bool:
    jobs = Job.objects.filter(resource=database.resource)
    if (
        jobs.filter(kind=kind, state__in=Job.ACTIVE_STATES).exists()
        or jobs.filter(state=Job.State.RUNNING).exists()
    ):
        return False
    last_job = jobs.filter(kind=kind, finished_at__range=get_recent_range(FAILURE_COOLDOWN)).first()
    return last_job is None or last_job.state == Job.State.SUCCEEDED


def _is_staging_cancelled(database: Database) -> bool:
    """Return whether the last staging job was cancelled. Its version then waits for the next sync."""
    last_job = get_staging_jobs(database).first()
    return last_job is not None and last_job.state == Job.State.CANCELLED
