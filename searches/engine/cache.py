"""A bounded cache on local disk for the shards of Azure stores. The least recently used entry is evicted."""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from core.environment import get_number, get_string
from core.formatting import format_size
from databases.blastdb.shards import Shard
from databases.storage.pull import pull_version
from databases.storage.stored_version import StoredVersion
from searches.engine.exceptions import SearchError

POLL_INTERVAL_SECONDS = 0.2
DEFAULT_DISK_SHARE = 0.5
ENTRY_SUFFIX = ".entry"


@dataclass(frozen=True)
class ShardCache:
    """An entry is a directory and a file `NAME.entry` with its size, on which readers hold a shared lock."""

    directory: Path
    limit_bytes: int

    @classmethod
    def from_environment(cls, default_directory: Path | None = None) -> ShardCache:
        default = default_directory or Path(tempfile.gettempdir(), f"blastdepot-cache-{os.getuid()}")
        directory = Path(get_string("BLASTDEPOT_CACHE", str(default))).expanduser().absolute()
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if directory.lstat().st_uid != os.geteuid():
            raise SearchError(
                f"The cache {directory} belongs to another user. Set BLASTDEPOT_CACHE to your own directory."
            )
        limit_bytes = (
            get_number("BLASTDEPOT_CACHE_GB", 0) * 1e9
            or shutil.disk_usage(directory).total * DEFAULT_DISK_SHARE
        )
        return cls(directory, int(limit_bytes))

    @contextmanager
    def open_files(
        self,
        version: StoredVersion,
        shard: Shard | None,
        shard_position: tuple[int, int] | None,
        raise_if_interrupted: Callable[[], None],
    ) -> Iterator[Path]:
        """Yield a directory with the verified files of `shard`, or of the full version if that is None."""
        files = {name: version.files[name] for name in (shard.files if shard else version.files)}
        size = sum(file.size for file in files.values())
        if size > self.limit_bytes:
            raise SearchError(
                f"{shard.name if shard else version.name} needs {format_size(size)} in the cache "
                f"{self.directory}, whose limit is "
                f"{format_size(self.limit_bytes)}. Raise BLASTDEPOT_CACHE_GB, "
                "or use more shards and format 6, 7, 10 or 11."
            )
        digest = hashlib.sha256(repr((version.db_path, sorted(files.items()))).encode()).hexdigest()
        directory = self.directory / f"{version.name}-{digest[:16]}"
        with self._open_entry(directory, size, raise_if_interrupted):
            with _hold_lock(directory / ".lock", raise_if_interrupted):
                marker_path = directory / ".verified"
                # Hashing for each task would read the shard again, so a verified file is trusted until it
                # changes.
                if not marker_path.exists() or marker_path.read_text() != _describe_files(directory):
                    pull_version(version, directory, shard_position, lambda *_: raise_if_interrupted())
                    marker_path.write_text(_describe_files(directory))
            yield directory

    def _open_entry(self, directory: Path, size: int, raise_if_interrupted: Callable[[], None]) -> IO[bytes]:
        """Wait for space and reserve it. Return the entry's file with a shared lock."""
        entry_path = directory.with_name(directory.name + ENTRY_SUFFIX)
        while True:
            with _hold_lock(self.directory / ".lock", raise_if_interrupted):
                if entry_path.exists() or self._evict_entries(self.limit_bytes - size):
                    entry_path.write_text(str(size))
                    directory.mkdir(exist_ok=True)
                    entry_file = entry_path.open("rb")
                    fcntl.flock(entry_file, fcntl.LOCK_SH)
                    return entry_file
            raise_if_interrupted()
            time.sleep(POLL_INTERVAL_SECONDS)

    def _evict_entries(self, max_bytes: int) -> bool:
        """Evict unused entries until the others total at most `max_bytes`. Return whether they do."""
        paths = sorted(self.directory.glob(f"*{ENTRY_SUFFIX}"), key=lambda path: path.stat().st_mtime_ns)
        sizes = {path: int(path.read_text() or 0) for path in paths}
        for path in paths:
            if sum(sizes.values()) <= max_bytes:
                break
            with path.open("r+b") as file:
                if _try_exclusive_lock(file):
                    shutil.rmtree(path.with_suffix(""), ignore_errors=True)
                    path.unlink()
                    del sizes[path]
        return sum(sizes.values()) <= max_bytes


def _describe_files(directory: Path) -> str:
    stats = {path.name: path.stat() for path in directory.iterdir() if not path.name.startswith(".")}
    return json.dumps(
        {name: (stat.st_size, stat.st_ctime_ns) for name, stat in stats.items()}, sort_keys=True
    )


@contextmanager
def _hold_lock(path: Path, raise_if_interrupted: Callable[[], None]) -> Iterator[None]:
    with path.open("ab") as file:
        while not _try_exclusive_lock(file):
            raise_if_interrupted()
            time.sleep(POLL_INTERVAL_SECONDS / 10)
        yield


def _try_exclusive_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
