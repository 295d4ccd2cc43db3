"""Enqueues and cancels jobs. SQL is the source of truth. A broker message carries only a job id."""

import hashlib
import json
import logging
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.module_loading import import_string
lazy from kombu.exceptions import OperationalError

from core.sql_retry import retry_sql
from jobs.models import Job
from jobs.registry import JOB_TYPES

logger = logging.getLogger(__name__)


def enqueue_job(
    kind: str, resource: str, params: dict[str, Any], requested_by: str, *, dispatch: bool = True
) -> Job:
    """Create a job, or return the active duplicate. A queued duplicate loses its checkpoint and delay."""
    digest = hashlib.sha256(json.dumps(params, sort_keys=True).encode()).hexdigest()
    queueing_fields = {"queue": JOB_TYPES[kind].queue, "run_after": timezone.now(), "sent_at": timezone.now()}
    job, created = Job.objects.filter(state__in=Job.ACTIVE_STATES, cancel_requested=False).get_or_create(
        kind=kind,
        resource=resource,
        params_digest=digest,
        defaults={"params": params, "requested_by": requested_by, **queueing_fields},
    )
    if not created:
        Job.objects.filter(pk=job.pk, state=Job.State.QUEUED).update(
            checkpoint={}, crash_count=0, **queueing_fields
        )
        job.refresh_from_db()
    if dispatch and job.state == Job.State.QUEUED:
        transaction.on_commit(lambda: dispatch_job(job))
    return job


def dispatch_job(job: Job, task_name: str = "jobs.run") -> None:
    try:
        import_string(settings.JOBS_CELERY_APP).send_task(task_name, [job.pk], queue=job.queue)
    except OperationalError as error:
        logger.warning(
            "The broker is unavailable (%s). The recovery task will dispatch %s again.", error, job
        )
        Job.objects.filter(pk=job.pk).update(sent_at=None)


def cancel_job(job: Job, requested_by: str) -> bool:
    """Cancel `job`, and return whether it was active. After this returns, the job cannot publish."""
    was_active = _record_cancellation(job, requested_by)
    if was_active and job.kind in JOB_TYPES:
        JOB_TYPES[job.kind](**job.params).on_cancel(job)
    return was_active


@retry_sql
def _record_cancellation(job: Job, requested_by: str) -> bool:
    with transaction.atomic():
        active_job = Job.objects.filter(pk=job.pk, state__in=Job.ACTIVE_STATES, cancel_requested=False)
        if not active_job.update(cancel_requested=True, message=f"Cancelled by {requested_by}."):
            return False
        job.attempts.update(cancelled=True)
        job.log.create(text=f"Cancelled by {requested_by}.", is_warning=True)
        Job.objects.filter(pk=job.pk, state=Job.State.QUEUED).update(
            state=Job.State.CANCELLED, outcome="cancelled", phase="", finished_at=timezone.now()
        )
    return True
