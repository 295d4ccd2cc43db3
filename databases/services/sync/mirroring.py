"""Update a database from its source: plan, stage, verify and publish. Replan if upstream changes."""

from django.conf import settings

from core.formatting import format_count, format_size
from databases.blastdb.exceptions import CorruptDatabaseError, MixedBuildError
from databases.models import Version
from databases.services import catalog, disk_space
from databases.services.finalization import finalize_version
from databases.services.sync import planning
from databases.services.sync.staging import stage_version
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import open_upstream
from databases.services.update import Update
from databases.sources.base import Upstream
from databases.sources.catalog import CatalogListing
from databases.sources.exceptions import UpstreamMismatchError
from jobs.context import JobResult

# Upstream takes hours to upload a release, so it can change several times during a long download.
MAX_PLAN_COUNT = 10
MAX_ATTEMPTS_PER_PLAN = 2


def update_from_source(update: Update) -> JobResult:
    context, source = update.context, update.database.source
    assert source
    version = update.get_planned_version()
    failed_plans: list[str] = []
    with open_upstream(source, SharedRequestLimiter(context, source)) as upstream:
        while True:
            try:
                version_or_result = version or _plan_update(update, upstream, bypass_cache=bool(failed_plans))
                if isinstance(version_or_result, JobResult):
                    return version_or_result
                version = version_or_result
                if version.state == Version.State.STAGING:
                    stage_version(context, version)
                    finalize_version(context, version, bypass_cache=update.reprepare)
                return update.publish_version(version)
            except (UpstreamMismatchError, MixedBuildError, CorruptDatabaseError) as error:
                failed_plans.append(f"{version.release} {version.fingerprint}" if version else "")
                if (
                    failed_plans.count(failed_plans[-1]) >= MAX_ATTEMPTS_PER_PLAN
                    or len(failed_plans) >= MAX_PLAN_COUNT
                ):
                    raise
                context.log(f"{error} Planning again.", is_warning=True)
                context.sleep(settings.FIRST_RETRY_SECONDS)
                version = None


def _plan_update(update: Update, upstream: Upstream, bypass_cache: bool) -> Version | JobResult:
    context, database = update.context, update.database
    remote_release = catalog.probe_release(context, database, upstream, bypass_cache)
    _invalidate_adopted_fingerprint(database.intended_version, remote_release.listing)
    if result := update.resolve_without_build(
        remote_release.fingerprint, remote_release.listing.upstream_date
    ):
        return result
    context.phase = "planning"
    disk_space.prepare_store(context, database)
    estimate = planning.estimate_download(database, upstream, remote_release.listing, remote_release.files)
    version = planning.plan_version(context, database, upstream, remote_release, estimate.files)
    disk_space.reserve_space(context, version, estimate.required_bytes)
    context.save_checkpoint(version=version.pk)
    context.log(
        f"Staging version {version}: {format_count(len(estimate.files_to_fetch), 'file')} "
        f"of {len(estimate.files):,} to fetch, {format_size(estimate.download_bytes)}."
    )
    return version


def _invalidate_adopted_fingerprint(live_version: Version | None, listing: CatalogListing) -> None:
    """Reset the fingerprint of an unverified `live_version` whose counts differ from `listing`.

    The fingerprint may derive from .md5 files whose archives were never extracted.
    """
    is_unverified = live_version and live_version.unverified
    if (
        live_version
        and is_unverified
        and (live_version.sequence_count, live_version.letter_count)
        != (listing.sequence_count, listing.letter_count)
    ):
        live_version.update_fields(fingerprint=live_version.input_change_token, needs_storage_sync=True)
