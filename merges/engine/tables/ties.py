"""Applies the tie-order options, which need the subjects' names."""

import numpy as np

from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import (
    Array,
    get_joined_bytes,
    get_prefix_sums,
    mark_changes,
    partition_by_weight,
    sort_indices,
)
from merges.engine.tables.byte_store import ByteStore
from merges.engine.tables.cells import split_validated_rows
from merges.engine.tables.index import Window
from merges.engine.tables.subjects import Subjects
from merges.engine.tie_order import UNLISTED_RANK, TieOrder

_MAX_READ_BYTES = 4 << 20


class TieBreaker:
    def __init__(self, tie_order: TieOrder, outfmt: Outfmt, text_store: ByteStore) -> None:
        self._tie_order, self._outfmt, self._text_store = tie_order, outfmt, text_store

    def reorder_subjects(
        self, window: Window, subjects: Subjects, order: Array, is_tied: Array, subject_limit: int
    ) -> Array:
        """Sort the tied subjects in `order`, and drop unlisted subjects in strict mode.

        `is_tied` marks each element of `order` that ranks equal to its predecessor.
        """
        tie_groups = np.cumsum(~is_tied) - 1
        candidates = np.arange(len(order))
        if not self._tie_order.is_strict:  # Only the groups that start within the limit can matter.
            query_starts = np.maximum.accumulate(candidates * mark_changes(subjects.query_indices[order]))
            candidates = np.flatnonzero(np.flatnonzero(~is_tied)[tie_groups] - query_starts < subject_limit)
        ranks, is_listed = self._get_name_ranks(
            window.subject_runs[subjects.get_first_runs(order[candidates])]
        )
        candidate_order = sort_indices(np.arange(len(candidates)), ranks, tie_groups[candidates])
        order[candidates] = order[candidates[candidate_order]]
        return order[is_listed[candidate_order]] if self._tie_order.is_strict else order

    def _get_name_ranks(self, subject_runs: Array) -> tuple[Array, Array]:
        """Return, for each subject run, the rank of its subject's name and whether the name is listed."""
        assert self._outfmt.subject_column is not None
        codes_by_name: dict[bytes, int] = {}
        run_codes: list[int] = []
        for start, end in partition_by_weight(subject_runs["size"], _MAX_READ_BYTES):
            run_batch = subject_runs[start:end]
            cells = split_validated_rows(
                get_joined_bytes(self._text_store.read_strings(run_batch["address"], run_batch["size"])),
                self._outfmt,
            )
            names = (
                cells.select_rows(get_prefix_sums(run_batch["row_count"])[:-1])
                .get_strings(self._outfmt.subject_column)
                .to_pylist()
            )
            run_codes += [codes_by_name.setdefault(name, len(codes_by_name)) for name in names]
        keys = [self._tie_order.get_sort_key(name) for name in codes_by_name]
        ranks_by_key = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        ranks = np.array([ranks_by_key[key] for key in keys], np.int64)
        return ranks[run_codes], np.array([list_rank != UNLISTED_RANK for list_rank, _ in keys], bool)[
            run_codes
        ]
