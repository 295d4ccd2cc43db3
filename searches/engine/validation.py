"""Checks a command against a database version, so that a search fails before it runs."""

from collections.abc import Collection

from databases.blastdb.taxonomy import TAXDB_FILES, TAXONOMY_TREE_FILE
from databases.storage.stored_version import StoredVersion
from searches.engine import formats
from searches.engine.command import DATABASE_TYPES, TAXID_OPTIONS, BlastCommand
from searches.engine.exceptions import SearchError

TAXON_NAME_COLUMNS = {
    name + suffix for name in ("ssciname", "scomname", "sblastname", "sskingdom") for suffix in ("", "s")
}
# From this version, BLAST expands a taxid to its descendants.
TAXID_EXPANSION_VERSION = (2, 15)
_TYPE_NAMES = {"nucl": "nucleotide", "prot": "protein"}


def validate_search(command: BlastCommand, version: StoredVersion, blast_version: str | None) -> None:
    """If `blast_version` is None, the search must be correct with every version."""
    expected_type, actual_type = DATABASE_TYPES[command.program_name], version.manifest["dbtype"]
    if expected_type != actual_type:
        raise SearchError(
            f"{command.program_name} searches a {_TYPE_NAMES[expected_type]} database, "
            f"but {version.name} is a {_TYPE_NAMES[actual_type]} database."
        )
    expands_taxids = (
        blast_version is None or tuple(map(int, blast_version.split(".")[:2])) >= TAXID_EXPANSION_VERSION
    )
    if (
        command.filter_option in TAXID_OPTIONS
        and expands_taxids
        and "no_taxid_expansion" not in command.options
    ):
        _require_files(version, [TAXONOMY_TREE_FILE], f"-{command.filter_option}")
    if name_columns := sorted(TAXON_NAME_COLUMNS.intersection(command.outfmt.split())):
        _require_files(version, TAXDB_FILES, f"The column {name_columns[0]}")
    if formats.get_format_number(command.outfmt) == formats.ORGANISM_REPORT:
        _require_files(version, TAXDB_FILES, "The organism report")


def get_unshardable_reason(command: BlastCommand, outfmts: Collection[str], version: StoredVersion) -> str:
    """Return why the search cannot be sharded exactly, or an empty string."""
    if version.volumes.is_filtered:
        return f"{version.name} is an alias that selects a subset of its volumes' sequences"
    for number in map(formats.get_format_number, outfmts):
        if number not in formats.SYNTAXES:
            return f"format {number} needs a single BLAST run"
    return command.get_unshardable_reason()


def _require_files(version: StoredVersion, names: Collection[str], subject: str) -> None:
    for name in names:
        if name not in version.files or not version.storage.has_file(f"{version.directory}/{name}"):
            raise SearchError(
                f"{subject} needs the taxonomy file {name}, "
                f"which version {version.label} of {version.name} lacks. "
                f"An administrator can add it with `blastdepot backfill {version.name}`."
            )
