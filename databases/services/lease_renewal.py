"""Renews a lease from a thread. Does not import Django, so that a node with only a URL can use it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from core.exceptions import DepotError

logger = logging.getLogger(__name__)


class LeaseLostError(DepotError):
    """The lease was released, or its version is no longer usable. A retry cannot succeed."""


@contextmanager
def renew_in_background(
    renew: Callable[[], object], lease_seconds: float, on_lost: Callable[[], object] = lambda: None
) -> Iterator[None]:
    stop_event = threading.Event()

    def run_renewal_loop() -> None:
        is_failing = False
        # Three attempts can fail before the lease expires.
        while not stop_event.wait(lease_seconds / 4):
            try:
                renew()
                is_failing = False
            except LeaseLostError as error:
                if not stop_event.is_set():
                    logger.warning("%s", error)
                    on_lost()
                return
            except Exception as error:
                if not is_failing:
                    logger.warning("Lease renewal failed and will be retried: %s", error)
                is_failing = True

    threading.Thread(target=run_renewal_loop, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
