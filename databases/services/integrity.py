"""Records corruption. It is a property of a stored file, so every version with that file is marked."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from databases.models import Database, StagedFile, Version
from databases.services import manifest
from databases.storage.base import MissingFileError, Storage, StoreError
from databases.storage.paths import VERSIONS_DIRECTORY
from jobs.context import JobContext

CHECKSUM_MISMATCH = "does not match its SHA-256"
DIFFERS_FROM_UPSTREAM = "differs from upstream's file"
MISSING = "is missing"
MAX_LISTED_FILES = 20
Status = StagedFile.Status


def find_size_mismatches(version: Version) -> dict[str, str]:
    """Return the cause for each file that is missing or has the wrong size, from one directory listing."""
    database = version.database
    sizes = database.storage.list_sizes(version.directory)
    if (
        not sizes
        and version.state in Version.COMPLETE_STATES
        and not database.storage.list_directories(VERSIONS_DIRECTORY)
    ):
        raise StoreError(
            f"{database.store.location} contains no versions. Check that it is mounted. "
            f"If its files are permanently lost, run `blastdepot remove {database}` and add it again."
        )
    expected_files = version.files.stored().filter(status__in=(Status.DONE, Status.CORRUPT))
    return {
        name: f"has {sizes[name]:,} bytes, not {size:,}" if name in sizes else MISSING
        for name, size in expected_files.values_list("name", "size")
        if sizes.get(name) != size
    }


def check_content(storage: Storage, path: str, sha256: str, on_read: Callable[[int], None]) -> str:
    """Return how the file is corrupt, or an empty string. I/O errors propagate, as they are inconclusive."""
    if not sha256:  # After a server-side copy, Azure can only report whether the blob was overwritten.
        return "" if storage.is_intact(path, "", on_read) else "was overwritten"
    try:
        return "" if storage.compute_sha256(path, on_read) == sha256 else CHECKSUM_MISMATCH
    except MissingFileError:
        return MISSING


def record_corruption(
    context: JobContext, version: Version, causes: Mapping[str, str], replace: bool = False
) -> None:
    """Mark the files in `causes`, which maps file names to the cause of their corruption.

    If `replace` is true, all other files are known to be intact, and their marks are cleared.
    """
    if not causes and not (replace and version.corruption):
        return
    # Other versions are marked in the same transaction, or a crash could make one of them the fallback.
    causes_by_version = {version: causes, **_find_corrupt_copies(context, version, causes)}
    for staged_version in [other for other in causes_by_version if other.state in Version.INCOMPLETE_STATES]:
        # Staging downloads the deleted files again.
        staged_version.database.storage.delete_files(
            staged_version.directory, causes_by_version.pop(staged_version)
        )
    with context.fenced_transaction():
        if replace:
            # A file that was corrupt at its adoption matches its recorded SHA-256, so it stays marked.
            intact_files = version.files.filter(status=Status.CORRUPT).exclude(error=DIFFERS_FROM_UPSTREAM)
            intact_files.update(status=Status.DONE, error="")
        for affected_version, file_causes in causes_by_version.items():
            mark_files(affected_version, file_causes)
    for affected_version in causes_by_version:
        manifest.try_sync_to_storage(context, affected_version)


def propagate_legacy_records(context: JobContext, database: Database) -> None:
    """Propagate corruption recorded by 0.1.0, which marked only one version and set no `corrupt_since`."""
    for version in database.versions.filter(state__in=Version.COMPLETE_STATES, corrupt_since=None).exclude(
        corruption=""
    ):
        record_corruption(context, version, _get_causes(version))
        version.update_fields(corrupt_since=version.verified_at or version.changed_at)


def record_inconsistency(context: JobContext, version: Version, description: str) -> None:
    """Mark `version` as corrupt because its files, though individually intact, are not one database."""
    _set_corruption(version, description)
    manifest.try_sync_to_storage(context, version)


@transaction.atomic
def mark_files(version: Version, causes: Mapping[str, str]) -> None:
    if Version.objects.filter(pk=version.pk, state__in=Version.COMPLETE_STATES).exists():
        for name, cause in causes.items():
            rows = version.files.stored().filter(name=name).exclude(error=DIFFERS_FROM_UPSTREAM)
            rows.update(status=Status.CORRUPT, error=cause)
        update_summary(version)


def update_summary(version: Version) -> None:
    causes = _get_causes(version)
    sentences = [f"{name} {cause}." for name, cause in causes.items()][:MAX_LISTED_FILES]
    if len(causes) > MAX_LISTED_FILES:
        sentences.append(f"Further corrupt files: {len(causes) - MAX_LISTED_FILES}.")
    _set_corruption(version, " ".join(sentences))


def _get_causes(version: Version) -> dict[str, str]:
    return dict(version.files.filter(status=Status.CORRUPT).order_by("name").values_list("name", "error"))


def _set_corruption(version: Version, description: str) -> None:
    # `allow_corrupt` applies only to the corruption that was recorded when it was set.
    if description != version.corruption:
        corrupt_since = (version.corrupt_since or timezone.now()) if description else None
        version.update_fields(
            corruption=description, corrupt_since=corrupt_since, allow_corrupt=False, needs_storage_sync=True
        )


def _find_corrupt_copies(
    context: JobContext, version: Version, causes: Mapping[str, str]
) -> dict[Version, dict[str, str]]:
    """Return the causes by version and file name for other versions that have the same corruption.

    A hard link shares the corruption. A copy may have inherited it, so its content is checked.
    """
    database, storage = version.database, version.database.storage
    store_versions = Version.objects.filter(
        database__store=database.store_id, state__in=(*Version.COMPLETE_STATES, *Version.INCOMPLETE_STATES)
    )
    candidates = StagedFile.objects.filter(
        Q(version__database=database) | Q(role=StagedFile.Role.TAXONOMY),
        version__in=store_versions.exclude(pk=version.pk),
        status=Status.DONE,
    ).select_related("version__database__store")
    corrupt_copies: dict[Version, dict[str, str]] = defaultdict(dict)
    for name, cause in causes.items():
        if cause == MISSING or not (original := version.files.stored().filter(name=name).first()):
            continue
        for copy in candidates.filter(name=name, sha256=original.sha256, size=original.size):
            path = f"{copy.version.directory}/{name}"
            if cause == DIFFERS_FROM_UPSTREAM or storage.is_same_file(f"{version.directory}/{name}", path):
                corrupt_copies[copy.version][name] = cause
            elif copy_cause := check_content(
                storage, path, copy.sha256, lambda _: context.raise_if_interrupted()
            ):
                corrupt_copies[copy.version][name] = copy_cause
    return corrupt_copies
