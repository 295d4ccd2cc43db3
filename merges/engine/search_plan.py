"""Converts one BLAST command into a command for each shard, followed by the merge command."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from merges.engine.blast_options import BlastOptions, parse_blast_options
from merges.engine.columns import UNVERSIONED_ID_COLUMNS
from merges.engine.exceptions import MergeError, quote_text
from merges.engine.inputs import PARTIAL_SUFFIX
from merges.engine.outfmt import ARCHIVE, COMMENTED, SUPPORTED_FORMATS_HINT, Outfmt

_UNSHARDABLE_OPTIONS = {
    "remote": "it searches at NCBI, not in the shards",
    "subject": "it searches a FASTA file, not the shards",
    "html": "its output cannot be merged",
    "import_search_strategy": "it can name another database or query",
    "export_search_strategy": "every shard would write the same file",
}
_REPLACED_OPTIONS = ("db", "out", "outfmt")
_SHELL_OPERATOR_PATTERN = re.compile(r"\d?[<>].*|[|&;].*", re.DOTALL)
_SUBSTITUTION_PATTERN = re.compile(r"\$(?:\w+|\{[^}]*\}?|\()|`")
_LINE_BREAK_PATTERN = re.compile(r"[\n\r\0]")
_HOME_PATTERN = re.compile(r"~[\w.-]*(?:/|$)", re.ASCII)
_CELL_CHARACTER_PATTERN = re.compile(r"[\w.+-]", re.ASCII)


@dataclass(frozen=True)
class ShardSearch:
    db: str
    output_path: str
    arguments: list[str]  # Without -db and -out.

    @property
    def search_command(self) -> list[str]:
        return [*self.arguments, "-db", self.db, "-out", self.output_path + PARTIAL_SUFFIX]

    @property
    def steps(self) -> list[list[str]]:
        """The shard's commands. They never leave a truncated or stale file at `output_path`."""
        return [
            ["mkdir", "-p", _escape_leading_dash(str(PurePosixPath(self.output_path).parent))],
            ["rm", "-f", self.output_path],
            self.search_command,
            ["sync", self.search_command[-1]],
            ["mv", self.search_command[-1], self.output_path],
        ]


@dataclass(frozen=True)
class SearchPlan:
    shards: list[ShardSearch]
    merge_command: list[str]
    outfmt: str
    added_columns: list[str]
    warnings: list[str]
    query_file: str | None  # Set only if the merge identifies queries by name.

    def to_shell_script(self) -> str:
        """Return the warnings as comments, then one line for each shard, then the merge command."""
        lines = [f"# warning: {warning}" for warning in self.warnings]
        lines += [" && ".join(map(shlex.join, shard.steps)) for shard in self.shards]
        return "\n".join([*lines, shlex.join(self.merge_command)])

    def to_json(self) -> dict[str, Any]:
        """Serialize the plan. Run a shard's `steps` in order until one fails. `search` is the BLAST step."""
        return {
            "shards": [
                {
                    "db": shard.db,
                    "output": shard.output_path,
                    "search": shard.search_command,
                    "steps": shard.steps,
                }
                for shard in self.shards
            ],
            "merge": self.merge_command,
            "outfmt": self.outfmt,
            "added_columns": self.added_columns,
            "warnings": self.warnings,
        }


def get_results_directory(database: str, version: str, shard_count: int, command_line: str) -> str:
    """Return a path that is unique to the search, so that plans can share a working directory."""
    digest = hashlib.sha256(ascii((version, shard_count, command_line)).encode()).hexdigest()
    return f"shard-results/{database}-{digest[:10]}"


def plan_search(
    command_line: str,
    shard_dbs: Sequence[str],
    results_directory: str = "shard-results",
    full_db: str = "",
    option_overrides: Sequence[Mapping[str, str | None]] = (),
) -> SearchPlan:
    """Plan `command_line`, a complete BLAST command, over `shard_dbs`. Its `-db` option is replaced.

    `full_db` is the path of the full database, whose directory has the taxonomy files. `option_overrides` has
    each shard's changed options, where None removes one.
    """
    if not shard_dbs:
        raise MergeError("a search needs at least one shard.")
    options = parse_blast_options(command_line)
    _require_shardable(options)
    options, results_directory = _expand_home_in_options(options), expand_home(results_directory)
    requested_outfmt = options.outfmt
    if requested_outfmt is None:
        raise MergeError(
            f"without -outfmt BLAST prints pairwise text, which cannot be merged. {SUPPORTED_FORMATS_HINT}"
        )
    outfmt = _add_merge_columns(requested_outfmt)
    _require_unambiguous_delimiter(outfmt)
    added_columns = [name for name in outfmt.columns if name not in requested_outfmt.columns]
    prefix = ["env", f"BLASTDB={PurePosixPath(full_db).parent}"] if full_db else []
    overrides = option_overrides or [{}] * len(shard_dbs)
    shards = [
        ShardSearch(
            db,
            _escape_leading_dash(str(PurePosixPath(results_directory, f"shard_{shard_index:02}.out"))),
            [*prefix, *_get_arguments(options, overrides[shard_index]), "-outfmt", str(outfmt)],
        )
        for shard_index, db in enumerate(shard_dbs)
    ]
    ignored_word_warnings = [
        f"{quote_text(word)} is not a known column, so it is omitted."
        for word in requested_outfmt.ignored_words
    ]
    query_path = options.get_value("query") if outfmt.is_table and outfmt.number != COMMENTED else None
    merge_command = _build_merge_command(
        options, outfmt, added_columns, [shard.output_path for shard in shards], query_path
    )
    merge_command += ["--db", full_db] if full_db and outfmt.number == ARCHIVE else []
    for word in filter(
        _LINE_BREAK_PATTERN.search, chain(merge_command, *(shard.search_command for shard in shards))
    ):
        raise MergeError(
            f"{quote_text(word)} contains a line break, and each step of a plan must be one line."
        )
    return SearchPlan(
        shards,
        merge_command,
        str(outfmt),
        added_columns,
        ignored_word_warnings,
        query_path,
    )


def _require_shardable(options: BlastOptions) -> None:
    if not options.program:
        raise MergeError("the search must start with its program, as in: blastn -query q.fa -outfmt 6")
    for words in (options.program, *options.values.values()):
        for word in filter(_SHELL_OPERATOR_PATTERN.fullmatch, words):
            raise MergeError(
                f"the search must be one command, without {quote_text(word)}. Name a file with -out."
            )
    retained_values = (words for name, words in options.values.items() if name not in ("db", "outfmt"))
    if match := _SUBSTITUTION_PATTERN.search(" ".join(chain(options.program, *retained_values))):
        raise MergeError(
            f"the search contains {quote_text(match[0])}, which no shell will expand: the plan quotes every "
            "word. Write the value, or put the search in double quotes so that your own shell expands it."
        )
    for name in sorted(options.values.keys() & _UNSHARDABLE_OPTIONS):
        raise MergeError(f"-{name} cannot be used on shards: {_UNSHARDABLE_OPTIONS[name]}.")
    if options.get_value("query") in (None, "-") and "in_pssm" not in options.values:
        raise MergeError("every shard reads the queries, so name their file with -query.")


def _expand_home_in_options(options: BlastOptions) -> BlastOptions:
    values = {name: list(map(expand_home, words)) for name, words in options.values.items()}
    return BlastOptions(tuple(map(expand_home, options.program)), values)


def expand_home(word: str) -> str:
    """Expand a leading `~`. Like a shell and unlike pathlib, leave an unknown user's name unchanged."""
    return os.path.expanduser(word) if _HOME_PATTERN.match(word) else word  # noqa: PTH111


def _add_merge_columns(outfmt: Outfmt) -> Outfmt:
    if not outfmt.is_table:
        return outfmt
    versioned_outfmt = replace(
        outfmt, columns=tuple(name for name in outfmt.columns if name not in UNVERSIONED_ID_COLUMNS)
    )
    query_id, subject_id = ("qaccver", "saccver") if outfmt.delimiter == "|" else ("qseqid", "sseqid")
    query_columns = [query_id] if versioned_outfmt.query_column is None else []
    subject_columns = [subject_id] if versioned_outfmt.subject_column is None else []
    rank_columns = [name for name in ("evalue", "bitscore", "score") if name not in outfmt.columns]
    return replace(outfmt, columns=(*query_columns, *outfmt.columns, *subject_columns, *rank_columns))


def _require_unambiguous_delimiter(outfmt: Outfmt) -> None:
    """Fail before the searches run if their rows could not be parsed. BLAST does not quote cells."""
    advice = "so the merge could not separate the columns. Choose another delimiter"
    if _CELL_CHARACTER_PATTERN.fullmatch(outfmt.delimiter):
        raise MergeError(
            f"numbers and ids can contain the delimiter {quote_text(outfmt.delimiter)}, {advice}."
        )
    splittable_columns = outfmt.splittable_columns if outfmt.delimiter == "|" else []
    for column in splittable_columns:
        if outfmt.columns[column] in ("sseqid", "sallseqid") and {column - 1, column + 1} & set(
            splittable_columns
        ):
            raise MergeError(
                f"{outfmt.columns[column]} contains '|', as in dbj|X.1|, {advice}, or use saccver."
            )


def _get_arguments(options: BlastOptions, overrides: Mapping[str, str | None]) -> list[str]:
    arguments = list(options.program)
    for name, words in options.values.items():
        if name not in _REPLACED_OPTIONS and (override := overrides.get(name, "")) is not None:
            arguments += [f"-{name}", *([override] if override else words)]
    return arguments


def _build_merge_command(
    options: BlastOptions,
    outfmt: Outfmt,
    added_columns: list[str],
    result_paths: list[str],
    query_path: str | None,
) -> list[str]:
    command = [
        "blastdepot",
        "merge",
        *result_paths,
        "--expect-shards",
        str(len(result_paths)),
        "--outfmt",
        str(outfmt),
    ]
    if added_columns:
        command += ["--drop-columns", ",".join(added_columns)]
    if options.max_target_seqs:
        command += ["--max-target-seqs", str(options.max_target_seqs)]
    for option, path in (("--query", query_path), ("-o", options.get_value("out"))):
        if path not in (None, "-"):
            command += [option, _escape_leading_dash(str(path))]
    return command


def _escape_leading_dash(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
