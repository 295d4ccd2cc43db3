"""The memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")


def get_memory_limit() -> int:
    """Return the host's memory in bytes, or the lowest limit of this process's cgroups and their parents."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _iterate_limit_files():
        with suppress(OSError, ValueError):  # The file is absent, or its value is "max".
            limits.append(int(path.read_text()))
    return min(limits)


def _iterate_limit_files() -> Iterator[Path]:
    lines = CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if CGROUP_MEMBERSHIP_FILE.exists() else []
    for _, controllers, group_name in (line.split(":", 2) for line in lines):
        group = Path(group_name.lstrip("/"))
        for directory in (group, *group.parents):
            if not controllers:
                yield CGROUP_ROOT / directory / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes"
