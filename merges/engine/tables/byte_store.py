"""Maps all input of a merge into one address space, for random access in the second pass."""

import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from merges.engine.exceptions import MergeError
from merges.engine.tables.arrays import Array, copy_ranges, get_prefix_sums, invert_permutation

_MAX_READ_GAP_BYTES = 16 << 10  # A smaller gap is cheaper to read than to skip.
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class _Segment:
    address: int
    path: Path | None
    offset: int


class ByteStore:
    """Plain files are read in place. All other data is copied to an anonymous temporary file."""

    def __init__(self, temp_directory: Path | None) -> None:
        self._temp_directory = temp_directory or tempfile.gettempdir()
        try:
            self._spool = tempfile.TemporaryFile(dir=self._temp_directory)  # noqa: SIM115
        except OSError as error:
            raise self._create_write_error(error) from None
        self._segments: list[_Segment] = []
        self._segment_starts: list[int] = []
        self._files: list[tuple[int, str]] = []
        self._change_tokens: dict[Path, tuple[int, ...]] = {}
        self.size = 0

    def begin_file(self, name: str, path: Path | None) -> None:
        self._files.append((self.size, name))
        if path:
            self._change_tokens[path] = _get_change_token(path)

    def append(self, data: memoryview, path: Path | None = None, offset: int = 0) -> int:
        """Append `data` and return its address. It is copied unless `path` contains it at `offset`."""
        if path is None:
            offset = self._spool.tell()
            try:
                self._spool.write(data)
                self._spool.flush()
            except OSError as error:
                raise self._create_write_error(error) from None
        last_segment = self._segments[-1] if self._segments else None
        if last_segment is None or (
            last_segment.path,
            last_segment.offset + self.size - last_segment.address,
        ) != (path, offset):
            self._segments.append(_Segment(self.size, path, offset))
            self._segment_starts.append(self.size)
        self.size += data.nbytes
        return self.size - data.nbytes

    def read_ranges(self, starts: Array, ends: Array) -> Array:
        """Return the concatenated bytes of the ranges from `starts` to `ends`."""
        data = np.empty(int((ends - starts).sum()), np.uint8)
        unfilled_view, open_path, descriptor = data.data, None, -1
        try:
            for segment, offset, size in self._iterate_extents(starts.tolist(), ends.tolist()):
                if segment.path not in (None, open_path):
                    previous_descriptor, descriptor, open_path = (
                        descriptor,
                        os.open(segment.path, os.O_RDONLY),
                        segment.path,
                    )
                    _close_descriptor(previous_descriptor)
                if (
                    os.preadv(
                        descriptor if segment.path else self._spool.fileno(), [unfilled_view[:size]], offset
                    )
                    < size
                ):
                    raise _create_changed_file_error(segment.path)
                unfilled_view = unfilled_view[size:]
        finally:
            _close_descriptor(descriptor)
        return data

    def read_strings(self, addresses: Array, sizes: Array) -> pa.Array:
        """Return the bytes at each address. The ranges can be in any order, but must not overlap."""
        order = np.argsort(addresses)
        starts = addresses[order]
        ends = starts + sizes[order]
        gaps = starts[1:] - ends[:-1]
        large_gaps = np.flatnonzero(gaps > _MAX_READ_GAP_BYTES)
        data = self.read_ranges(
            np.append(starts[:1], starts[large_gaps + 1]), np.append(ends[large_gaps], ends[-1:])
        )
        skipped_bytes = starts[:1] + get_prefix_sums(gaps * (gaps > _MAX_READ_GAP_BYTES))
        return copy_ranges(data, starts - skipped_bytes, ends - skipped_bytes, invert_permutation(order))

    def iterate_blocks(self, start: int, end: int) -> Iterator[bytes]:
        for block_start in range(start, end, _BLOCK_BYTES):
            yield self.read_ranges(
                np.array([block_start]), np.array([min(block_start + _BLOCK_BYTES, end)])
            ).tobytes()

    def read_line(self, address: int) -> bytes:
        return next(self.iterate_blocks(address, self.size)).partition(b"\n")[0]

    def describe_location(self, address: int) -> str:
        """Return the file name and line number of `address`. Only messages need them, so count on demand."""
        start, name = self._files[bisect_right(self._files, address, key=lambda file: file[0]) - 1]
        line_number = 1 + sum(block.count(b"\n") for block in self.iterate_blocks(start, address))
        return f"{name}, line {line_number}"

    def create_error(self, address: int | np.integer, message: str) -> MergeError:
        return MergeError(f"{self.describe_location(int(address))}: {message}")

    def require_unchanged(self) -> None:
        for path, change_token in self._change_tokens.items():
            if _get_change_token(path) != change_token:
                raise _create_changed_file_error(path)

    def close(self) -> None:
        self._spool.raw.close()  # Discard the buffer, which cannot be flushed if the disk is full.

    def _iterate_extents(self, starts: list[int], ends: list[int]) -> Iterator[tuple[_Segment, int, int]]:
        for start, end in zip(starts, ends, strict=True):
            while start < end:
                next_index = bisect_right(self._segment_starts, start)
                segment = self._segments[next_index - 1]
                stop = (
                    min(end, self._segments[next_index].address) if next_index < len(self._segments) else end
                )
                yield segment, segment.offset + start - segment.address, stop - start
                start = stop

    def _create_write_error(self, error: OSError) -> MergeError:
        return MergeError(
            f"cannot write a temporary file in {self._temp_directory}: {error.strerror}. "
            "Select another directory with --temp-dir or TMPDIR."
        )


def _close_descriptor(descriptor: int) -> None:
    if descriptor >= 0:
        os.close(descriptor)


def _get_change_token(path: Path) -> tuple[int, ...]:
    file_stat = path.stat()
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns


def _create_changed_file_error(path: Path | None) -> MergeError:
    return MergeError(f"{path} changed during the merge. Wait until its search has ended.")
