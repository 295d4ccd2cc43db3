from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router
from ninja.errors import HttpError
from ninja.pagination import paginate
from pydantic import Field

from accounts.authentication import get_caller, require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import ResponseSchema, SafeText, drop_empty_filters, get_or_404
from jobs import queue
from jobs.models import Job
from jobs.privacy import can_read_details, redact_job
from jobs.registry import JOB_TYPES

router = Router(tags=["jobs"], auth=require_permissions("jobs.view_job"))


class JobResponse(ResponseSchema):
    id: int
    kind: str
    subject: str
    params: dict[str, Any]
    requested_by: str
    state: Job.State
    active: bool
    cancel_requested: bool
    outcome: str
    message: str
    phase: str
    bytes_done: int
    bytes_total: int
    bytes_per_second: float
    seconds_left: float | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class LogLineResponse(ResponseSchema):
    at: datetime = Field(validation_alias="created_at")
    warning: bool = Field(validation_alias="is_warning")
    text: str


@router.get("", response=list[JobResponse])
@paginate(
    OffsetPagination,
    serialize=lambda request, rows: (redact_job(job, get_caller(request).has_permission) for job in rows),
)
def list_jobs(
    request: HttpRequest,
    state: Job.State | None = None,
    kind: SafeText = "",
    database: SafeText = "",
    active: bool | None = None,
) -> Iterable[Any]:
    """List jobs, newest first."""
    filters = drop_empty_filters(state=state, kind=kind, resource=database and f"database:{database}")
    jobs = Job.objects.filter(**filters).defer("checkpoint")
    if active is not None:
        jobs = (jobs.filter if active else jobs.exclude)(state__in=Job.ACTIVE_STATES)
    return jobs


@router.get("/{int:id}", response=JobResponse)
def get_job(request: HttpRequest, id: int) -> Job:
    return redact_job(get_or_404(Job.objects.filter(pk=id), f"job {id}"), get_caller(request).has_permission)


@router.get("/{int:id}/log", response=list[LogLineResponse])
@paginate(OffsetPagination)
def get_log(
    request: HttpRequest,
    id: int,
) -> Iterable[Any]:
    job = get_job(request, id)
    if not can_read_details(job, get_caller(request).has_permission):
        get_caller(request).require_permissions(JOB_TYPES[job.kind].details_permission)
    return job.log.all()


@router.post("/{int:id}/cancel", response={202: JobResponse}, auth=require_permissions("jobs.cancel_job"))
def post_cancellation(request: HttpRequest, id: int) -> Job:
    """Cancel a job. After this response, the job cannot publish a version."""
    queue.cancel_job(get_job(request, id), get_caller(request).name)
    job = get_job(request, id)
    if not job.cancel_requested:
        raise HttpError(409, f"Job {id} cannot be cancelled: it has already {job.state}.")
    return job
