"""Merges BLAST's XML (outfmt 5) query by query. Hits are copied verbatim."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import BinaryIO, NamedTuple

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.task import MergeTask
from merges.engine.xml.hits import HitBuffer
from merges.engine.xml.ordinals import OrdinalMapper
from merges.engine.xml.reader import Match, XmlReader
from merges.engine.xml.shards import ShardStreams
from merges.engine.xml.statistics import PER_SHARD_STATISTICS_WARNING, RawStatistics, merge_statistics

WRITE_BUFFER_BYTES = 256 << 10
MAX_WARNINGS = 50
NO_HITS_MESSAGE = b"No hits found"
_STATISTICS_GROUPS = ("sequence_count", "letter_count", "length_adjustment", "search_space")
_BLANK_LINES_PATTERN = re.compile(rb"\n[ \t\n]*\n")


class ShardQueryResult(NamedTuple):
    """One shard's result for one query. Of the hits, it has only the first."""

    reader: XmlReader
    start: Match
    end: Match
    db: bytes
    first_hit: bytes


def merge_xml(task: MergeTask, output: BinaryIO) -> None:
    if task.options.drop_columns:
        raise MergeError("XML has no columns, so --drop-columns cannot be used with it.")
    with ExitStack() as stack:
        shards = ShardStreams(task, stack)
        fragments, buffered_bytes = [], 0
        for fragment in _iterate_fragments(task, shards, stack.enter_context(closing(HitBuffer(task)))):
            fragments.append(fragment)
            buffered_bytes += len(fragment)
            if buffered_bytes > WRITE_BUFFER_BYTES:
                output.write(_normalize_lines(b"".join(fragments)))
                fragments, buffered_bytes = [], 0
        output.write(_normalize_lines(b"".join([*fragments, shards.footer.rstrip()])))
        output.write(shards.footer[len(shards.footer.rstrip()) :])


def _normalize_lines(text: bytes) -> bytes:
    """Convert CRLF and CR to LF, and remove blank lines."""
    return _BLANK_LINES_PATTERN.sub(
        b"\n", text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    )


def _iterate_fragments(task: MergeTask, shards: ShardStreams, hits: HitBuffer) -> Iterator[bytes]:
    report = task.report
    results = _read_query(task, shards, hits)
    yield shards.header[0].lstrip()
    program = shards.header["program"]
    while results:
        report.query_count += 1
        report.matched_query_count += bool(hits)
        statistics, statistics_warning = _merge_query_statistics(task, program, results)
        template = next((result for result in results if bool(result.first_hit) == bool(hits)), results[0])
        start, end = _render_query_frame(template, statistics, report.query_count)
        yield start
        if hits:
            ordinals = OrdinalMapper(
                report, [(result.db, result.end["sequence_count"]) for result in results], statistics_warning
            )
            yield from hits.pop_best_hits(
                statistics_warning == PER_SHARD_STATISTICS_WARNING or task.options.rank_by == "score",
                ordinals,
            )
        elif template.first_hit:
            end = _add_no_hits_message(template, end)
        yield end
        results = _read_query(task, shards, hits)


def _read_query(task: MergeTask, shards: ShardStreams, hits: HitBuffer) -> list[ShardQueryResult]:
    """Return every shard's result for the next query, or an empty list after the last query."""
    results: list[ShardQueryResult] = []
    exhausted_shards = []
    for shard_index, stream in enumerate(shards.streams):
        if (query := next(stream, None)) is None:
            exhausted_shards.append(task.report.shards[shard_index].name)
            continue
        reader, start, header = query
        if results and start.group("id", "title", "length") != results[0].start.group(
            "id", "title", "length"
        ):
            location = reader.describe_location(max(start.start("title"), start.start()))
            raise MergeError(
                f"{location}: the query is {_describe_query(start)}, but in "
                f"{results[0].reader.name} it is {_describe_query(results[0].start)}. "
                "Search every shard with the same queries."
            )
        first_hit = hits.read_shard(reader, shard_index) if start["hits"] else b""
        results.append(ShardQueryResult(reader, start, reader.read_query_end(start), header["db"], first_hit))
    if results and exhausted_shards:
        raise MergeError(
            f"{results[0].reader.describe_location()}: {exhausted_shards[0]} has no result for the query "
            f"{_describe_query(results[0].start)}. Search every shard with the same queries."
        )
    _compare_messages(task, results)
    return results


def _describe_query(start: Match) -> str:
    return (
        f"{quote_text(start['title'] or b'')} "
        f"({quote_text(start['id'] or b'')}, {int(start['length']):,} letters)"
    )


def _compare_messages(task: MergeTask, results: Sequence[ShardQueryResult]) -> None:
    """Warn if the shards' messages differ, because the output has only one shard's message.

    BLAST reports a failed query in <Iteration_message>, and still exits with status 0.
    """
    results_with_messages = [
        result for result in results if result.end["message"] not in (None, NO_HITS_MESSAGE)
    ]
    messages = [
        result.end["message"].removesuffix(NO_HITS_MESSAGE).strip() for result in results_with_messages
    ]
    if results_with_messages and (len(results_with_messages) < len(results) or len(set(messages)) > 1):
        for result, message in zip(results_with_messages, messages, strict=True):
            if len(task.report.warnings) < MAX_WARNINGS:
                task.report.add_warnings(
                    f"{result.reader.describe_location()}: BLAST reported {quote_text(message, 300)}."
                )


def _merge_query_statistics(
    task: MergeTask, program: bytes, results: Sequence[ShardQueryResult]
) -> tuple[RawStatistics, str]:
    """Return the full database's statistics, and a warning about them or an empty string."""
    raw_statistics = tuple([result.end.group(*_STATISTICS_GROUPS) for result in results])
    results_by_fingerprint: dict[object, ShardQueryResult] = {}
    for result, statistics in zip(results, raw_statistics, strict=True):
        if result.first_hit:
            duplicate = results_by_fingerprint.setdefault((result.db, statistics, result.first_hit), result)
            if duplicate is not result:
                raise MergeError(
                    f"{result.reader.describe_location()}: this shard is given twice. It has the database, "
                    f"size and best hit of {duplicate.reader.describe_location()}."
                )
    raw_statistics = tuple([statistics for statistics in raw_statistics if statistics[0]])
    if not raw_statistics:
        return (), ""
    merged_statistics = merge_statistics(program, results[0].start["length"], raw_statistics)
    if merged_statistics.warning:
        task.report.add_warnings(merged_statistics.warning)
    if merged_statistics.warning == PER_SHARD_STATISTICS_WARNING:
        task.report.ranked_by = "score"
    return merged_statistics.values, merged_statistics.warning


def _render_query_frame(
    result: ShardQueryResult, statistics: RawStatistics, query_number: int
) -> tuple[bytes, bytes]:
    """Return the XML before and after the hits, renumbered because each batch starts at Query_1."""
    start, end = result.start, result.end
    replacements = dict(zip(_STATISTICS_GROUPS, statistics, strict=True)) if end["sequence_count"] else {}
    if int(start["number"]) == query_number:
        return start[0], _replace_groups(end, replacements)
    start_values = {"number": b"%d" % query_number}
    if start["id"] == b"Query_" + start["number"]:
        start_values["id"] = b"Query_%d" % query_number
        if end["message"]:
            replacements["message"] = end["message"].replace(start["id"] + b" ", start_values["id"] + b" ")
    return _replace_groups(start, start_values), _replace_groups(end, replacements)


def _replace_groups(match: Match, replacements: dict[str, bytes]) -> bytes:
    fragments: list[bytes] = []
    position = match.start()
    for name, value in replacements.items():
        fragments += match.string[position : match.start(name)], value
        position = match.end(name)
    return b"".join([*fragments, match.string[position : match.end()]])


def _add_no_hits_message(template: ShardQueryResult, end: bytes) -> bytes:
    """Add BLAST's "No hits found" message to `end`, for a query whose hits --strict has all dropped."""
    if template.end["message"] is not None:
        return end.replace(b"</Iteration_message>", b"  %b</Iteration_message>" % NO_HITS_MESSAGE)
    body = end.removesuffix(b"</Iteration>").rstrip()
    return b"%b\n  <Iteration_message>%b</Iteration_message>%b" % (body, NO_HITS_MESSAGE, end[len(body) :])
