"""The library's entry point. Importing it loads neither pyarrow nor lxml."""

from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO

from merges.engine.formats import is_archive, is_xml
from merges.engine.inputs import Shard
from merges.engine.options import MergeOptions
from merges.engine.outfmt import ARCHIVE, COMMENTED, XML
from merges.engine.query_count import require_query_count
from merges.engine.report import MergeReport
from merges.engine.task import MergeTask, ProgressCallback
lazy from merges.engine.archive.merge import merge_archives
lazy from merges.engine.tables.merge import merge_tables
lazy from merges.engine.xml.merge import merge_xml


def merge(
    shards: Sequence[Shard],
    output: BinaryIO,
    options: MergeOptions | None = None,
    progress: ProgressCallback = lambda bytes_read, total_bytes: None,
) -> MergeReport:
    """Merge `shards` into the result of an unsharded search, and write it to `output`.

    `output` needs only a `write` method, and is left open. `progress` receives the number of input bytes read
    and their total. It is called often, in this thread, and can raise an exception to cancel the merge.

    Raise `MergeError` for invalid input. After any exception, discard the data that was written.
    """
    with closing(MergeTask(shards, options or MergeOptions(), progress)) as task:
        format_number = _get_format_number(task)
        if format_number in (XML, ARCHIVE):
            task.report.format_number, task.report.outfmt = format_number, str(format_number)
            (merge_xml if format_number == XML else merge_archives)(task, output)
            task.report.add_warnings(*task.tie_order.get_warnings())
        else:
            merge_tables(task, output)
        if task.options.query and task.report.format_number in (XML, COMMENTED, ARCHIVE):
            require_query_count(task.options.query, task.report.query_count)
        return task.report


def _get_format_number(task: MergeTask) -> int | None:
    """Return None for a table whose outfmt was not declared."""
    if declared_outfmt := task.options.declared_outfmt:
        return declared_outfmt.number
    return XML if is_xml(task.peek_head()) else ARCHIVE if is_archive(task.peek_head()) else None
