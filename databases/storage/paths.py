"""The layout of a store of any kind. Paths are relative to its root, and use forward slashes."""

from databases.names import MANIFEST_FILE_NAME, SHARDS_DIRECTORY
from databases.storage.base import StoreError

VERSIONS_DIRECTORY = ".versions"
TAXONOMY_DIRECTORY = ".taxonomy"
HISTORY_DIRECTORY = ".history"
# Present in a version's directory while the version must not be searched.
CORRUPTION_MARKER = ".corrupt"


def get_version_directory(db: str, label: str) -> str:
    return f"{VERSIONS_DIRECTORY}/{db}/{label}"


def get_manifest_path(db: str, label: str) -> str:
    return f"{get_version_directory(db, label)}/{MANIFEST_FILE_NAME}"


def get_corruption_marker_path(db: str, label: str) -> str:
    return f"{get_version_directory(db, label)}/{CORRUPTION_MARKER}"


def get_shard_directory(db: str, label: str, shard_count: int) -> str:
    return f"{get_version_directory(db, label)}/{SHARDS_DIRECTORY}/{shard_count}"


def get_taxonomy_directory(taxonomy_name: str) -> str:
    return f"{TAXONOMY_DIRECTORY}/{taxonomy_name}"


def get_history_path(db: str, label: str) -> str:
    """Return the path at which a version's manifest is archived when its files are pruned."""
    return f"{HISTORY_DIRECTORY}/{db}/{label}.json"


def validate_path(path: str) -> str:
    """Return `path`, or raise StoreError if it is not a normalized relative path. The root is ""."""
    if path and ({"", ".", ".."} & set(path.split("/")) or "\\" in path or not path.isprintable()):
        raise StoreError(f"{path[:200]!r} is not a valid relative path in a store.")
    return path


def join_path(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name
