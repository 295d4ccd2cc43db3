"""Host and process identifiers, with which a host detects its terminated processes without a timeout."""

import os
import socket
from functools import cache
from pathlib import Path

import psutil


@cache
def get_host_id() -> str:
    # Containers can share a host name but have separate PID namespaces.
    namespace_path = Path("/proc/self/ns/pid")
    boot_id_path = Path("/proc/sys/kernel/random/boot_id")
    if not namespace_path.exists():
        return socket.gethostname()
    return f"{socket.gethostname()}/{boot_id_path.read_text()[:8]}-{namespace_path.stat().st_ino}"


def get_process_id() -> str:
    return _format_process_id(psutil.Process(os.getpid()))


def has_process_ended(process_id: str) -> bool:
    """Return whether the local process `process_id` has exited. An inaccessible one counts as running."""
    pid = int(process_id.partition("+")[0])
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE or not _has_same_start_time(
            process_id, _format_process_id(process)
        )
    except psutil.Error:
        return not psutil.pid_exists(pid)


def _format_process_id(process: psutil.Process) -> str:
    # The start time distinguishes a reused PID. It is relative to boot, because the wall clock can change.
    return f"{process.pid}+{process.create_time() - psutil.boot_time():.0f}"


def _has_same_start_time(first_id: str, second_id: str) -> bool:
    return abs(int(first_id.partition("+")[2]) - int(second_id.partition("+")[2])) <= 2
