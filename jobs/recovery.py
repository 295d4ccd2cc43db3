"""Recovers from lost broker messages and terminated workers."""

from datetime import timedelta

from django.utils import timezone

from core.clock import get_recent_range
from jobs.attempts import requeue_stale_attempts
from jobs.models import Job
from jobs.queue import dispatch_job
from jobs.queue_names import ALL_QUEUES

REDISPATCH_INTERVAL = timedelta(minutes=1)
MAX_DISPATCHES = 8
FINISHED_JOB_RETENTION = timedelta(days=400)


def recover_jobs() -> None:
    requeue_stale_attempts()
    now = timezone.now()
    for queue in ALL_QUEUES:
        undispatched_jobs = (
            Job.objects.filter_runnable()
            .filter(queue=queue)
            .exclude(sent_at__range=get_recent_range(REDISPATCH_INTERVAL))
        )
        # A worker drains its queue after one message, so a backlog does not need a message per job.
        jobs_to_dispatch = list(undispatched_jobs[:MAX_DISPATCHES])
        undispatched_jobs.update(sent_at=now)
        for job in jobs_to_dispatch:
            dispatch_job(job)


def delete_old_jobs() -> None:
    Job.objects.filter(finished_at__lt=timezone.now() - FINISHED_JOB_RETENTION).delete()
