"""Adds or refreshes the taxonomy of an installed database, without downloading its volumes."""

from core.exceptions import DepotError
from core.flags import get_flag
from databases.models import Database, Store, Version
from databases.services import flat_copy, publishing, shards
from databases.services.taxonomy import attachment, download
from databases.services.taxonomy.repository import TaxonomyRepository
from jobs.context import JobContext, JobResult
from jobs.semaphore import acquire_slot


def backfill_taxonomy(
    context: JobContext, database: Database, nightly: bool = False, version: str = ""
) -> JobResult:
    if not get_flag(attachment.TAXONOMY_FLAG):
        return JobResult("unchanged", f"Taxonomy is disabled by the flag {attachment.TAXONOMY_FLAG}.")
    if database.live is None and has_unmanaged_flat_copy(context, database):
        return backfill_unmanaged_copy(context, database)
    target = database.get_version(version) if version else database.intended_version or database.get_version()
    if target.state not in Version.COMPLETE_STATES:
        raise DepotError(
            f"Version {target} of {database} is {target.state}, so it has no taxonomy to refresh."
        )
    previous_taxonomy_id = target.taxonomy_id
    errors = refresh_taxonomy_and_shards(context, target, bypass_cache=True)
    publishing.finish_switch(context, database, is_manual=False)
    summary = f"Taxonomy is {target.taxonomy_state}."
    if errors and not nightly:
        raise DepotError(f"{summary} {errors[0]}")
    if target.pinned:
        summary += f" Version {target} is pinned, so its taxonomy files do not change."
    elif not database.source and target.taxonomy_id is None:
        summary += f" Store {database.store} has no taxonomy set. Sync any database from a source first."
    return JobResult("unchanged" if target.taxonomy_id == previous_taxonomy_id else "backfilled", summary)


def refresh_taxonomy_and_shards(context: JobContext, target: Version, bypass_cache: bool) -> list[str]:
    previous_taxonomy_id = target.taxonomy_id
    errors = attachment.refresh_taxonomy(context, target, bypass_cache=bypass_cache)
    if target.taxonomy_id != previous_taxonomy_id and not target.corruption:
        shards.repair_shards(context, target)
    return errors


def has_unmanaged_flat_copy(context: JobContext, database: Database) -> bool:
    return database.store.kind == Store.Kind.AZURE and bool(
        flat_copy.list_flat_copy(context, database).unmanaged_names
    )


def backfill_unmanaged_copy(context: JobContext, database: Database) -> JobResult:
    """Add missing taxonomy files to the unmanaged flat copy of a database that has no version yet."""
    errors: list[str] = []
    with acquire_slot(context, f"taxonomy:{database.store_id}"):
        repository = TaxonomyRepository(context, database.store, database.storage, verify_content=False)
        if database.source:
            repository.save_set(
                download.download_taxonomy(context, database.source, repository, True, errors),
                database.source,
            )
        newest_set = repository.find_newest()
    if newest_set is None:
        raise DepotError(f"No taxonomy set is available for {database}. {' '.join(errors[:1])}".strip())
    listing = flat_copy.list_flat_copy(context, database)
    missing_files = listing.find_addable_taxonomy(
        flat_copy.get_azure_storage(database).list_blobs(newest_set.directory)
    )
    listing.add_files(missing_files)
    if errors:
        raise DepotError(errors[0])
    hint = flat_copy.format_adoption_hint(database)
    note = f"The flat copy is unmanaged, so its existing files are not replaced. {hint}"
    if missing_files:
        return JobResult("backfilled", f"Added {', '.join(sorted(missing_files))}. {note}")
    return JobResult("unchanged", note)
