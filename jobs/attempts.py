"""Starts and ends attempts. Each transition is one conditional UPDATE of the job's row."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.clock import clamp_future_times, is_future
from core.processes import get_host_id, get_process_id, has_process_ended
from core.sql_retry import retry_sql
from jobs.models import Attempt, Job

MAX_CRASHES = 10
# No job is rescheduled by more than this.
MAX_DELAY = timedelta(hours=1)


@retry_sql
def claim_job(job_id: int) -> Attempt | None:
    now = timezone.now()
    runnable_job = Job.objects.filter(pk=job_id, state=Job.State.QUEUED, run_after__lte=now)
    try:
        with transaction.atomic():
            if runnable_job.update(state=Job.State.RUNNING, started_at=Coalesce("started_at", now), phase=""):
                return _create_attempt(job_id, is_coordinator=True)
    except IntegrityError:
        pass  # Another job runs on this resource.
    return None


def join_job(job_id: int) -> Attempt | None:
    with transaction.atomic():
        running_job = Job.objects.filter(pk=job_id, state=Job.State.RUNNING, cancel_requested=False)
        return (
            _create_attempt(job_id, is_coordinator=False)
            if running_job.update(state=Job.State.RUNNING)
            else None
        )


def _create_attempt(job_id: int, is_coordinator: bool) -> Attempt:
    return Attempt.objects.create(
        job_id=job_id, is_coordinator=is_coordinator, host=get_host_id(), process=get_process_id()
    )


@retry_sql
def end_attempt(attempt: Attempt, state: str, **changes: Any) -> bool:
    """End `attempt`, and return whether it still existed.

    If it is the coordinator, also end the job's other attempts and apply `state` and `changes` to the job.
    """
    has_ended = _end_in_transaction(attempt, state, changes)
    if attempt.is_coordinator:
        # Clear `sent_at` so that queued jobs on this resource are dispatched again. Inside the
        # transaction this would deadlock with their claims, which wait for it on the unique index.
        Job.objects.filter(resource=attempt.job.resource, state=Job.State.QUEUED).update(sent_at=None)
    return has_ended


@transaction.atomic
def _end_in_transaction(attempt: Attempt, state: str, changes: dict[str, Any]) -> bool:
    job = Job.objects.filter(pk=attempt.job_id)
    job.update(state=F("state"))  # Locks the row against a concurrent cancel, join or end.
    attempt_row = Attempt.objects.filter(pk=attempt.pk)
    if not attempt_row.exists():
        return False
    ending_attempts = Attempt.objects.filter(job_id=attempt.job_id) if attempt.is_coordinator else attempt_row
    ending_attempts.update(cancelled=True)  # Waits for their open transactions.
    ending_attempts.delete()
    if attempt.is_coordinator:
        if state != Job.State.SUCCEEDED and job.filter(cancel_requested=True).exists():
            state, changes = Job.State.CANCELLED, {"outcome": "cancelled"}
        if state != Job.State.QUEUED:
            changes |= {"finished_at": timezone.now(), "phase": ""}
        job.update(state=state, bytes_per_second=0, sent_at=None, **changes)
    return True


@retry_sql
def requeue_stale_attempts() -> None:
    """Requeue the jobs whose process has exited or sent no heartbeat for JOBS_SILENT_SECONDS."""
    heartbeat_cutoff = timezone.now() - timedelta(seconds=settings.JOBS_SILENT_SECONDS)
    for attempt in Attempt.objects.select_related("job"):
        if attempt.last_heartbeat_at < heartbeat_cutoff or (
            attempt.host == get_host_id() and has_process_ended(attempt.process)
        ):
            _end_stale_attempt(attempt)
        elif is_future(attempt.last_heartbeat_at):
            clamp_future_times(Attempt.objects.all(), "last_heartbeat_at")
    misdated_jobs = Job.objects.filter(state=Job.State.QUEUED, run_after__gt=timezone.now() + MAX_DELAY)
    if misdated_jobs.exists():
        misdated_jobs.update(run_after=timezone.now(), sent_at=None)


def _end_stale_attempt(attempt: Attempt) -> None:
    job, host = attempt.job, attempt.host.partition("/")[0]
    if job.crash_count + 1 >= MAX_CRASHES:
        message = (
            f"Job {job.pk} crashed {MAX_CRASHES} times, most recently on {host}. "
            "Check whether that host ran out of memory."
        )
        end_attempt(attempt, Job.State.FAILED, outcome="failed", message=message)
    elif end_attempt(attempt, Job.State.QUEUED, crash_count=F("crash_count") + 1):
        job.log.create(
            text=f"A process on {host} exited or stopped sending heartbeats. Its work was requeued.",
            is_warning=True,
        )
