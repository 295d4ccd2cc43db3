"""Jobs that check or complete a stored version."""

lazy from django import forms

from databases.jobs.actions import AdminAction
from databases.jobs.base import DatabaseJob, declare_api_parameter
from databases.models import Database, Version
from databases.services.job_names import FLAT_COPY_JOB
from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue_names import COMPUTE_QUEUE, QUICK_QUEUE, TRANSFER_QUEUE
lazy from databases.services import backfill, flat_copy, shards, verification


class BackfillJob(DatabaseJob):
    name = "backfill"
    label = "Backfill taxonomy"
    alerts_on_failure = True
    queue = TRANSFER_QUEUE
    permission = "databases.backfill_database"
    resumes_source = True
    admin_actions = (
        AdminAction(
            order=80,
            hint="Add or refresh the taxonomy files. Downloads no volumes.",
            is_in_menu=lambda status: status.live,
        ),
    )

    version: str = declare_api_parameter("The default is the live version.", "")
    nightly: bool = False

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return backfill.backfill_taxonomy(context, database, self.nightly, self.version)

    @classmethod
    def needs_alert(cls, failed_job: Job, database: Database, stored_versions: list[Version]) -> bool:
        return database.needs_backfill


class VerifyJob(DatabaseJob):
    name = "verify"
    label = "Verify"
    alerts_on_failure = True
    queue = COMPUTE_QUEUE
    permission = "databases.verify_database"
    admin_actions = (
        AdminAction(
            order=90,
            hint="Check every stored file against its checksum.",
            is_in_menu=lambda status: status.database.intended_version,
            is_on_version_page=lambda version: version.state in Version.COMPLETE_STATES,
        ),
        AdminAction(
            order=100,
            name="verify_deep",
            label="Verify with a search",
            hint="Verify, then run a BLAST search.",
            parameters={"deep": True},
            is_in_menu=lambda status: status.live,
        ),
        AdminAction(
            order=110,
            name="verify_upstream",
            label="Compare with upstream",
            hint="Compare the adopted files with the source's. This can download them.",
            parameters={"upstream": True},
            is_in_menu=lambda status: status.live and status.live.unverified and status.database.source_id,
        ),
    )

    version: str = declare_api_parameter("The default is the live version.", "")
    deep: bool = declare_api_parameter("Also search with BLAST+.", False)
    upstream: bool = declare_api_parameter("Also compare adopted files with the source's.", False)

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return verification.verify_version(context, database, self.version, self.deep, self.upstream)

    @classmethod
    def needs_alert(cls, failed_job: Job, database: Database, stored_versions: list[Version]) -> bool:
        """Return false for a corrupt version, because corruption raises a separate alert."""
        label = failed_job.params.get("version")
        return any(version.label == label and not version.corruption for version in stored_versions)


class ShardsJob(DatabaseJob):
    name = "shards"
    label = "Create shards"
    queue = QUICK_QUEUE
    permission = "databases.shards_database"
    is_urgent = True
    unavailable_text = "The database is not installed yet."
    admin_actions = (
        AdminAction(
            order=120,
            hint="Write alias files that split the database into shards for parallel searches.",
            is_in_menu=lambda status: status.live,
            is_on_version_page=lambda version: (
                version.state in Version.COMPLETE_STATES and not version.is_blocked
            ),
            confirmation="This writes one alias file for each shard. "
            "E-values are computed for the full database.",
            confirmation_title="{label} of {subject}?",
        ),
    )

    count: int = declare_api_parameter("The number of shards.", ge=1, le=100_000)
    version: str = declare_api_parameter("The default is the live version.", "")

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return shards.create_shards(context, database, self.count, self.version)

    @classmethod
    def get_confirmation_fields(
        cls, action: AdminAction, database: Database, label: str
    ) -> dict[str, forms.Field]:
        if not (version := database.versions.filter(label=label).first() if label else database.live):
            return {}
        count_field = forms.IntegerField(
            label="Shards",
            min_value=1,
            max_value=version.volume_count,
            initial=min(version.volume_count, 2),
            help_text=f"At most {version.volume_count:,}, because a shard consists of entire volumes.",
        )
        return {"count": count_field}


class FlatCopyJob(DatabaseJob):
    name = FLAT_COPY_JOB
    label = "Refresh the flat copy"
    alerts_on_failure = True
    queue = TRANSFER_QUEUE

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return flat_copy.run_pending_refresh(context, database)

    @classmethod
    def needs_alert(cls, failed_job: Job, database: Database, stored_versions: list[Version]) -> bool:
        return "reason" in database.flat_copy_state
