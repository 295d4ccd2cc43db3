"""Exit statuses and error output of every command."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn
lazy from argparse import ArgumentTypeError

from core.exceptions import DepotError
lazy from core.formatting import replace_control_characters


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    exit_status = _run_command(command)
    # A thread blocked in a read must not delay the exit. Python joins even the daemon threads of a pool.
    if threading.active_count() > 1:
        with suppress(OSError):
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(exit_status)
    gc.freeze()  # Skips the final garbage collection.
    sys.exit(exit_status)


def _run_command(command: Callable[[], int]) -> int:
    try:
        exit_status = command()
        sys.stdout.flush()
    except SystemExit as exit_request:
        return (
            _report_error(exit_request.code) if isinstance(exit_request.code, str) else exit_request.code or 0
        )
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_stdout()
        return 128 + signal.SIGPIPE
    except (DepotError, OSError) as error:
        return _report_error(str(error))
    return exit_status


def _report_error(message: str) -> int:
    print(f"error: {replace_control_characters(message)}", file=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:
        _discard_stdout()
    return 1


def _discard_stdout() -> None:
    # Python flushes stdout again at exit, which would report the same error.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text[:10]) < 10**6:
        raise ArgumentTypeError(f"{text[:40]!r} is not an integer from 1 to 999999")
    return int(text)
