"""Finds the databases in one directory, as written by update_blastdb.pl or makeblastdb."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from core.exceptions import DepotError
from databases.blastdb.alias import FILTER_FILE_KEYS, MAX_ALIAS_BYTES, get_alias_name, parse_alias
from databases.blastdb.exceptions import CorruptDatabaseError
from databases.blastdb.index import DBTYPES
from databases.blastdb.metadata import get_metadata_name
from databases.blastdb.names import find_indexed_volumes, get_stem, get_volume_number
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.names import is_valid_file_name

# The extension after the type letter (n or p): volume files, database-wide files, lookup tables and masks.
EXTENSION_SUFFIX_PATTERN = r"(in|hr|sq|og|xm|al|db|os|ot|tf|to|js|[nshpt][di]|[a-h][abc])"
# The extensions that only BLAST uses. They decide what may be deleted, never what is adopted:
# a user's nt.nex or nr.pep is named like a file of the database.
BLAST_EXTENSION_PATTERN = rf"([np]{EXTENSION_SUFFIX_PATTERN}|rps|loo|aux|freq|obsr|wcounts|blocks|idx|shd)"
# FASTA, gzip, bzip2, xz, zstd and zip. These are a database's inputs, not its files.
INPUT_SIGNATURE_PATTERN = re.compile(
    rb"(\xef\xbb\xbf)?\s*[>;]|\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04"
)
REQUIRED_VOLUME_SUFFIXES = {"in", "hr", "sq"}


def find_databases(directory: Path) -> dict[str, list[str]]:
    """Return the file names of each database. Corrupt ones are included, for `inspect_volumes` to report."""
    try:
        with os.scandir(directory) as entries:  # Path.is_file would hide an inaccessible file.
            names = {entry.name for entry in entries if entry.is_file()}
        files_by_database: dict[str, set[str]] = defaultdict(set)
        for dbtype in DBTYPES:
            names_by_stem = _group_by_stem(names, dbtype)
            for db in _find_database_names(names_by_stem, dbtype):
                files_by_database[db] |= _find_database_files(directory, db, dbtype, names_by_stem) & names
        _add_auxiliary_files(directory, names, files_by_database)
    except OSError as error:
        raise DepotError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
        ) from error
    return {db: sorted(files) for db, files in sorted(files_by_database.items())}


def has_blast_extension(name: str) -> bool:
    return bool(re.fullmatch(rf".+(\.{BLAST_EXTENSION_PATTERN}|-(nucl|prot)-metadata\.json)", name))


def _add_auxiliary_files(directory: Path, names: set[str], files_by_database: dict[str, set[str]]) -> None:
    """Add every other file that is named after a database or a volume, whatever its extension."""
    typed_names = {name for name in names if re.fullmatch(rf".+\.[np]{EXTENSION_SUFFIX_PATTERN}", name)}
    typed_stems = set(map(get_stem, typed_names))
    database_by_stem = {
        get_stem(name): db for db, files in files_by_database.items() for name in files & typed_names
    }
    for name in names - typed_names - set(TAXONOMY_FILES):
        stem = get_stem(name)
        # A megablast index numbers its parts independently of the volumes.
        is_numbered_part = stem not in typed_stems and get_volume_number(get_stem(stem), stem) is not None
        db = database_by_stem.get(stem) or (
            database_by_stem.get(get_stem(stem)) if is_numbered_part else None
        )
        if (
            db
            and is_valid_file_name(name)
            and (has_blast_extension(name) or not _is_input_file(directory / name))
        ):
            files_by_database[db].add(name)


def _is_input_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return INPUT_SIGNATURE_PATTERN.match(file.read(256)) is not None
    except PermissionError:
        return True  # An unreadable file cannot be one that searches need.


def _group_by_stem(names: set[str], dbtype: str) -> dict[str, set[str]]:
    names_by_stem = defaultdict(set)
    for name in names:
        if re.fullmatch(rf"[^.].*\.{dbtype[0]}{EXTENSION_SUFFIX_PATTERN}", name):
            names_by_stem[get_stem(name)].add(name)
    return dict(names_by_stem)


def _find_database_names(names_by_stem: Mapping[str, set[str]], dbtype: str) -> set[str]:
    def has_file(stem: str, *suffixes: str) -> bool:
        return any(f"{stem}.{dbtype[0]}{suffix}" in names_by_stem.get(stem, ()) for suffix in suffixes)

    def get_database_name(stem: str) -> str:
        parent = get_stem(stem)
        if not parent or get_volume_number(parent, stem) is None or has_file(stem, "db"):
            return stem
        # `silva.138` is a database name, unless other files show that it is a volume of `silva`.
        has_first_volume = any(has_file(f"{parent}.{first_number}", "in") for first_number in ("00", "000"))
        return parent if has_file(parent, "al", "db") or has_first_volume else stem

    return {
        get_database_name(stem) for stem in names_by_stem if has_file(stem, "al", *REQUIRED_VOLUME_SUFFIXES)
    }


def _find_database_files(
    directory: Path, db: str, dbtype: str, names_by_stem: Mapping[str, set[str]]
) -> set[str]:
    database_wide_names = names_by_stem.get(db, set())
    extra_names = {get_metadata_name(db, dbtype)}
    indexed_volumes = find_indexed_volumes(
        db, dbtype, (name for group in names_by_stem.values() for name in group)
    )
    volumes = [db] if db in indexed_volumes else indexed_volumes
    if (name := get_alias_name(db, dbtype)) in database_wide_names:
        with (directory / name).open("rb") as file:
            data = file.read(MAX_ALIAS_BYTES + 1)
        try:
            alias = parse_alias(name, data)
        except CorruptDatabaseError:
            return database_wide_names
        volumes = [volume for volume in alias.dblist if get_volume_number(db, volume) is not None]
        extra_names |= {alias.keys[key] for key in FILTER_FILE_KEYS if key in alias.keys}
    if db in indexed_volumes and db not in volumes:
        # Exclude stale volume files from an earlier single-volume build.
        database_wide_names = {
            name for name in database_wide_names if name[-2:] in ("al", "db", "os", "ot", "tf", "to", "js")
        }
    return database_wide_names.union(extra_names, *(names_by_stem.get(volume, ()) for volume in volumes))
