"""`blastdepot pull`. `run_pull` serves users without a home directory."""

import argparse
import re
import sys
import time
from pathlib import Path

from core.formatting import PROGRESS_LINE_INTERVAL_SECONDS, format_count, format_size
from databases.cli.leasing import hold_remote_lease
from databases.cli.locate import create_parser, find_version
from databases.storage.pull import pull_version
from databases.storage.stored_version import StoredVersion

DESCRIPTION = (
    "Copy a database, or one shard of it, to a directory on this host. "
    "Prints the -db value. The copy is verified, and an interrupted copy resumes."
)


def run_pull(argv: list[str]) -> int:
    parser = create_parser("pull", DESCRIPTION)
    add_pull_arguments(parser)
    options = parser.parse_args(argv)
    version = find_version(options.database, options.version, options.store)
    with hold_remote_lease(version, "pull"):
        db_path = pull_with_progress(version, options.output_directory, options.shard)
    print(db_path)
    return 0


def add_pull_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("database", metavar="DB")
    parser.add_argument("output_directory", metavar="DIR", type=Path)
    parser.add_argument(
        "--shard", metavar="K/N", type=_parse_shard, help="only shard K of N; the first is 1/N"
    )
    parser.add_argument(
        "--version",
        "--label",
        metavar="LABEL",
        help="the version to copy (default: the leased version, or the live one)",
    )


def pull_with_progress(version: StoredVersion, output_directory: Path, shard: tuple[int, int] | None) -> str:
    """Pull `version`, report on standard error, and return the -db value."""
    next_report_time = time.monotonic() + 1

    def report_progress(copied_bytes: int, total_bytes: int) -> None:
        nonlocal next_report_time
        if time.monotonic() >= next_report_time:
            next_report_time = time.monotonic() + PROGRESS_LINE_INTERVAL_SECONDS
            text = f"{format_size(copied_bytes)} of {format_size(total_bytes)}"
            print(text if total_bytes else "Checking existing files", file=sys.stderr)

    result = pull_version(version, output_directory, shard, report_progress)
    total_text = format_count(result.file_count, "file")
    notes = [f"Version {result.version}: copied {result.copied_count:,} of {total_text}."]
    if result.unhashed_count:
        notes.append(f"{format_count(result.unhashed_count, 'file')} with no SHA-256 had only a size check.")
    if result.unmanaged_taxonomy:
        notes.append(f"The existing taxonomy files in {output_directory} were kept.")
    print(" ".join(notes), file=sys.stderr)
    return result.db_path


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("expected K/N with K from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])
