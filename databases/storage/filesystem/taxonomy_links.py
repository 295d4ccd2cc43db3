"""Links a taxonomy set into a directory, so that one rename switches all of its files.

taxdb.btd -> .taxa/.current/taxdb.btd      .taxa/.current -> <set>      .taxa/<set>/ has hard links
"""

import fcntl
import os
from collections.abc import Collection
from pathlib import Path

from core.suspension import defer_suspension
from databases.blastdb.taxonomy import TAXDB_FILES, TAXONOMY_FILES
from databases.storage.filesystem.disk import Disk, flush_directory, list_entries, read_link, remove_tree

TAXA_DIRECTORY = ".taxa"
CURRENT_LINK_NAME = ".current"


def link_taxonomy(disk: Disk, directory: Path, source: Path, names: Collection[str], is_shared: bool) -> None:
    """Link the files `names` of `source` into `directory`. If `is_shared`, keep unmanaged files."""
    taxa_directory = directory / TAXA_DIRECTORY
    if not names:
        _delete_files(
            directory, set(TAXONOMY_FILES) - (_find_unmanaged_names(directory) if is_shared else set())
        )
        remove_tree(taxa_directory)
        return
    disk.create_directory(taxa_directory)
    with defer_suspension(), (taxa_directory / ".lock").open("ab") as lock_file:
        disk.apply_permissions(taxa_directory / ".lock", disk.file_mode)
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        _populate_set_directory(disk, taxa_directory / source.name, source, names)
        unmanaged_names = _find_unmanaged_names(directory)
        # A managed taxdb file paired with an unmanaged one would give wrong taxon names.
        conflicting_names = unmanaged_names | (
            set(TAXDB_FILES) if unmanaged_names & set(TAXDB_FILES) else set()
        )
        link_names = set(names) - conflicting_names if is_shared else set(names)
        _delete_files(
            directory,
            ((set(TAXONOMY_FILES) - link_names) | conflicting_names)
            - (unmanaged_names if is_shared else set()),
        )
        _switch_current_set(disk, taxa_directory, source.name)
        for name in sorted(link_names):
            disk.create_symlink(directory / name, _get_link_target(name))
        flush_directory(directory)


def _get_link_target(name: str) -> str:
    return f"{TAXA_DIRECTORY}/{CURRENT_LINK_NAME}/{name}"


def _find_unmanaged_names(directory: Path) -> set[str]:
    existing_names = (name for name in TAXONOMY_FILES if os.path.lexists(directory / name))
    return {name for name in existing_names if read_link(directory / name) != _get_link_target(name)}


def _delete_files(directory: Path, names: Collection[str]) -> None:
    for name in names:
        (directory / name).unlink(missing_ok=True)


def _populate_set_directory(disk: Disk, directory: Path, source: Path, names: Collection[str]) -> None:
    for name in names:
        if _get_change_token(source / name) != (
            (directory / name).exists() and _get_change_token(directory / name)
        ):
            disk.link_or_copy(source / name, directory / name)
            flush_directory(directory)


def _get_change_token(path: Path) -> tuple[int, int]:
    """Return the size and modification time. Unlike the inode, they are also equal for a copy."""
    file_stat = path.stat()
    return file_stat.st_size, file_stat.st_mtime_ns


def _switch_current_set(disk: Disk, taxa_directory: Path, set_name: str) -> None:
    previous_set_name = read_link(taxa_directory / CURRENT_LINK_NAME)
    if previous_set_name == set_name:
        return
    disk.create_symlink(taxa_directory / CURRENT_LINK_NAME, set_name)
    flush_directory(taxa_directory)
    # A reader may have followed the link just before, so the previous set stays.
    for entry in list_entries(taxa_directory):
        if entry.is_dir(follow_symlinks=False) and entry.name not in (set_name, previous_set_name):
            remove_tree(Path(entry.path))
