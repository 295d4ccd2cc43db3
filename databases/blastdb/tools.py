"""Checks a database with BLAST+ programs.

The last sequence cannot be selected by id, and a scan to it takes hours on nt. Each check therefore writes
aliases that select a few sequences by OID.
"""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from databases.blastdb.alias import get_alias_name, render_alias, sanitize_line
from databases.blastdb.exceptions import BlastError
from databases.blastdb.process import DATABASE_LINK_NAME, create_workspace, start_program
from databases.blastdb.volumes import VolumeSet

TIMEOUT_SECONDS = 600
MAX_FETCHED_LETTERS = 300
QUERY_CANDIDATE_COUNT = 20
# BLAST may not find a query that is shorter or less complex than this.
MIN_DISTINCT_WORDS = 18
UNAMBIGUOUS_PATTERNS = {"nucl": "[ACGT]+", "prot": "[ACDEFGHIKLMNPQRSTVWY]+"}
SEARCH_COMMANDS = {
    "nucl": ["blastn", "-task", "blastn", "-dust", "no"],
    "prot": ["blastp", "-seg", "no", "-comp_based_stats", "0"],
}


def is_blast_installed() -> bool:
    return all(shutil.which(program) for program in ("blastdbcmd", "blastn", "blastp", "makeblastdb"))


def fetch_boundary_sequences(directory: Path, db: str, volumes: VolumeSet) -> None:
    with create_workspace(directory) as workspace:
        _fetch_sequences(workspace, db, volumes, _get_boundary_oid_ranges(volumes, 1))


def run_self_search(directory: Path, db: str, volumes: VolumeSet) -> None:
    """Check that a subsequence from near each end of the database matches the sequence that contains it."""
    with create_workspace(directory) as workspace:
        oid_ranges = _get_boundary_oid_ranges(volumes, QUERY_CANDIDATE_COUNT)
        sequences_by_oid = _fetch_sequences(workspace, db, volumes, oid_ranges)
        for oids in oid_ranges:
            queries_by_oid = {oid: _select_query(sequences_by_oid[oid], volumes.dbtype) for oid in oids}
            oid, query = max(queries_by_oid.items(), key=lambda item: _count_distinct_words(item[1]))
            alias_name = _write_subset_alias(workspace, db, volumes, [range(oid, oid + 1)])
            options = ["-db", alias_name, "-evalue", "1e6", "-max_hsps", "1", "-outfmt", "6 sseq"]
            output = _run_program(
                [*SEARCH_COMMANDS[volumes.dbtype], *options], workspace, db, f">query\n{query or 'A'}\n"
            )
            if _count_distinct_words(query) >= MIN_DISTINCT_WORDS and query not in output:
                raise _build_blast_error(
                    SEARCH_COMMANDS[volumes.dbtype][0], db, f"sequence {oid + 1} has no hit against itself"
                )


def _get_boundary_oid_ranges(volumes: VolumeSet, range_length: int) -> list[range]:
    oids = range(volumes.sequence_count)
    return list(dict.fromkeys([oids[:range_length], oids[-range_length:]]))


def _fetch_sequences(
    workspace: Path, db: str, volumes: VolumeSet, oid_ranges: Sequence[range]
) -> dict[int, str]:
    alias_name = _write_subset_alias(workspace, db, volumes, oid_ranges)
    command = ["blastdbcmd", "-db", alias_name, "-dbtype", volumes.dbtype, "-entry", "all"]
    # Requesting the accession makes blastdbcmd decode the header file as well.
    output = _run_program(
        [*command, "-range", f"1-{MAX_FETCHED_LETTERS}", "-outfmt", "%o %s %a"], workspace, db
    )
    sequences_by_oid = {
        int(oid): sequence for oid, sequence in re.findall(r"(?m)^([0-9]+) ([^ \n]+) ", output)
    }
    for oid in (oid for oid_range in oid_ranges for oid in oid_range):
        if oid not in sequences_by_oid:
            raise _build_blast_error("blastdbcmd", db, f"it did not return sequence {oid + 1}")
    return sequences_by_oid


def _write_subset_alias(workspace: Path, db: str, volumes: VolumeSet, oid_ranges: Iterable[range]) -> str:
    # A filtered alias could exclude the requested sequences.
    names = [volume.name for volume in volumes.volumes] if volumes.is_filtered else [db]
    targets = [f"{DATABASE_LINK_NAME}/{name}" for name in names]
    aliases = {
        f"from{oid_range.start}": render_alias(
            db, targets, FIRST_OID=oid_range.start + 1, LAST_OID=oid_range.stop
        )
        for oid_range in oid_ranges
    }
    aliases["view"] = render_alias(db, list(aliases))
    for name, alias in aliases.items():
        (workspace / get_alias_name(name, volumes.dbtype)).write_bytes(alias)
    return "view"


def _select_query(letters: str, dbtype: str) -> str:
    return str(max(re.findall(UNAMBIGUOUS_PATTERNS[dbtype], letters), key=_count_distinct_words, default=""))


def _count_distinct_words(letters: str) -> int:
    return len({letters[start : start + 4] for start in range(len(letters) - 3)})


def _run_program(command: Sequence[str], workspace: Path, db: str, stdin_text: str = "") -> str:
    with start_program(command, workspace, subprocess.PIPE, subprocess.PIPE) as process:
        try:
            output, stderr = process.communicate(stdin_text.encode(), TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise _build_blast_error(command[0], db, f"timed out after {TIMEOUT_SECONDS} seconds") from None
    if process.returncode:
        error_text = sanitize_line(stderr.decode(errors="replace"))[-500:]
        raise _build_blast_error(
            command[0], db, f"{error_text or 'no message'} (exit code {process.returncode})"
        )
    return output.decode(errors="replace")


def _build_blast_error(program: str, db: str, cause: str) -> BlastError:
    return BlastError(
        f"{program} failed on {db}: {cause}. Download or build the database again, "
        "and check that this BLAST+ is 2.10 or newer."
    )
