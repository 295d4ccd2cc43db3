"""Finds keys that occur with two different values, among more keys than fit in memory."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

lazy import numpy

MAX_RUN_KEYS = 1 << 20
BUCKET_BITS = 10
PAIR_BYTES = 16


class KeyConflictDetector:
    """Stores each key's hash and value, and spills them to a file in runs that are sorted by bucket."""

    def __init__(self, spill_file: IO[bytes]) -> None:
        self._spill_file = spill_file
        self._hashes, self._values = array("q"), array("q")
        self._bucket_offsets: list[Any] = []

    def add(self, keys: Iterable[bytes], values: Iterable[int]) -> None:
        self._hashes.extend(map(hash, keys))
        self._values.extend(values)
        if len(self._hashes) >= MAX_RUN_KEYS:
            self._write_run()

    def find_conflicting_hashes(self, raise_if_interrupted: Callable[[], None]) -> Iterator[int]:
        """Yield the hashes that occur with two values. Hashes can collide, so the caller confirms each."""
        if not self._bucket_offsets:
            yield from _find_conflicts(self._drain_pairs())
            return
        self._write_run()
        for bucket in range(1 << BUCKET_BITS):
            raise_if_interrupted()
            yield from _find_conflicts(self._read_bucket(bucket))

    def _drain_pairs(self) -> Any:
        pairs = numpy.column_stack([numpy.asarray(self._hashes), numpy.asarray(self._values)])
        self._hashes, self._values = array("q"), array("q")
        return pairs

    def _write_run(self) -> None:
        pairs = self._drain_pairs()
        buckets = (pairs[:, 0] % (1 << BUCKET_BITS)).astype("uint16")
        bucket_boundaries = numpy.bincount(buckets + 1, minlength=(1 << BUCKET_BITS) + 1).cumsum()
        self._bucket_offsets.append(self._spill_file.tell() + bucket_boundaries * PAIR_BYTES)
        self._spill_file.write(pairs[buckets.argsort(kind="stable")].tobytes())
        self._spill_file.flush()

    def _read_bucket(self, bucket: int) -> Any:
        byte_ranges = (offsets[bucket : bucket + 2].tolist() for offsets in self._bucket_offsets)
        data = b"".join(os.pread(self._spill_file.fileno(), end - start, start) for start, end in byte_ranges)
        return numpy.frombuffer(data, "int64").reshape(-1, 2)


def _find_conflicts(pairs: Any) -> list[int]:
    """Return the hashes in `pairs` that have different values, ordered by value."""
    hashes, values = pairs[pairs[:, 0].argsort()].T
    is_conflict = (hashes[1:] == hashes[:-1]) & (values[1:] != values[:-1])
    return list(hashes[1:][is_conflict][values[1:][is_conflict].argsort()].tolist())
