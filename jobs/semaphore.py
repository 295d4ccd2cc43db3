"""A FIFO semaphore that is shared across threads, processes and hosts."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db.models import F

from jobs.attempts import requeue_stale_attempts
from jobs.context import JobContext
from jobs.exceptions import JobInterrupted
from jobs.models import Semaphore, SemaphoreRequest

POLL_SECONDS = 0.1
STALE_CHECK_INTERVAL_SECONDS = 2
_slot_released = threading.Condition()


@contextmanager
def acquire_slot(context: JobContext, name: str, limit: int = 1) -> Iterator[None]:
    request, earlier_request_count = context.run_sql(lambda: _create_request(context, name))
    try:
        last_stale_check_at = time.monotonic()
        while earlier_request_count >= limit:
            with _slot_released:
                _slot_released.wait(POLL_SECONDS)
            context.raise_if_interrupted()
            if time.monotonic() - last_stale_check_at > STALE_CHECK_INTERVAL_SECONDS:
                context.run_sql(requeue_stale_attempts)
                last_stale_check_at = time.monotonic()
            earlier_request_count = context.run_sql(lambda: _count_earlier_requests(request))
        yield
    finally:
        with suppress(JobInterrupted):  # The request is then deleted with its attempt.
            context.run_sql(request.delete)
        with _slot_released:
            _slot_released.notify_all()


def _create_request(context: JobContext, name: str) -> tuple[SemaphoreRequest, int]:
    with context.fenced_transaction():
        # The lock on the semaphore's row makes requests commit in the order of their ids.
        while not Semaphore.objects.filter(name=name).update(request_count=F("request_count") + 1):
            Semaphore.objects.get_or_create(name=name)
        request = SemaphoreRequest.objects.create(semaphore_id=name, attempt=context.attempt)
        return request, _count_earlier_requests(request)


def _count_earlier_requests(request: SemaphoreRequest) -> int:
    return SemaphoreRequest.objects.filter(semaphore_id=request.semaphore_id, pk__lt=request.pk).count()
