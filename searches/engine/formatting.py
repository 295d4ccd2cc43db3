"""Formats archives with blast_formatter, and restores what an archive does not store."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from databases.blastdb.alias import get_alias_name, render_alias
from databases.blastdb.consistency import Counts
from searches.engine import formats
from searches.engine.command import DATABASE_TYPES, FORMATTER_OPTIONS, BlastCommand
from searches.engine.documents import copy_range, map_file
from searches.engine.exceptions import TaskError
from searches.engine.masks import PRINTED_PLACEHOLDER_PATTERN
from searches.engine.programs import MAX_WARNINGS, ProgramRunner

VISIBLE_IDS_FILE_NAME = "visible.bsl"
_ARCHIVE_MESSAGE_PATTERN = re.compile(rb'\n      message "((?:[^"]|"")*+)"')
_NO_HITS = b"No hits found"
_NO_HITS_MESSAGE_PATTERN = re.compile(
    rb' *<(?:Iteration_)?message>No hits found<.*\n|,\n *"message": "No hits found"'
    rb'| No hits found(?=["<][^\n]*\s*\Z)'
)


def format_archive(
    runner: ProgramRunner, command: BlastCommand, outfmt: str, archive: Path, output: Path
) -> None:
    options = {name: value for name, value in command.options.items() if name in FORMATTER_OPTIONS}
    formatter = BlastCommand(
        "blast_formatter", options | {"archive": str(archive), "outfmt": outfmt, "out": str(output)}
    )
    runner.run_program(formatter.to_arguments())


def read_warnings(archive: Path) -> list[str]:
    """Return the first of the warnings that BLAST stores in an archive instead of printing them."""
    with map_file(archive) as text:
        messages = [match[1] for match in islice(_ARCHIVE_MESSAGE_PATTERN.finditer(text), MAX_WARNINGS)]
    return [
        message.replace(b"\n", b"").replace(b'""', b'"').decode(errors="replace").strip()
        for message in messages
    ]


def write_visible_ids(
    runner: ProgramRunner, command: BlastCommand, db: str, archive: Path, hidden_id_paths: Sequence[Path]
) -> bool:
    """List the ids of the archive's subjects, except the hidden ones. Return whether there are any.

    A filtered search omits the excluded titles of a sequence that has several. blast_formatter prints them
    all, unless its alias has this list.
    """
    subjects_path, ids_path = runner.directory / "subjects", runner.directory / "subject-ids"
    limit_command = BlastCommand(command.program, {"max_target_seqs": str(command.subject_limit)})
    format_archive(runner, limit_command, "6 sseqid", archive, subjects_path)
    if not (subjects := set(subjects_path.read_bytes().splitlines(keepends=True))):
        return False
    subjects_path.write_bytes(b"".join(subjects))
    lookup_options = ["-dbtype", DATABASE_TYPES[command.program_name], "-entry_batch", subjects_path.name]
    runner.run_program(["blastdbcmd", "-db", db, *lookup_options, "-outfmt", "%i", "-out", ids_path.name])
    visible_ids = set(ids_path.read_bytes().splitlines(keepends=True))
    for path in hidden_id_paths:
        with path.open("rb") as file:
            visible_ids.difference_update(file)
    ids_path.write_bytes(b"".join(visible_ids))
    runner.run_program(
        ["blastdb_aliastool", "-seqid_file_in", ids_path.name, "-seqid_file_out", VISIBLE_IDS_FILE_NAME]
    )
    return True


def search_empty_database(
    runner: ProgramRunner, command: BlastCommand, statistics: Counts, output: Path
) -> None:
    """Run `command` on a database of one residue, which declares the size `statistics`.

    It has no hits, so it takes almost no time, and it prints each query's real statistics and messages.
    """
    dbtype = DATABASE_TYPES[command.program_name]
    if not (alias_path := runner.directory / get_alias_name(".empty", dbtype)).exists():
        (runner.directory / ".residue").write_text(">residue\nA\n")
        runner.run_program(["makeblastdb", "-in", ".residue", "-dbtype", dbtype, "-blastdb_version", "4"])
        alias_path.write_bytes(
            render_alias(
                "empty", [".residue"], NSEQ=statistics.sequence_count, LENGTH=statistics.letter_count
            )
        )
    runner.run_program(command.without_filter().with_options(db=".empty", out=str(output)).to_arguments())


def restore_statistics(format_number: int, formatted: Path, reference: Path, output_path: Path) -> None:
    """Copy `formatted` with each query's statistics from `reference`, the result on an empty database."""
    pattern, placeholder_pattern = (
        re.compile(formats.SYNTAXES[format_number].statistics),
        re.compile(PRINTED_PLACEHOLDER_PATTERN),
    )
    with map_file(formatted) as text, map_file(reference) as reference_text, output_path.open("wb") as output:
        spans = [match.span() for match in pattern.finditer(text)]
        reference_statistics = [match[0] for match in pattern.finditer(reference_text)]
        if len(spans) != len(reference_statistics):
            raise TaskError("blast_formatter and BLAST printed different numbers of queries.")
        offset = 0
        for (start, end), statistics in zip(spans, reference_statistics, strict=True):
            if format_number in formats.MASK_LISTING_FORMATS and (
                match := placeholder_pattern.search(text, offset, start)
            ):
                copy_range(text, offset, match.start(), output)
                offset = match.end()
            copy_range(text, offset, start, output)
            has_hits = _NO_HITS not in text[start:end]
            output.write(_NO_HITS_MESSAGE_PATTERN.sub(b"", statistics) if has_hits else statistics)
            offset = end
        copy_range(text, offset, len(text), output)
