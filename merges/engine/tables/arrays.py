"""Vectorized operations on byte ranges and on runs of equal values."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Buffer = bytes | bytearray | Array
PADDING = bytes(8)  # Appended to every text, so that a 64-bit word can be read at any offset.

_LOW_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_MAX_VECTORIZED_HASH_BYTES = 128
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def view_as_words(text: Buffer) -> Array:
    """Return a view whose element i is the little-endian 64-bit integer at byte offset i."""
    return np.ndarray(len(text) - 7, "<u8", text, strides=(1,))


def hash_ranges(text: bytes, starts: Array, ends: Array) -> Array:
    """Return a 64-bit hash of each range of `text`."""
    sizes, words = ends - starts, view_as_words(text)
    hashes = np.zeros(len(starts), np.uint64)
    min_size, max_size = (int(sizes.min()), int(sizes.max())) if len(sizes) else (0, 0)
    for offset in range(0, min(max_size, _MAX_VECTORIZED_HASH_BYTES), 8):
        if offset + 8 <= min_size:
            word = words[offset:][starts]
        else:
            word = words[np.minimum(starts + offset, ends)]
            word &= _LOW_BYTE_MASKS.take(sizes - offset, mode="clip")
        for factor in (np.uint64(int(HASH_MULTIPLIER) * (2 * offset + 3) % 2**64), HASH_MULTIPLIER):
            word ^= word >> np.uint64(31)
            word *= factor
        hashes += word ^ (word >> np.uint64(31))
    if max_size > _MAX_VECTORIZED_HASH_BYTES:
        for row in np.flatnonzero(sizes > _MAX_VECTORIZED_HASH_BYTES):
            hashes[row] = hash(text[starts[row] : ends[row]]) % 2**64
    return hashes


def copy_ranges(text: Buffer, starts: Array, ends: Array, order: Array | None = None) -> pa.Array:
    """Copy ascending ranges of `text` into an array of strings, which need not be UTF-8."""
    range_indices = np.arange(1, 2 * len(starts), 2) if order is None else 2 * order + 1
    return view_as_strings(text, _interleave_bounds(starts, ends)).take(to_arrow(range_indices))


def parse_floats(text: Buffer, starts: Array, ends: Array) -> Array:
    """Parse ascending ranges of `text` without copying them. The gaps between them are marked as null."""
    validity_bitmap = np.full(len(starts) // 4 + 1, 0b10101010, np.uint8)
    buffers = list(map(pa.py_buffer, (validity_bitmap, _interleave_bounds(starts, ends), text)))
    values = pa.Array.from_buffers(pa.large_string(), 2 * len(starts), buffers).cast(pa.float64())
    return np.frombuffer(values.buffers()[1], np.float64, len(values))[1::2].copy()


def _interleave_bounds(starts: Array, ends: Array) -> Array:
    bounds = np.empty(2 * len(starts) + 1, np.int64)
    bounds[0], bounds[1::2], bounds[2::2] = 0, starts, ends
    return bounds


def view_as_strings(text: Buffer | pa.Buffer, bounds: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


def get_string_bounds(texts: pa.Array) -> Array:
    return np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)


def get_joined_bytes(texts: pa.Array) -> memoryview:
    bounds = get_string_bounds(texts)
    return memoryview(texts.buffers()[2]).cast("B")[bounds[0] : bounds[-1]]


# pyarrow's own conversions import pandas wherever it is installed, which takes longer than a small merge.
def to_arrow(values: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(values: pa.Array) -> Array:
    return np.from_dlpack(values)


def build_string_array(texts: list[bytes]) -> pa.Array:
    return view_as_strings(b"".join(texts), get_prefix_sums(np.fromiter(map(len, texts), np.int64)))


def get_prefix_sums(counts: Array) -> Array:
    """Return zero, followed by the cumulative sums of `counts`."""
    prefix_sums = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=prefix_sums[1:])
    return prefix_sums


def mark_changes(values: Array) -> Array:
    """Return a mask that is true for the first value and for each that differs from its predecessor."""
    is_changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_changed[1:])
    return is_changed


def find_first_occurrences(codes: Array, known_count: int = 0) -> Array:
    """Return the index at which each new code first appears.

    New codes must count up from `known_count` in order of appearance.
    """
    return np.flatnonzero(
        np.diff(np.maximum.accumulate(np.maximum(codes, known_count - 1)), prepend=known_count - 1)
    )


def get_run_lengths(starts: Array, total_length: int) -> Array:
    return np.diff(starts, append=total_length)


def concatenate_ranges(starts: Array, counts: Array) -> Array:
    """Return the concatenation of `range(start, start + count)` for each start and count."""
    prefix_sums = get_prefix_sums(counts)
    indices: Array = np.repeat(starts - prefix_sums[:-1], counts) + np.arange(prefix_sums[-1])
    return indices


def sort_indices(order: Array, *keys: Array) -> Array:
    """Sort `order` stably by `keys` (below 2**32). As in the slower `np.lexsort`, the last is primary."""
    positions = np.arange(len(order), dtype=np.uint64)
    for key in keys:
        packed = key[order].astype(np.uint64)
        packed <<= np.uint64(32)
        packed |= positions
        packed.sort()
        packed &= np.uint64(0xFFFFFFFF)
        order = order[packed.view(np.int64)]
    return order


def invert_permutation(order: Array) -> Array:
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order), dtype=order.dtype)
    return positions


def partition_by_weight(weights: Array, max_weight: int) -> list[tuple[int, int]]:
    """Split a sequence into ranges of at most `max_weight`. A heavier item gets a range of its own."""
    prefix_sums, spans, start = get_prefix_sums(weights), [], 0
    while start < len(weights):
        end = max(start + 1, int(np.searchsorted(prefix_sums, prefix_sums[start] + max_weight, "right")) - 1)
        spans.append((start, end))
        start = end
    return spans
