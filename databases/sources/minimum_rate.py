"""A requests adapter that times out a slow response. A socket timeout restarts with every byte received."""

import http.client
import io
import socket
import time
from functools import cache
from typing import Any

from requests.adapters import HTTPAdapter

MIN_BYTES_PER_SECOND = 1000


class MinimumRateAdapter(HTTPAdapter):
    """Applies to headers and body. The rate is averaged over the request's read timeout."""

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _create_connection_class(type(pool).ConnectionCls)
        return pool


@cache
def _create_connection_class(base: type) -> type:
    return type(base.__name__, (base,), {"response_class": _Response})


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        if timeout := sock.gettimeout():
            self.fp = io.BufferedReader(_RateMonitor(self.fp.detach(), timeout))


class _RateMonitor(io.RawIOBase):
    def __init__(self, stream: io.RawIOBase, window_seconds: float) -> None:
        self._stream, self._window_seconds = stream, window_seconds
        self._byte_count, self._wait_seconds = 0, 0.0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def close(self) -> None:
        self._stream.close()
        super().close()

    def readinto(self, buffer: Any) -> int | None:
        # Only the time spent waiting counts, so that a slow disk does not look like a slow server.
        if self._wait_seconds >= self._window_seconds:
            if self._byte_count < MIN_BYTES_PER_SECOND * self._wait_seconds:
                raise TimeoutError(f"the server sent less than {MIN_BYTES_PER_SECOND} bytes a second")
            self._byte_count, self._wait_seconds = 0, 0.0
        start_time = time.monotonic()
        read_byte_count = self._stream.readinto(buffer)
        self._wait_seconds += time.monotonic() - start_time
        self._byte_count += read_byte_count or 0
        return read_byte_count
