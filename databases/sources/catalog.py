"""Parse NCBI's manifest, which lists the databases of a release and their files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from core.names import suggest_names
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.names import is_valid_file_name
from databases.sources.exceptions import InvalidManifestError, SourceError

MANIFEST_NAME = "blastdb-metadata-1-1.json"
MAX_MANIFEST_BYTES = 32 << 20
MAX_FILE_COUNT = 100_000
TAXONOMY_ARCHIVE = "taxdb.tar.gz"


class NotInCatalogError(SourceError):
    pass


@dataclass(frozen=True)
class CatalogListing:
    """A database's catalog entry. The counts and sizes are upstream's estimates; 0 means unknown."""

    name: str
    dbtype: str
    title: str
    upstream_date: str
    sequence_count: int
    letter_count: int
    volume_count: int
    size: int
    compressed_size: int


@dataclass(frozen=True)
class Release:
    name: str
    entries: Mapping[str, Mapping[str, Any]] = field(repr=False)

    def get_listing(self, database_name: str) -> CatalogListing:
        if database_name not in self.entries:
            raise build_not_in_catalog_error(database_name, list(self.entries))
        entry = self.entries[database_name]
        return CatalogListing(
            name=database_name,
            dbtype={"nucleotide": "nucl", "protein": "prot"}.get(_get_text(entry, "dbtype").lower(), ""),
            title=_get_text(entry, "description"),
            upstream_date=_get_text(entry, "last-updated")[:10],
            sequence_count=_get_integer(entry, "number-of-sequences"),
            letter_count=_get_integer(entry, "number-of-letters"),
            volume_count=_get_integer(entry, "number-of-volumes"),
            size=_get_integer(entry, "bytes-total"),
            compressed_size=_get_integer(entry, "bytes-total-compressed"),
        )

    def get_file_names(self, database_name: str) -> list[str]:
        """Validate and return the file names of `database_name`.

        They are validated on access, so that one invalid entry does not block the other databases.
        """
        urls = self.entries[database_name].get("files")
        if (
            not isinstance(urls, list)
            or len(urls) > MAX_FILE_COUNT
            or not all(isinstance(url, str) for url in urls)
        ):
            raise InvalidManifestError(
                f"{MANIFEST_NAME}: the files of {database_name} are not a list of "
                f"up to {MAX_FILE_COUNT:,} URLs."
            )
        for url in urls:
            if ".." in url.split("/") or not is_valid_file_name(url.rpartition("/")[2]):
                raise InvalidManifestError(
                    f"{MANIFEST_NAME}: {database_name} lists {url[:300]!r}, which is not a safe file name."
                )
        names = {url.rpartition("/")[2] for url in urls} - {*TAXONOMY_FILES, TAXONOMY_ARCHIVE}
        if not names:
            raise InvalidManifestError(f"{MANIFEST_NAME}: {database_name} lists no files.")
        return sorted(names)


def build_not_in_catalog_error(database_name: str, catalog_names: list[str]) -> NotInCatalogError:
    hint = suggest_names(database_name, catalog_names) or "Run `blastdepot catalog` to list its databases."
    return NotInCatalogError(f"The source has no database named {database_name}. {hint}")


def parse_manifest(body: bytes) -> dict[str, Mapping[str, Any]]:
    try:
        entries = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvalidManifestError(f"{MANIFEST_NAME} is not valid JSON: {error}.") from error
    if not isinstance(entries, list) or not entries:
        raise InvalidManifestError(f"{MANIFEST_NAME} is not a list of databases.")
    entries_by_name = {
        entry["dbname"]: entry
        for entry in entries
        if isinstance(entry, dict) and isinstance(entry.get("dbname"), str)
    }
    if len(entries_by_name) < len(entries):
        raise InvalidManifestError(f"{MANIFEST_NAME} has an entry with a missing or duplicate dbname.")
    return {
        name: entry for name, entry in entries_by_name.items() if name != "taxdb" and is_valid_file_name(name)
    }


def _get_text(entry: Mapping[str, Any], key: str) -> str:
    value = entry.get(key)
    return "".join(filter(str.isprintable, value[:1000])) if isinstance(value, str) else ""


def _get_integer(entry: Mapping[str, Any], key: str) -> int:
    value = str(entry.get(key))
    return int(value) if value.isdecimal() and len(value) < 19 else 0
