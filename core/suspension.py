"""Defers Ctrl-Z (SIGTSTP) while this process holds a lock that other processes wait for."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Reentrant, because the signal handler may interrupt the main thread while it holds the lock.
_state_lock = threading.RLock()
_critical_section_count = 0
_is_suspension_requested = False


def install_signal_handlers() -> None:
    if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, _handle_signal)
        signal.signal(signal.SIGCONT, _handle_signal)


@contextmanager
def defer_suspension() -> Iterator[None]:
    _adjust_section_count(1)
    try:
        yield
    finally:
        _adjust_section_count(-1)


def _handle_signal(signal_number: int, _frame: object) -> None:
    global _is_suspension_requested
    _is_suspension_requested = signal_number == signal.SIGTSTP
    _adjust_section_count(0)


def _adjust_section_count(delta: int) -> None:
    global _critical_section_count, _is_suspension_requested
    with _state_lock:
        _critical_section_count += delta
        if _is_suspension_requested and not _critical_section_count:
            _is_suspension_requested = False
            signal.raise_signal(signal.SIGSTOP)
