"""Groups the subject runs of a window into subjects, and finds inversions of BLAST's order."""

from dataclasses import dataclass

import numpy as np

from merges.engine.tables.arrays import (
    HASH_MULTIPLIER,
    Array,
    concatenate_ranges,
    get_prefix_sums,
    mark_changes,
    sort_indices,
)
from merges.engine.tables.index import Window
from merges.engine.tables.numbers import decode_scores, split_rank_keys


@dataclass(frozen=True)
class Subjects:
    """The subjects of a window, in input order. A subject is identified by query, shard and id."""

    keys: Array
    query_indices: Array
    shard_indices: Array
    first_runs: Array | None = None  # None if every subject has one run.
    subject_indices: Array | None = None  # For each subject run.
    scattered_run: int | None = None  # A run that is not adjacent to the earlier runs of its subject.
    duplicate_run: int | None = None  # A run whose query and id also occur in an earlier shard.

    def get_first_runs(self, selected: Array) -> Array:
        return selected if self.first_runs is None else self.first_runs[selected]

    def get_runs(self, selected: Array) -> Array:
        if self.subject_indices is None:
            return selected
        run_counts = np.bincount(self.subject_indices)
        runs_by_subject = sort_indices(np.arange(len(self.subject_indices)), self.subject_indices)
        run_indices: Array = runs_by_subject[
            concatenate_ranges(get_prefix_sums(run_counts)[selected], run_counts[selected])
        ]
        return run_indices


def find_subjects(window: Window, ids_restart_at_inversions: bool) -> Subjects:
    keys = window.subject_runs["key"].copy()
    query_indices = window.query_indices
    shard_indices = window.shard_indices
    ids = query_indices.astype(np.uint64) * HASH_MULTIPLIER + window.subject_runs["subject"]
    sorted_ids = np.sort(ids)
    repeated_ids = sorted_ids[~mark_changes(sorted_ids)]
    if not len(repeated_ids):
        return Subjects(keys, query_indices, shard_indices)
    is_new_shard = mark_changes(shard_indices)
    if ids_restart_at_inversions:
        is_new_shard |= mark_changes(ids) & mark_inversions(keys, query_indices, shard_indices, 0)
    candidates = _filter_by_low_bits(repeated_ids, ids)
    order = candidates[np.argsort(ids[candidates], kind="stable")]
    is_new_id = mark_changes(ids[order])
    is_new_subject = is_new_id | mark_changes(np.searchsorted(np.flatnonzero(is_new_shard), order, "right"))
    later_runs = order[~is_new_subject]
    is_first = np.ones(len(ids), bool)
    is_first[later_runs] = False
    first_runs, subject_indices = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    subject_indices[order] = subject_indices[order[is_new_subject]][np.cumsum(is_new_subject) - 1]
    best_keys = keys[first_runs]
    np.minimum.at(best_keys, subject_indices[later_runs], keys[later_runs])
    scattered_runs = later_runs[subject_indices[later_runs] != subject_indices[later_runs - 1]]
    duplicate_runs = order[is_new_subject & ~is_new_id]
    anomaly_runs = (
        int(run_indices.min()) if len(run_indices) else None
        for run_indices in (scattered_runs, duplicate_runs)
    )
    return Subjects(
        best_keys,
        query_indices[first_runs],
        shard_indices[first_runs],
        first_runs,
        subject_indices,
        *anomaly_runs,
    )


def _filter_by_low_bits(target_ids: Array, ids: Array) -> Array:
    """Return the indices of all `target_ids` in `ids`, with some false positives."""
    table = np.zeros(1 << 16, bool)
    table[target_ids.astype(np.uint16)] = True
    return np.flatnonzero(table.take(ids.astype(np.uint16)))


def mark_inversions(keys: Array, query_indices: Array, shard_indices: Array, tolerance: float) -> Array:
    """Return a mask of the items that BLAST ranks above their predecessor in the same query and shard.

    Equal printed e-values can differ before rounding, so scores are compared only at e-value 0.0, and must
    differ by more than `tolerance`.
    """
    is_inversion = np.zeros(len(keys), bool)
    candidates = np.flatnonzero(
        (keys[1:] < keys[:-1])
        & (query_indices[1:] == query_indices[:-1])
        & (shard_indices[1:] == shard_indices[:-1])
    )
    previous_evalue, previous_score = split_rank_keys(keys[candidates])
    evalue, score = split_rank_keys(keys[candidates + 1])
    is_inversion[candidates + 1] = (evalue < previous_evalue) | (
        (evalue == 0) & (decode_scores(score) > decode_scores(previous_score) + tolerance)
    )
    return is_inversion
