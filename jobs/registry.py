"""The types of job. A subclass of JobType with a `name` registers itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from jobs.context import JobContext, JobResult
from jobs.models import Job

JOB_TYPES: dict[str, type[JobType]] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class JobType(ABC):
    """Class attributes describe the type. Annotated fields are its parameters, so an instance is a request.

    Import a handler's modules with `lazy`, so that a process loads only the code that it runs.
    """

    # Stored in `Job.kind`.
    name: ClassVar[str]
    label: ClassVar[str]
    queue: ClassVar[str]
    # Empty if only commands and the scheduler may submit it.
    permission: ClassVar[str] = ""
    # If set, the job's log and error message can quote private data, and need this permission.
    details_permission: ClassVar[str] = ""
    # Whether it interrupts a long job on the same resource, which resumes afterwards.
    is_urgent: ClassVar[bool] = False
    # Lets a lower layer select job types without importing them.
    tags: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        # Every command defines every type, and each generated method adds to its start-up time.
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(frozen=True, kw_only=True, eq=False, repr=False, match_args=False)(cls)
        if "name" in vars(cls):
            JOB_TYPES[cls.name] = cls

    @abstractmethod
    def run(self, context: JobContext) -> JobResult:
        """Do the work. It can be interrupted at any point, and is then run again."""

    def assist_coordinator(self, context: JobContext) -> JobResult:
        """Do a part of the work on another worker, while the coordinator's `run` continues."""
        return JobResult("assisted")

    def on_cancel(self, job: Job) -> None:  # noqa: B027
        """Stop work that runs outside the job's process. Called once, after the cancellation is stored."""

    @classmethod
    def get_subject_url(cls, job: Job) -> str:
        """Return the admin page of the job's resource."""
        return ""

    def get_parameters(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, so that equal requests are stored equally."""
        values = ((field, getattr(self, field.name)) for field in fields(self))  # type: ignore[arg-type]
        return {field.name: value for field, value in values if value != field.default}


def get_job_names(tag: str) -> list[str]:
    return [name for name, job_type in JOB_TYPES.items() if tag in job_type.tags]
