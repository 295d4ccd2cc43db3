"""Finds the databases in a directory tree, and the files there that depend on one of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from core.exceptions import DepotError
from databases.blastdb.alias import MAX_ALIAS_BYTES, parse_alias
from databases.blastdb.discovery import find_databases
from databases.blastdb.exceptions import CorruptDatabaseError
from databases.blastdb.names import get_volume_number
from databases.blastdb.taxonomy import TAXONOMY_FILES

MAX_ENTRIES = 1_000_000


@dataclass(frozen=True)
class FoundDatabase:
    name: str
    directory: Path
    file_names: list[str]


@dataclass
class TreeScan:
    databases: dict[str, FoundDatabase] = field(default_factory=dict)
    # Paths by the reason for which they are skipped.
    skipped: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


def scan_tree(root: Path) -> TreeScan:
    """Find the databases under `root`. Of several with one name, only one directly in `root` is used."""
    scan, candidates = TreeScan(), defaultdict(list)
    errors: list[OSError] = []
    find_databases(root)  # Raises DepotError if `root` is unreadable.
    for directory, subdirectory_names, file_names in _walk_tree(root, errors):
        if hidden_names := [name for name in subdirectory_names if name.startswith(".")]:
            scan.skipped["hidden directory"] += (directory / name for name in hidden_names)
            subdirectory_names[:] = set(subdirectory_names) - set(hidden_names)
        try:
            files_by_database = find_databases(directory)
        except DepotError:
            scan.skipped["cannot be read"].append(directory)
            continue
        for name, names in files_by_database.items():
            candidates[name].append(FoundDatabase(name, directory, names))
        for name in set(file_names).difference(
            *files_by_database.values(), TAXONOMY_FILES if files_by_database else ()
        ):
            reason = "link to a directory" if (directory / name).is_dir() else "not part of a database"
            scan.skipped[reason].append(directory / name)
    scan.skipped["cannot be read"] += (Path(error.filename) for error in errors)
    for name, same_name_databases in sorted(candidates.items()):
        if len(same_name_databases) == 1 or same_name_databases[0].directory == root:
            scan.databases[name] = same_name_databases.pop(0)
        scan.skipped["another database has the same name"] += (
            database.directory / name for database in same_name_databases
        )
    return scan


def find_dependents(root: Path, database: FoundDatabase) -> list[Path]:
    """Return the aliases and symbolic links under `root` that deleting `database` would break."""
    errors: list[OSError] = []
    directory = database.directory.resolve()
    database_paths = {directory / name for name in database.file_names}
    dependents = []
    for parent, _, file_names in _walk_tree(root, errors):
        real_parent = parent.resolve()
        for path in (real_parent / name for name in file_names):
            if path not in database_paths and _depends_on_database(
                path, database.name, directory, database_paths
            ):
                dependents.append(parent / path.name)
    if errors:
        unreadable_path = errors[0].filename
        raise DepotError(f"Cannot read {unreadable_path}, which may contain an alias. Adopt without --move.")
    return sorted(dependents)


def _depends_on_database(path: Path, db: str, directory: Path, database_paths: Collection[Path]) -> bool:
    if path.is_symlink() and path.resolve() in database_paths:
        return True
    if path.suffix not in (".nal", ".pal") or not path.is_file():
        return False
    with suppress(CorruptDatabaseError), path.open("rb") as file:
        for entry in parse_alias(path.name, file.read(MAX_ALIAS_BYTES + 1)).dblist:
            target = path.parent / entry
            # BLAST searches BLASTDB for an entry that does not exist relative to the alias.
            is_present = any(Path(f"{target}{path.suffix[:2]}{suffix}").exists() for suffix in ("in", "al"))
            is_elsewhere = is_present and target.parent.resolve() != directory
            if get_volume_number(db, target.name) is not None and not is_elsewhere:
                return True
    return False


def _walk_tree(root: Path, errors: list[OSError]) -> Iterator[tuple[Path, list[str], list[str]]]:
    entry_count = 0
    for directory, subdirectory_names, file_names in root.walk(on_error=errors.append):
        entry_count += len(subdirectory_names) + len(file_names)
        if entry_count > MAX_ENTRIES:
            raise DepotError(f"{root} has more than {MAX_ENTRIES:,} entries. Specify a subdirectory.")
        yield directory, subdirectory_names, file_names
