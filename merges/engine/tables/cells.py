"""Finds the rows of a chunk and the bounds of their cells."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from merges.engine.columns import FREE_TEXT_COLUMNS
from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import PADDING, Array, copy_ranges, hash_ranges
from merges.engine.tables.embedded_delimiters import find_embedded_delimiters

_NEWLINE, _HASH, _SPACE = b"\n# "


@dataclass(frozen=True)
class Cells:
    text: bytes
    outfmt: Outfmt
    separators: Array  # The offset of each delimiter and newline.
    starts: Array  # The offset of each row.
    newlines: Array | None  # For each row, its newline's index in `separators`. None if every line is a row.
    _ends_by_column: dict[int, Array] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.starts)

    def get_starts(self, column: int) -> Array:
        return self.get_ends(column - 1) + len(self.outfmt.delimiter.encode()) if column else self.starts

    def get_ends(self, column: int) -> Array:
        if column not in self._ends_by_column:
            column_count = len(self.outfmt.columns)
            if self.newlines is None:
                self._ends_by_column[column] = self.separators[column::column_count].copy()
            else:
                self._ends_by_column[column] = self.separators[self.newlines - (column_count - 1 - column)]
        return self._ends_by_column[column]

    def get_row_ends(self) -> Array:
        return self.get_ends(len(self.outfmt.columns) - 1) + 1

    def get_strings(self, column: int) -> pa.Array:
        return copy_ranges(self.text, self.get_starts(column), self.get_ends(column))

    def hash_column(self, column: int) -> Array:
        return hash_ranges(self.text, self.get_starts(column), self.get_ends(column))

    def select_rows(self, rows: Array) -> Cells:
        column_count, rows = len(self.outfmt.columns), np.flatnonzero(rows) if rows.dtype == bool else rows
        newlines = (rows + 1) * column_count - 1 if self.newlines is None else self.newlines[rows]
        return replace(self, starts=self.starts[rows], newlines=newlines)


@dataclass(frozen=True)
class Lines:
    """Each line of a chunk is a row, a comment, empty, or malformed (too few or too many cells)."""

    cells: Cells
    is_separator: Array  # For each byte.
    comment_starts: Array
    comment_ends: Array
    malformed_starts: Array
    has_empty_lines: bool


def split_lines(text: bytes, outfmt: Outfmt) -> Lines:
    data, column_count = np.frombuffer(text, np.uint8), len(outfmt.columns)
    is_newline = data == _NEWLINE
    is_separator = _mark_delimiters(data, outfmt.delimiter.encode())
    is_separator |= is_newline
    separators = np.flatnonzero(is_separator)
    if len(separators) == column_count * np.count_nonzero(is_newline):
        ends = separators[column_count - 1 :: column_count].copy()
        starts = np.append(0, ends[:-1] + 1)
        if is_newline[ends].all() and (data[starts] != _HASH).all():
            cells = Cells(text, outfmt, separators, starts, None)
            return Lines(cells, is_separator, ends[:0], ends[:0], ends[:0], False)
    return _split_irregular_lines(text, outfmt, separators, is_separator)


def _split_irregular_lines(text: bytes, outfmt: Outfmt, separators: Array, is_separator: Array) -> Lines:
    data, column_count = np.frombuffer(text, np.uint8), len(outfmt.columns)
    newlines = np.flatnonzero(data.take(separators) == _NEWLINE)
    ends = separators[newlines]
    starts = np.append(0, ends[:-1] + 1)
    extra_counts = np.diff(newlines, prepend=-1) - column_count
    is_comment = (data[starts] == _HASH) & ((data[starts + 1] == _SPACE) | (extra_counts == 1 - column_count))
    # A title may start like a comment.
    if outfmt.columns[0] in FREE_TEXT_COLUMNS and outfmt.delimiter == "\t":
        is_comment &= extra_counts < 0
    is_row, is_empty = ~is_comment & (extra_counts == 0), starts == ends
    if len(long_lines := np.flatnonzero(~is_comment & (extra_counts > 0))):
        is_row[long_lines], embedded_indices = find_embedded_delimiters(
            text, outfmt, separators, newlines[long_lines], extra_counts[long_lines]
        )
        separators, newlines = (
            np.delete(separators, embedded_indices),
            newlines - np.searchsorted(embedded_indices, newlines),
        )
    cells = Cells(text, outfmt, separators, starts[is_row], newlines[is_row])
    malformed_starts = starts[~(is_row | is_comment | is_empty)]
    return Lines(
        cells, is_separator, starts[is_comment], ends[is_comment] + 1, malformed_starts, bool(is_empty.any())
    )


def split_validated_rows(rows: memoryview, outfmt: Outfmt) -> Cells:
    """Split `rows`, which the first pass has validated, into cells."""
    return split_lines(b"".join([rows, PADDING]), outfmt).cells


def _mark_delimiters(data: Array, delimiter: bytes) -> Array:
    """Return a mask that is true at the first byte of each delimiter."""
    is_delimiter: Array = data == delimiter[0]
    for offset, byte in enumerate(delimiter[1:], 1):
        is_delimiter[:-offset] &= data[offset:] == byte
    if len(delimiter) > 1:
        starts = np.flatnonzero(is_delimiter)
        for start in starts[1:][np.diff(starts) < len(delimiter)]:  # As in `|||`, when the delimiter is `||`.
            is_delimiter[start] = not is_delimiter[max(start - len(delimiter) + 1, 0) : start].any()
    return is_delimiter
