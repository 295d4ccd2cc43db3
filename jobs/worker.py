"""Runs claimed jobs. The handler has its own thread, so that it cannot block heartbeats or cancellation."""

import logging
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connections
from django.utils import timezone

from core.exceptions import DepotError, describe_error
from core.formatting import format_single_line, sanitize_for_sql
from core.sql_retry import TRANSIENT_SQL_ERRORS, retry_sql
from jobs import attempts
from jobs.context import JobContext, JobResult
from jobs.exceptions import JobInterrupted, RescheduleJob
from jobs.models import Attempt, Job
from jobs.queue import dispatch_job
from jobs.registry import JOB_TYPES

logger = logging.getLogger(__name__)
HEARTBEAT_INTERVAL_SECONDS = 0.5
GRACE_SECONDS = 2
# Set when the worker shuts down. Its running jobs are then requeued.
shutdown_requested = threading.Event()


def run_queued_jobs(job_id: int, queue: str) -> None:
    """Run `job_id`, then every other runnable job on `queue`, without a round trip to the broker."""
    attempts.requeue_stale_attempts()
    attempt = _claim_next_job(queue, pk=job_id) or _claim_next_job(queue)
    while attempt:
        execute_attempt(attempt, is_in_worker=True)
        for job in Job.objects.filter_runnable().filter(resource=attempt.job.resource).exclude(queue=queue):
            dispatch_job(job)
        attempt = _claim_next_job(queue)


def _claim_next_job(queue: str, **filters: int) -> Attempt | None:
    if shutdown_requested.is_set():
        return None
    runnable_job_ids = list(
        Job.objects.filter_runnable().filter(queue=queue, **filters).values_list("pk", flat=True)[:10]
    )
    return next(filter(None, map(attempts.claim_job, runnable_job_ids)), None)


def assist_job(job_id: int) -> None:
    if not shutdown_requested.is_set() and (attempt := attempts.join_job(job_id)):
        execute_attempt(attempt, is_in_worker=True)


def execute_attempt(
    attempt: Attempt, is_in_worker: bool, stop_requested: threading.Event = shutdown_requested
) -> None:
    context = JobContext(attempt, is_in_worker)
    future = _start_handler_thread(lambda: _run_handler(context))
    urgent_job = None
    try:
        while (
            not wait([future], HEARTBEAT_INTERVAL_SECONDS).done and not context.interrupt_requested.is_set()
        ):
            if stop_requested.is_set() or (urgent_job := _send_heartbeat(context)):
                break
    finally:
        context.interrupt_requested.set()
        wait([future], GRACE_SECONDS)
        context.close()
        state, changes = _get_state_transition(context, future)
        if (
            attempts.end_attempt(attempt, state, **context.get_byte_counts(), **changes)
            and is_in_worker
            and attempt.is_coordinator
        ):
            _log_outcome(Job.objects.get(pk=context.job.pk))
    # Run the urgent job in this process, because there may be no worker.
    if urgent_job and (urgent_attempt := attempts.claim_job(urgent_job.pk)):
        execute_attempt(urgent_attempt, is_in_worker, stop_requested)


def _send_heartbeat(context: JobContext) -> Job | None:
    """Send a heartbeat, and return an urgent job that is waiting for the resource, if any.

    Transient SQL errors are ignored: `raise_if_interrupted` stops the job after a long outage.
    """
    try:
        context.send_heartbeat()
        return _find_urgent_job(context)
    except TRANSIENT_SQL_ERRORS as error:
        logger.debug("The heartbeat of %s failed: %s", context.job, error)
        connections.close_all()
        return None


def _find_urgent_job(context: JobContext) -> Job | None:
    if not context.is_interruptible:
        return None
    urgent_kinds = [name for name, job_type in JOB_TYPES.items() if job_type.is_urgent]
    return Job.objects.filter(
        resource=context.job.resource, state=Job.State.QUEUED, kind__in=urgent_kinds, started_at=None
    ).last()


def _run_handler(context: JobContext) -> JobResult:
    job, attempt = context.job, context.attempt
    if job.kind not in JOB_TYPES:
        raise DepotError(
            f"The worker on {attempt.host} does not support the job kind {job.kind!r}. Upgrade it."
        )
    request = JOB_TYPES[job.kind](**job.params)
    return request.run(context) if attempt.is_coordinator else request.assist_coordinator(context)


def _log_outcome(job: Job) -> None:
    level = logging.WARNING if job.state == Job.State.FAILED else logging.INFO
    logger.log(
        level, "%s: %s", job, format_single_line(f"{job.outcome or job.state}. {job.phase or job.message}")
    )


def _start_handler_thread(handler: Callable[[], JobResult]) -> Future[JobResult]:
    future: Future[JobResult] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(handler())
        except BaseException as error:
            future.set_exception(error)
        finally:
            connections.close_all()

    threading.Thread(target=resolve_future, daemon=True).start()
    return future


def _get_state_transition(context: JobContext, future: Future[JobResult]) -> tuple[str, dict[str, Any]]:
    error = future.exception() if future.done() else JobInterrupted()
    if error is None:
        outcome, message = future.result()
        return Job.State.SUCCEEDED, {"outcome": outcome, "message": sanitize_for_sql(message)}
    if isinstance(error, JobInterrupted):
        return Job.State.QUEUED, {"phase": "interrupted"}
    if isinstance(error, RescheduleJob):
        run_after = timezone.now() + timedelta(seconds=error.delay_seconds)
        queue = error.queue or context.job.queue
        return Job.State.QUEUED, {"phase": str(error)[:255], "run_after": run_after, "queue": queue}
    if isinstance(error, TRANSIENT_SQL_ERRORS) and context.job.crash_count + 1 < attempts.MAX_CRASHES:
        # A deadlock or a dropped connection should not end a transfer that has run for hours.
        _log_warning(context.job, f"The portal's SQL database failed: {error}")
        run_after = timezone.now() + timedelta(
            seconds=settings.FIRST_RETRY_SECONDS * 2**context.job.crash_count
        )
        return Job.State.QUEUED, {
            "phase": "interrupted",
            "run_after": run_after,
            "crash_count": context.job.crash_count + 1,
        }
    if not isinstance(error, DepotError | OSError):
        logger.error("%s crashed", context.job, exc_info=error)
        _log_warning(context.job, "".join(traceback.format_exception(error)))
    return Job.State.FAILED, {"outcome": "failed", "message": describe_error(error)}


@retry_sql
def _log_warning(job: Job, text: str) -> None:
    job.log.create(text=sanitize_for_sql(text), is_warning=True)
