"""Validates a staged directory, and turns it into a version that can be published."""

from django.db.models import Count
from django.utils import timezone

from databases.blastdb.exceptions import build_corruption_error, build_mixed_error
from databases.blastdb.metadata import get_metadata_name, render_metadata
from databases.models import StagedFile, Version
from databases.services import approval, inspection, integrity, manifest, pruning
from databases.services.taxonomy import attachment
from databases.storage.filesystem.disk import PARTIAL_DIRECTORY, remove_tree
from jobs.context import JobContext


def finalize_version(
    context: JobContext, version: Version, bypass_cache: bool = False, is_size_checked: bool = True
) -> None:
    context.phase = "verifying"
    database = version.database
    _check_duplicate_members(version)
    version.files.filter(role=StagedFile.Role.TAXONOMY).delete()
    for name, cause in integrity.find_size_mismatches(version).items():
        raise build_corruption_error(name, cause)
    sizes = _delete_unexpected_files(version)
    volumes = inspection.check_consistency(version)
    inspection.check_blast_can_open(version, volumes)
    if (name := get_metadata_name(database.name, volumes.dbtype)) not in sizes:
        add_metadata(version, name, render_metadata(database.name, volumes, sizes, timezone.localtime()))
    sizes = dict(version.files.stored().values_list("name", "size"))  # type: ignore[arg-type]
    version.update_fields(
        dbtype=volumes.dbtype,
        title=version.title or volumes.title,
        sequence_count=volumes.sequence_count,
        letter_count=volumes.letter_count,
        volume_count=len(volumes.volumes),
        size=sum(sizes.values()),
        file_count=len(sizes),
        reserved_bytes=0,
        verified_at=timezone.now(),
    )
    if hold_reason := approval.find_hold_reason(version, is_size_checked):
        version.update_fields(hold_reason=hold_reason)
    attachment.refresh_taxonomy(context, version, bypass_cache=bypass_cache, verify_content=True)
    manifest.sync_to_storage(version)
    with context.fenced_transaction():
        version.transition_to(Version.State.WAITING, ready_at=timezone.now())
    for superseded in database.versions.filter(state=Version.State.WAITING, pinned=False).exclude(
        pk=version.pk
    ):
        pruning.discard_version(context, superseded)


def _check_duplicate_members(version: Version) -> None:
    members = version.files.exclude(archive="")
    conflicts = (
        members.values("name").annotate(hash_count=Count("sha256", distinct=True)).filter(hash_count__gt=1)
    )
    for name in conflicts.values_list("name", flat=True)[:1]:
        archives_by_hash = {row.sha256: row.archive for row in members.filter(name=name)}
        raise build_mixed_error(
            version.database.name,
            f"{name} differs between {' and '.join(sorted(archives_by_hash.values())[:2])}",
        )


def _delete_unexpected_files(version: Version) -> dict[str, int]:
    """Delete the files that are not part of `version`, and return the sizes of the remainder by name.

    An earlier plan may have left volumes that this plan lacks. Nothing else writes to this directory.
    """
    storage = version.database.storage
    storage.set_taxonomy(version.directory, "", [])
    if local_directory := storage.get_local_path(version.directory):
        remove_tree(local_directory / PARTIAL_DIRECTORY)
    sizes = storage.list_sizes(version.directory)
    expected_names = set(version.files.stored().values_list("name", flat=True))
    storage.delete_files(version.directory, sizes.keys() - expected_names)
    return {name: size for name, size in sizes.items() if name in expected_names}


def add_metadata(version: Version, name: str, content: bytes) -> None:
    sha256 = version.database.storage.write_file(f"{version.directory}/{name}", content)
    version.files.create(
        name=name,
        role=StagedFile.Role.METADATA,
        size=len(content),
        bytes_done=len(content),
        sha256=sha256,
        status=StagedFile.Status.DONE,
    )
