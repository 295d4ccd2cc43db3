"""Write and deletion order for a flat copy, so that BLAST opens one complete build or fails to open it."""

import re
from collections.abc import Iterable
from itertools import groupby

from databases.blastdb.discovery import BLAST_EXTENSION_PATTERN
from databases.blastdb.taxonomy import TAXDB_FILES, TAXDB_INDEX_FILE, TAXONOMY_FILES

DATA, TAXONOMY_INDEX, VOLUME_INDEX, ALIAS, SINGLE_VOLUME_INDEX, METADATA = range(6)


def is_database_file(db: str, name: str) -> bool:
    """Return whether BLAST or an ElasticBLAST warm-up would treat the file `name` as part of `db`."""
    pattern = rf"{re.escape(db)}((\.\d{{2,6}})?\.{BLAST_EXTENSION_PATTERN}|-(nucl|prot)-metadata\.json)"
    return bool(re.fullmatch(pattern, name))


def is_entry_file(db: str, name: str) -> bool:
    """Return whether a reader treats the file `name` as a sign that the other files are present."""
    return _get_write_rank(db, name) >= VOLUME_INDEX


def get_write_order(db: str, names: Iterable[str]) -> list[list[str]]:
    """Return `names` in groups. Each group must be completely written before the next starts."""
    ranked_names = sorted((_get_write_rank(db, name), name) for name in names)
    return [[name for _, name in group] for _, group in groupby(ranked_names, lambda pair: pair[0])]


def get_deletion_order(db: str, names: Iterable[str]) -> list[list[str]]:
    return get_write_order(db, names)[::-1]


def get_addable_taxonomy(existing_names: Iterable[str]) -> set[str]:
    """Return the taxonomy files that can be added to `existing_names` without mixing two taxdb pairs."""
    existing = set(existing_names)
    return set(TAXONOMY_FILES) - existing - (set(TAXDB_FILES) if existing & set(TAXDB_FILES) else set())


def _get_write_rank(db: str, name: str) -> int:
    if name.endswith("-metadata.json"):
        return METADATA
    if name.endswith((".nin", ".pin")):
        # A single-volume database opens without its alias, and therefore without the alias's filter.
        return SINGLE_VOLUME_INDEX if name[:-4] == db else VOLUME_INDEX
    if name.endswith((".nal", ".pal")):
        return ALIAS
    return TAXONOMY_INDEX if name == TAXDB_INDEX_FILE else DATA
