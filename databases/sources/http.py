"""The HTTP client for sources, with typed errors, retries and a caller-supplied request limiter."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import requests
import stamina
import urllib3

from databases.sources import exceptions
from databases.sources.minimum_rate import MinimumRateAdapter
from databases.sources.urls import redact_url

CHUNK_BYTES = 1 << 20
# A probe's attempts stay below the circuit breaker's threshold; a file's attempts reach it.
PROBE_ATTEMPTS, FILE_ATTEMPTS = 4, 5
MAX_RETRY_AFTER_SECONDS = 300
stamina.instrumentation.set_on_retry_hooks([])  # The limiter logs the failures.


class RequestLimiter:
    """Admits requests and records their outcomes. This base class imposes no limit."""

    def acquire_connection(self) -> AbstractContextManager[object]:
        return nullcontext()

    def is_paused(self) -> bool:
        """Return whether a running transfer must release its connection."""
        return False

    def record_success(self) -> None:
        pass

    def record_failure(self, error: exceptions.TransientSourceError) -> None:
        pass


@dataclass(frozen=True)
class TimeoutConfig:
    first_retry_seconds: float = 1
    stall_seconds: float = 60


class HttpClient:
    def __init__(
        self,
        limiter: RequestLimiter | None = None,
        timeouts: TimeoutConfig | None = None,
        max_connections: int = 4,
    ) -> None:
        self.limiter = limiter or RequestLimiter()
        self.max_connections = max_connections
        self.timeouts = timeouts or TimeoutConfig()
        self._session = requests.Session()
        self._session.headers.update({"Accept-Encoding": "identity", "User-Agent": "blastdepot"})
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, MinimumRateAdapter(pool_maxsize=max_connections))

    def close(self) -> None:
        self._session.close()

    def call_with_retries[T](self, function: Callable[[], T], max_attempts: int = PROBE_ATTEMPTS) -> T:
        initial_wait_seconds = self.timeouts.first_retry_seconds
        caller = stamina.RetryingCaller(
            max_attempts,
            None,
            wait_initial=initial_wait_seconds,
            wait_max=60,
            wait_jitter=initial_wait_seconds / 2,
        )
        return caller(_get_retry_decision, function)

    @contextmanager
    def open(
        self, url: str, headers: dict[str, str] | None = None, method: str = "GET"
    ) -> Iterator[requests.Response]:
        with self.limiter.acquire_connection():
            try:
                with (
                    _translate_connection_errors(url),
                    self._session.request(
                        method, url, headers=headers, stream=True, timeout=self.timeouts.stall_seconds
                    ) as response,
                ):
                    _check_status(url, response)
                    yield response
            except exceptions.TransientSourceError as error:
                self.limiter.record_failure(error)
                raise

    def head(self, url: str, max_attempts: int = PROBE_ATTEMPTS) -> requests.Response:
        def send_request() -> requests.Response:
            with self.open(url, method="HEAD") as response:
                response.raw.drain_conn()
                self.limiter.record_success()
                return response

        return self.call_with_retries(send_request, max_attempts)

    def fetch_document(self, url: str, max_bytes: int) -> bytes:
        def send_request() -> bytes:
            with self.open(url) as response:
                body: bytes = response.raw.read(max_bytes + 1, decode_content=True)
                if len(body) > max_bytes:
                    raise exceptions.ContentValidationError(
                        f"{redact_url(url)} is larger than the limit of {max_bytes:,} bytes."
                    )
                response.raw.read(1, decode_content=True)  # Raises if the body is truncated.
                self.limiter.record_success()
                return body

        body = self.call_with_retries(send_request)
        reject_error_page(url, body)
        return body


def iterate_body(response: requests.Response) -> Iterator[bytes]:
    """Yield the undecoded body in large chunks, including the bytes received before a connection error."""
    parts: list[bytes] = []
    buffered_bytes, last_yield_time = 0, time.monotonic()
    try:
        while part := response.raw.read1(CHUNK_BYTES, decode_content=False):
            parts.append(part)
            buffered_bytes += len(part)
            if buffered_bytes >= CHUNK_BYTES // 2 or time.monotonic() - last_yield_time > 0.2:
                yield b"".join(parts)
                parts, buffered_bytes, last_yield_time = [], 0, time.monotonic()
    except urllib3.exceptions.HTTPError:
        if parts:
            yield b"".join(parts)
        raise
    if parts:
        yield b"".join(parts)


def reject_error_page(url: str, body_prefix: bytes) -> None:
    if re.match(rb"\s*<(!doctype html|html)", body_prefix[:200], re.IGNORECASE):
        raise exceptions.ContentValidationError(
            f"{redact_url(url)} returned an HTML page instead of the file. "
            "Check the source URL and any proxy."
        )


def _get_retry_decision(error: BaseException) -> bool | float:
    return isinstance(error, exceptions.TransientSourceError) and (error.retry_after or True)


@contextmanager
def _translate_connection_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        cause: BaseException = error
        while inner_cause := cause.__cause__ or cause.__context__:
            cause = inner_cause
        # The libraries' own messages include the URL's query, which may contain a secret.
        reason = type(cause).__name__ if isinstance(cause, requests.RequestException) else cause
        raise exceptions.ConnectionLostError(
            f"{redact_url(url)}: the connection failed ({reason})."
        ) from error


def _check_status(url: str, response: requests.Response) -> None:
    status_code, redacted_url = response.status_code, redact_url(url)
    if status_code in (200, 206):
        return
    if status_code in (404, 410):
        raise exceptions.NotFoundError(f"{redacted_url} was not found (HTTP {status_code}).")
    if status_code in (412, 416):
        raise exceptions.UpstreamChangedError(
            f"{redacted_url} changed during the download (HTTP {status_code})."
        )
    error: exceptions.TransientSourceError
    if status_code == 403:
        error = exceptions.ForbiddenError(
            f"{redacted_url}: forbidden (HTTP 403). The source denies access or is throttling requests."
        )
    elif status_code in (408, 429):
        error = exceptions.ThrottledError(
            f"{redacted_url}: throttled (HTTP {status_code}). Lower the source's connection limit."
        )
    elif status_code >= 500:
        error = exceptions.ServerError(f"{redacted_url}: server error (HTTP {status_code}). Retry later.")
    else:
        raise exceptions.SourceError(
            f"{redacted_url}: unexpected response (HTTP {status_code}). Check the URL."
        )
    retry_after = response.headers.get("Retry-After", "")
    error.retry_after = (
        float(min(int(retry_after), MAX_RETRY_AFTER_SECONDS)) if retry_after.isdecimal() else 0
    )
    raise error
