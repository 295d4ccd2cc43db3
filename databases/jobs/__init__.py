"""The job types of databases. The admin, the API and the alerts are all derived from these classes."""

from typing import Any

from databases.jobs import catalog, deletion, imports, maintenance, publishing, updates  # noqa: F401
from databases.jobs.base import DatabaseJob
from databases.models import Database
from jobs.models import Job
from jobs.registry import JOB_TYPES

DATABASE_JOB_TYPES = {
    name: job_type for name, job_type in JOB_TYPES.items() if issubclass(job_type, DatabaseJob)
}


def submit_job(
    name: str, database: Database, requested_by: str, *, dispatch: bool = True, **values: Any
) -> Job:
    """Submit a job of the type `name`. None in `values` selects the parameter's default."""
    request = DATABASE_JOB_TYPES[name](**{key: value for key, value in values.items() if value is not None})
    return request.submit(database, requested_by, dispatch=dispatch)
