"""Renders the retained rows and the comment lines around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from merges.engine.columns import LABELS, are_compatible_columns
from merges.engine.exceptions import MergeError, quote_text
from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import (
    Array,
    build_string_array,
    copy_ranges,
    get_joined_bytes,
    get_prefix_sums,
    get_string_bounds,
    partition_by_weight,
    to_arrow,
    view_as_strings,
)
from merges.engine.tables.cells import split_validated_rows
from merges.engine.tables.index import BatchIndex
from merges.engine.tables.layout import FIELDS_PREFIX, Layout
from merges.engine.tables.ranking import RankedWindow

PAGE_BYTES = 2 << 20


@dataclass(frozen=True)
class Page:
    """A bounded part of the output.

    In format 7, each of `blocks` is written above the subject run whose index is in `block_positions`.
    """

    subject_runs: Array
    blocks: Array | None = None
    block_positions: Array | None = None


def get_output_columns(outfmt: Outfmt, dropped_names: Sequence[str]) -> list[int]:
    output_columns = list(range(len(outfmt.columns)))
    for name in dropped_names:
        # A header can have `query acc.ver` for a column that was requested as qseqid.
        compatible_names = [
            other
            for other in outfmt.columns
            if {name, other} <= LABELS.keys() and are_compatible_columns(name, other)
        ]
        if (
            column := outfmt.find_column(name, *(compatible_names if len(compatible_names) == 1 else ()))
        ) is None:
            raise MergeError(
                f"--drop-columns names {quote_text(name)}, which is not in {quote_text(str(outfmt), 300)}."
            )
        output_columns = [other for other in output_columns if other != column]
    if not output_columns:
        raise MergeError("--drop-columns must leave at least one column.")
    return output_columns


class PageRenderer:
    def __init__(
        self, index: BatchIndex, layout: Layout, output_columns: list[int], has_blank_lines: bool
    ) -> None:
        self._index, self._outfmt, self._output_columns = index, layout.outfmt, output_columns
        self._has_blank_lines = has_blank_lines
        labels = layout.labels or [LABELS.get(name, name).encode() for name in self._outfmt.columns]
        self._fields_line = b"%b %b\n" % (
            FIELDS_PREFIX,
            b", ".join(labels[column] for column in output_columns),
        )

    def iterate_pages(self, ranked_window: RankedWindow) -> Iterator[Page]:
        spans = partition_by_weight(ranked_window.subject_runs["size"], PAGE_BYTES)
        if self._index.blocks is None:
            yield from (Page(ranked_window.subject_runs[start:end]) for start, end in spans)
            return
        blocks = self._index.blocks[ranked_window.queries.start : ranked_window.queries.stop].copy()
        blocks["row_count"] = np.bincount(
            ranked_window.query_indices, ranked_window.subject_runs["row_count"], len(blocks)
        )
        block_positions = np.searchsorted(
            ranked_window.query_indices, np.arange(len(blocks), dtype=ranked_window.query_indices.dtype)
        )
        for start, end in spans or [(0, 0)]:
            first_block, end_block = np.searchsorted(
                block_positions, [start, end + (end == len(ranked_window.subject_runs))]
            )
            yield Page(
                ranked_window.subject_runs[start:end],
                blocks[first_block:end_block],
                block_positions[first_block:end_block] - start,
            )

    def render_page(self, page: Page) -> memoryview:
        text_store = self._index.query_runs.text_store
        rows = text_store.read_strings(page.subject_runs["address"], page.subject_runs["size"])
        if len(self._output_columns) < len(self._outfmt.columns) and len(rows):
            rows = self._select_columns(rows, page.subject_runs["row_count"])
        if page.blocks is None or page.block_positions is None:
            return get_joined_bytes(rows)
        block_headers = text_store.read_strings(page.blocks["address"], page.blocks["size"])
        if self._has_blank_lines:
            block_headers = pc.replace_substring_regex(block_headers, r"\n\s*\n", "\n")
        # BLAST prints no count for a query that it could not search.
        row_counts = np.where(
            page.blocks["row_count"] > 0,
            page.blocks["row_count"],
            np.minimum(page.blocks["declared_count"], 0),
        )
        distinct_counts, count_indices = np.unique(row_counts, return_inverse=True)
        count_lines = build_string_array(
            [self._format_count_lines(row_count) for row_count in distinct_counts.tolist()]
        )
        bounds = get_string_bounds(rows)[np.concatenate([[0], page.block_positions, [len(rows)]])]
        order = np.zeros(1 + 3 * len(block_headers), np.int64)  # The rows above the first block stay first.
        order[1::3] = 1 + len(block_headers) + np.arange(len(block_headers))
        order[2::3] = 1 + 2 * len(block_headers) + count_indices
        order[3::3] = 1 + np.arange(len(block_headers))
        parts = pa.concat_arrays([view_as_strings(rows.buffers()[2], bounds), block_headers, count_lines])
        return get_joined_bytes(parts.take(to_arrow(order)))

    def _format_count_lines(self, row_count: int) -> bytes:
        return (
            b""
            if row_count < 0
            else b"%b# %d hits found\n" % (self._fields_line if row_count else b"", row_count)
        )

    def _select_columns(self, subject_runs: pa.Array, row_counts: Array) -> pa.Array:
        """Return `subject_runs` with only the output columns."""
        cells = split_validated_rows(get_joined_bytes(subject_runs), self._outfmt)
        spans = [
            [column for _, column in run]
            for _, run in groupby(enumerate(self._output_columns), lambda pair: pair[1] - pair[0])
        ]
        ends = [
            *(cells.get_starts(span[-1] + 1) for span in spans[:-1]),
            cells.get_ends(spans[-1][-1]),
            cells.get_row_ends(),
        ]
        starts = [*(cells.get_starts(span[0]) for span in spans), ends[-1] - 1]
        parts = copy_ranges(cells.text, np.stack(starts, 1).ravel(), np.stack(ends, 1).ravel())
        return view_as_strings(
            parts.buffers()[2], get_string_bounds(parts)[get_prefix_sums(row_counts) * len(starts)]
        )
