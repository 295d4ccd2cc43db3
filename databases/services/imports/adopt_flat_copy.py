"""Adopt a flat copy that another tool staged. Before adoption, only taxonomy may be added to it."""

from core.exceptions import DepotError
from databases.blastdb.metadata import get_metadata_name
from databases.blastdb.names import find_dbtypes, get_stem
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.blastdb.volumes import inspect_volumes
from databases.models import Database, StagedFile, Store, Version
from databases.names import check_database_name
from databases.services import finalization, flat_copy, publishing
from databases.services.taxonomy.repository import TaxonomyFile, TaxonomyRepository
from databases.services.update import Update
from databases.sources.files import hash_lines
from jobs.context import JobContext, JobResult
from jobs.semaphore import acquire_slot
lazy from databases.storage.azure.flat_copy import BlobsByName


def require_flat_copy(store: Store, database_name: str) -> dict[str, int]:
    """Return the file sizes in the flat copy of `database_name`. Raise DepotError if it does not exist."""
    if store.kind != Store.Kind.AZURE:
        raise DepotError(f"{store} is a file system store, and only Azure stores have flat copies.")
    storage = store.open_storage()
    if not find_dbtypes(database_name, sizes := storage.list_sizes(check_database_name(database_name))):
        raise DepotError(
            f"{storage.get_location(database_name)}/ contains no database named {database_name}."
        )
    return sizes


def adopt_from_container(context: JobContext, database: Database) -> JobResult:
    listed_copy = flat_copy.list_flat_copy(context, database)
    if database.live:
        listed_copy.mark_as_managed(compute_hashes=False)
        publishing.finish_switch(context, database, is_manual=False)
        sync_hint = f"Run `blastdepot sync {database}` to replace its content with version {database.live}."
        return JobResult(
            "adopted",
            f"The flat copy is now managed. {sync_hint if flat_copy.is_outdated(database) else ''}".strip(),
        )
    update = Update(context, database, is_manual=False)
    with update.record_failures():
        file_names = _get_database_file_names(database, listed_copy.files)
        if skipped_names := sorted(
            database.storage.list_sizes(database.name).keys() - {*file_names, *TAXONOMY_FILES}
        ):
            context.log(
                f"Skipped files that are not part of {database}: {', '.join(skipped_names)}.", is_warning=True
            )
        context.phase = "reading the flat copy"
        listed_copy.mark_as_managed(compute_hashes=True)
        blobs = flat_copy.list_flat_copy(context, database).files
        version = update.get_planned_version() or _create_version(
            context, database, {name: blobs[name] for name in file_names}
        )
        if version.state == Version.State.STAGING:
            context.phase = "importing the flat copy"
            storage = flat_copy.get_azure_storage(database)
            storage.start_copies(
                {name: blobs[name] for name in file_names},
                version.directory,
                storage.list_blobs(version.directory),
            )
            _import_taxonomy(context, database, blobs)
            finalization.finalize_version(context, version)
        return JobResult("adopted", update.publish_version(version).message)


def _get_database_file_names(database: Database, blobs: BlobsByName) -> list[str]:
    """Return the names of the database's files, excluding volumes left over from an earlier, larger build."""
    database_name = database.name
    sizes = {name: blob.size for name, blob in blobs.items() if blob.is_complete}
    volumes = inspect_volumes(database_name, sizes, database.storage.create_reader(database_name))
    stems = {database_name, *(volume.name for volume in volumes.volumes)}
    return [
        name
        for name in sizes
        if get_stem(name) in stems or name == get_metadata_name(database_name, volumes.dbtype)
    ]


def _create_version(context: JobContext, database: Database, blobs: BlobsByName) -> Version:
    with context.fenced_transaction():
        version = database.versions.create(
            release=Version.ADOPTED,
            unverified=True,
            origin=database.storage.get_location(database.name),
            fingerprint=hash_lines(f"{name} {blob.content_id}" for name, blob in blobs.items()),
        )
        StagedFile.objects.bulk_create(
            StagedFile(
                version=version,
                name=name,
                role=StagedFile.Role.METADATA if name.endswith(".json") else StagedFile.Role.DATA,
                size=blob.size,
                bytes_done=blob.size,
                sha256=blob.metadata.get("sha256", ""),
                verified_by="adopted",
                status=StagedFile.Status.DONE,
            )
            for name, blob in blobs.items()
        )
    context.save_checkpoint(version=version.pk)
    return version


def _import_taxonomy(context: JobContext, database: Database, blobs: BlobsByName) -> None:
    """Save the flat copy's taxonomy as a set, so that a store without a source does not lose it."""
    storage, error_messages, taxonomy_files = database.storage, list[str](), {}
    with acquire_slot(context, f"taxonomy:{database.store_id}"):
        repository = TaxonomyRepository(context, database.store, storage, verify_content=False)
        for name in blobs.keys() & set(TAXONOMY_FILES):
            blob = blobs[name]
            flat_copy.get_azure_storage(database).copy_synchronously(
                {name: blob}, repository.incoming_directory, {}
            )
            taxonomy_files[name] = TaxonomyFile(
                repository.incoming_directory, blob.size, blob.content_id, "adopted"
            )
        repository.save_set(repository.validate_incoming(taxonomy_files, error_messages), None)
    for error_message in error_messages:
        context.log(error_message, is_warning=True)
