"""Writes a version's manifest, which suffices to read, verify and register it without the SQL database."""

import json
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from databases.models import Database, StagedFile, Version
from databases.sources.urls import is_url, redact_url
from databases.storage.base import StoreError
from databases.storage.paths import get_corruption_marker_path, get_manifest_path
from databases.storage.stored_version import MANIFEST_FORMAT, StoredVersion
from jobs.context import JobContext

# Each table maps the manifest's keys, which are released, to the model's fields.
VERSION_FIELDS = {
    "origin": "origin",
    "release": "release",
    "upstream_date": "upstream_date",
    "fingerprint": "fingerprint",
    "input_stamp": "input_change_token",
    "dbtype": "dbtype",
    "title": "title",
    "sequences": "sequence_count",
    "letters": "letter_count",
    "volumes": "volume_count",
    "size": "size",
    "file_count": "file_count",
    "taxonomy_state": "taxonomy_state",
    "shard_counts": "shard_counts",
    "pinned": "pinned",
    "rejected": "rejected",
    "created_at": "created_at",
    "ready_at": "ready_at",
    "live_at": "live_at",
    "retired_at": "retired_at",
}
# Absent from the manifests of version 0.1.0.
OPTIONAL_VERSION_FIELDS = {
    "damage": "corruption",
    "corrupt_since": "corrupt_since",
    "allow_corrupt": "allow_corrupt",
    "hold_reason": "hold_reason",
    "unverified": "unverified",
}
FILE_FIELDS = {
    "name": "name",
    "role": "role",
    "archive": "archive",
    "size": "size",
    "sha256": "sha256",
    "checksum": "checksum",
    "verified_by": "verified_by",
}
PERIOD_FIELDS = {"start": "start", "end": "end"}
SOURCE_FIELDS = {"name": "name", "kind": "kind", "url": "url", "connections": "max_connections"}
TRACKING_FIELDS = {
    "nightly": "nightly",
    "in_use_policy": "in_use_policy",
    "keep": "keep_count",
    "fasta_dbtype": "fasta_dbtype",
    "fasta_title": "fasta_title",
    "parse_seqids": "parse_seqids",
    "max_file_size": "max_file_size",
}


def render_manifest(version: Version) -> bytes:
    file_values = version.files.order_by("name", "archive").values_list(*FILE_FIELDS.values())
    file_entries = [dict(zip(FILE_FIELDS, values, strict=True)) for values in file_values]
    corrupt_files = version.files.filter(status=StagedFile.Status.CORRUPT).order_by("name")
    document = {
        "format": MANIFEST_FORMAT,
        "database": version.database.name,
        "version": version.label,
        **_serialize_row(version, VERSION_FIELDS | OPTIONAL_VERSION_FIELDS),
        "damaged_files": dict(corrupt_files.values_list("name", "error")),
        "taxonomy": version.taxonomy.name if version.taxonomy else "",
        "live_periods": [_serialize_row(period, PERIOD_FIELDS) for period in version.periods.all()],
        "tracking": _serialize_tracking(version.database),
        "archives": [entry for entry in file_entries if entry["role"] == StagedFile.Role.ARCHIVE],
        "files": [entry for entry in file_entries if entry["role"] != StagedFile.Role.ARCHIVE],
    }
    return json.dumps(document, cls=DjangoJSONEncoder, indent=1).encode() + b"\n"


def describe_version(version: Version) -> StoredVersion:
    """Return `version` as SQL describes it. The stored manifest can be older."""
    database = version.database
    return StoredVersion(database.storage, database.name, version.label, json.loads(render_manifest(version)))


def _serialize_row(row: object, fields: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(row, field) for key, field in fields.items()}


def _serialize_tracking(database: Database) -> dict[str, Any]:
    source = database.source
    return {
        "source": source and _serialize_row(source, SOURCE_FIELDS),
        "fasta": redact_location(database.fasta),
        "taxid_map": redact_location(database.taxid_map),
        **_serialize_row(database, TRACKING_FIELDS),
    }


def redact_location(location: str) -> str:
    """Redact `location` if it is a URL: its query may hold a signature, and manifests are world-readable."""
    return redact_url(location) if is_url(location) else location


def sync_to_storage(version: Version) -> None:
    """Update the corruption marker, taxonomy and manifest of `version` in its store to match SQL."""
    name, storage, taxonomy = version.database.name, version.database.storage, version.taxonomy
    marker_path = get_corruption_marker_path(name, version.label)
    if version.is_blocked:  # First, because it needs no space.
        storage.set_marker(marker_path, True)
    if taxonomy:
        storage.set_taxonomy(version.directory, taxonomy.name, taxonomy.files)
    if not version.is_blocked:
        storage.set_marker(marker_path, False)
    storage.prepare_version(name, version.label, version.dbtype)
    storage.write_file(get_manifest_path(name, version.label), render_manifest(version))
    version.update_fields(needs_storage_sync=False)


def try_sync_to_storage(context: JobContext, version: Version) -> None:
    try:
        sync_to_storage(version)
    except StoreError as error:  # A full disk must not stop the prune that would free it.
        context.log(f"{error} The next job retries.", is_warning=True)
