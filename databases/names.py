"""Validation of the names that become path components in a store."""

import re

from core.exceptions import DepotError
from core.names import SAFE_NAME_PATTERN, check_name

MANIFEST_FILE_NAME = "blastdepot-manifest.json"
SHARDS_DIRECTORY = "shards"
# The link of a database with such a name would replace one of these files in the store's root.
_RESERVED_NAME_PATTERN = re.compile(r"taxdb|taxdb\.bt[di]|taxonomy4blast\.sqlite3|.*\.[np]al", re.IGNORECASE)


def is_valid_file_name(name: str) -> bool:
    return (
        len(name) <= 200
        and bool(SAFE_NAME_PATTERN.fullmatch(name))
        and name not in (MANIFEST_FILE_NAME, SHARDS_DIRECTORY)
    )


def check_database_name(name: str) -> str:
    if _RESERVED_NAME_PATTERN.fullmatch(check_name(name)):
        raise DepotError(
            f"{name} is not a valid database name: BLAST reserves it for alias and taxonomy files. "
            "Taxonomy files are added to every database automatically."
        )
    return name
