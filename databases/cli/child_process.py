"""Run a child process that inherits open files and receives relayed signals, and return its exit status."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

lazy import psutil

RELAYED_SIGNALS = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
SI_KERNEL = 0x80
TERMINATION_TIMEOUT_SECONDS = 5


@contextmanager
def block_relayed_signals() -> Iterator[None]:
    """Block the relayed signals. Enter before any thread starts, so that only `run_child` receives them."""
    signal.signal(signal.SIGCHLD, lambda *_: None)
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*RELAYED_SIGNALS, signal.SIGCHLD})
    try:
        yield
    finally:
        # Discard signals that arrived after the child exited, so that the lease is still released
        # and the exit status is still returned.
        while pending_signals := signal.sigpending() & RELAYED_SIGNALS:
            signal.sigwait(pending_signals)
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def run_child(command: list[str], environment: Mapping[str, str], stop_event: threading.Event) -> int:
    """Run `command`, and return its exit status as a shell reports it.

    To terminate the command, set `stop_event` and then send SIGCHLD to this process.
    """
    try:
        # Python ignores these signals, and the child would inherit that disposition.
        default_signals = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawnp(command[0], command, environment, setsigmask=(), setsigdef=default_signals)
    except OSError as error:
        print(f"error: cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    while not (wait_result := os.waitpid(pid, os.WNOHANG))[0]:
        if stop_event.is_set():
            _terminate_tree(pid)
            return 128 + signal.SIGTERM
        if signal_number := _wait_for_signal():
            os.kill(pid, signal_number)
    exit_code = os.waitstatus_to_exitcode(wait_result[1])
    return exit_code if exit_code >= 0 else 128 - exit_code


def _terminate_tree(pid: int) -> None:
    """Terminate `pid` and its descendants, because a shell does not forward SIGTERM to its child."""
    root_process = psutil.Process(pid)
    processes = [root_process, *root_process.children(recursive=True)]
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(signal_number)
        _, processes = psutil.wait_procs(processes, TERMINATION_TIMEOUT_SECONDS)


def _wait_for_signal() -> int:
    """Wait for a signal. Return its number if it must be relayed, and otherwise 0."""
    if sys.platform != "linux":
        signal_number = signal.sigwait({*RELAYED_SIGNALS, signal.SIGCHLD})
        return signal_number if signal_number in RELAYED_SIGNALS else 0
    signal_info = signal.sigwaitinfo({*RELAYED_SIGNALS, signal.SIGCHLD})
    # The terminal also sends Ctrl-C to the child, and many programs abort without cleanup on a second one.
    is_from_terminal = signal_info.si_code == SI_KERNEL and signal_info.si_signo in (
        signal.SIGINT,
        signal.SIGQUIT,
    )
    return signal_info.si_signo if signal_info.si_signo in RELAYED_SIGNALS and not is_from_terminal else 0
