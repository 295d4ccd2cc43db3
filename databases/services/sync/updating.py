"""The entry points of the update jobs."""

from core.flags import get_flag
from databases.models import Database, Version
from databases.services import catalog
from databases.services.sync.mirroring import update_from_source
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import open_upstream
from databases.services.update import Update
from jobs.context import JobContext, JobResult
lazy from databases.services.imports.fasta import update_from_fasta
lazy from databases.services.imports.fasta_inputs import check_inputs

NO_SOURCE_RESULT = JobResult(
    "unchanged", "The database has no source. Run `blastdepot add DB --source NAME` to set one."
)


def sync_database(context: JobContext, database: Database, is_nightly: bool = False) -> JobResult:
    return _run_update(Update(context, database, is_manual=not is_nightly))


def reprepare_database(context: JobContext, database: Database) -> JobResult:
    return _run_update(Update(context, database, is_manual=True, reprepare=True))


def repair_database(context: JobContext, database: Database) -> JobResult:
    """Repair a corrupt live version. Publish a newer release only if a nightly run would."""
    if not database.is_corrupt:
        return JobResult("unchanged", "The database needs no repair.")
    is_automatic = database.nightly and get_flag("NIGHTLY_SYNC")
    hold_reason = "It is a newer release that a repair fetched, and nightly updates are off."
    return _run_update(
        Update(context, database, is_manual=False, hold_reason="" if is_automatic else hold_reason)
    )


def retry_failed_files(context: JobContext, database: Database) -> JobResult:
    if not (
        context.job.checkpoint
        or database.error
        or database.versions.filter(state__in=Version.INCOMPLETE_STATES).exists()
    ):
        return JobResult("unchanged", f"{database} has no failed update to retry.")
    return sync_database(context, database)


def _run_update(update: Update) -> JobResult:
    database = update.database
    with update.record_failures():
        if database.fasta:
            return update_from_fasta(update)
        return update_from_source(update) if database.source else NO_SOURCE_RESULT


def check_for_update(context: JobContext, database: Database) -> JobResult:
    """Report whether an update is available, without changing the store."""
    if database.fasta:
        check_inputs(context, database)
    elif source := database.source:
        with open_upstream(source, SharedRequestLimiter(context, source)) as upstream:
            catalog.probe_release(context, database, upstream)
    else:
        return NO_SOURCE_RESULT
    if database.update_available:
        return JobResult("available", f"An update is available. {database.upstream_date}".strip())
    return JobResult("unchanged", f"Version {database.intended_version} is current.")
