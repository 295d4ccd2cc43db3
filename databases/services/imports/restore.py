"""Restore SQL rows from a store's manifests, after the SQL database was lost or restored from a backup."""

import json
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.utils import timezone

from core.exceptions import DepotError
from core.formatting import format_count, sanitize_for_sql
from core.names import check_name
from core.validators import validate_model
from databases.blastdb.exceptions import CorruptDatabaseError, MixedBuildError
from databases.models import Database, LivePeriod, Source, StagedFile, Store, TaxonomySet, Version
from databases.names import is_valid_file_name
from databases.services import inspection, integrity, manifest, publishing
from databases.storage import paths
from databases.storage.base import MissingFileError, Storage
from databases.storage.stored_version import MANIFEST_FORMAT
from jobs.context import JobContext, JobResult

State = Version.State
MAX_MANIFEST_BYTES = 64 << 20


@dataclass(frozen=True)
class ManifestRecord:
    """A manifest as unsaved rows."""

    version: Version
    files: list[StagedFile]
    periods: list[LivePeriod]
    taxonomy_name: str
    tracking: dict[str, Any]
    corrupt_files: dict[str, str]


def list_stored_databases(storage: Storage) -> list[str]:
    return sorted(
        {
            *storage.list_directories(paths.VERSIONS_DIRECTORY),
            *storage.list_directories(paths.HISTORY_DIRECTORY),
        }
    )


@transaction.atomic
def prepare_registration(store: Store, database_name: str) -> Database:
    """Create or restore the row that a `register` job needs.

    A new row is excluded from the nightly run until that job has finished.
    """
    existing_database = Database.objects.select_for_update().filter(name=database_name).first()
    database = existing_database or Database(name=database_name, store=store, nightly=False)
    if database.store != store and database.has_stored_versions:
        raise DepotError(f"{database_name} already has versions in the store {database.store}.")
    database.store, database.removed_at = store, None
    validate_model(database)
    database.save(update_fields=["store", "removed_at"] if existing_database else None)
    return database


def register_versions(context: JobContext, database: Database) -> JobResult:
    error_messages: list[str] = []
    records, labels_without_manifest = _read_manifests(database, error_messages)
    records.sort(key=lambda record: record.version.created_at)
    set_names = {record.taxonomy_name for record in records if record.taxonomy_name}
    stored_set_names = {
        name for name in set_names if database.storage.list_sizes(paths.get_taxonomy_directory(name))
    }
    with context.fenced_transaction():
        database.lock_row()
        if records and not database.versions.exists():
            _restore_tracking(database, records[-1].tracking)
        database.versions.filter(state=State.LIVE).update(state=State.RETIRED, retired_at=timezone.now())
        versions = [
            _save_version(database, record, record.taxonomy_name in stored_set_names) for record in records
        ]
        for label in labels_without_manifest:
            database.versions.get_or_create(label=label, defaults={"state": State.FAILED})
        live_version = next((version for version in versions if version.state == State.LIVE), None)
        is_empty = not error_messages and not database.has_stored_versions
        database.update_fields(
            live=live_version,
            withdrawn=_find_withdrawn_version(versions, live_version),
            pointer_pending=False,
            removed_at=timezone.now() if is_empty else None,
        )
    complete_versions = [version for version in versions if version.state in Version.COMPLETE_STATES]
    for version in complete_versions:
        previous_corruption = version.corruption
        _check_version(context, version)
        if version.corruption != previous_corruption:
            error_messages.append(f"Version {version} is corrupt: {version.corruption}")
    if error_messages:
        raise DepotError(" ".join(error_messages))
    publishing.reconcile_pointer(context, database)
    publishing.finish_switch(context, database, is_manual=False)
    live_text = f"{live_version} is live" if live_version else "none is live"
    return JobResult(
        "registered", f"{format_count(len(complete_versions), 'version')} with files, and {live_text}."
    )


def _find_withdrawn_version(versions: list[Version], live_version: Version | None) -> Version | None:
    """Return the newest corrupt version that was live, is newer than `live_version`, and was not rejected."""
    newer_versions = versions[versions.index(live_version) + 1 :] if live_version else versions
    corrupt_versions = [
        version
        for version in newer_versions
        if version.state == State.RETIRED and version.corruption and not version.rejected
    ]
    return corrupt_versions[-1] if corrupt_versions else None


def _read_manifests(database: Database, error_messages: list[str]) -> tuple[list[ManifestRecord], list[str]]:
    """Return the manifest records, and the labels of the version directories that have no manifest."""
    database_name, storage = database.name, database.storage
    live_label = storage.get_live_label(database_name)
    pruned_labels = [
        file_name.removesuffix(".json")
        for file_name in storage.list_sizes(f"{paths.HISTORY_DIRECTORY}/{database_name}")
    ]
    records, labels_without_manifest = [], []
    for label in {*pruned_labels, *storage.list_directories(f"{paths.VERSIONS_DIRECTORY}/{database_name}")}:
        is_pruned = label in pruned_labels and label != live_label
        path = (
            paths.get_history_path(database_name, label)
            if is_pruned
            else paths.get_manifest_path(database_name, label)
        )
        try:
            record = _parse_manifest(
                storage.read_file(path, 0, MAX_MANIFEST_BYTES), database_name, check_name(label)
            )
        except MissingFileError:
            if label == live_label:
                error_messages.append(
                    f"{storage.get_location(path)} is missing. "
                    "Run `blastdepot adopt DIR` on a local copy of that version's files to import them."
                )
            else:
                labels_without_manifest.append(label)
        except (ValueError, LookupError, TypeError, ValidationError, RecursionError, DepotError) as error:
            error_messages.append(f"{storage.get_location(path)} cannot be read: {str(error)[:300]}.")
        else:
            stored_state = State.RETIRED if record.version.live_at else State.WAITING
            record.version.state = (
                State.PRUNED if is_pruned else State.LIVE if label == live_label else stored_state
            )
            records.append(record)
    return records, labels_without_manifest


def _parse_manifest(body: bytes, database_name: str, label: str) -> ManifestRecord:
    document = json.loads(body)
    if document["format"] != MANIFEST_FORMAT:
        raise ValueError(f"it has format {document['format']}, which a newer BLAST Depot wrote")
    if (document["database"], document["version"]) != (database_name, label):
        raise ValueError(
            f"it describes {document['database']!r} version {document['version']!r}, "
            f"but {database_name!r} version {label!r} was expected"
        )
    optional_fields = {
        key: field for key, field in manifest.OPTIONAL_VERSION_FIELDS.items() if key in document
    }
    version = Version(label=label, unverified=document["release"] == Version.ADOPTED)
    _set_validated_fields(version, document, manifest.VERSION_FIELDS | optional_fields)
    files = [
        _set_validated_fields(StagedFile(status=StagedFile.Status.DONE), entry, manifest.FILE_FIELDS)
        for entry in (*document["files"], *document["archives"])
    ]
    if not all(is_valid_file_name(file.name) for file in files):
        raise ValueError("it lists a file outside its directory")
    periods = [
        _set_validated_fields(LivePeriod(), period, manifest.PERIOD_FIELDS)
        for period in document["live_periods"]
    ]
    return ManifestRecord(
        version,
        files,
        periods,
        document["taxonomy"] and check_name(document["taxonomy"]),
        dict(document["tracking"]),
        {
            str(name): sanitize_for_sql(str(cause))
            for name, cause in dict(document.get("damaged_files", {})).items()
        },
    )


def _set_validated_fields(row: Any, values: dict[str, Any], field_names: dict[str, str]) -> Any:
    for key, field_name in field_names.items():
        field: models.Field[Any, Any] = row._meta.get_field(field_name)
        setattr(row, field_name, field.clean(values[key], row))
    return row


def _restore_tracking(database: Database, tracking: dict[str, Any]) -> None:
    field_names = {"fasta": "fasta", "taxid_map": "taxid_map"} | manifest.TRACKING_FIELDS
    for key, field_name in field_names.items():
        setattr(database, field_name, tracking.get(key, getattr(database, field_name)))
    if source_fields := tracking.get("source"):
        database.source = _get_or_create_source(**source_fields)
    validate_model(database)
    database.save(update_fields=[*field_names.values(), "source"])


def _get_or_create_source(name: str, kind: str, url: str, connections: int) -> Source:
    """Get or create a source by `kind` and `url`, because a built-in name may now refer to a mirror."""
    if existing_source := Source.objects.filter(kind=kind, url=url).first():
        return existing_source
    while Source.objects.filter(name=name).exists():
        name += "-2"
    source = Source(name=name, kind=kind, url=url, max_connections=connections)
    validate_model(source)
    source.save()
    return source


def _save_version(database: Database, record: ManifestRecord, has_taxonomy: bool) -> Version:
    version = record.version
    version.database = database
    version.taxonomy = _get_or_create_taxonomy_set(database, record) if has_taxonomy else None
    existing_version = database.versions.filter(label=version.label).first()
    causes = (
        dict(existing_version.files.filter(status=StagedFile.Status.CORRUPT).values_list("name", "error"))
        if existing_version
        else {}
    )
    if existing_version:
        version.pk, version.build_log, version.verified_at = (
            existing_version.pk,
            existing_version.build_log,
            existing_version.verified_at,
        )
        existing_version.files.all().delete()
        existing_version.periods.all().delete()
    # A crash can leave the manifest one step behind the pointer.
    if version.state == State.LIVE and all(period.end for period in record.periods):
        version.live_at, version.retired_at, version.needs_storage_sync = timezone.now(), None, True
        record.periods.append(LivePeriod())
    version.save()
    for file in record.files:
        file.version, file.bytes_done = version, file.size or 0
    for period in record.periods:
        period.version = version
        period.end = period.end or (None if version.state == State.LIVE else timezone.now())
    StagedFile.objects.bulk_create(record.files)
    LivePeriod.objects.bulk_create(record.periods)
    if causes := record.corrupt_files | causes:
        integrity.mark_files(version, causes)
    return version


def _get_or_create_taxonomy_set(database: Database, record: ManifestRecord) -> TaxonomySet:
    files: dict[str, dict[str, Any]] = {
        file.name: {
            "size": file.size,
            "sha256": file.sha256,
            "verified_by": file.verified_by,
            "change_tokens": [],
        }
        for file in record.files
        if file.role == StagedFile.Role.TAXONOMY
    }
    defaults = {"files": files, "source": database.source, "confirmed_at": record.version.created_at}
    return database.store.taxonomy_sets.get_or_create(name=record.taxonomy_name, defaults=defaults)[0]


def _check_version(context: JobContext, version: Version) -> None:
    """Check file sizes and index headers. `verify` and the scheduled verification check the content."""
    integrity.record_corruption(context, version, integrity.find_size_mismatches(version))
    if not version.corruption:
        try:
            inspection.check_consistency(version)
        except (CorruptDatabaseError, MixedBuildError) as error:
            integrity.record_inconsistency(context, version, str(error))
