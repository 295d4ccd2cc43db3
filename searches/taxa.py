"""Converts the taxa that a user names to taxids."""

import re

lazy import numpy as np

from databases.blastdb.taxonomy import INDEX_HEADER, TAXDB_FILES
from databases.storage.stored_version import StoredVersion
from merges.engine.exceptions import quote_text
from searches.engine.documents import map_file
from searches.engine.exceptions import SearchError

MAX_NAMES = 20


def resolve_taxa(text: str, version: StoredVersion) -> str:
    """Return the value of -taxids for `text`, a list of taxids and scientific names."""
    terms = [term.strip() for term in re.split(r"[,;\n]|(?<=\d)\s+(?=\d+(?:[\s,;]|$))", text) if term.strip()]
    if sum(not term.isdecimal() for term in terms) > MAX_NAMES:
        raise SearchError(f"Name up to {MAX_NAMES} taxa. Give the others as taxids.")
    return ",".join(dict.fromkeys(term if term.isdecimal() else _find_taxid(term, version) for term in terms))


def _find_taxid(name: str, version: StoredVersion) -> str:
    if version.local_directory is None or not version.files.keys() >= set(TAXDB_FILES):
        raise SearchError(
            f"Names cannot be looked up for {version.name}. Give a taxid instead of {quote_text(name)}."
        )
    names_path, index_path = (version.local_directory / file_name for file_name in TAXDB_FILES)
    taxids, offsets = np.fromfile(index_path, ">u4", offset=INDEX_HEADER.size).reshape(-1, 2).T
    with map_file(names_path) as text:
        spellings = {name.encode(), name.capitalize().encode()}
        starts = [
            match.start()
            for spelling in spellings
            for match in re.finditer(re.escape(spelling) + b"\t", text)
        ]
    matches = taxids[np.isin(offsets, starts)]
    if len(matches) != 1:
        cause = (
            f"names the taxa {', '.join(map(str, matches[:10]))}"
            if len(matches)
            else "is not a scientific name in the taxonomy"
        )
        raise SearchError(f"{quote_text(name)} {cause}. Give its taxid.")
    return str(matches[0])
