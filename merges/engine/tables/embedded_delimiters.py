"""Finds delimiters inside cells. BLAST does not quote a title that contains the delimiter."""

import re

import numpy as np

from merges.engine.columns import (
    DECIMAL_COLUMNS,
    INTEGER_PATTERN,
    NUMBER_PATTERN,
    NUMERIC_COLUMNS,
    QUERY_ID_COLUMNS,
    SUBJECT_ID_COLUMNS,
)
from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import Array, concatenate_ranges

MAX_EMBEDDED_DELIMITERS = 2_000


def find_embedded_delimiters(
    text: bytes, outfmt: Outfmt, separators: Array, newlines: Array, extra_counts: Array
) -> tuple[Array, Array]:
    """For rows with extra cells, return a mask of the parsable rows and the embedded separators' indices."""
    splittable_columns = outfmt.splittable_columns
    first_separators = newlines - extra_counts - (len(outfmt.columns) - 1)
    if len(splittable_columns) == 1:  # Count from both ends.
        return np.ones(len(newlines), bool), concatenate_ranges(
            first_separators + splittable_columns[0], extra_counts
        )
    is_parsable = np.zeros(len(newlines), bool)
    embedded_indices: list[int] = []
    for row, (first_separator, newline) in enumerate(
        zip(first_separators.tolist(), newlines.tolist(), strict=True) if splittable_columns else ()
    ):
        start = text.rfind(b"\n", 0, separators[first_separator]) + 1
        cells = text[start : separators[newline]].split(outfmt.delimiter.encode())
        if (
            extra_counts[row] <= MAX_EMBEDDED_DELIMITERS
            and (row_indices := _find_embedded_indices(cells, outfmt)) is not None
        ):
            is_parsable[row] = True
            embedded_indices += [first_separator + index for index in row_indices]
    return is_parsable, np.array(embedded_indices, np.int64)


def _find_embedded_indices(cells: list[bytes], outfmt: Outfmt) -> list[int] | None:
    """Return the indices of the cells that continue in the next cell.

    Return None unless all possible parses agree on the id and numeric columns.
    """
    cells, last_parts = _join_quoted_cells(cells, outfmt.delimiter.encode())
    forward_starts = _align_columns(cells, outfmt, False)
    backward_starts = _align_columns(cells, outfmt, True)
    if forward_starts is None or backward_starts is None:
        return None
    for index, name in enumerate(outfmt.columns):
        must_be_unambiguous = (
            name in NUMERIC_COLUMNS or name in QUERY_ID_COLUMNS or name in SUBJECT_ID_COLUMNS
        )
        if must_be_unambiguous and forward_starts[index : index + 2] != backward_starts[index : index + 2]:
            return None
    column_separators = {last_parts[start - 1] for start in forward_starts[1:]}
    return [index for index in range(last_parts[-1]) if index not in column_separators]


def _join_quoted_cells(cells: list[bytes], delimiter: bytes) -> tuple[list[bytes], list[int]]:
    """Return the cells with quoted parts joined, and the index of each cell's last part.

    Newer BLAST versions quote taxonomy names.
    """
    joined_cells, last_parts, index = [], [], 0
    while index < len(cells):
        closing_parts = (end for end in range(index, len(cells)) if cells[end].endswith(b'"'))
        last_part = (
            next(closing_parts, index)
            if cells[index].startswith(b'"') and cells[index].count(b'"') % 2
            else index
        )
        joined_cells.append(delimiter.join(cells[index : last_part + 1]))
        last_parts.append(last_part)
        index = last_part + 1
    return joined_cells, last_parts


def _align_columns(cells: list[bytes], outfmt: Outfmt, is_backward: bool) -> list[int] | None:
    """Return the index of each column's first cell, followed by the cell count, or None if none match.

    Each column is aligned as near to the start of the row as its type allows, or to the end if `is_backward`.
    """
    step = -1 if is_backward else 1
    cells, names = cells[::step], outfmt.columns[::step]
    splittable_columns = sorted(
        len(names) - 1 - index if is_backward else index for index in outfmt.splittable_columns
    )
    starts, shift, extra_count = list(range(splittable_columns[0] + 1)), 0, len(cells) - len(names)
    for previous_column, next_column in zip(
        splittable_columns, [*splittable_columns[1:], len(names)], strict=True
    ):
        fixed_columns = range(previous_column + 1, next_column)
        shifts = range(extra_count if next_column == len(names) else shift, extra_count + 1)
        matching_shifts = (
            candidate
            for candidate in shifts
            if all(_matches_column_type(cells[index + candidate], names[index]) for index in fixed_columns)
        )
        if extra_count < 0 or (shift := next(matching_shifts, -1)) < 0:
            return None
        starts += range(previous_column + 1 + shift, next_column + 1 + shift)
    return [len(cells) - start for start in reversed(starts)] if is_backward else starts


def _matches_column_type(cell: bytes, name: str) -> bool:
    if name in NUMERIC_COLUMNS:
        return bool(re.fullmatch(NUMBER_PATTERN if name in DECIMAL_COLUMNS else INTEGER_PATTERN, cell))
    return bool(cell) and b" " not in cell
