"""Withdraws a corrupt live version, and restores it once it is intact again."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from databases.models import Database, Version
from databases.services import integrity, manifest, pointer
from databases.services.job_names import REPAIR_JOB, UNATTENDED_REQUESTER
from databases.services.taxonomy import attachment
from databases.storage.base import StoreError
from jobs.context import JobContext
from jobs.models import Job
from jobs.queue import enqueue_job

State = Version.State


def get_pending_databases() -> QuerySet[Database]:
    """Return the databases that serve a corrupt version, or whose withdrawn version is intact again."""
    serves_corrupt = Q(live__allow_corrupt=False, live__corruption__gt="")
    return Database.objects.tracked().filter(serves_corrupt | Q(withdrawn__corruption=""))


def apply_to_store(context: JobContext, database: Database) -> None:
    """Withdraw and restore versions in the entire store, because its databases share taxonomy files."""
    pending_databases = get_pending_databases().filter(store=database.store_id)
    if not pending_databases.exists():
        return
    try:
        attachment.replace_corrupt_sets(context, database.store)
    except StoreError as error:
        context.log(f"The corrupt taxonomy files could not be replaced: {error}", is_warning=True)
    for pending_database in pending_databases:
        if pending_database.withdrawn and not pending_database.withdrawn.corruption:
            _restore_version(context, pending_database, pending_database.withdrawn)
        else:
            _withdraw_version(context, pending_database, pending_database.get_version())
        for version in pending_database.versions.filter(
            needs_storage_sync=True, state__in=Version.COMPLETE_STATES
        ):
            manifest.try_sync_to_storage(context, version)
    database.refresh_from_db(fields=["live", "withdrawn", "pointer_pending"])


def queue_repair(database: Database, dispatch: bool = True) -> None:
    if database.source_id or database.fasta:
        enqueue_job(REPAIR_JOB, database.resource, {}, UNATTENDED_REQUESTER, dispatch=dispatch)


def finish_queued_repairs(context: JobContext, database: Database) -> None:
    """Mark queued repairs as succeeded if `database` is intact. Without workers, they would stay queued."""
    queued_repairs = Job.objects.filter(kind=REPAIR_JOB, resource=database.resource, state=Job.State.QUEUED)
    if not database.is_corrupt and queued_repairs.exists():
        queued_repairs.update(
            state=Job.State.SUCCEEDED,
            outcome="unchanged",
            message=f"Job {context.job.pk} made the repair unnecessary.",
            finished_at=timezone.now(),
        )


def _withdraw_version(context: JobContext, database: Database, corrupt_version: Version) -> None:
    fallback = _find_fallback(context, database)

    def record_withdrawal() -> bool:
        if database.live != corrupt_version:
            return False
        is_replacement = fallback is not None and fallback.pk > (database.withdrawn_id or corrupt_version.pk)
        database.update_fields(withdrawn=None if is_replacement else database.withdrawn or corrupt_version)
        if database.withdrawn:
            queue_repair(database)
        return True

    try:
        pointer.switch_live_version(context, database, fallback, record_withdrawal)
    except StoreError:
        if fallback is None or database.live != corrupt_version:
            raise
        fallback = None  # A withdrawal needs no space.
        pointer.switch_live_version(context, database, None, record_withdrawal)
    consequence = (
        f"Version {fallback} is live instead" if fallback else "No version is live, so searches fail"
    )
    context.log(
        f"Version {corrupt_version} of {database} is corrupt and was withdrawn. {consequence}.",
        is_warning=True,
    )


def _find_fallback(context: JobContext, database: Database) -> Version | None:
    """Return the newest intact version that is neither rejected nor held for approval."""
    candidates = database.versions.filter(
        state__in=(State.WAITING, State.RETIRED), corruption="", rejected=False, hold_reason=""
    )
    while version := candidates.first():
        integrity.record_corruption(context, version, integrity.find_size_mismatches(version))
        if not version.corruption:
            return version
    return None


def _restore_version(context: JobContext, database: Database, version: Version) -> None:
    def clear_withdrawal() -> bool:
        if is_withdrawn := database.withdrawn == version:
            database.update_fields(withdrawn=None)
        return is_withdrawn

    if pointer.switch_live_version(context, database, version, clear_withdrawal):
        context.log(f"Version {version} of {database} is intact, and is live again.")
