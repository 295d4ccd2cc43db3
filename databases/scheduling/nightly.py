"""The nightly run: one sync for each tracked database, followed by its maintenance jobs."""

from django.db import transaction
from django.db.models import BigIntegerField, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.flags import get_flag
from databases.jobs.updates import SyncJob
from databases.models import CatalogEntry, Database, NightlyRun, NightlyRunResult
from databases.scheduling import maintenance
from databases.services import publishing
from databases.services.failover import queue_repair
from databases.services.job_names import REPAIR_JOB, STAGES_VERSION_TAG, UNATTENDED_REQUESTER
from databases.services.retention import get_staging_jobs
from jobs.models import Job
from jobs.recovery import FINISHED_JOB_RETENTION
from jobs.registry import get_job_names

OUTCOMES = UNCHANGED, UPDATED, DEFERRED, FAILED = ("unchanged", "updated", "deferred", "failed")


@transaction.atomic
def start_nightly_run(dispatch: bool = True) -> NightlyRun:
    """Create a run and enqueue its jobs atomically. If NIGHTLY_SYNC is off, enqueue only maintenance."""
    nightly_run = NightlyRun.objects.create()
    NightlyRun.objects.filter(started_at__lt=timezone.now() - FINISHED_JOB_RETENTION).delete()
    is_sync_enabled = get_flag("NIGHTLY_SYNC")
    staging_jobs = Job.objects.filter(
        kind__in=get_job_names(STAGES_VERSION_TAG), state__in=Job.ACTIVE_STATES, cancel_requested=False
    )
    # A repair that has not started is replaced by the sync.
    unfinished_jobs = {job.resource: job for job in staging_jobs.exclude(kind=REPAIR_JOB, started_at=None)}
    # Enqueued first, so that this run's sync can repair any corruption that they find.
    maintenance.queue_verifications(dispatch)
    for database in _list_databases_in_sync_order():
        if not (is_sync_enabled and _needs_nightly_sync(database)):
            if database.withdrawn_id:
                queue_repair(database, dispatch)
            maintenance.queue_maintenance(database, dispatch, allow_download=False)
        elif job := unfinished_jobs.get(database.resource):
            requested_at = f"{timezone.localtime(job.created_at):%Y-%m-%d %H:%M}"
            reason = f"Skipped: {job}, requested at {requested_at}, is still {job.state}."
            nightly_run.results.create(database=database, job=job, outcome=DEFERRED, reason=reason)
        else:
            job = SyncJob(nightly=True).submit(database, UNATTENDED_REQUESTER, dispatch=dispatch)
            nightly_run.results.create(database=database, job=job)
    return nightly_run


def record_results(dispatch: bool = True) -> None:
    """Record the outcomes of finished syncs, and enqueue each database's maintenance jobs."""
    finished_results = NightlyRunResult.objects.filter(outcome="").exclude(job__state__in=Job.ACTIVE_STATES)
    for result in finished_results.select_related("job", "database__live"):
        outcome, reason = get_result(result)
        with transaction.atomic():
            if NightlyRunResult.objects.filter(pk=result.pk, outcome="").update(
                outcome=outcome, reason=reason
            ):
                _process_result(result, dispatch)


def _process_result(result: NightlyRunResult, dispatch: bool) -> None:
    database, job = result.database, result.job
    if database.removed_at:
        return
    if job and job.state == Job.State.FAILED and job == get_staging_jobs(database).first():
        # A job whose process crashed repeatedly could not record the error itself.
        Database.objects.filter(pk=database.pk, error="").update(error=job.message)
    # After any other outcome, the sync has already updated the live version's taxonomy.
    maintenance.queue_maintenance(
        database, dispatch, allow_download=job is not None and job.outcome in (DEFERRED, FAILED)
    )


def get_result(result: NightlyRunResult) -> tuple[str, str]:
    """Return the outcome and the reason of `result`, from its job if they are not recorded yet."""
    if result.outcome:
        return result.outcome, result.reason
    if (job := result.job) is None:
        return FAILED, "The job record was deleted."
    if job.active:
        return job.state, job.phase
    if job.state == Job.State.SUCCEEDED:
        return job.outcome if job.outcome in OUTCOMES else UNCHANGED, job.message
    return DEFERRED if job.state == Job.State.CANCELLED else FAILED, job.message


def _needs_nightly_sync(database: Database) -> bool:
    return database.nightly and bool(database.source_id or database.fasta)


def _list_databases_in_sync_order() -> list[Database]:
    """Return the tracked databases, smallest first so that nt does not starve swissprot, and in use last."""
    catalog_entries = CatalogEntry.objects.filter(
        snapshot=OuterRef("source__snapshot"), name=OuterRef("name")
    )
    size = Coalesce("live__size", Subquery(catalog_entries.values("size")), 0, output_field=BigIntegerField())
    databases = Database.objects.tracked().select_related("live").order_by(size, "name")
    blocked_databases = publishing.find_blocked_databases(databases)
    return sorted(databases, key=lambda database: database in blocked_databases)
