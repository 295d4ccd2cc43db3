"""Validates numeric cells, and encodes e-value and score as one sortable key."""

from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from merges.engine.columns import NUMBER_PATTERN, NUMERIC_COLUMNS
from merges.engine.outfmt import Outfmt
from merges.engine.tables.arrays import PADDING, Array, parse_floats, to_numpy, view_as_words
from merges.engine.tables.cells import Cells

ZERO_EVALUE = 1e-180  # BLAST treats all lower e-values as equal.
_WINDOW_BITS = 56  # The bits of a word that are left after a shift by up to 7.
_LOW_BIT_MASKS = np.array([(1 << count) - 1 for count in range(_WINDOW_BITS + 1)], np.uint64)


def get_rank_columns(outfmt: Outfmt) -> tuple[int, int]:
    score_column = "score" if "score" in outfmt.columns else "bitscore"
    return outfmt.columns.index("evalue"), outfmt.columns.index(score_column)


def encode_rank_keys(evalues: Array, scores: Array) -> Array:
    """Return a 64-bit key for each row. A lower key ranks first.

    The bits of a positive float sort in numeric order, and 32 of them preserve six digits.
    """
    keys = np.empty((len(evalues), 2), "<u4")
    keys[:, 1] = (evalues * (evalues >= ZERO_EVALUE)).view(np.uint64) >> np.uint64(31)
    keys[:, 0] = ~np.abs(scores).astype(np.float32).view(np.uint32)
    return keys.view("<u8")[:, 0]


def split_rank_keys(keys: Array) -> tuple[Array, Array]:
    """Return the e-value half and the score half of `keys`. In both, a lower value ranks first."""
    return (keys >> np.uint64(32)).astype(np.uint32), keys.astype(np.uint32)


def decode_scores(score_keys: Array) -> Array:
    return (~score_keys).view(np.float32)


def is_rankable(values: Array) -> Array:
    is_valid: Array = (values >= 0) & (values < 1e38)
    return is_valid


def parse_column(cells: Cells, column: int) -> Array:
    """Return the values of `column` as floats, with NaN for a non-numeric cell."""
    try:
        return parse_floats(cells.text, cells.get_starts(column), cells.get_ends(column))
    except pa.ArrowInvalid:
        values, is_valid = np.full(len(cells), np.nan), _mark_numbers(cells, column)
        padded_strings = cells.select_rows(is_valid).get_strings(column).view(pa.large_string())
        values[is_valid] = to_numpy(pc.ascii_trim_whitespace(padded_strings).cast(pa.float64()))
        return values


def _mark_numbers(cells: Cells, column: int) -> Array:
    matches = pc.match_substring_regex(cells.get_strings(column), f"^{NUMBER_PATTERN.decode()}$")
    return to_numpy(matches.cast(pa.uint8())).view(bool)


def validate_other_numbers(cells: Cells, is_separator: Array) -> Array:
    """Return a mask of the rows whose numeric columns, other than the rank columns, are valid."""
    outfmt = cells.outfmt
    checked_columns = [
        index
        for index, name in enumerate(outfmt.columns)
        if name in NUMERIC_COLUMNS and index not in get_rank_columns(outfmt)
    ]
    is_valid = np.ones(len(cells), bool)
    if not checked_columns:
        return is_valid
    suspect_bits = _mark_suspect_bytes(cells.text, is_separator)
    for _, adjacent_columns in groupby(enumerate(checked_columns), lambda pair: pair[1] - pair[0]):
        columns = [column for _, column in adjacent_columns]
        suspect_rows = np.flatnonzero(
            _has_bit_in_range(suspect_bits, cells.get_starts(columns[0]), cells.get_ends(columns[-1]) + 1)
        )
        for column in columns if len(suspect_rows) else ():
            is_valid[suspect_rows] &= _mark_numbers(cells.select_rows(suspect_rows), column)
        if len(outfmt.delimiter) > 1 and len(columns) == 1:
            is_valid &= cells.get_starts(columns[0]) < cells.get_ends(columns[0])
    return is_valid


def _mark_suspect_bytes(text: bytes, is_separator: Array) -> Array:
    """Return one bit for each byte, set at the end of an empty cell and at a byte of no plain number."""
    separators = _pack_bits(is_separator)
    after_separator = separators << np.uint64(1)
    after_separator[1:] |= separators[:-1] >> np.uint64(63)
    after_separator[0] |= np.uint64(1)
    shifted = np.frombuffer(text, np.uint8) - np.uint8(ord("-"))
    non_numeric = _pack_bits(np.greater(shifted, ord("9") - ord("-"), out=shifted.view(bool)))
    return view_as_words(((non_numeric & ~separators) | (separators & after_separator)).view(np.uint8))


def _pack_bits(mask: Array) -> Array:
    packed = np.packbits(mask, bitorder="little").tobytes()
    return np.frombuffer(packed + PADDING + bytes(-len(packed) % 8), "<u8")


def _has_bit_in_range(bits: Array, starts: Array, ends: Array) -> Array:
    sizes = ends - starts
    window = bits[starts >> 3] >> (starts & 7).view(np.uint64)
    has_bit: Array = (window & _LOW_BIT_MASKS.take(sizes, mode="clip")) != 0
    has_bit |= sizes > 4 * _WINDOW_BITS
    if len(long_ranges := np.flatnonzero((sizes > _WINDOW_BITS) & ~has_bit)):
        has_bit[long_ranges] = _has_bit_in_range(bits, starts[long_ranges] + _WINDOW_BITS, ends[long_ranges])
    return has_bit
