"""A source's connection limit and circuit breaker. Both are stored in SQL, so all workers share them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from core.clock import MAX_CLOCK_SKEW
from core.flags import get_flag
from databases.models import Source
from databases.sources.exceptions import TransientSourceError
from databases.sources.http import RequestLimiter
from jobs.context import JobContext
from jobs.semaphore import acquire_slot

POLL_SECONDS = 0.25
NEVER = float("-inf")


class SharedRequestLimiter(RequestLimiter):
    """Applies the limits of `source`.

    If `counts_failures` is true, failures count toward the circuit breaker's threshold.
    If `is_pausable` is true, the flag PAUSE_TRANSFERS also pauses requests.
    """

    def __init__(
        self,
        context: JobContext,
        source: Source | None,
        *,
        counts_failures: bool = True,
        is_pausable: bool = False,
    ) -> None:
        self._context = context
        self._source = source
        self._source_query = Source.objects.filter(pk=source.pk if source else 0)
        self._counts_failures = counts_failures
        self.is_pausable = is_pausable
        self._lock = threading.Lock()
        self._last_refresh_time = NEVER
        self._failure_count = 0
        self._pause_reason = ""

    @contextmanager
    def acquire_connection(self) -> Iterator[None]:
        semaphore_name, max_connections = (
            (f"source:{self._source.pk}", self._source.max_connections) if self._source else ("web", 8)
        )
        while True:
            while self.is_paused():
                self._context.sleep(POLL_SECONDS)
            with acquire_slot(self._context, semaphore_name, max_connections):
                if not self.is_paused():
                    yield
                    return

    def is_paused(self) -> bool:
        self._context.raise_if_interrupted()
        # One thread refreshes and the others use the cached state, so slow SQL cannot block every transfer.
        if self._lock.acquire(blocking=self._last_refresh_time == NEVER):
            try:
                if time.monotonic() - self._last_refresh_time >= POLL_SECONDS:
                    self._context.run_sql(self._refresh_state)
            finally:
                self._lock.release()
        return bool(self._pause_reason)

    @property
    def pause_reason(self) -> str:
        """Why requests are paused, or an empty string."""
        return self._pause_reason

    def record_success(self) -> None:
        if self._counts_failures and self._failure_count:
            self._failure_count = 0
            self._context.run_sql(lambda: self._source_query.update(failure_count=0))

    def record_failure(self, error: TransientSourceError) -> None:
        if self._counts_failures:
            self._context.log(str(error), is_warning=True)
            if self._context.run_sql(self._increment_failure_count):
                pause_duration = f"{settings.BREAKER_SECONDS:g} s"
                self._context.log(
                    f"The source {self._source} is paused for {pause_duration} after repeated failures.",
                    is_warning=True,
                )

    def _refresh_state(self) -> None:
        source = self._source_query.only("failure_count", "paused_until").first() or Source()
        self._failure_count = source.failure_count
        if source.is_paused:
            self._pause_reason = (
                f"the source is paused until {timezone.localtime(source.paused_until):%H:%M:%S}"
            )
        else:
            self._pause_reason = (
                "transfers are paused" if self.is_pausable and get_flag("PAUSE_TRANSFERS") else ""
            )
        self._last_refresh_time = time.monotonic()

    def _increment_failure_count(self) -> bool:
        """Count a failure, and return whether it opened the circuit breaker."""
        now = timezone.now()
        self._source_query.update(failure_count=F("failure_count") + 1)
        pause_end = now + timedelta(seconds=settings.BREAKER_SECONDS)
        at_threshold = self._source_query.filter(failure_count__gte=settings.BREAKER_FAILURES)
        not_paused = at_threshold.exclude(paused_until__range=(now, pause_end + MAX_CLOCK_SKEW))
        updated_count = not_paused.update(paused_until=pause_end)
        self._refresh_state()
        return bool(updated_count)
