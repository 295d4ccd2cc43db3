"""Reads and validates one batch of every shard, and builds its index."""

from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import Array
from merges.engine.tables.byte_store import ByteStore
from merges.engine.tables.chunks import Chunk, read_chunks
from merges.engine.tables.commented_queries import CommentedQueryIndexer
from merges.engine.tables.index import BatchIndex, QueryRuns
from merges.engine.tables.layout import Layout
from merges.engine.tables.named_queries import NamedQueryIndexer
from merges.engine.tables.query_file import QueryFile
from merges.engine.tables.scan import SUBJECT_RUN_DTYPE, ScannedChunk, scan_chunk
from merges.engine.tables.threads import map_in_order
from merges.engine.task import MergeTask

MAX_SUBJECT_RUNS = 2_000_000_000


class FirstPass:
    """One instance handles all batches, which must have the same columns and program."""

    def __init__(self, task: MergeTask, executor: Executor) -> None:
        self._task, self._executor = task, executor
        self.layout = Layout(task.options.declared_outfmt)
        self.is_single_input = len(task.shards) == 1
        # Databases built without -parse_seqids each number their sequences from 0.
        self.has_per_shard_ids = False
        self.has_blank_lines = self.has_multiple_shards = False
        self.query_file: QueryFile | None = None
        self._first_program: tuple[str, bytes, bytes] | None = None
        self._has_warned_of_comments = False

    def index_batch(self, batch_index: int, text_store: ByteStore, run_store: ByteStore) -> BatchIndex:
        query_indexer: CommentedQueryIndexer | NamedQueryIndexer | None = None
        bounds, empty_file_count = bytearray(), 0  # A bytearray grows in place.
        for shard_index, scanned_chunk in map_in_order(
            self._executor, _scan_item, self._iterate_chunks(batch_index, text_store)
        ):
            if scanned_chunk:
                query_indexer = query_indexer or self._create_query_indexer(text_store, empty_file_count)
                self._validate_chunk(scanned_chunk)
                self._task.report.shards[shard_index].input_row_count += scanned_chunk.row_count
                bounds += _encode_run_indices(run_store, scanned_chunk.query_run_starts)
                run_store.append(scanned_chunk.subject_runs.view(np.uint8).data)
                query_indexer.add_chunk(scanned_chunk)
            elif query_indexer:
                query_indexer.end_file()
            else:
                empty_file_count += 1
        bounds += _encode_run_indices(run_store, np.zeros(1, np.int64))
        query_runs = QueryRuns(text_store, run_store, np.frombuffer(bounds, np.int32), np.zeros(1))
        index = (query_indexer or self._create_query_indexer(text_store, empty_file_count)).build_index(
            query_runs, self._task.options.expect_shards
        )
        self._reject_duplicate_shards(query_runs)
        self.has_multiple_shards |= len(query_runs.shard_bounds) > 2
        return index

    def _iterate_chunks(
        self, batch_index: int, text_store: ByteStore
    ) -> Iterator[tuple[int, Chunk | None, Outfmt]]:
        """Yield each chunk with its shard index and outfmt. A chunk of None marks the end of a file."""
        for shard_index, shard in enumerate(self._task.shards):
            with self._task.open_input(shard.batches[batch_index]) as reader:
                self.layout.validate_file(reader)
                self.has_per_shard_ids |= b"BL_ORD_ID" in reader.head
                is_inspected = False
                for chunk in read_chunks(reader, text_store, self.layout.is_commented):
                    is_inspected = is_inspected or self.layout.inspect_chunk(chunk)
                    yield shard_index, chunk, self.layout.outfmt
            yield shard_index, None, self.layout.outfmt

    def _create_query_indexer(
        self, text_store: ByteStore, empty_file_count: int
    ) -> CommentedQueryIndexer | NamedQueryIndexer:
        if self.layout.is_commented:
            return CommentedQueryIndexer(text_store, self.is_single_input)
        if self._task.options.query and self.query_file is None:
            self.query_file = QueryFile(self._task.options.query)
        query_indexer = NamedQueryIndexer(self.is_single_input, self.query_file, self._task.report)
        for _ in range(empty_file_count):
            query_indexer.end_file()
        return query_indexer

    def _validate_chunk(self, scanned_chunk: ScannedChunk) -> None:
        chunk = scanned_chunk.chunk
        self.has_blank_lines |= scanned_chunk.has_blank_lines
        for start in scanned_chunk.header_starts if self.layout.is_resolved else ():
            self.layout.validate_header(chunk, start)
        for address, name, version in scanned_chunk.comments.programs:
            self._require_same_program(chunk.store, address, name, version)
        if scanned_chunk.comments.other_starts and not self._has_warned_of_comments:
            self._has_warned_of_comments = True
            start = scanned_chunk.comments.other_starts[0]
            location = chunk.store.describe_location(chunk.address + start)
            self._task.report.add_warnings(
                f"{location}: comments such as {quote_text(chunk.get_line(start))} are not hits."
            )

    def _require_same_program(self, text_store: ByteStore, address: int, name: bytes, version: bytes) -> None:
        location, first_name, first_version = self._first_program = self._first_program or (
            text_store.describe_location(address),
            name,
            version,
        )
        if name != first_name:
            message = f"this is from {name.decode()}, but {location} is from {first_name.decode()}."
            raise text_store.create_error(
                address, f"{message} Every shard must be searched with the same program."
            )
        if version != first_version:
            self._task.report.add_warnings(
                f"the shards are from BLAST {quote_text(first_version)} and {quote_text(version)}."
            )

    def _reject_duplicate_shards(self, query_runs: QueryRuns) -> None:
        if duplicate_addresses := query_runs.find_duplicate_shards():
            first_location, second_location = map(
                query_runs.text_store.describe_location, duplicate_addresses
            )
            message = f"{second_location}: these rows are the same as those from {first_location} on"
            if self.layout.outfmt.subject_column is not None and not self.has_per_shard_ids:
                raise MergeError(f"{message}, so one shard is given twice.")
            self._task.report.add_warnings(f"{message}. Is one shard given twice?")


def _encode_run_indices(run_store: ByteStore, relative_indices: Array) -> bytes:
    stored_count = run_store.size // SUBJECT_RUN_DTYPE.itemsize
    if stored_count > MAX_SUBJECT_RUNS:
        raise MergeError(
            f"one batch has more than {MAX_SUBJECT_RUNS:,} subjects. Split the queries into batches."
        )
    return (relative_indices + stored_count).astype(np.int32).tobytes()


def _scan_item(item: tuple[int, Chunk | None, Outfmt]) -> tuple[int, ScannedChunk | None]:
    shard_index, chunk, outfmt = item
    return shard_index, scan_chunk(chunk, outfmt) if chunk else None
