"""Jobs that choose the live version, or protect a version. A user waits for each, so they are urgent."""

from dataclasses import replace
from typing import Self

lazy from django import forms

from core.exceptions import DepotError
from databases.jobs.actions import AdminAction
from databases.jobs.base import DatabaseJob, declare_api_parameter
from databases.models import Database, Version
from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue_names import QUICK_QUEUE
lazy from core.templatetags.depot import format_timestamp
lazy from databases.services import flat_copy, pruning, publishing

State = Version.State


class InstallJob(DatabaseJob):
    name = "install"
    label = "Install now"
    alerts_on_failure = True
    queue = QUICK_QUEUE
    permission = "databases.install_database"
    is_urgent = True
    prunes_afterwards = True
    admin_actions = (
        AdminAction(
            order=20,
            hint="Make the waiting version live. Running searches keep the old one.",
            is_primary=True,
            is_next_step=lambda status: (
                status.find_version(State.WAITING) or flat_copy.is_outdated(status.database)
            ),
            is_on_version_page=lambda version: version.state == State.WAITING and not version.hold_reason,
        ),
    )

    version: str = declare_api_parameter("The default is the waiting update.", "")
    when_free: bool = declare_api_parameter("Install only if the live version has no readers.", False)

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return publishing.install_update(context, database, self.when_free, self.version)

    @classmethod
    def needs_alert(cls, failed_job: Job, database: Database, stored_versions: list[Version]) -> bool:
        return database.pointer_pending or any(version.state == State.WAITING for version in stored_versions)


class ReviewJob(DatabaseJob):
    """Approves or rejects the waiting update. `version` is fixed at submission, to exclude later updates."""

    queue = QUICK_QUEUE
    permission = "databases.install_database"
    is_urgent = True
    unavailable_text = "No update is waiting."

    version: str = declare_api_parameter("The default is the waiting update.", "")

    def resolve_defaults(self, database: Database) -> Self:
        if self.version:
            return self
        if waiting := database.versions.filter(state=State.WAITING).first():
            return replace(self, version=waiting.label)
        raise DepotError(f"No update of {database} is waiting.")

    @classmethod
    def get_confirmation_fields(
        cls, action: AdminAction, database: Database, label: str
    ) -> dict[str, forms.Field]:
        if not (waiting := database.versions.filter(state=State.WAITING).first()):
            return {}
        choices = [(waiting.label, waiting.label)]
        return {"version": forms.ChoiceField(label="Version", choices=choices, help_text=waiting.hold_reason)}


class ApproveJob(ReviewJob):
    name = "approve"
    label = "Approve the update"
    prunes_afterwards = True
    admin_actions = (
        AdminAction(
            order=10,
            hint="Allow the held version to be published.",
            is_primary=True,
            is_next_step=lambda status: (
                (waiting := status.find_version(State.WAITING)) and waiting.hold_reason
            ),
            is_on_version_page=lambda version: version.state == State.WAITING and version.hold_reason,
            confirmation="The held version is published under the database's in-use policy.",
            confirmation_title="{label} of {subject}?",
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return publishing.approve_update(context, database, self.version)


class RejectJob(ReviewJob):
    name = "reject"
    label = "Reject the update"
    admin_actions = (
        AdminAction(
            order=30,
            hint="Delete the waiting version. No sync fetches its release again.",
            is_in_menu=lambda status: status.find_version(State.WAITING),
            is_on_version_page=lambda version: version.state == State.WAITING,
            confirmation="This deletes the waiting version. No sync fetches its release again.",
            confirmation_title="{label} of {subject}?",
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return pruning.reject_update(context, database, self.version)


class RollbackJob(DatabaseJob):
    name = "rollback"
    label = "Roll back"
    queue = QUICK_QUEUE
    permission = "databases.rollback_database"
    is_urgent = True
    unavailable_text = "The database has no intact earlier version to roll back to."
    admin_actions = (
        AdminAction(
            order=130,
            hint="Make an earlier version live again.",
            is_in_menu=lambda status: status.find_version(State.RETIRED),
            is_on_version_page=lambda version: version.state == State.RETIRED and not version.is_blocked,
            confirmation="New searches use the earlier version immediately. Running searches keep their "
            "version. Nothing is deleted, and the nightly run does not reinstall the rejected release.",
        ),
        AdminAction(
            order=140,
            name="serve_corrupt",
            label="Serve despite corruption",
            hint="Make this corrupt version live.",
            parameters={"allow_corrupt": True},
            is_on_version_page=lambda version: version.state == State.RETIRED and version.is_blocked,
            confirmation="This makes a corrupt version live. BLAST may give wrong results on it.",
            confirmation_title="{label}: {subject}?",
            is_dangerous=True,
        ),
    )

    version: str = declare_api_parameter("The default is the version that was live before.", "")
    allow_corrupt: bool = declare_api_parameter("Serve the version although it is corrupt.", False)

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return publishing.roll_back_database(context, database, self.version, self.allow_corrupt)

    def resolve_defaults(self, database: Database) -> Self:
        """Set `version` at submission, so that neither a retry nor a repeated request rolls back twice."""
        if self.version:
            return self
        active_jobs = Job.objects.filter(
            kind=self.name, resource=database.resource, state__in=Job.ACTIVE_STATES
        )
        is_repeated = database.live and active_jobs.filter(params__version=database.live.label).exists()
        target = database.live if is_repeated else database.get_previous_version()
        return replace(self, version=target.label if target else "")

    @classmethod
    def get_confirmation_fields(
        cls, action: AdminAction, database: Database, label: str
    ) -> dict[str, forms.Field]:
        retired_versions = database.versions.filter(state=State.RETIRED).order_by("rejected", "-retired_at")
        choices = [
            (
                version.label,
                f"{version} (live until {format_timestamp(version.retired_at)}"
                f"{', rejected' * version.rejected})",
            )
            for version in retired_versions
            if label in ("", version.label)
            and bool(version.corruption) == ("allow_corrupt" in action.parameters)
        ]
        return {"version": forms.ChoiceField(label="Roll back to", choices=choices)} if choices else {}


def _was_published(version: Version) -> bool:
    return version.state in (State.LIVE, State.RETIRED)


class PinJob(DatabaseJob):
    name = "pin"
    label = "Pin"
    queue = QUICK_QUEUE
    permission = "databases.pin_database"
    is_urgent = True
    admin_actions = (
        AdminAction(
            order=150,
            hint="Protect this version from pruning, and freeze its taxonomy.",
            is_in_menu=lambda status: status.live and not status.live.pinned,
            is_on_version_page=lambda version: _was_published(version) and not version.pinned,
        ),
    )

    version: str = declare_api_parameter("The default is the live version.", "")

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return publishing.set_pinned(context, database, self.version)


class UnpinJob(PinJob):
    name = "unpin"
    label = "Unpin"
    admin_actions = (
        AdminAction(
            order=160,
            hint="Allow this version to be pruned.",
            is_in_menu=lambda status: status.live and status.live.pinned,
            is_on_version_page=lambda version: _was_published(version) and version.pinned,
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return publishing.unpin_version(context, database, self.version)
