"""The options of `blastdepot search`, and the files that its BLAST command names."""

import argparse
import os
import re
import shlex
import shutil
import stat
import sys
from pathlib import Path

from core.cli import parse_positive_integer
from databases.cli.locate import create_parser
from searches.engine.command import INPUT_FILE_OPTIONS, BlastCommand
from searches.engine.exceptions import SearchError
from searches.engine.planning import DEFAULT_CLUSTER_JOB_COUNT

EXAMPLE = "blastdepot search -- blastn -db nt -query reads.fa -outfmt 6 -out hits.tsv"


def parse_arguments(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the options and the BLAST command."""
    parser = _build_parser()
    separator_index = argv.index("--") if "--" in argv else len(argv)
    own_arguments, command = argv[:separator_index], argv[separator_index + 1 :]
    if (
        "--sbatch-options" in own_arguments[:-1]
    ):  # argparse would take a value such as --exclusive for an option.
        index = own_arguments.index("--sbatch-options")
        own_arguments[index : index + 2] = [f"--sbatch-options={own_arguments[index + 1]}"]
    if not command and not {"-h", "--help"} & set(own_arguments):
        parser.error(f"give the BLAST command after --, as in: {EXAMPLE}")
    options = parser.parse_args(own_arguments)
    if options.sbatch_options and options.executor != "slurm":
        parser.error("--sbatch-options needs --executor slurm")
    return options, command


def _build_parser() -> argparse.ArgumentParser:
    parser = create_parser(
        "search",
        "Run a BLAST command in parallel, on one version of a stored database. The output equals that of the "
        "plain command. After an interruption, the same command resumes.",
    )
    parser.usage, parser.epilog = "%(prog)s [options] -- BLAST_COMMAND...", f"example: {EXAMPLE}"
    add_argument = parser.add_argument
    add_argument(
        "--version", metavar="LABEL", help="the version to search (default: the leased one, or the live one)"
    )
    add_argument("--pin", action="store_true", help="protect that version from pruning")
    add_argument("--dry-run", action="store_true", help="print the plan, and search nothing")
    add_argument = parser.add_argument_group("execution").add_argument
    add_argument(
        "--executor",
        choices=("local", "slurm", "celery"),
        default="local",
        help="where the tasks run (default: local)",
    )
    add_argument(
        "--jobs",
        type=parse_positive_integer,
        metavar="N",
        help="tasks to run at once (default: "
        f"-num_threads or all cores; on a cluster {DEFAULT_CLUSTER_JOB_COUNT})",
    )
    add_argument(
        "--sbatch-options",
        type=_split_words,
        default=[],
        metavar="TEXT",
        help="options for sbatch, such as '-p long --mem 64G'",
    )
    add_argument(
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="where to create the work directory (default: beside -out)",
    )
    add_argument = parser.add_argument_group("splitting").add_argument
    add_argument(
        "--memory",
        type=_parse_size,
        metavar="SIZE",
        help="a worker's memory, such as 64G. A larger database is sharded (default: this host's)",
    )
    add_argument(
        "--shards",
        type=parse_positive_integer,
        metavar="N",
        help="the number of shards (default: from --memory)",
    )
    add_argument(
        "--batch-size",
        type=_parse_size,
        metavar="LETTERS",
        help="minimum query letters of a task (default: from --jobs)",
    )
    return parser


def _split_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).lower()) from None


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match or not (size := int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))):
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a size such as 5000, 500M or 64G")
    return size


def get_output_path(command: BlastCommand) -> Path | None:
    """Return the path of -out, or None for standard output."""
    if (name := command.options.get("out") or "-") == "-":
        return None
    path = Path(name).absolute()
    if path.is_dir() or not path.parent.is_dir():
        raise SearchError(
            f"Cannot write {name}: "
            + ("it is a directory." if path.is_dir() else "its directory does not exist.")
        )
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SearchError(f"Cannot write {name}: permission denied.")
    for option in ("query", *INPUT_FILE_OPTIONS):
        if (
            (value := command.options.get(option))
            and path.is_file()
            and Path(value).exists()
            and path.samefile(value)
        ):
            raise SearchError(f"-out and -{option} are the same file, {name}.")
    return path


def is_regular_output(path: Path | None) -> bool:
    """Return whether `path` is or will be a regular file, and not a device, a pipe or a descriptor."""
    return (
        path is not None
        and not path.is_relative_to("/dev/fd")
        and path.parent != Path("/dev")
        and (path.is_file() or not path.exists())
    )


def find_input_files(command: BlastCommand, spool_directory: Path) -> dict[str, Path]:
    """Return the paths of the command's input files, by option. The queries have the key "query"."""
    values = {
        option: command.options[option] or "" for option in INPUT_FILE_OPTIONS if option in command.options
    }
    if command.reads_queries:
        values["query"] = command.options.get("query") or "-"
    return {option: find_input_file(option, value, spool_directory) for option, value in values.items()}


def find_input_file(option: str, value: str, spool_directory: Path) -> Path:
    """Return a path that can be read several times. A pipe is copied to `spool_directory`."""
    if value == "-" and sys.stdin.isatty():
        raise SearchError("Give the queries with -query FILE, or on standard input.")
    # BLAST also looks for an id list in BLASTDB.
    directories = [".", *(os.environ.get("BLASTDB", "").split(os.pathsep) if option.endswith("list") else ())]
    path = next((path for directory in directories if (path := Path(directory, value)).exists()), Path(value))
    try:
        with open(0, "rb", closefd=False) if value == "-" else path.open("rb") as file:
            if (
                value != "-"
                and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
                and not path.absolute().is_relative_to("/dev")
            ):
                return path
            spool_path = spool_directory / ("standard input" if value == "-" else f"the input of -{option}")
            with spool_path.open("wb") as spool:
                shutil.copyfileobj(file, spool)
            return spool_path
    except OSError as error:
        raise SearchError(f"Cannot read {value}, the file of -{option}: {error.strerror}.") from None


def create_alias_directory(directory: Path) -> None:
    if any(map(str.isspace, str(directory))):
        raise SearchError(
            f"BLAST cannot open {directory}, which contains a space. Choose another directory with --results."
        )
    directory.mkdir(parents=True, exist_ok=True)
