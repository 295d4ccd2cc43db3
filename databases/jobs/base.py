"""What every job on a database does before and after its own work."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import MISSING, field
from typing import Any, ClassVar, Self

lazy from django import forms
lazy from django.urls import reverse

from core.clock import clamp_future_times
from core.exceptions import DepotError
from databases.jobs.actions import AdminAction
from databases.models import Database, Source, Version
from databases.storage.base import StoreError
from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue import enqueue_job
from jobs.registry import JobType
lazy from databases.services import failover, leases, lookup, pruning, publish_hook, publishing


def declare_api_parameter(description: str, default: Any = MISSING, **constraints: int) -> Any:
    """Declare a parameter that the API accepts. `constraints` are those of pydantic's `Field`."""
    return field(default=default, metadata={"api": {"description": description, **constraints}})


def resume_source(source_id: int | None) -> None:
    """End the circuit breaker's pause, so that a manual request does not wait for it."""
    source = Source.objects.filter(pk=source_id or 0)
    if source.exclude(failure_count=0, paused_until=None).exists():
        source.update(failure_count=0, paused_until=None)


class DatabaseJob(JobType):
    admin_actions: ClassVar[tuple[AdminAction, ...]] = ()
    # Further names of its API route.
    route_aliases: ClassVar[tuple[str, ...]] = ()
    # Whether submitting it ends a pause of the database's source.
    resumes_source: ClassVar[bool] = False
    reconciles_first: ClassVar[bool] = True
    prunes_afterwards: ClassVar[bool] = False
    # Whether it deletes versions. It then has the parameter `versions`, and implements `plan_deletion`.
    is_destructive: ClassVar[bool] = False
    stops_tracking: ClassVar[bool] = False
    # Whether a failure raises an alert when no user requested the job. See `needs_alert`.
    alerts_on_failure: ClassVar[bool] = False
    # Shown on the confirmation page when `get_confirmation_fields` returns none.
    unavailable_text: ClassVar[str] = ""

    @abstractmethod
    def run_on_database(self, context: JobContext, database: Database) -> JobResult: ...

    def resolve_defaults(self, database: Database) -> Self:
        """Fix, at submission, the parameters whose meaning could change while the job waits."""
        return self

    @classmethod
    def get_confirmation_fields(
        cls, action: AdminAction, database: Database, label: str
    ) -> dict[str, forms.Field]:
        """Return form fields by parameter name. `label` is the version whose page has the button, if any."""
        return {}

    @classmethod
    def plan_deletion(cls, database: Database) -> list[tuple[Version, str]]:
        """Return each stored version with its retention reason, which is empty if the job would delete it."""
        return []

    @classmethod
    def needs_alert(cls, failed_job: Job, database: Database, stored_versions: list[Version]) -> bool:
        """Return whether the work of an unattended job that failed is still outstanding."""
        return False

    @classmethod
    def get_subject_url(cls, job: Job) -> str:
        return reverse("admin:databases_database_named", args=[job.subject])

    def submit(self, database: Database, requested_by: str, *, dispatch: bool = True) -> Job:
        """Enqueue the job. If `dispatch` is false, no worker is notified and the caller must run it."""
        parameters = self.resolve_defaults(database).get_parameters()
        if self.resumes_source and not parameters.get("nightly"):
            resume_source(database.source_id)
        return enqueue_job(self.name, database.resource, parameters, requested_by, dispatch=dispatch)

    def run(self, context: JobContext) -> JobResult:
        database = lookup.find_database(context.job.subject, include_removed=self.stops_tracking)
        clamp_future_times(database.versions.all(), "changed_at")
        leases.limit_expiry_times()
        if self.reconciles_first and not database.removed_at:
            self._reconcile_database(context, database)
        try:
            result = self.run_on_database(context, database)
        except DepotError:
            with suppress(StoreError):  # The failure may be corruption that the job found.
                _finish_changes(context, database)
            raise
        _finish_changes(context, database)
        if self.prunes_afterwards:
            pruning.try_prune(context, database)
        return result

    def _reconcile_database(self, context: JobContext, database: Database) -> None:
        try:
            publishing.reconcile_pointer(context, database)
            failover.apply_to_store(context, database)
        except StoreError as error:
            if not self.is_destructive:  # Deletion must work on a full or emptied store.
                raise
            context.log(str(error), is_warning=True)


def _finish_changes(context: JobContext, database: Database) -> None:
    failover.apply_to_store(context, database)
    publish_hook.run_pending_hook(context, database)
    failover.finish_queued_repairs(context, database)
