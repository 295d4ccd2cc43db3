"""Reads a stored version as a BLAST database."""

from databases.blastdb import tools
from databases.blastdb.consistency import Counts
from databases.blastdb.identifiers import check_identifiers
from databases.blastdb.volumes import VolumeSet, inspect_volumes
from databases.models import Version


def read_volumes(version: Version) -> VolumeSet:
    return _inspect_version(version, version.database.storage.list_sizes(version.directory))


def check_consistency(version: Version) -> VolumeSet:
    """Return the volumes like `read_volumes`, and check their sequence ids against the lookup files."""
    storage = version.database.storage
    sizes = storage.list_sizes(version.directory)
    volumes = _inspect_version(version, sizes)
    check_identifiers(version.database.name, volumes, sizes, storage.create_reader(version.directory))
    return volumes


def _inspect_version(version: Version, sizes: dict[str, int]) -> VolumeSet:
    read_range = version.database.storage.create_reader(version.directory)
    return inspect_volumes(
        version.database.name, sizes, read_range, Counts(version.sequence_count, version.letter_count)
    )


def check_blast_can_open(version: Version, volumes: VolumeSet) -> None:
    local_directory = version.database.storage.get_local_path(version.directory)
    if local_directory and tools.is_blast_installed():
        tools.fetch_boundary_sequences(local_directory, version.database.name, volumes)
