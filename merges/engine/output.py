"""Atomic output: a file appears under its name only when it is complete."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from isal import igzip_threaded

_MAX_SYMLINK_DEPTH = 40


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for an atomic write, and compress the data if the name ends in .gz.

    A device, a pipe or an open descriptor is written directly.
    """
    with _open_for_replacement(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with igzip_threaded.open(file, "wb", compresslevel=1, threads=2) as compressed_file:
            yield cast(BinaryIO, compressed_file)


@contextmanager
def _open_for_replacement(path: Path) -> Iterator[BinaryIO]:
    if (descriptor := _find_descriptor(path)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    path = Path(os.path.realpath(path))
    temporary_path = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                temporary_path.chmod(path.stat().st_mode)
            yield file
            file.flush()
            # Otherwise a power failure could leave a truncated file under the final name.
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _find_descriptor(path: Path) -> int | None:
    """Return the descriptor that a path such as /dev/stdout refers to, or None.

    Reopening such a path would lose the append mode of the shell's `>>`.
    """
    for _ in range(_MAX_SYMLINK_DEPTH):
        if os.path.realpath(path.parent) == os.path.realpath("/dev/fd") and os.path.lexists(path):
            return int(path.name) if path.name.isdecimal() else None
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
