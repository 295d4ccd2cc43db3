"""Check that an adopted database came from a source, so that a sync cannot replace a site's own data."""

import json
from collections.abc import Collection

from databases.blastdb.index import RangeReader
from databases.blastdb.metadata import get_metadata_name
from databases.blastdb.volumes import VolumeSet
from databases.models import Source
from databases.services.lookup import get_catalog

MAX_METADATA_BYTES = 32 << 20


def find_binding_objection(
    source: Source,
    database_name: str,
    volumes: VolumeSet,
    file_names: Collection[str],
    read_range: RangeReader,
) -> str:
    """Return why `database_name` must not be updated from `source`, or an empty string."""
    has_metadata = _has_published_metadata(database_name, volumes, file_names, read_range)
    if source.snapshot_id is None:
        return "" if has_metadata else f"the catalog of {source} could not be read"
    entry = get_catalog(source).filter(name=database_name).first()
    if entry is None:
        return f"{source} has no database of that name"
    has_same_title = volumes.title == entry.title != database_name
    has_same_counts = (volumes.sequence_count, volumes.letter_count) == (
        entry.sequence_count,
        entry.letter_count,
    )
    if entry.dbtype in ("", volumes.dbtype) and (has_metadata or has_same_title or has_same_counts):
        return ""
    return (
        f"its title is {volumes.title[:100]!r}, "
        f"and that of {source}'s {database_name} is {entry.title[:100]!r}"
    )


def _has_published_metadata(
    database_name: str, volumes: VolumeSet, file_names: Collection[str], read_range: RangeReader
) -> bool:
    """Return whether NCBI's metadata file, which lists URLs, is present and matches `volumes`.

    Equal counts show that the file is not left over from a replaced download.
    """
    if (metadata_name := get_metadata_name(database_name, volumes.dbtype)) not in file_names:
        return False
    try:
        metadata = json.loads(read_range(metadata_name, 0, MAX_METADATA_BYTES))
        counts = metadata["number-of-sequences"], metadata["number-of-letters"]
        return "://" in metadata["files"][0] and counts == (volumes.sequence_count, volumes.letter_count)
    except ValueError, LookupError, TypeError, RecursionError:
        return False
