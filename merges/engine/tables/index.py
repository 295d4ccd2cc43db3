"""The first pass's index of one batch. It keeps a few integers in memory for each query of each shard."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from isal import isal_zlib

from merges.engine.exceptions import MergeError
from merges.engine.tables.arrays import Array, concatenate_ranges, sort_indices
from merges.engine.tables.byte_store import ByteStore
from merges.engine.tables.scan import SUBJECT_RUN_DTYPE

_COUNT_BATCH_SIZE = 1 << 18


@dataclass
class QueryRuns:
    """All query runs in input order, so those of one shard are adjacent."""

    text_store: ByteStore
    run_store: ByteStore
    bounds: Array  # The first subject run of each query run, followed by the subject run count.
    shard_bounds: Array  # The first query run of each shard, followed by the query run count.

    def load_subject_runs(self, run_indices: Array) -> Array:
        """Return the subject runs of the query runs at `run_indices`, which must be ascending."""
        starts, ends = (self.bounds[run_indices + side].astype(np.int64) for side in (0, 1))
        gap_indices = np.flatnonzero(starts[1:] != ends[:-1])
        starts, ends = np.append(starts[:1], starts[gap_indices + 1]), np.append(ends[gap_indices], ends[-1:])
        return self.run_store.read_ranges(
            starts * SUBJECT_RUN_DTYPE.itemsize, ends * SUBJECT_RUN_DTYPE.itemsize
        ).view(SUBJECT_RUN_DTYPE)

    def get_address(self, run_index: int | np.integer) -> int:
        return int(self.load_subject_runs(np.array([run_index]))["address"][0])

    def create_error(self, run_index: int | np.integer, message: str) -> MergeError:
        return self.text_store.create_error(self.get_address(run_index), message)

    def find_duplicate_shards(self) -> tuple[int, int] | None:
        """Return the start addresses of two shards that have identical rows, or None."""
        starts_by_size: dict[int, list[int]] = {}
        for first_run, end_run in pairwise(self.shard_bounds.tolist()):
            if first_run < end_run:
                start = self.get_address(first_run)
                last_run = self.load_subject_runs(np.array([end_run - 1]))[-1]
                starts_by_size.setdefault(
                    int(last_run["address"]) + int(last_run["size"]) - start, []
                ).append(start)
        for size, starts in starts_by_size.items():
            starts_by_checksum: dict[int, int] = {}
            for start in starts if len(starts) > 1 else ():
                earlier_start = starts_by_checksum.setdefault(self._compute_checksum(start, size), start)
                block_pairs = zip(
                    *(
                        self.text_store.iterate_blocks(address, address + size)
                        for address in (earlier_start, start)
                    ),
                    strict=True,
                )
                if earlier_start != start and all(
                    earlier_block == later_block for earlier_block, later_block in block_pairs
                ):
                    return earlier_start, start
        return None

    def _compute_checksum(self, start: int, size: int) -> int:
        checksum = 0
        for block in self.text_store.iterate_blocks(start, start + size):
            checksum = isal_zlib.crc32(block, checksum)
        return checksum


@dataclass(frozen=True)
class Window:
    """All subject runs of a range of queries, ordered by shard."""

    queries: range
    subject_runs: Array
    query_indices: Array  # For each subject run, relative to the window's first query.
    shard_indices: Array


class BatchIndex:
    def __init__(
        self, query_runs: QueryRuns, positions: Array, query_count: int, blocks: Array | None = None
    ) -> None:
        """`positions` has the output position, below `query_count`, of each query run's query."""
        self.query_runs = query_runs
        self.query_count = query_count
        self.blocks = blocks
        self._positions = positions
        self.subject_run_counts = np.zeros(query_count, np.int32)
        for start in range(0, len(positions), _COUNT_BATCH_SIZE):
            end = start + _COUNT_BATCH_SIZE
            np.add.at(
                self.subject_run_counts, positions[start:end], np.diff(query_runs.bounds[start : end + 1])
            )
        # Each shard's positions ascend unless --query reorders them, so a window is one range of each shard.
        descents = np.flatnonzero(positions[1:] < positions[:-1]) + 1
        self._order = None if len(descents) < len(query_runs.shard_bounds) else _sort_by_position(positions)
        self._sorted_positions = positions if self._order is None else positions[self._order]
        self._ascending_ranges = list(
            pairwise([0, *(descents.tolist() if self._order is None else []), len(positions)])
        )

    def load_window(self, first_query: int, end_query: int) -> Window:
        query_bounds = np.array([first_query, end_query], self._sorted_positions.dtype)
        run_bounds = np.array(
            [
                start + self._sorted_positions[start:stop].searchsorted(query_bounds)
                for start, stop in self._ascending_ranges
            ]
        )
        selected_runs = concatenate_ranges(run_bounds[:, 0], run_bounds[:, 1] - run_bounds[:, 0])
        if self._order is not None:
            selected_runs = np.sort(self._order[selected_runs])
        subject_run_counts = self.query_runs.bounds[selected_runs + 1] - self.query_runs.bounds[selected_runs]
        shard_indices = (np.searchsorted(self.query_runs.shard_bounds, selected_runs, "right") - 1).astype(
            np.int32
        )
        query_indices = np.repeat(self._positions[selected_runs] - first_query, subject_run_counts)
        return Window(
            range(first_query, end_query),
            self.query_runs.load_subject_runs(selected_runs),
            query_indices,
            np.repeat(shard_indices, subject_run_counts),
        )


def _sort_by_position(positions: Array) -> Array:
    return sort_indices(np.arange(len(positions)), positions)
