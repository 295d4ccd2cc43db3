"""File system operations that tolerate a crash or a concurrent process at any point."""

import errno
import fcntl
import grp
import os
import pwd
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from databases.storage.base import MissingFileError, StoreError

FICLONE = 0x40049409
PARTIAL_DIRECTORY = ".partial"
_REMEDIES_BY_ERRNO = {
    errno.ENOSPC: "The disk is full. Free space or run `blastdepot prune`, then try again.",
    errno.EDQUOT: "The disk quota is exceeded. Raise it or run `blastdepot prune`, then try again.",
    errno.EACCES: "Give the user that runs BLAST Depot access to the store's directory.",
    errno.EPERM: "Check the store's owner and group, and that its file system allows links.",
    errno.EROFS: "Mount the store read-write.",
}


@contextmanager
def translate_os_errors(operation: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError) and operation in ("read", "copy")
        remedy = _REMEDIES_BY_ERRNO.get(error.errno or 0, "")
        message = f"Cannot {operation} {path}: {error.strerror or error}. {remedy}".strip()
        raise (MissingFileError if is_missing else StoreError)(message) from error


def flush_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot fsync a directory.
            raise
    finally:
        os.close(descriptor)


def remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def remove_tree(directory: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(directory)


def list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except FileNotFoundError, NotADirectoryError:
        return []


def read_link(path: Path) -> str:
    """Return the target of the symbolic link `path`, or "" if it is missing or is not a link."""
    try:
        return str(path.readlink())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EINVAL, errno.ENOTDIR):
            return ""
        raise


@dataclass(frozen=True)
class Disk:
    """Creates files and directories with the store's owner and modes, regardless of the umask."""

    owner: str
    group: str
    directory_mode: int
    file_mode: int

    def apply_permissions(self, path: Path, mode: int) -> None:
        if self.owner or self.group:
            os.chown(path, *self.resolve_owner_ids())
        # Preserve a directory's inherited setgid bit. File systems with fixed modes reject chmod.
        with suppress(PermissionError):
            path.chmod(mode | path.stat().st_mode & stat.S_ISGID)

    def restore_permissions(self, path: Path) -> bool:
        """Return whether the owner, group or mode of `path` changed. Symbolic links are skipped."""
        with suppress(FileNotFoundError):
            old_stat = path.lstat()
            mode = self.directory_mode if stat.S_ISDIR(old_stat.st_mode) else self.file_mode
            uid, gid = self.resolve_owner_ids()
            has_expected_owner = uid in (-1, old_stat.st_uid) and gid in (-1, old_stat.st_gid)
            if not stat.S_ISLNK(old_stat.st_mode) and not (
                has_expected_owner and old_stat.st_mode & 0o777 == mode & 0o777
            ):
                self.apply_permissions(path, mode)
                new_stat = path.lstat()
                return not has_expected_owner or new_stat.st_mode != old_stat.st_mode
        return False

    def resolve_owner_ids(self) -> tuple[int, int]:
        return (
            _resolve_id("user", self.owner, lambda name: pwd.getpwnam(name).pw_uid),
            _resolve_id("group", self.group, lambda name: grp.getgrnam(name).gr_gid),
        )

    def create_directory(self, directory: Path) -> None:
        if directory.is_dir():
            return
        self.create_directory(directory.parent)
        with suppress(FileExistsError):
            directory.mkdir()
            self.apply_permissions(directory, self.directory_mode)
            if directory.name != PARTIAL_DIRECTORY:
                flush_directory(directory.parent)

    def create_temporary[T](self, target: Path, tag: str, create: Callable[[Path], T]) -> tuple[Path, T]:
        """Call `create` with a unique path in `.partial` next to `target`. Return the path and the result."""

        def try_create() -> tuple[Path, T]:
            path = target.parent / PARTIAL_DIRECTORY / f"{target.name}@{tag}@{os.urandom(6).hex()}"
            self.create_directory(path.parent)
            return path, create(path)

        for _ in range(100):
            # Another process can remove `.partial` concurrently when it is empty.
            with suppress(FileNotFoundError):
                return try_create()
        return try_create()

    def replace_atomically(self, target: Path, create: Callable[[Path], object]) -> None:
        def create_and_rename(path: Path) -> None:
            try:
                create(path)
                path.replace(target)
            finally:
                path.unlink(missing_ok=True)  # Renaming one hard link onto another leaves both.

        try:
            self.create_temporary(target, "whole", create_and_rename)
        finally:
            remove_if_empty(target.parent / PARTIAL_DIRECTORY)

    def write_file(self, target: Path, data: bytes) -> None:
        def create_file(path: Path) -> None:
            path.write_bytes(data)
            self._finalize_file(path)

        self.replace_atomically(target, create_file)
        flush_directory(target.parent)

    def create_symlink(self, link_path: Path, link_target: str) -> None:
        if read_link(link_path) != link_target:
            self.replace_atomically(link_path, lambda path: path.symlink_to(link_target))

    def link_or_copy(self, source: Path, target: Path) -> None:
        source = source.resolve(strict=True)

        def create_file(path: Path) -> None:
            try:
                path.hardlink_to(source)
            except FileNotFoundError:
                raise
            except OSError:
                shutil.copyfile(source, path)
                source_stat = source.stat()
                os.utime(path, ns=(source_stat.st_atime_ns, source_stat.st_mtime_ns))
                self._finalize_file(path)

        self.replace_atomically(target, create_file)

    def share_blocks(self, source: Path, target: Path, can_link: bool) -> None:
        """Create `target` without using space, as a reflink of `source`.

        If `can_link` is true and `source` has no other hard link, create a hard link instead.
        """

        def create_file(path: Path) -> None:
            if can_link and not source.is_symlink() and source.stat().st_nlink == 1:
                path.hardlink_to(source)
            else:
                with source.open("rb") as original, path.open("wb") as clone:
                    fcntl.ioctl(clone, FICLONE, original.fileno())
            self._finalize_file(path)

        self.replace_atomically(target, create_file)
        flush_directory(target.parent)

    def _finalize_file(self, path: Path) -> None:
        with path.open("rb") as file:
            self.apply_permissions(path, self.file_mode)
            os.fsync(file.fileno())


def _resolve_id(kind: str, name: str, get_id: Callable[[str], int]) -> int:
    try:
        return -1 if not name else int(name) if name.isdecimal() else get_id(name)
    except KeyError:
        raise StoreError(f"This host has no {kind} {name!r}. Correct the store's owner and group.") from None
