"""Jobs that delete versions."""

from databases.jobs.actions import AdminAction
from databases.jobs.base import DatabaseJob, declare_api_parameter
from databases.models import Database, Version
from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue_names import QUICK_QUEUE
lazy from databases.services import pruning, retention, usage

State = Version.State


class DeletionJob(DatabaseJob):
    queue = QUICK_QUEUE
    is_destructive = True

    versions: list[str] | None = declare_api_parameter(
        "Delete at most the versions with these labels.", None, max_length=10_000
    )


class PruneJob(DeletionJob):
    name = "prune"
    label = "Prune"
    alerts_on_failure = True
    permission = "databases.prune_database"
    admin_actions = (
        AdminAction(
            order=170,
            hint="Delete the versions that the retention policy does not keep.",
            is_in_menu=lambda status: (
                {version.state for version in status.versions} - {State.LIVE, State.PRUNED}
            ),
            confirmation="This deletes the versions marked below, and cannot be undone.",
            is_dangerous=True,
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return pruning.prune_database(context, database, self.versions)

    @classmethod
    def plan_deletion(cls, database: Database) -> list[tuple[Version, str]]:
        return [(decision.version, decision.reason) for decision in retention.evaluate_retention(database)]

    @classmethod
    def needs_alert(cls, failed_job: Job, database: Database, stored_versions: list[Version]) -> bool:
        return any(version.state == State.PRUNING for version in stored_versions)


class RemoveJob(DeletionJob):
    name = "remove"
    label = "Remove"
    permission = "databases.remove_database"
    is_urgent = True
    stops_tracking = True
    admin_actions = (
        AdminAction(
            order=180,
            hint="Stop tracking the database, and delete its files.",
            is_in_menu=lambda status: True,
            confirmation="This stops tracking and deletes the versions marked below. It cannot be undone. "
            "The history is kept.",
            is_dangerous=True,
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return pruning.remove_database(context, database, self.versions)

    @classmethod
    def plan_deletion(cls, database: Database) -> list[tuple[Version, str]]:
        stored_versions = database.versions.exclude(state=State.PRUNED)
        readers = usage.get_readers_by_version(stored_versions)
        reasons = {
            version: "pinned" if version.pinned else retention.describe_readers(readers[version.pk])
            for version in stored_versions
        }
        shared_reason = "a removal deletes all versions or none" if any(reasons.values()) else ""
        return [(version, reason or shared_reason) for version, reason in reasons.items()]
