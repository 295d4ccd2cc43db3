"""Serializes jobs for admin pages and the dashboard. The keys are part of the API."""

from typing import Any

from django.db.models import QuerySet

from jobs.models import Job
from jobs.registry import JOB_TYPES


def serialize_progress(job: Job) -> dict[str, Any]:
    return {
        "id": job.pk,
        "kind": job.kind,
        "state": str(job.state),
        "phase": job.phase,
        "bytes_done": job.bytes_done,
        "bytes_total": job.bytes_total,
        "bytes_per_second": job.bytes_per_second,
        "seconds_left": job.seconds_left,
    }


def serialize_job(job: Job) -> dict[str, Any]:
    job_type = JOB_TYPES.get(job.kind)
    return serialize_progress(job) | {
        "title": job_type.label if job_type else job.kind.capitalize(),
        "subject": job.subject,
        "subject_url": job_type.get_subject_url(job) if job_type else "",
        "state": "stopping" if job.active and job.cancel_requested else str(job.state),
        "active": job.active,
        "outcome": job.outcome,
        "message": job.message,
        "requested_by": job.requested_by,
        "created_at": job.created_at,
    }


def list_active_jobs(jobs: QuerySet[Job]) -> list[dict[str, Any]]:
    """Return the active `jobs` serialized, with running jobs before queued ones."""
    return [serialize_job(job) for job in jobs.filter(state__in=Job.ACTIVE_STATES).order_by("-state", "id")]
