"""The context of a running job handler: its attempt, progress and log."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connections, transaction
from django.utils import timezone

from core.formatting import sanitize_for_sql
from jobs.exceptions import JobInterrupted
from jobs.models import Attempt, Job
from jobs.queue_names import QUICK_QUEUE


class JobContext:
    """`raise_if_interrupted`, `sleep`, `log`, `report_progress` and `run_sql` are thread-safe."""

    def __init__(self, attempt: Attempt, is_in_worker: bool) -> None:
        self.attempt = attempt
        self.job = attempt.job
        self.is_in_worker = is_in_worker
        self.interrupt_requested = threading.Event()
        self.phase = ""
        # Whether an urgent job may preempt this one.
        self.is_interruptible = attempt.is_coordinator and self.job.queue != QUICK_QUEUE
        self._attempt_row = Attempt.objects.filter(pk=attempt.pk, cancelled=False)
        self._bytes_done = self._bytes_total = 0
        self._bytes_per_second = 0.0
        self._started_at = self._last_heartbeat_at = time.monotonic()
        self._bytes_at_last_heartbeat: int | None = None
        self._sql_executor = ThreadPoolExecutor(1)

    def raise_if_interrupted(self) -> None:
        # A suspended process may have been superseded, which it would detect only at its next heartbeat.
        if (
            self.interrupt_requested.is_set()
            or time.monotonic() - self._last_heartbeat_at > settings.JOBS_SILENT_SECONDS
        ):
            raise JobInterrupted

    def sleep(self, seconds: float) -> None:
        self.interrupt_requested.wait(seconds)
        self.raise_if_interrupted()

    @contextmanager
    def fenced_transaction(self) -> Iterator[None]:
        """Open a transaction that locks the attempt's row. Raise JobInterrupted if it is not current.

        It must not write a job's row: `cancel_job` and `end_attempt` lock the job before the attempt.
        """
        with transaction.atomic():
            if not self._attempt_row.update(last_heartbeat_at=timezone.now()):
                raise JobInterrupted
            yield

    def run_sql[T](self, function: Callable[[], T]) -> T:
        """Call `function` in the job's SQL thread, so that pool threads need no connections of their own."""
        try:
            future = self._sql_executor.submit(function)
        except RuntimeError:
            raise JobInterrupted from None
        return future.result()

    def log(self, text: str, is_warning: bool = False) -> None:
        self.run_sql(lambda: self.job.log.create(text=sanitize_for_sql(text), is_warning=is_warning))

    def report_progress(self, bytes_done: int, bytes_total: int) -> None:
        if bytes_total != self._bytes_total:
            self._bytes_at_last_heartbeat = None
        self._bytes_done, self._bytes_total = bytes_done, bytes_total

    def save_checkpoint(self, **values: Any) -> None:
        self.job.checkpoint |= values
        if not Job.objects.filter(pk=self.job.pk, attempts__in=self._attempt_row).update(
            checkpoint=self.job.checkpoint
        ):
            raise JobInterrupted

    def should_yield(self) -> bool:
        """Return whether to yield to a job that is waiting for this worker or this resource."""
        if not self.is_in_worker:
            return False
        queued_jobs = Job.objects.filter(state=Job.State.QUEUED, run_after__lte=timezone.now())
        if queued_jobs.filter(resource=self.job.resource, queue=QUICK_QUEUE).exists():
            return True
        time_slice_seconds = settings.JOBS_TURN_SECONDS
        if self.attempt.is_coordinator and time.monotonic() - self._started_at < time_slice_seconds:
            return False
        waiting_jobs = Job.objects.filter_runnable().filter(
            queue=self.job.queue, run_after__lte=timezone.now() - timedelta(seconds=2)
        )
        return waiting_jobs.exists()

    def send_heartbeat(self) -> None:
        if not self._attempt_row.update(last_heartbeat_at=timezone.now()):
            self.interrupt_requested.set()
            return
        now, bytes_done = time.monotonic(), self._bytes_done
        if self._bytes_at_last_heartbeat is not None:
            current_rate = max(bytes_done - self._bytes_at_last_heartbeat, 0) / (
                now - self._last_heartbeat_at
            )
            self._bytes_per_second = (
                0.8 * self._bytes_per_second + 0.2 * current_rate if self._bytes_per_second else current_rate
            )
        self._last_heartbeat_at, self._bytes_at_last_heartbeat = now, bytes_done
        if self.attempt.is_coordinator:
            Job.objects.filter(pk=self.job.pk, attempts=self.attempt).update(
                phase=self.phase[:255], bytes_per_second=self._bytes_per_second, **self.get_byte_counts()
            )

    def get_byte_counts(self) -> dict[str, int]:
        return {"bytes_done": self._bytes_done, "bytes_total": self._bytes_total}

    def close(self) -> None:
        self.interrupt_requested.set()
        self._sql_executor.submit(connections.close_all)
        self._sql_executor.shutdown(wait=False)


class JobResult(NamedTuple):
    outcome: str
    message: str = ""
