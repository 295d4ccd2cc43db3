"""Formats 6, 10 and 20: assigns a code to each query name, and orders the queries."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.report import MergeReport
from merges.engine.tables.arrays import (
    Array,
    build_string_array,
    find_first_occurrences,
    invert_permutation,
    mark_changes,
    to_arrow,
    to_numpy,
)
from merges.engine.tables.index import BatchIndex, QueryRuns
from merges.engine.tables.query_file import QueryFile
from merges.engine.tables.query_order import (
    OrderConflictError,
    find_shard_bounds,
    is_unique_order,
    merge_query_orders,
)
from merges.engine.tables.scan import QueryNames, ScannedChunk

NO_QUERY_COLUMN_HINT = (
    "Without a query column their rows cannot be distinguished: search with qseqid, or in format 7"
)
_MAX_PENDING_NAMES = 1 << 20


class NamedQueryIndexer:
    def __init__(self, is_single_input: bool, query_file: QueryFile | None, report: MergeReport) -> None:
        self._is_single_input, self._query_file, self._report = is_single_input, query_file, report
        self._names = build_string_array([])  # Distinct names. A query's code is its index in this array.
        self._hashes = np.empty(0, np.uint64)
        self._pending_names: list[QueryNames] = []
        self._codes = bytearray()
        self._lengths: list[Array] = []
        self._shard_bounds, self._run_count, self._encoded_count = [0], 0, 0

    def add_chunk(self, scanned_chunk: ScannedChunk) -> None:
        assert scanned_chunk.query_names
        self._pending_names.append(scanned_chunk.query_names)
        self._run_count += len(scanned_chunk.query_run_starts)
        self._lengths += (
            [] if scanned_chunk.query_names.lengths is None else [scanned_chunk.query_names.lengths]
        )
        if self._run_count - self._encoded_count > max(_MAX_PENDING_NAMES, len(self._names)):
            self._encode_pending_names()

    def end_file(self) -> None:
        self._shard_bounds.append(self._run_count)

    def build_index(self, query_runs: QueryRuns, expected_shard_count: int | None) -> BatchIndex:
        self._encode_pending_names()
        codes = np.frombuffer(self._codes, np.int32)
        self._require_consistent_lengths(query_runs, codes)
        query_runs.shard_bounds = np.array(self._shard_bounds)
        file_positions = self._get_query_file_positions(query_runs, codes)
        if self._is_single_input:
            query_runs.shard_bounds = find_shard_bounds(codes, self._names, file_positions)
        shard_orders = [
            self._get_shard_order(query_runs, codes, *bounds)
            for bounds in pairwise(query_runs.shard_bounds.tolist())
        ]
        positions = (
            self._infer_positions(query_runs, codes, shard_orders)
            if file_positions is None
            else file_positions
        )
        if (
            sum(map(len, shard_orders)) == len(self._names) > max(map(len, shard_orders))
            and file_positions is None
        ):
            self._report.add_warnings(
                "no query has hits in two shards. If they were searched with different queries, "
                "this merge is wrong; --query checks that."
            )
        del shard_orders
        return BatchIndex(query_runs, positions.astype(np.int32)[codes], len(positions))

    def _encode_pending_names(self) -> None:
        known_count = len(self._names)
        hashes = np.concatenate([self._hashes, *(names.hashes for names in self._pending_names)])
        codes, self._hashes = _encode_hashes(hashes)
        self._codes += codes[known_count:].tobytes()
        texts = pa.concat_arrays([build_string_array([]), *(names.texts for names in self._pending_names)])
        self._names = pa.concat_arrays(
            [self._names, texts.take(to_arrow(find_first_occurrences(codes[known_count:], known_count)))]
        )
        self._pending_names, self._encoded_count = [], self._run_count
        pa.default_memory_pool().release_unused()

    def _quote_name(self, code: int | np.integer) -> str:
        return quote_text(self._names[int(code)].as_py())

    def _require_consistent_lengths(self, query_runs: QueryRuns, codes: Array) -> None:
        if not self._lengths:
            return
        lengths = np.concatenate(self._lengths)
        first_lengths = lengths[find_first_occurrences(codes)][codes]
        for run_index in np.flatnonzero(lengths != first_lengths)[:1]:
            cause = f"there is more than one query. {NO_QUERY_COLUMN_HINT}"
            if self._names[int(codes[run_index])].as_py():
                cause = (
                    f"two queries are named {self._quote_name(codes[run_index])}. "
                    "Search all shards with the same queries"
                )
            raise query_runs.create_error(
                run_index,
                f"qlen is {lengths[run_index]:.0f} here and {first_lengths[run_index]:.0f} before, "
                f"so {cause}.",
            )

    def _get_query_file_positions(self, query_runs: QueryRuns, codes: Array) -> Array | None:
        if self._query_file is None:
            return None
        self._report.query_order_source = "query file"
        positions = self._query_file.find_positions(self._names)
        for code in np.flatnonzero(positions < 0)[:1]:
            problem = self._query_file.describe_lookup_error(int(positions[code]))
            raise query_runs.create_error(
                np.argmax(codes == code), f"query {self._quote_name(code)} {problem}"
            )
        return invert_permutation(np.argsort(positions))

    def _get_shard_order(self, query_runs: QueryRuns, codes: Array, start: int, end: int) -> Array:
        """Return the query codes of one shard, in the shard's order."""
        first_runs = np.flatnonzero(mark_changes(codes[start:end]))
        shard_order: Array = codes[start:end][first_runs]
        if not mark_changes(np.sort(shard_order)).all():
            repeat_index = np.setdiff1d(
                np.arange(len(shard_order)), np.unique(shard_order, return_index=True)[1]
            )[0]
            raise query_runs.create_error(
                start + first_runs[repeat_index],
                f"query {self._quote_name(shard_order[repeat_index])} appears again, after other queries. "
                "Either two queries share that name, or the file was sorted, "
                "or it is a concatenation of shards and must be the only input.",
            )
        return shard_order

    def _infer_positions(self, query_runs: QueryRuns, codes: Array, shard_orders: list[Array]) -> Array:
        try:
            positions = merge_query_orders(shard_orders, self._names, break_cycles=self._is_single_input)
        except OrderConflictError as conflict:
            raise self._create_conflict_error(query_runs, codes, conflict) from None
        has_uncertain_bounds = self._is_single_input and min(map(len, shard_orders)) < len(positions)
        if has_uncertain_bounds or not is_unique_order(shard_orders, positions):
            self._report.query_order_source = "inferred"
        if has_uncertain_bounds:
            self._report.add_warnings(
                "queries appear again in the file, so it was read as concatenated shards. "
                "The order of the queries is inferred; pass --query to specify it."
            )
        return positions

    def _create_conflict_error(
        self, query_runs: QueryRuns, codes: Array, conflict: OrderConflictError
    ) -> MergeError:
        start = query_runs.shard_bounds[conflict.shard_index]
        return query_runs.create_error(
            start + np.argmax(codes[start:] == conflict.code),
            f"the shards disagree about the order of the queries, from {self._quote_name(conflict.code)} on. "
            "Search them all with the same query file, or give the order with --query.",
        )


def _encode_hashes(hashes: Array) -> tuple[Array, Array]:
    """Return a code for each hash, assigned in order of appearance, and the hash of each code."""
    encoded = to_arrow(hashes).dictionary_encode()
    return to_numpy(encoded.indices), to_numpy(encoded.dictionary)
