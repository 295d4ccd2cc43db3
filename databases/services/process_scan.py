"""Scans /proc for processes on this host that have a version's files open or mapped."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from databases.storage.filesystem.disk import list_entries
from databases.storage.paths import VERSIONS_DIRECTORY

PROC_ROOT = Path("/proc")
CAP_SYS_PTRACE = 1 << 19
INITIAL_PID_NAMESPACE_INODE = 0xEFFFFFFC
_VERSIONS_SEGMENT = f"/{VERSIONS_DIRECTORY}/".encode()
_VERSION_DIRECTORY_PATTERN = re.compile(rb"(/.*" + re.escape(_VERSIONS_SEGMENT) + rb"[^/\n]+/[^/\n]+)/")


def scan_processes() -> dict[str, list[tuple[int, str]]]:
    """Map each store-relative version directory to its readers' pids and their paths to that directory."""
    readers_by_directory = defaultdict(list)
    for entry in list_entries(PROC_ROOT):
        if entry.name.isdecimal():
            for directory in _find_open_directories(entry.path):
                readers_by_directory["/".join(directory.split("/")[-3:])].append((int(entry.name), directory))
    return readers_by_directory


def _find_open_directories(proc_path: str) -> set[str]:
    # Compare paths, not inodes, because versions share their unchanged files as hard links.
    lines = []
    with suppress(OSError):  # The process has exited, or belongs to another user.
        # Descriptors first: BLAST opens a file, maps it, and may then close it.
        for descriptor in os.listdir(f"{proc_path}/fd"):  # noqa: PTH208 (pathlib is 3 times slower)
            with suppress(OSError):
                lines.append(os.readlink(os.fsencode(f"{proc_path}/fd/{descriptor}")))  # noqa: PTH115
        if _VERSIONS_SEGMENT in (maps := Path(proc_path, "maps").read_bytes()):
            lines += maps.splitlines()
    matches = (_VERSION_DIRECTORY_PATTERN.search(line) for line in lines if _VERSIONS_SEGMENT in line)
    return {os.fsdecode(match[1]) for match in matches if match}


def is_same_directory(pid: int, process_path: str, local_path: Path) -> bool:
    """Return whether `process_path`, as seen by process `pid`, is `local_path`.

    A container or a bind mount has another path to the same directory. A copy of the store does not match.
    """
    try:
        return process_path == str(local_path.resolve()) or local_path.samefile(
            f"{PROC_ROOT}/{pid}/root{process_path}"
        )
    except OSError:
        return False


def can_see_all_processes() -> bool:
    try:
        status = (PROC_ROOT / "self/status").read_text(errors="replace")
        namespace_inode = (PROC_ROOT / "self/ns/pid").stat().st_ino
    except OSError:
        return False
    capabilities = int(status.partition("CapEff:")[2].split()[0], 16)
    return bool(capabilities & CAP_SYS_PTRACE) and namespace_inode == INITIAL_PID_NAMESPACE_INODE
