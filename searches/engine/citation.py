"""Describes a database version or a search, as data and as a sentence for a methods section."""

import shlex
from typing import Any

from core.formatting import format_count, format_single_line
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.storage.stored_version import StoredVersion
from searches.engine.command import BlastCommand

# They do not affect which hits are found.
_OMITTED_OPTIONS = ("db", "query", "out", "outfmt", "num_threads", "mt_mode")


def describe_database(version: StoredVersion) -> dict[str, Any]:
    manifest = version.manifest
    keys = (
        "title",
        "dbtype",
        "sequences",
        "letters",
        "origin",
        "release",
        "upstream_date",
        "fingerprint",
        "created_at",
    )
    return {
        "database": {"name": version.name, "version": version.label, **{key: manifest[key] for key in keys}},
        "taxonomy": {
            "set": manifest["taxonomy"],
            "state": manifest["taxonomy_state"],
            "sha256": {name: version.files[name].sha256 for name in TAXONOMY_FILES if name in version.files},
        },
    }


def cite_search(provenance: dict[str, Any]) -> str:
    command = BlastCommand.from_words(provenance["command"]).without_options(*_OMITTED_OPTIONS)
    options = shlex.join(command.to_arguments()[1:])
    return format_single_line(
        f"Sequences were searched on {provenance['finished_at'][:10]} with {provenance['program']} from "
        "BLAST+ "
        f"{provenance['blast_version'].rstrip('+')} "
        f"({f'options {options}' if options else 'default options'}) "
        f"against {_describe_version(provenance)}."
    )


def cite_database(description: dict[str, Any]) -> str:
    """`description` is the result of `describe_database`."""
    return format_single_line(
        f"Sequences were searched with BLAST+ against {_describe_version(description)}."
    )


def _describe_version(provenance: dict[str, Any]) -> str:
    database, taxonomy_set = provenance["database"], provenance["taxonomy"]["set"]
    date, unit = database["upstream_date"], "base" if database["dbtype"] == "nucl" else "residue"
    details = [
        f"released {date[:10]}" if date else f"built {database['created_at'][:10]}",
        format_count(database["sequences"], "sequence"),
        format_count(database["letters"], unit),
        f"BLAST Depot version {database['version']}",
        *([f"taxonomy set {taxonomy_set}"] if taxonomy_set else []),
    ]
    return f"the {database['name']} database ({'; '.join(details)})"
