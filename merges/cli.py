"""`blastdepot merge`. It starts without Django."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from core.exceptions import DepotError
from core.formatting import replace_control_characters
from merges.engine.exceptions import MergeError
from merges.engine.inputs import InputFile, Shard, local_shards
from merges.engine.merge import merge
from merges.engine.options import DEFAULT_MAX_TARGET_SEQS, MergeOptions
from merges.engine.output import whole_file

STANDARD_STREAM = Path("-")


def main(argv: Sequence[str]) -> int:
    arguments = _build_parser().parse_intermixed_args(list(_attach_blast_options_value(argv)))
    # numpy would start a thread for each core, for linear algebra that a merge never does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A scheduler's SIGTERM must remove the partial output too.
    previous_handler = signal.signal(
        signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number)
    )
    try:
        _run_merge(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except DepotError as error:
        return _report_error(str(error))
    except OSError as error:
        output_name = "standard output" if arguments.output == STANDARD_STREAM else arguments.output
        return _report_error(f"{error.filename or f'cannot write {output_name}'}: {error.strerror}.")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _report_error(message: str) -> int:
    print(f"error: {replace_control_characters(message)}", file=sys.stderr)
    return 1


def _attach_blast_options_value(argv: Sequence[str]) -> Iterator[str]:
    """Join --blast-options to its value, because argparse would parse `-outfmt 6` as the option -o."""
    words = iter(argv)
    for word in words:
        value = next(words, None) if word == "--blast-options" else None
        yield word if value is None else f"{word}={value}"


def _run_merge(arguments: argparse.Namespace) -> None:
    options = _build_options(arguments)
    shards = local_shards(arguments.files)
    _require_distinct_outputs([arguments.output, arguments.report], shards, options)
    with ExitStack() as stack:
        report_file = arguments.report and _open_output(arguments.report, stack)
        output = _open_output(arguments.output, stack)
        report = merge(shards, output, options)
        if report_file:
            report_file.write(json.dumps(report.to_json(), indent=2).encode() + b"\n")
            report_file.flush()
        output.flush()
    for warning in report.warnings:
        print(f"warning: {replace_control_characters(warning)}", file=sys.stderr)


def _open_output(path: Path, stack: ExitStack) -> BinaryIO:
    try:
        return sys.stdout.buffer if path == STANDARD_STREAM else stack.enter_context(whole_file(path))
    except OSError as error:
        raise MergeError(f"cannot write {path}: {error.strerror}.") from None


def _require_distinct_outputs(outputs: list[Path | None], shards: list[Shard], options: MergeOptions) -> None:
    inputs = [options.query, options.tie_order, *(file for shard in shards for file in shard.batches)]
    used_paths = {os.path.realpath(file.path) for file in inputs if file and file.path}
    for path in filter(None, outputs):
        if os.path.realpath(path) in used_paths:
            raise MergeError(f"{path} is already an input or an output of this merge. Choose another name.")
        used_paths.add(os.path.realpath(path))


def _build_options(arguments: argparse.Namespace) -> MergeOptions:
    return MergeOptions(
        outfmt=arguments.outfmt,
        blast_options=arguments.blast_options,
        max_target_seqs=arguments.max_target_seqs,
        rank_by=arguments.rank_by,
        ties=arguments.ties,
        tie_order=arguments.tie_order and InputFile.from_path(arguments.tie_order),
        strict=arguments.strict,
        db=arguments.db,
        query=arguments.query and InputFile.from_path(arguments.query),
        expect_shards=arguments.expect_shards,
        drop_columns=tuple(arguments.drop_columns.lower().replace(",", " ").split()),
        temp_dir=arguments.temp_dir,
    )


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 10**18:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blastdepot merge",
        description="Merge the results of searching a database's shards into the result of an unsharded "
        "search. Reads BLAST formats 5, 6, 7, 10, 11 and 20, plain or gzip.",
        epilog="example: blastdepot merge shard_*.out --outfmt '6 std score' --max-target-seqs 10 -o top.tsv",
    )
    add_argument = parser.add_argument
    add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="result files in shard order, directories that contain "
        "shard_NN/batch_NNN-*.out.gz, or one file of concatenated shards; - is standard input",
    )
    add_argument(
        "-o",
        "--output",
        type=Path,
        default=STANDARD_STREAM,
        metavar="OUT",
        help="output file, compressed if its name ends in .gz (default: standard output)",
    )
    add_argument(
        "--report", type=Path, metavar="FILE", help="write columns, counts, ties and warnings as JSON"
    )

    add_argument = parser.add_argument_group("search parameters").add_argument
    add_argument(
        "--outfmt", metavar="SPEC", help="BLAST's -outfmt (default: from the files' headers, or '6 std')"
    )
    add_argument(
        "--blast-options", metavar="TEXT", help="BLAST's options, to read -outfmt and -max_target_seqs from"
    )
    add_argument(
        "--query",
        type=Path,
        metavar="FASTA",
        help="the query file, which gives the query order if a table does not",
    )
    add_argument(
        "--db", metavar="DB", help="for archives: the full database (default: inferred from the shards)"
    )
    add_argument(
        "--expect-shards",
        type=_parse_positive_integer,
        metavar="N",
        help="fail unless there are exactly N shards",
    )

    add_argument = parser.add_argument_group("ranking and filtering").add_argument
    add_argument(
        "--max-target-seqs",
        type=_parse_positive_integer,
        metavar="N",
        help=f"subjects to keep for each query (default: {DEFAULT_MAX_TARGET_SEQS})",
    )
    add_argument(
        "--rank-by",
        choices=("evalue", "score"),
        default="evalue",
        help="score suits shards that were searched with their own statistics (default: evalue)",
    )
    add_argument(
        "--ties",
        choices=("blast", "accession"),
        default="blast",
        help="order equal subjects as BLAST does, or by name (default: blast)",
    )
    add_argument(
        "--tie-order", type=Path, metavar="FILE", help="order equal subjects as this list of accessions does"
    )
    add_argument("--strict", action="store_true", help="drop the subjects that --tie-order does not list")
    add_argument("--drop-columns", default="", metavar="NAMES", help="columns to omit, as in: score,sseqid")
    parser.add_argument(
        "--temp-dir",
        type=Path,
        metavar="DIR",
        help="directory for the index and decompressed input (default: TMPDIR)",
    )
    return parser
