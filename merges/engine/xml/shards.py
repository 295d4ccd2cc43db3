"""Presents each shard as a stream of queries, whether it is a file, a directory or part of a file."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.inputs import MAX_SHARDS, Shard, require_shard_count
from merges.engine.report import ShardCounts
from merges.engine.task import MergeTask
from merges.engine.xml import grammar as grammar
from merges.engine.xml.reader import Match, XmlReader

BLOCK_BYTES = 256 << 10
_DOCUMENT_END_TAG = b"</BlastOutput>"
_PARAMETER_PATTERN = re.compile(rb"<Parameters_([a-z-]+)>([^<]*)")

# The reader, positioned at the query's first hit; the query's start; and the document's header.
QueryCursor = tuple[XmlReader, Match, Match]


class ShardStreams:
    """`streams` has each shard's queries. Read a query to its end before advancing its stream."""

    def __init__(self, task: MergeTask, stack: ExitStack) -> None:
        self._task = task
        self._first_header: tuple[str, Match] | None = None
        self.footer = b""
        shard_readers: list[Iterator[XmlReader]]
        if len(task.shards) == len(task.shards[0].batches) == 1:
            shard_readers = [
                map(_Document.create_reader, documents)
                for documents in _group_documents_by_shard(task, stack)
            ]
        else:
            shard_readers = [
                self._iterate_readers(shard, stack.enter_context(ExitStack())) for shard in task.shards
            ]
        require_shard_count(len(shard_readers), task.options.expect_shards)
        if len(shard_readers) > len(task.shards):
            name = task.shards[0].name
            task.report.shards = [
                ShardCounts(f"{name}, shard {shard_index}") for shard_index in range(len(shard_readers))
            ]
        self.streams = [self._iterate_queries(readers) for readers in shard_readers]

    @property
    def header(self) -> Match:
        assert self._first_header is not None
        return self._first_header[1]

    def _iterate_readers(self, shard: Shard, stack: ExitStack) -> Iterator[XmlReader]:
        for batch in shard.batches:
            file = stack.enter_context(self._task.open_input(batch))
            yield XmlReader(file.name, file.read, _get_block_bytes(len(self._task.shards)))
            stack.close()

    def _iterate_queries(self, readers: Iterable[XmlReader]) -> Iterator[QueryCursor]:
        for reader in readers:
            first_queries: set[tuple[bytes, ...]] = set()
            while not first_queries or not reader.is_at_end():
                header = self._read_validated_header(reader)
                if (first_query := header.group("title", "length")) in first_queries:
                    raise MergeError(
                        f"{reader.describe_location()}: a second result for the same queries starts here. "
                        "Give each shard as a file of its own, or all of them as one file."
                    )
                first_queries.add(first_query)
                previous_id = None
                while start := reader.read_query_start():
                    if start["id"] == previous_id and _is_repeated_id_a_round(header, start):
                        raise MergeError(
                            f"{reader.describe_location()}: PSI-BLAST's rounds cannot be merged, "
                            "because each depends on the hits of all shards."
                        )
                    previous_id = start["id"]
                    yield reader, start, header
                footer = reader.read_footer()
                self.footer = self.footer or footer

    def _read_validated_header(self, reader: XmlReader) -> Match:
        header = reader.read_header()
        name, first_header = self._first_header = self._first_header or (reader.name, header)
        settings, expected_settings = _parse_search_settings(header), _parse_search_settings(first_header)
        for key in settings | expected_settings:
            if settings.get(key) != expected_settings.get(key):
                offset = header.start("program" if key == b"program" else "parameters")
                raise MergeError(
                    f"{reader.describe_location(offset)}: "
                    f"its {key.decode()} is {quote_text(settings.get(key, b''))}, but that of {name} is "
                    f"{quote_text(expected_settings.get(key, b''))}. "
                    "Search every shard with the same command."
                )
        if header["version"] != first_header["version"]:
            versions = " and ".join(quote_text(match["version"] or b"") for match in (first_header, header))
            self._task.report.add_warnings(f"the shards were searched with different versions: {versions}.")
        return header


def _parse_search_settings(header: Match) -> dict[bytes, bytes]:
    parameters = {key: value for key, value in _PARAMETER_PATTERN.findall(header["parameters"]) if value}
    return {b"program": header["program"] or b"", **parameters}


def _is_repeated_id_a_round(header: Match, start: Match) -> bool:
    """Return whether a repeated query id marks a PSI-BLAST round. Ids from the user can be duplicates."""
    return header["program"] in (b"psiblast", b"deltablast") or (start["id"] or b"").startswith(b"Query_")


def _get_block_bytes(shard_count: int) -> int:
    return max(4096, min(BLOCK_BYTES, (32 << 20) // shard_count))


@dataclass(frozen=True)
class _Document:
    name: str
    read_at: Callable[[int, int], bytes]
    start: int
    end: int
    line_number: int
    block_bytes: int

    def create_reader(self) -> XmlReader:
        offset = self.start

        def read(size: int) -> bytes:
            nonlocal offset
            data = self.read_at(min(size, self.end - offset), offset)
            offset += len(data)
            return data

        return XmlReader(self.name, read, self.block_bytes, self.line_number)


def _group_documents_by_shard(task: MergeTask, stack: ExitStack) -> list[list[_Document]]:
    """Group a concatenated file's documents. Those with the same first query are shards of one batch."""
    batches: dict[tuple[bytes, ...], list[tuple[_Document, bytes]]] = defaultdict(list)
    for document in _split_documents(task, stack):
        header = document.create_reader().read_header()
        batches[header.group("title", "length")].append((document, header["db"]))
    first_batch, *other_batches = batches.values()
    for batch in other_batches:
        if [db for _, db in batch] != [db for _, db in first_batch]:
            raise MergeError(
                f"{batch[0][0].name}, line {batch[0][0].line_number}: these queries were not searched in "
                "the same shards as the first. A result is missing, or the shards are of different queries."
            )
    if len(first_batch) > MAX_SHARDS:
        raise MergeError(f"{first_batch[0][0].name} contains more than {MAX_SHARDS:,} shards.")
    return [[document for document, _ in shard] for shard in zip(*batches.values(), strict=True)]


def _split_documents(task: MergeTask, stack: ExitStack) -> list[_Document]:
    with task.open_input(task.shards[0].batches[0]) as file:
        seekable_file = (
            file.path.open("rb") if file.path else tempfile.TemporaryFile(dir=task.options.temp_dir)  # noqa: SIM115
        )
        stack.enter_context(seekable_file)
        ends, size, line_number, tail = [], 0, 1, b""
        for data in iter(partial(file.read, BLOCK_BYTES), b""):
            if not file.path:
                seekable_file.write(data)
            for end in re.finditer(_DOCUMENT_END_TAG, tail + data):
                end_in_block = end.end() - len(tail)
                ends.append((size + end_in_block, line_number + data.count(b"\n", 0, end_in_block)))
            size, line_number, tail = (
                size + len(data),
                line_number + data.count(b"\n"),
                (tail + data)[1 - len(_DOCUMENT_END_TAG) :],
            )
    seekable_file.flush()

    def read_at(length: int, offset: int) -> bytes:
        task.report_progress()
        return os.pread(seekable_file.fileno(), length, offset)

    starts = [(0, 1)]
    for offset, line_number in ends:
        following_bytes = read_at(4096, offset)
        whitespace = following_bytes[: grammar.skip_whitespace(following_bytes, 0)]
        if offset + len(whitespace) < size:
            starts.append((offset + len(whitespace), line_number + whitespace.count(b"\n")))
    end_offsets = [*(offset for offset, _ in starts[1:]), size]
    return [
        _Document(file.name, read_at, start, end, line_number, _get_block_bytes(len(starts)))
        for (start, line_number), end in zip(starts, end_offsets, strict=True)
    ]
