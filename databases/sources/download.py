"""Download a remote file as one ordered stream, across parallel and resumed range requests."""

import re
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import requests

from databases.sources import exceptions
from databases.sources.files import RemoteFile
from databases.sources.http import FILE_ATTEMPTS, HttpClient, iterate_body, reject_error_page
from databases.sources.minimum_rate import MIN_BYTES_PER_SECOND
from databases.sources.urls import redact_url

RANGE_BYTES = 8 << 20
# Limits the ranges that a process buffers ahead of its readers, which bounds a worker's memory.
_read_ahead_slots = threading.Semaphore(12)


class _RangeIgnoredError(Exception):
    pass


class Download:
    def __init__(self, client: HttpClient, file: RemoteFile, max_attempts: int = FILE_ATTEMPTS) -> None:
        self._client = client
        self._file = file
        self._max_attempts = max_attempts
        self._etag = file.etag
        self.retry_count = 0

    def iterate_chunks(self, offset: int = 0, concurrency: int = 1) -> Generator[bytes]:
        size = self._file.size
        if size is not None and concurrency > 1 and size - offset > 2 * RANGE_BYTES:
            try:
                with closing(self._stream_parallel_ranges(offset, size, concurrency)) as chunks:
                    for chunk in chunks:
                        offset += len(chunk)
                        yield chunk
            except _RangeIgnoredError:
                pass
        if offset != size:
            yield from self._stream_range(offset, None)

    def _stream_parallel_ranges(self, offset: int, size: int, concurrency: int) -> Generator[bytes]:
        def stream_range_at(start: int) -> Iterator[bytes]:
            return self._stream_range(start, min(start + RANGE_BYTES, size))

        range_offsets = deque(range(offset, size, RANGE_BYTES))
        buffered_ranges: deque[Future[list[bytes]]] = deque()
        pool = ThreadPoolExecutor(concurrency)
        try:
            while range_offsets or buffered_ranges:
                # If no range is buffered, stream one directly, so that a file progresses without a slot.
                direct_offset = None if buffered_ranges else range_offsets.popleft()
                max_buffered_count = concurrency + 1 if direct_offset is None else concurrency - 1
                while (
                    range_offsets
                    and len(buffered_ranges) < max_buffered_count
                    and _read_ahead_slots.acquire(blocking=False)
                ):
                    buffered_ranges.append(pool.submit(list, stream_range_at(range_offsets.popleft())))
                if direct_offset is None:
                    yield from buffered_ranges[0].result()
                    buffered_ranges.popleft()
                    _read_ahead_slots.release()
                else:
                    yield from stream_range_at(direct_offset)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for _ in buffered_ranges:
                _read_ahead_slots.release()

    def _stream_range(self, start: int, end: int | None) -> Iterator[bytes]:
        """Yield the bytes from `start` to `end` (None for end of file), resuming after a transient error.

        Only attempts that receive nothing, or time out below the minimum rate, count toward `max_attempts`.
        """
        slow_attempt_count = 0
        while True:
            attempt_offset, attempt_start_time = start, time.monotonic()
            first_chunk, remaining_chunks = self._connect_with_retries(start, end)
            with closing(remaining_chunks):
                try:
                    chunk = first_chunk
                    while chunk:
                        start += len(chunk)
                        yield chunk
                        if self._client.limiter.is_paused():
                            break
                        chunk = next(remaining_chunks, b"")
                    else:
                        return
                except exceptions.TransientSourceError:
                    self.retry_count += 1
                    elapsed_seconds = time.monotonic() - attempt_start_time
                    is_slow = start - attempt_offset < MIN_BYTES_PER_SECOND * elapsed_seconds
                    has_timed_out = is_slow and elapsed_seconds >= self._client.timeouts.stall_seconds
                    slow_attempt_count = slow_attempt_count + 1 if has_timed_out else 0
                    if slow_attempt_count >= self._max_attempts:
                        raise
            if start == (end or self._file.size):
                return

    def _connect_with_retries(self, start: int, end: int | None) -> tuple[bytes, Generator[bytes]]:
        try:
            return self._client.call_with_retries(
                lambda: self._read_first_chunk(start, end), self._max_attempts
            )
        except exceptions.TransientSourceError:
            if not self._client.limiter.is_paused():
                raise
        # An open circuit breaker must not fail the file, so make a last attempt after the pause.
        return self._read_first_chunk(start, end)

    def _read_first_chunk(self, start: int, end: int | None) -> tuple[bytes, Generator[bytes]]:
        chunks = self._request_range(start, end)
        try:
            return next(chunks, b""), chunks
        except exceptions.TransientSourceError:
            self.retry_count += 1
            raise

    def _request_range(self, start: int, end: int | None) -> Generator[bytes]:
        url, headers = self._file.url, {}
        if start or end:
            headers["Range"] = f"bytes={start}-{end - 1 if end else ''}"
        if self._etag.startswith('"'):  # A weak ETag never matches.
            headers["If-Match"] = self._etag
        with self._client.open(url, headers) as response:
            offset = self._get_response_offset(response, start, end)
            expected_end = end or self._file.size
            has_recorded_success = False
            for chunk in iterate_body(response):
                if not offset:
                    reject_error_page(url, chunk)
                offset += len(chunk)
                if expected_end is not None and offset > expected_end:
                    raise exceptions.UpstreamChangedError(
                        f"{redact_url(url)} is longer than the expected {expected_end:,} bytes."
                    )
                if offset > start:
                    if not has_recorded_success:
                        has_recorded_success = True
                        self._client.limiter.record_success()
                    yield chunk[-(offset - start) :]
            if expected_end is not None and offset < expected_end:
                raise exceptions.ConnectionLostError(
                    f"{redact_url(url)} ended after {offset:,} of {expected_end:,} bytes."
                )

    def _get_response_offset(self, response: requests.Response, start: int, end: int | None) -> int:
        """Return the file offset at which `response` starts. Raise if it does not match the planned file."""
        url, headers = self._file.url, response.headers
        if response.status_code == 206:
            range_match = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", headers.get("Content-Range", ""))
            if not range_match or int(range_match[1]) != start:
                raise exceptions.ContentValidationError(
                    f"{redact_url(url)}: the response's Content-Range does not start at the "
                    f"requested offset {start:,}."
                )
            offset, total_length = start, range_match[2]
        else:
            offset, total_length = 0, headers.get("Content-Length", "")
            if "html" in headers.get("Content-Type", "") and total_length != str(self._file.size):
                reject_error_page(url, b"<html")
        if self._file.size is not None and total_length.isdecimal() and int(total_length) != self._file.size:
            raise exceptions.UpstreamChangedError(
                f"{redact_url(url)} has {int(total_length):,} bytes, but {self._file.size:,} were expected."
            )
        if end and response.status_code == 200:
            raise _RangeIgnoredError
        self._etag = self._etag or headers.get("ETag", "")
        return offset
