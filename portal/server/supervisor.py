"""Run each component of the service in a process, restart those that exit, and stop them together."""

import logging
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from core.exceptions import DepotError
from core.home import maintain_space_reserve
from portal.startup import build_module_command

logger = logging.getLogger(__name__)
STOP_TIMEOUT_SECONDS = 20
MAX_EXITS_PER_MINUTE = 4


class SupervisedProcess:
    def __init__(self, name: str, listener: socket.socket | None = None) -> None:
        self.name = name
        self._descriptors = [listener.fileno()] if listener else []
        self._exit_times: list[float] = []
        self._process = self._start_process()

    def _start_process(self) -> subprocess.Popen[bytes]:
        # The component exits when its stdin closes, so it cannot outlive a killed supervisor.
        return subprocess.Popen(
            build_module_command("portal.server.components", self.name, *map(str, self._descriptors)),
            stdin=subprocess.PIPE,
            stdout=2,
            pass_fds=self._descriptors,
            start_new_session=True,
        )

    def restart_if_exited(self) -> None:
        if (status := self._process.poll()) is None:
            return
        now = time.monotonic()
        self._exit_times = [*(exit_time for exit_time in self._exit_times if now - exit_time < 60), now]
        if len(self._exit_times) >= MAX_EXITS_PER_MINUTE:
            raise DepotError(
                f"The {self.name} process exited {len(self._exit_times)} times within a minute "
                f"(last status {status}). See the log above."
            )
        logger.warning("The %s process exited (status %s). Restarting it.", self.name, status)
        self.request_stop()
        self._process = self._start_process()

    def request_stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def wait_or_kill(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.wait()


def install_stop_handlers() -> list[int]:
    """Return a list to which each received SIGTERM, SIGINT or SIGHUP is appended."""
    stop_signals: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if (
            signal.getsignal(signal_number) != signal.SIG_IGN or signal_number != signal.SIGHUP
        ):  # Honors nohup.
            signal.signal(signal_number, lambda signal_number, _: stop_signals.append(signal_number))
    return stop_signals


def supervise_components(
    names: Sequence[str], listener: socket.socket | None, stop_signals: list[int]
) -> None:
    """Supervise the components until `stop_signals` is not empty. Return once all have exited."""
    processes = [SupervisedProcess(name, listener if name == "web" else None) for name in names]
    try:
        while not stop_signals:
            for process in processes:
                process.restart_if_exited()
            maintain_space_reserve()
            time.sleep(0.25)
    finally:
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        for process in processes:
            process.request_stop()
        for process in processes:
            process.wait_or_kill(deadline)
