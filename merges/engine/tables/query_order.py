"""Derives one query order from the shards' orders, each of which omits the queries without hits."""

import heapq
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from merges.engine.exceptions import MergeError
from merges.engine.inputs import MAX_SHARDS
from merges.engine.tables.arrays import (
    Array,
    get_string_bounds,
    invert_permutation,
    mark_changes,
    sort_indices,
    to_numpy,
)


@dataclass
class OrderConflictError(Exception):
    shard_index: int
    code: int


def merge_query_orders(shard_orders: list[Array], names: pa.Array, break_cycles: bool) -> Array:
    """Return a position for each query such that every shard's order ascends. Names break ties.

    `break_cycles` is for concatenated input, where the last queries attributed to a shard can be the first of
    the next shard.
    """
    longest_order = max(shard_orders, key=len)
    if len(longest_order) == len(names) and _is_consistent_order(
        shard_orders, positions := invert_permutation(longest_order)
    ):
        return positions
    name_ranks = _rank_names(names)
    if _is_consistent_order(shard_orders, name_ranks):
        return name_ranks
    try:
        return _sort_topologically(
            [name_ranks[shard_order] for shard_order in shard_orders], len(names), break_cycles
        )[name_ranks]
    except OrderConflictError as conflict:
        raise OrderConflictError(
            conflict.shard_index, int(invert_permutation(name_ranks)[conflict.code])
        ) from None


def is_unique_order(shard_orders: list[Array], positions: Array) -> bool:
    """Return whether no other order is valid: each query directly follows its predecessor in some shard."""
    follows_predecessor = np.zeros(len(positions), bool)
    for shard_order in shard_orders:
        shard_positions = positions[shard_order]
        follows_predecessor[shard_positions[1:][np.diff(shard_positions) == 1]] = True
    return bool(follows_predecessor[1:].all())


def find_shard_bounds(codes: Array, names: pa.Array, positions: Array | None) -> Array:
    """Return the shard bounds in concatenated input. A shard starts where the query order restarts."""
    if positions is None:
        starts = _find_first_repeats(codes)
        name_order_starts = _find_descents(_rank_names(names)[codes]) if len(starts) else starts
        starts = name_order_starts if len(name_order_starts) <= len(starts) else starts
    else:
        starts = _find_descents(positions[codes])
    if len(starts) >= MAX_SHARDS:
        raise MergeError(f"the query order restarts more than {MAX_SHARDS:,} times. Was the file sorted?")
    return np.concatenate([[0], starts, [len(codes)]])


def _find_descents(positions: Array) -> Array:
    return np.flatnonzero(positions[1:] < positions[:-1]) + 1


def _find_first_repeats(codes: Array) -> Array:
    first_runs = np.flatnonzero(mark_changes(codes))
    order = sort_indices(np.arange(len(first_runs)), codes[first_runs])
    previous_occurrences = np.full(len(first_runs), -1)
    repeats = np.flatnonzero(~mark_changes(codes[first_runs[order]]))
    previous_occurrences[order[repeats]] = order[repeats - 1]
    latest_previous = np.maximum.accumulate(previous_occurrences)
    starts = [0]
    while len(starts) <= MAX_SHARDS and (start := int(np.searchsorted(latest_previous, starts[-1]))) < len(
        first_runs
    ):
        starts.append(start)
    return first_runs[starts[1:]]


def _rank_names(names: pa.Array) -> Array:
    """Return each name's rank by length and then alphabetically, so that q9 precedes q10."""
    alphabetical = to_numpy(pc.array_sort_indices(names)).view(np.int64)
    return invert_permutation(sort_indices(alphabetical, np.diff(get_string_bounds(names)))).astype(np.int32)


def _is_consistent_order(shard_orders: list[Array], positions: Array) -> bool:
    return not any(len(_find_descents(positions[shard_order])) for shard_order in shard_orders)


def _sort_topologically(shard_orders: list[Array], query_count: int, break_cycles: bool) -> Array:
    """Return each query's position. The lowest query that heads every shard that contains it is next."""
    shard_counts = np.zeros(query_count, np.int32)
    distances_from_end = np.full(query_count, query_count, np.int32)
    for shard_order in shard_orders:
        shard_counts[shard_order] += 1
        distances_from_end[shard_order] = np.minimum(
            distances_from_end[shard_order], np.arange(len(shard_order))[::-1]
        )
    shard_count_view, positions = shard_counts.data, np.full(query_count, -1, np.int32)
    position_view = positions.data
    iterators = [iter(shard_order.data) for shard_order in shard_orders]
    shards_by_head: dict[int, list[int]] = {}
    ready_heap: list[int] = []
    advancing_shards = list(range(len(shard_orders)))
    for position in range(query_count):
        for shard in advancing_shards:
            for query in iterators[shard]:
                if position_view[query] < 0:
                    shards_by_head.setdefault(query, []).append(shard)
                    if len(shards_by_head[query]) == shard_count_view[query]:
                        heapq.heappush(ready_heap, query)
                    break
        if ready_heap:
            query = heapq.heappop(ready_heap)
        elif break_cycles:
            query = min(shards_by_head, key=distances_from_end.__getitem__)
        else:
            raise OrderConflictError(*max((max(shards), query) for query, shards in shards_by_head.items()))
        position_view[query] = position
        advancing_shards = shards_by_head.pop(query)
    return positions
