"""Jobs that look for, or fetch, a new version."""

from databases.jobs.actions import AdminAction, DatabaseStatus
from databases.jobs.base import DatabaseJob
from databases.models import Database, Version
from databases.services.job_names import REPAIR_JOB, STAGES_VERSION_TAG
from jobs.context import JobContext, JobResult
from jobs.queue_names import QUICK_QUEUE, TRANSFER_QUEUE
lazy from databases.services.sync import staging, updating


class CheckJob(DatabaseJob):
    name = "check"
    label = "Check for updates"
    queue = QUICK_QUEUE
    permission = "databases.check_database"
    resumes_source = True
    admin_actions = (
        AdminAction(
            order=50,
            hint="Query the source for a newer release. Downloads nothing.",
            is_button=lambda status: status.has_upstream,
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return updating.check_for_update(context, database)


class UpdateJob(DatabaseJob):
    queue = TRANSFER_QUEUE
    tags = frozenset({STAGES_VERSION_TAG})
    resumes_source = True
    prunes_afterwards = True

    def assist_coordinator(self, context: JobContext) -> JobResult:
        staging_versions = Version.objects.filter(
            pk=context.job.checkpoint.get("version", 0), state=Version.State.STAGING
        )
        if version := staging_versions.filter(database__fasta="", database__removed_at=None).first():
            staging.stage_version(context, version)
        return super().assist_coordinator(context)


def _needs_sync(status: DatabaseStatus) -> bool:
    database = status.database
    has_update = database.update_available and not status.is_upstream_rejected
    return status.has_upstream and (status.live is None or database.is_corrupt or has_update)


class SyncJob(UpdateJob):
    name = "sync"
    label = "Sync"
    permission = "databases.sync_database"
    route_aliases = ("prepare",)  # ElasticBLAST's term.
    admin_actions = (
        AdminAction(
            order=60,
            hint="Fetch, verify and install the newest release.",
            is_primary=True,
            is_next_step=_needs_sync,
            is_in_menu=lambda status: status.has_upstream,
        ),
    )

    nightly: bool = False

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return updating.sync_database(context, database, self.nightly)


class ReprepareJob(UpdateJob):
    name = "reprepare"
    label = "Re-prepare"
    permission = "databases.reprepare_database"
    admin_actions = (
        AdminAction(
            order=70,
            hint="Verify the live version, and rebuild it if needed. Intact files are reused.",
            is_primary=True,
            is_in_menu=lambda status: status.has_upstream and status.database.intended_version,
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return updating.reprepare_database(context, database)


class RetryJob(UpdateJob):
    name = "retry"
    label = "Retry failed files"
    permission = "databases.retry_database"
    admin_actions = (
        AdminAction(
            order=40,
            hint="Resume the failed version, and fetch only its missing files.",
            is_primary=True,
            is_next_step=lambda status: status.has_upstream and status.newest_state == Version.State.FAILED,
            is_in_menu=lambda status: status.newest_state in Version.INCOMPLETE_STATES,
            is_on_version_page=lambda version: version.state == Version.State.FAILED,
        ),
    )

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return updating.retry_failed_files(context, database)


class RepairJob(UpdateJob):
    name = REPAIR_JOB
    label = "Repair"
    resumes_source = False

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return updating.repair_database(context, database)
