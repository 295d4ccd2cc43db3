"""Hides the parts of a job that can contain a user's private data."""

from collections.abc import Callable

from jobs.models import Job
from jobs.registry import JOB_TYPES

HIDDEN_MESSAGE = "The error message can contain private data, so it is hidden from this account."


def can_read_details(job: Job, has_permission: Callable[[str], bool]) -> bool:
    permission = JOB_TYPES[job.kind].details_permission if job.kind in JOB_TYPES else ""
    return not permission or has_permission(permission)


def redact_job(job: Job, has_permission: Callable[[str], bool]) -> Job:
    """Change `job` in memory only, and return it."""
    if job.state == Job.State.FAILED and not can_read_details(job, has_permission):
        job.message = HIDDEN_MESSAGE
    return job
