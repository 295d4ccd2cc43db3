"""Builds a database from FASTA, and verifies that it contains all of the input."""

import fcntl
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

from databases.blastdb.alias import sanitize_line
from databases.blastdb.buildlog import BuildLog, read_log
from databases.blastdb.consistency import Counts
from databases.blastdb.exceptions import BuildError, CorruptDatabaseError, MixedBuildError
from databases.blastdb.fasta import FastaReader
from databases.blastdb.index import DBTYPES, create_directory_reader
from databases.blastdb.key_conflicts import KeyConflictDetector
from databases.blastdb.process import DATABASE_LINK_NAME, create_workspace, find_program, start_program
from databases.blastdb.taxidmap import count_sequences_without_taxid, rewrite_taxid_map
from databases.blastdb.textfile import build_line_error
from databases.blastdb.volumes import inspect_volumes

__all__ = ["BuildError", "BuildOptions", "BuildResult", "build_database"]

INTERRUPT_POLL_SECONDS = 0.5
PIPE_BYTES = 1 << 20
MAX_TITLE_LENGTH = 1000
MAX_LEADING_BLANK_BYTES = 64 << 20
TAXID_MAP_FILE_NAME = "taxids"


@dataclass(frozen=True)
class BuildOptions:
    dbtype: str | None
    title: str
    parse_seqids: bool
    taxid_map: Path | None
    max_file_size: str | None = None

    @property
    def is_id_parsing_enabled(self) -> bool:
        return self.parse_seqids or self.taxid_map is not None


@dataclass(frozen=True)
class BuildResult:
    dbtype: str
    sequence_count: int
    letter_count: int
    log: str
    warning: str = ""


def build_database(
    fasta_path: Path,
    output_directory: Path,
    name: str,
    options: BuildOptions,
    raise_if_interrupted: Callable[[], None],
) -> BuildResult:
    """Build the database `name` from `fasta_path` in `output_directory`.

    After any failure, the files in `output_directory` are not a valid database.
    """
    _validate_arguments(name, options)
    find_program("makeblastdb")
    raise_if_interrupted = _throttle_callback(raise_if_interrupted)
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with (
            create_workspace(output_directory) as workspace,
            tempfile.TemporaryFile(dir=output_directory) as spill_file,
        ):
            if options.taxid_map:
                rewrite_taxid_map(
                    options.taxid_map,
                    workspace / TAXID_MAP_FILE_NAME,
                    KeyConflictDetector(spill_file),
                    raise_if_interrupted,
                )
            reader = FastaReader(
                fasta_path, options.dbtype, options.is_id_parsing_enabled, KeyConflictDetector(spill_file)
            )
            log, exit_code = _run_makeblastdb(reader, workspace, name, options, raise_if_interrupted)
        if exit_code or log.problem_lines:
            raise _build_failure_error(reader, log, exit_code, options, raise_if_interrupted)
        _check_counts(reader, output_directory, name, log)
        warning = _get_taxid_warning(reader, output_directory, name) if options.taxid_map else ""
    except OSError as error:
        raise BuildError(
            f"Cannot build {name} in {output_directory}: {error.strerror}. "
            "Check its free space and permissions."
        ) from error
    return BuildResult(reader.dbtype, reader.sequence_count, reader.letter_count, log.text, warning)


def _get_taxid_warning(reader: FastaReader, output_directory: Path, name: str) -> str:
    if unmapped_count := count_sequences_without_taxid(output_directory, name, reader.dbtype):
        return (
            f"The taxid map has no taxid for {unmapped_count:,} of {reader.sequence_count:,} sequences, "
            "so a search with -taxids will never find them."
        )
    return ""


def _validate_arguments(name: str, options: BuildOptions) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,199}", name, re.ASCII):
        raise BuildError(f"{name!r} is not a valid database name. Use letters, digits, '_', '-' and '.'.")
    if options.dbtype not in (None, *DBTYPES):
        raise BuildError(f"{options.dbtype!r} is not a database type. Use nucl or prot.")
    if len(options.title) > MAX_TITLE_LENGTH:
        raise BuildError(f"The title of {name} is over {MAX_TITLE_LENGTH} characters. Shorten it.")


def _throttle_callback(raise_if_interrupted: Callable[[], None]) -> Callable[[], None]:
    next_check_time = 0.0

    def check_if_due() -> None:
        nonlocal next_check_time
        if time.monotonic() >= next_check_time:
            raise_if_interrupted()
            next_check_time = time.monotonic() + INTERRUPT_POLL_SECONDS

    return check_if_due


def _build_command(name: str, dbtype: str, options: BuildOptions) -> list[str]:
    # Joined to its flag, a title such as -help is not parsed as an option.
    title = f"-title={sanitize_line(options.title) or name}"
    command = ["makeblastdb", "-in", "-", "-out", f"{DATABASE_LINK_NAME}/{name}", "-dbtype", dbtype, title]
    if options.is_id_parsing_enabled:
        command += ["-parse_seqids"]
    if options.taxid_map:
        command += ["-taxid_map", TAXID_MAP_FILE_NAME]
    if options.max_file_size:
        command += [f"-max_file_sz={options.max_file_size}"]
    return command


def _run_makeblastdb(
    reader: FastaReader,
    workspace: Path,
    name: str,
    options: BuildOptions,
    raise_if_interrupted: Callable[[], None],
) -> tuple[BuildLog, int]:
    blocks = reader.iterate_blocks(raise_if_interrupted)
    initial_blocks = _read_until_dbtype_detected(reader, blocks)
    # Separate files, because an error could otherwise be appended to a harmless line.
    with (
        tempfile.TemporaryFile(dir=workspace / DATABASE_LINK_NAME) as stdout_file,
        tempfile.TemporaryFile(dir=workspace / DATABASE_LINK_NAME) as stderr_file,
    ):
        try:
            with start_program(
                _build_command(name, reader.dbtype, options), workspace, stdout_file, stderr_file.fileno()
            ) as process:
                _write_stdin(process, chain(initial_blocks, blocks), raise_if_interrupted)
                reader.check_duplicates(raise_if_interrupted)
                while process.poll() is None:
                    raise_if_interrupted()
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.01)
        except BuildError as error:
            error.log = _read_log_files(stdout_file, stderr_file).text
            raise
        return _read_log_files(stdout_file, stderr_file), process.returncode


def _read_log_files(*files: IO[bytes]) -> BuildLog:
    for file in files:
        file.seek(0)
    return read_log(chain(*files))


def _read_until_dbtype_detected(reader: FastaReader, blocks: Iterator[bytes]) -> list[bytes]:
    initial_blocks = []
    for block in blocks:
        initial_blocks.append(block)
        if reader.letter_count:
            break
        if sum(map(len, initial_blocks)) > MAX_LEADING_BLANK_BYTES:
            raise BuildError(f"{reader.path.name} does not start with a sequence. Check the source.")
    return initial_blocks


def _write_stdin(
    process: subprocess.Popen[bytes], blocks: Iterable[bytes], raise_if_interrupted: Callable[[], None]
) -> None:
    """Write `blocks` to stdin without blocking, so that a hung makeblastdb can be cancelled."""
    assert process.stdin
    pipe = process.stdin.fileno()
    os.set_blocking(pipe, False)
    _enlarge_pipe(pipe)
    poller = select.poll()
    poller.register(pipe, select.POLLOUT)
    # When makeblastdb stops reading, its exit code and log give the cause.
    with suppress(BrokenPipeError):
        for block in blocks:
            remainder = memoryview(block)
            while remainder:
                raise_if_interrupted()
                if poller.poll(INTERRUPT_POLL_SECONDS * 1000):
                    with suppress(BlockingIOError):
                        remainder = remainder[os.write(pipe, remainder) :]
    process.stdin.close()


def _enlarge_pipe(pipe: int) -> None:
    """Enlarge `pipe` to fit a block, so that makeblastdb stays busy while the next one is validated."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _build_failure_error(
    reader: FastaReader,
    log: BuildLog,
    exit_code: int,
    options: BuildOptions,
    raise_if_interrupted: Callable[[], None],
) -> BuildError:
    error_text = " ".join(line for line in log.problem_lines if line != "No volumes were created.")
    if options.taxid_map and "No sequences matched any of the taxids" in error_text:
        return BuildError(
            f"No id in {options.taxid_map.name} is the id of a sequence in {reader.path.name}. "
            "Use the first word of each title, in the same case.",
            log.text,
        )
    cause = f"makeblastdb reported: {error_text.rstrip('. ') or 'no message'} (exit code {exit_code})"
    if options.is_id_parsing_enabled and (
        line_number := _find_error_line(reader, error_text, raise_if_interrupted)
    ):
        return build_line_error(
            reader.path, line_number, f"{cause}. Change the id, or build without parsing ids.", log.text
        )
    advice = "Fix the reported problem, and check the free disk space and memory."
    return BuildError(f"Cannot build from {reader.path.name}: {cause}. {advice}", log.text)


def _find_error_line(
    reader: FastaReader, error_text: str, raise_if_interrupted: Callable[[], None]
) -> int | None:
    if match := re.search(r"(?i)(?:near|around) line (\d+)", error_text):
        return int(match[1])
    if match := re.search(r"Malformatted ID (\S+)", error_text) or re.search(r"'(\S+)'", error_text):
        return next(
            (
                line_number
                for line_number, identifier in reader.iterate_identifiers(raise_if_interrupted)
                if identifier == match[1].encode()
            ),
            None,
        )
    if match := re.search(r"Duplicate seq_ids are found: +\w+\|([^|\s]+)", error_text):
        accession = match[1].lower().encode()
        line_numbers = (
            line_number
            for line_number, identifier in reader.iterate_identifiers(raise_if_interrupted)
            if accession in identifier.lower().split(b"|")
        )
        first_line_number = next(line_numbers, None)
        return next(line_numbers, first_line_number)
    if "Unable to locate sequence id" in error_text:
        return next(
            (
                line_number
                for line_number, identifier in reader.iterate_identifiers(raise_if_interrupted)
                if identifier.startswith(b"[")
            ),
            None,
        )
    if match := re.search(r"id ends with (\d+) valid", error_text):
        suffix_pattern = re.compile(rb"[^A-Za-z][A-Za-z]{%d,}$" % int(match[1]))
        return next(
            (
                line_number
                for line_number, identifier in reader.iterate_identifiers(raise_if_interrupted)
                if suffix_pattern.search(b">" + identifier)
            ),
            None,
        )
    return None


def _check_counts(reader: FastaReader, output_directory: Path, name: str, log: BuildLog) -> None:
    expected_counts = Counts(reader.sequence_count, reader.letter_count)
    sizes = {path.name: path.stat().st_size for path in output_directory.iterdir()}
    try:
        volumes = inspect_volumes(name, sizes, create_directory_reader(output_directory), expected_counts)
    except (CorruptDatabaseError, MixedBuildError) as error:
        raise BuildError(f"makeblastdb wrote an invalid database: {error}", log.text) from error
    if (actual_counts := Counts(volumes.sequence_count, volumes.letter_count)) != expected_counts:
        raise BuildError(
            f"{reader.path.name} has {expected_counts}, but makeblastdb stored {actual_counts}. "
            "Check its log.",
            log.text,
        )
