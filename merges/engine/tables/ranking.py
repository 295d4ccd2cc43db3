"""Ranks the subjects of a window as BLAST does, and applies the subject limit to each query."""

from dataclasses import dataclass

import numpy as np

from merges.engine.options import MergeOptions
from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import (
    Array,
    concatenate_ranges,
    get_prefix_sums,
    get_run_lengths,
    mark_changes,
    sort_indices,
)
from merges.engine.tables.byte_store import ByteStore
from merges.engine.tables.index import Window
from merges.engine.tables.numbers import split_rank_keys
from merges.engine.tables.subjects import Subjects, find_subjects, mark_inversions
from merges.engine.tables.ties import TieBreaker
from merges.engine.tie_order import TieOrder


@dataclass(frozen=True)
class RankedWindow:
    queries: range
    subject_runs: Array  # The runs to write, in output order.
    query_indices: Array  # For each subject run.
    shard_counts: dict[str, Array]  # Keyed by ShardCounts field, as `counts` is by MergeReport field.
    counts: dict[str, int]
    max_inversion_count: int  # The maximum over the queries.
    # The first row with each anomaly: "inversion", "scattered", "duplicate" or "cutoff".
    anomaly_addresses: dict[str, int]


class Ranker:
    def __init__(
        self,
        options: MergeOptions,
        outfmt: Outfmt,
        tie_order: TieOrder,
        text_store: ByteStore,
        is_single_input: bool,
        has_per_shard_ids: bool,
    ) -> None:
        self._subject_limit, self._ranks_by_score = options.subject_limit, options.rank_by == "score"
        self._has_subjects, self._has_raw_score = outfmt.subject_column is not None, "score" in outfmt.columns
        self._tie_breaker = (
            TieBreaker(tie_order, outfmt, text_store) if tie_order.is_active and self._has_subjects else None
        )
        self._is_single_input = is_single_input
        self._ids_restart_at_inversions = is_single_input and has_per_shard_ids

    def rank_window(self, window: Window) -> RankedWindow:
        subjects = find_subjects(window, self._ids_restart_at_inversions)
        # One raw score can be printed as two bit scores.
        is_inversion = mark_inversions(
            subjects.keys, subjects.query_indices, subjects.shard_indices, 0 if self._has_raw_score else 1
        )
        if not self._has_subjects:
            # A second HSP often ranks below the next subject, but no row ranks above the first.
            is_inversion &= _mark_better_than_first(subjects)
        is_new_run = (
            is_inversion | mark_changes(subjects.query_indices) | mark_changes(subjects.shard_indices)
        )
        order, evalues, scores, has_demoted_subjects = self._sort_subjects(subjects, is_new_run)
        if self._tie_breaker:
            is_tied = ~(
                mark_changes(subjects.query_indices[order])
                | mark_changes(evalues[order])
                | mark_changes(scores[order])
            )
            order = self._tie_breaker.reorder_subjects(window, subjects, order, is_tied, self._subject_limit)

        subject_counts = np.bincount(subjects.query_indices[order], minlength=len(window.queries))
        query_starts = get_prefix_sums(subject_counts)[:-1]
        selected = order[concatenate_ranges(query_starts, np.minimum(subject_counts, self._subject_limit))]
        cutoffs = query_starts[subject_counts > self._subject_limit] + self._subject_limit
        last_kept, first_dropped = order[cutoffs - 1], order[cutoffs]
        counts = {
            "matched_query_count": np.count_nonzero(subject_counts),
            "unlisted_subject_count": len(subjects.keys) - len(order),
            "split_tie_count": np.sum(
                (evalues[last_kept] == evalues[first_dropped]) & (scores[last_kept] == scores[first_dropped])
            ),
            "unresolved_tie_count": self._count_unresolved_ties(subjects, selected, is_new_run),
        }
        run_indices = subjects.get_runs(selected)
        kept_runs = window.subject_runs.take(run_indices)
        shard_counts = {
            "input_subject_count": np.bincount(subjects.shard_indices),
            "output_subject_count": np.bincount(subjects.shard_indices[selected]),
            "output_row_count": np.bincount(window.shard_indices[run_indices], kept_runs["row_count"]),
        }
        inversion_runs = subjects.get_first_runs(np.flatnonzero(is_inversion))
        anomaly_runs = {
            "inversion": next(iter(inversion_runs), None),
            "scattered": subjects.scattered_run,
            "duplicate": subjects.duplicate_run,
        }
        if has_demoted_subjects:
            uncertain_cutoffs = self._find_uncertain_cutoffs(subjects, order, cutoffs)
            anomaly_runs["cutoff"] = next(iter(subjects.get_first_runs(order[uncertain_cutoffs])), None)
        anomaly_addresses = {
            name: int(window.subject_runs["address"][run_index])
            for name, run_index in anomaly_runs.items()
            if run_index is not None
        }
        total_counts = {name: int(count) for name, count in counts.items()}
        max_inversion_count = int(np.bincount(window.query_indices[inversion_runs]).max(initial=0))
        return RankedWindow(
            window.queries,
            kept_runs,
            window.query_indices[run_indices],
            shard_counts,
            total_counts,
            max_inversion_count,
            anomaly_addresses,
        )

    def _sort_subjects(self, subjects: Subjects, is_new_run: Array) -> tuple[Array, Array, Array, bool]:
        """Return the sort order, the e-value keys, the score keys, and whether any subject was demoted.

        On a tie the later sorted run comes first, as the later sequence does in an unsharded search. A
        subject is demoted if its shard's order keeps it below a subject with a lower score.
        """
        evalues, scores = split_rank_keys(subjects.keys)
        starts = np.flatnonzero(is_new_run)
        order = concatenate_ranges(starts[::-1], get_run_lengths(starts, len(is_new_run))[::-1])
        if self._ranks_by_score:
            return sort_indices(order, scores, subjects.query_indices), np.zeros_like(evalues), scores, False
        keeps_shard_order = self._has_subjects and not self._tie_breaker
        sort_scores = (
            _make_scores_monotonic(scores, is_new_run | mark_changes(evalues))
            if keeps_shard_order
            else scores
        )
        return (
            sort_indices(order, sort_scores, evalues, subjects.query_indices),
            evalues,
            scores,
            sort_scores is not scores,
        )

    def _find_uncertain_cutoffs(self, subjects: Subjects, order: Array, cutoffs: Array) -> Array:
        """Return the cutoffs that drop a higher score than they keep, among equal printed e-values.

        Exclude those where a single shard ranked all of these subjects.
        """
        evalues, scores = split_rank_keys(subjects.keys[order])
        is_start = mark_changes(evalues) | mark_changes(subjects.query_indices[order])
        cutoffs, bounds = cutoffs[~is_start[cutoffs]], np.append(np.flatnonzero(is_start), len(order))
        next_bounds = np.searchsorted(bounds, cutoffs)
        spans = np.stack([bounds[next_bounds - 1], cutoffs, bounds[next_bounds]], 1).ravel()

        def get_extremes(values: Array) -> tuple[Array, Array]:
            """Return minima and maxima, each with one column for kept and one for dropped subjects."""
            padded = np.append(values, values[:1])
            minima, maxima = (
                reducer.reduceat(padded, spans).reshape(-1, 3)[:, :2] for reducer in (np.minimum, np.maximum)
            )
            return minima, maxima

        best_scores, worst_scores = get_extremes(scores)
        first_shards, last_shards = get_extremes(subjects.shard_indices[order])
        uncertain_cutoffs: Array = cutoffs[
            (best_scores[:, 1] < worst_scores[:, 0])
            & (self._is_single_input | (first_shards.min(1) < last_shards.max(1)))
        ]
        return uncertain_cutoffs

    def _count_unresolved_ties(self, subjects: Subjects, selected: Array, is_new_run: Array) -> int:
        keys, query_indices = subjects.keys[selected], subjects.query_indices[selected]
        evalues, scores = split_rank_keys(keys)
        primary_keys = scores if self._ranks_by_score else evalues
        tied_pairs = np.flatnonzero(
            (primary_keys[1:] == primary_keys[:-1]) & (query_indices[1:] == query_indices[:-1])
        )
        run_indices = np.cumsum(is_new_run, dtype=np.int32)
        tied_pairs = tied_pairs[run_indices[selected[tied_pairs]] != run_indices[selected[tied_pairs + 1]]]
        is_ranked_by_score = (evalues[tied_pairs] == 0) | self._ranks_by_score
        has_same_score = scores[tied_pairs] == scores[tied_pairs + 1]
        is_resolved = (
            is_ranked_by_score | has_same_score
            if self._has_raw_score
            else is_ranked_by_score & ~has_same_score
        )
        return int(np.count_nonzero(~is_resolved))


def _mark_better_than_first(subjects: Subjects) -> Array:
    starts = np.flatnonzero(mark_changes(subjects.query_indices) | mark_changes(subjects.shard_indices))
    evalues = split_rank_keys(subjects.keys)[0]
    is_better: Array = evalues < np.repeat(evalues[starts], get_run_lengths(starts, len(evalues)))
    return is_better


def _make_scores_monotonic(scores: Array, is_group_start: Array) -> Array:
    """Adjust `scores` so that no subject overtakes an earlier one in its group.

    A shard ranked by exact e-values, so its order is authoritative among equal printed e-values.
    """
    if not (~is_group_start[1:] & (scores[1:] < scores[:-1])).any():
        return scores
    return np.maximum.accumulate((np.cumsum(is_group_start) << 32) | scores).astype(np.uint32)
