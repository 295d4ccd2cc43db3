"""Runs the tasks of a plan. Every executor uses this module."""

import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from pathlib import Path

from core.exceptions import DepotError
from databases.blastdb.consistency import Counts
from searches.engine import filters, formats
from searches.engine.command import FORMATTER_OPTIONS, BlastCommand
from searches.engine.context import OpenDatabase, SearchContext
from searches.engine.documents import require_complete
from searches.engine.exceptions import SearchError, TaskError
from searches.engine.filtered_shards import FilteredShard, needs_filter_option
from searches.engine.plan import Task
from searches.engine.programs import get_blast_version
lazy from merges.engine.archive.merge import ArchiveLayout, merge_archives
lazy from merges.engine.inputs import InputFile, create_shard_per_file
lazy from merges.engine.options import MergeOptions
lazy from merges.engine.task import MergeTask
lazy from searches.engine import formatting
lazy from searches.engine.masks import add_placeholder_masks
lazy from searches.engine.rows import RowMerger

MAX_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 0.5


@dataclass
class TaskResult:
    # The output for `Plan.outfmts[i]` has the name `str(i)`.
    outputs: dict[str, Path] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def run_task(context: SearchContext, task: Task, thread_count: int) -> None:
    """Run `task` with retries, and store its result. Raise SearchError with the last failure."""
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            return _run_attempt(context, task, thread_count)
        except (DepotError, OSError) as error:
            if isinstance(error, SearchError) and not isinstance(error, TaskError):
                raise
            if attempt == MAX_ATTEMPTS:
                raise TaskError(f"{str(task).capitalize()} failed {MAX_ATTEMPTS} times. {error}") from None
        time.sleep(RETRY_DELAY_SECONDS * attempt)
        context.raise_if_interrupted()
    return None


def check_command(context: SearchContext) -> None:
    """Let BLAST reject invalid options now, and not after the tasks have been queued or have run."""
    command = context.plan.command
    if command.get_unshardable_reason():  # It may need the real database.
        return
    with context.workspace.create_scratch_directory() as scratch:
        (scratch / ".query").write_text(">query\n" + "GATTACACCGTAGGCTTAAC" * 3 + "\n")
        command = command.without_options("query_loc").with_options(query=".query")
        formatting.search_empty_database(
            context.create_runner(scratch), command, Counts(1, 1000), scratch / ".output"
        )


def _run_attempt(context: SearchContext, task: Task, thread_count: int) -> None:
    plan = context.plan
    if (blast_version := get_blast_version(plan.command.program)) != plan.blast_version:
        raise SearchError(
            f"This search started with BLAST+ {plan.blast_version}, but a worker has {blast_version}. "
            "Install one version on all workers."
        )
    with context.workspace.create_scratch_directory() as scratch:
        if task.kind == "count":
            result = _count_shard(context, task, scratch)
        elif task.kind == "merge":
            result = _merge_batch(context, task, scratch)
        else:
            result = (_search_to_archive if plan.uses_archives else _search_directly)(
                context, task, scratch, thread_count
            )
        context.raise_if_interrupted()
        context.workspace.save_result(plan, task, result.outputs, result.counts, result.warnings)


def _count_shard(context: SearchContext, task: Task, scratch: Path) -> TaskResult:
    command = context.prepare_command(scratch, None)
    with context.open_database(scratch, task.shard) as database:
        counts = filters.count_filtered(
            database.runner, command, context.plan.database, database.directory, database.volumes
        )
    names = (filters.SELECTION_FILE_NAME, filters.MATCHED_IDS_FILE_NAME, filters.HIDDEN_IDS_FILE_NAME)
    return TaskResult({name: scratch / name for name in names}, asdict(counts))


def _search_directly(context: SearchContext, task: Task, scratch: Path, thread_count: int) -> TaskResult:
    plan, command = context.plan, context.prepare_command(scratch, task.batch)
    format_number, output_directory = formats.get_format_number(command.outfmt), scratch / ".output"
    output_directory.mkdir()
    # The formats with several files name the others after this one.
    output = output_directory / (command.options.get("out") or "0")
    with context.open_database(scratch, None) as database:
        command = command.with_options(db=plan.database, out=str(output), num_threads=str(thread_count))
        warnings = database.runner.run_program(command.to_arguments())
    if len(plan.batches) > 1:
        require_complete(format_number, output)
    return TaskResult({path.name: path for path in output_directory.iterdir()}, warnings=warnings)


def _search_to_archive(context: SearchContext, task: Task, scratch: Path, thread_count: int) -> TaskResult:
    plan, total = context.plan, context.filter_total
    if not context.is_searched(task.shard):
        return TaskResult()
    command, outputs = context.prepare_command(scratch, task.batch), {"archive": scratch / ".archive"}
    archive_command = command.without_options(*FORMATTER_OPTIONS)
    archive_command = archive_command.with_options(
        db=plan.database,
        out=outputs["archive"].name,
        outfmt=str(formats.ARCHIVE),
        max_target_seqs=str(command.subject_limit),
        num_threads=str(thread_count),
    )
    with context.open_database(scratch, task.shard) as database:
        if total and database.shard:
            paths = (
                context.workspace.fetch_output(plan, Task("count", task.shard), name, scratch)
                for name in (filters.SELECTION_FILE_NAME, filters.MATCHED_IDS_FILE_NAME)
            )
            shard = FilteredShard(
                database.shard.title,
                database.directory,
                database.volumes,
                context.filter_counts[task.shard],
                total,
                *paths,
            )
            archive_command = shard.write_alias(
                database.runner, plan.database, total.size, archive_command, plan.has_archive_output
            )
        database.runner.run_program(archive_command.to_arguments())
        if plan.formats_rows_by_shard:
            outputs["rows"] = scratch / ".rows"
            _hide_excluded_ids(context, database, outputs["archive"], [task.shard])
            formatting.format_archive(
                database.runner, command, command.outfmt, outputs["archive"], outputs["rows"]
            )
    return TaskResult(outputs)


def _merge_batch(context: SearchContext, task: Task, scratch: Path) -> TaskResult:
    plan, archive, rows = context.plan, scratch / ".archive", scratch / ".rows"
    limited_query_count = _merge_shard_results(context, task.batch, archive, rows)
    result = TaskResult({}, {"queries_at_limit": limited_query_count}, formatting.read_warnings(archive))
    if plan.formats_rows_by_shard:
        result.outputs["0"] = rows
        return result
    numbers = list(map(formats.get_format_number, plan.outfmts))
    result.outputs = {
        str(index): archive if number == formats.ARCHIVE else scratch / f".{index}"
        for index, number in enumerate(numbers)
    }
    if set(numbers) != {formats.ARCHIVE}:
        command = context.prepare_command(scratch, task.batch)
        with context.open_database(scratch, None) as database:
            _hide_excluded_ids(context, database, archive, list(range(plan.shard_count)))
            for outfmt, output in zip(plan.outfmts, result.outputs.values(), strict=True):
                if output != archive:
                    _format_batch(context, database, command.with_options(outfmt=outfmt), archive, output)
    return result


def _merge_shard_results(context: SearchContext, batch: int, archive: Path, rows: Path) -> int:
    """Write the merged `archive`, and `rows` if the shards formatted them. Return `limited_query_count`."""
    plan = context.plan
    indexes = list(filter(context.is_searched, range(plan.shard_count)))
    offsets = [0, *accumulate(shard.sequence_count for shard in context.shards)]

    def fetch_outputs(name: str) -> list[Path]:
        return [
            context.workspace.fetch_output(plan, Task("search", index, batch), name, archive.parent)
            for index in indexes
        ]

    with ExitStack() as stack:
        row_merger = None
        if plan.formats_rows_by_shard:
            tables = [stack.enter_context(path.open("rb")) for path in fetch_outputs("rows")]
            has_comments = formats.get_format_number(plan.outfmts[0]) == formats.COMMENTED_TABLE
            row_merger = RowMerger(tables, has_comments, stack.enter_context(rows.open("wb")))
        layout = ArchiveLayout(
            next((position for position, index in enumerate(indexes) if _passes_filter(context, index)), 0),
            [offsets[index] for index in indexes],
            row_merger.write_query if row_merger else lambda ranking: None,
        )
        options = MergeOptions(max_target_seqs=plan.command.subject_limit, db=plan.database)
        shards = create_shard_per_file(map(InputFile.from_path, fetch_outputs("archive")))
        merge_task = stack.enter_context(
            closing(MergeTask(shards, options, lambda *_: context.raise_if_interrupted()))
        )
        merge_archives(merge_task, stack.enter_context(archive.open("wb")), layout)
        if row_merger:
            row_merger.write_footer()
    return merge_task.report.limited_query_count if context.shards else 0


def _passes_filter(context: SearchContext, shard_index: int) -> bool:
    counts = context.filter_counts
    return bool(counts) and needs_filter_option(counts[shard_index], context.plan.has_archive_output)


def _hide_excluded_ids(
    context: SearchContext, database: OpenDatabase, archive: Path, shard_indexes: list[int]
) -> None:
    plan, counts = context.plan, context.filter_counts
    paths = [
        context.workspace.fetch_output(
            plan, Task("count", index), filters.HIDDEN_IDS_FILE_NAME, archive.parent
        )
        for index in shard_indexes
        if counts and counts[index].hidden_id_count
    ]
    if paths and formatting.write_visible_ids(database.runner, plan.command, plan.database, archive, paths):
        database.write_alias(f"SEQIDLIST {formatting.VISIBLE_IDS_FILE_NAME}")


def _format_batch(
    context: SearchContext, database: OpenDatabase, command: BlastCommand, archive: Path, output: Path
) -> None:
    format_number = formats.get_format_number(command.outfmt)
    if formats.SYNTAXES[format_number].statistics:  # These formats also show masks.
        padded_archive, formatted, reference = map(archive.with_name, (".padded", ".formatted", ".reference"))
        if not padded_archive.exists():
            add_placeholder_masks(archive, padded_archive)
        formatting.format_archive(database.runner, command, command.outfmt, padded_archive, formatted)
        formatting.search_empty_database(database.runner, command, context.statistics, reference)
        formatting.restore_statistics(format_number, formatted, reference, output)
    else:
        formatting.format_archive(database.runner, command, command.outfmt, archive, output)
    require_complete(format_number, output)
