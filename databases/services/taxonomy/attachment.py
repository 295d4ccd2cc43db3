"""Attach a taxonomy set to a version, and record its `taxonomy_state`."""

from core.flags import get_flag
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.models import StagedFile, Store, TaxonomySet, Version
from databases.services import integrity, manifest
from databases.services.taxonomy import download
from databases.services.taxonomy.repository import FILE_GROUPS, TaxonomyRepository, get_set_files
from jobs.context import JobContext
from jobs.semaphore import acquire_slot

TAXONOMY_FLAG = "PREPARE_DB_INCLUDE_TAXONOMY"
Taxonomy = Version.Taxonomy


def refresh_taxonomy(
    context: JobContext, version: Version, *, bypass_cache: bool = False, verify_content: bool = False
) -> list[str]:
    """Update the taxonomy of `version`, and return the upstream errors, which have been logged.

    If `bypass_cache` is true, probe upstream even if a recent probe is cached.
    """
    database = version.database
    if not get_flag(TAXONOMY_FLAG):
        if version.state in Version.INCOMPLETE_STATES:
            version.update_fields(taxonomy=None, taxonomy_state=Taxonomy.OFF)
        return []
    error_messages: list[str] = []
    with acquire_slot(context, f"taxonomy:{database.store_id}"):
        repository = TaxonomyRepository(
            context, database.store, database.storage, verify_content or bypass_cache
        )
        is_adopting = version.release == Version.ADOPTED and version.state in Version.INCOMPLETE_STATES
        if database.source and not is_adopting:
            current_files = download.download_taxonomy(
                context, database.source, repository, bypass_cache, error_messages
            )
            taxonomy_files = dict(current_files)
            for group in FILE_GROUPS:
                taxonomy_files |= {} if group[0] in current_files else repository.find_last_intact(group)
            taxonomy_set = repository.save_set(taxonomy_files, database.source if current_files else None)
        else:
            taxonomy_set = repository.find_newest()
            current_files = get_set_files(taxonomy_set, taxonomy_set.files) if taxonomy_set else {}
        if version.pinned:
            _replace_corrupt_files(context, version, repository)
        else:
            _attach_set(context, version, taxonomy_set, len(current_files))
        repository.link_newest_to_root()
    for error_message in error_messages:
        context.log(f"Taxonomy is {version.taxonomy_state}: {error_message}", is_warning=True)
    return error_messages


def replace_corrupt_sets(context: JobContext, store: Store) -> None:
    """Attach an intact set from `store` to each version whose taxonomy is corrupt."""
    corrupt_files = StagedFile.objects.filter(role=StagedFile.Role.TAXONOMY, status=StagedFile.Status.CORRUPT)
    versions = Version.objects.filter(database__store=store, state__in=Version.COMPLETE_STATES).exclude(
        corruption=""
    )
    if affected_versions := [
        version for version in versions if corrupt_files.filter(version=version).exists()
    ]:
        with acquire_slot(context, f"taxonomy:{store.pk}"):
            repository = TaxonomyRepository(context, store, store.open_storage(), verify_content=True)
            repository.link_newest_to_root()
            for version in affected_versions:
                _replace_corrupt_files(context, version, repository)


def _replace_corrupt_files(context: JobContext, version: Version, repository: TaxonomyRepository) -> None:
    """Attach an intact set that has all of the version's files. If it is pinned, they must be identical."""
    rows = version.files.filter(role=StagedFile.Role.TAXONOMY)
    if not rows.filter(status=StagedFile.Status.CORRUPT).exists():
        return
    hashes = dict(rows.values_list("name", "sha256"))
    if identical_set := repository.find_intact(
        lambda candidate: {name: entry["sha256"] for name, entry in candidate.files.items()} == hashes
    ):
        _attach_set(
            context, version, identical_set, len(hashes) if version.taxonomy_state == Taxonomy.COMPLETE else 0
        )
    elif not version.pinned and (
        replacement_set := repository.find_intact(lambda candidate: candidate.files.keys() >= hashes.keys())
    ):
        _attach_set(context, version, replacement_set, 0)


def _attach_set(
    context: JobContext, version: Version, taxonomy_set: TaxonomySet | None, current_file_count: int
) -> None:
    rows = version.files.filter(role=StagedFile.Role.TAXONOMY)
    if taxonomy_set is None:
        # Keep the files that the version already has.
        version.update_fields(taxonomy=None, taxonomy_state=_get_taxonomy_state(rows.count(), 0))
        return
    state = _get_taxonomy_state(len(taxonomy_set.files), current_file_count)
    is_corrupt = rows.filter(status=StagedFile.Status.CORRUPT).exists()
    is_attached = (version.taxonomy_id, version.taxonomy_state) == (taxonomy_set.pk, state) and rows.exists()
    if is_attached and not is_corrupt:
        return
    # Write the files before their rows: on a full disk, rows without files would look like corruption.
    # After a failure in between, `needs_storage_sync` makes the next job restore the previous set.
    storage = version.database.storage
    version.update_fields(needs_storage_sync=True)
    if is_corrupt:
        storage.set_taxonomy(version.directory, "", [])
    storage.set_taxonomy(version.directory, taxonomy_set.name, taxonomy_set.files)
    with context.fenced_transaction():
        rows.delete()
        StagedFile.objects.bulk_create(_build_row(version, taxonomy_set, name) for name in taxonomy_set.files)
        version.update_fields(taxonomy=taxonomy_set, taxonomy_state=state)
        if is_corrupt:
            integrity.update_summary(version)
    manifest.sync_to_storage(version)


def _get_taxonomy_state(file_count: int, current_file_count: int) -> Version.Taxonomy:
    if file_count < len(TAXONOMY_FILES):
        return Taxonomy.PARTIAL if file_count else Taxonomy.MISSING
    return Taxonomy.COMPLETE if current_file_count == file_count else Taxonomy.STALE


def _build_row(version: Version, taxonomy_set: TaxonomySet, name: str) -> StagedFile:
    entry = taxonomy_set.files[name]
    content_fields = {key: entry[key] for key in ("size", "sha256", "verified_by")}
    status_fields = {"status": StagedFile.Status.DONE, "bytes_done": entry["size"]}
    return StagedFile(
        version=version, name=name, role=StagedFile.Role.TAXONOMY, **content_fields, **status_fields
    )
