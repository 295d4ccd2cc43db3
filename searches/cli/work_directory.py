"""The work directory of a command-line search. An interrupted search resumes from it."""

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from searches.engine.exceptions import SearchError
from searches.engine.plan import PLAN_FILE_NAME
from searches.engine.workspace import DirectoryWorkspace

LOCK_FILE_NAME = "lock"


def get_work_directory(parent: Path, output: Path | None, request_digest: str) -> Path:
    """An output file has one work directory, so that a changed search replaces the unfinished one."""
    digest = hashlib.sha256(os.fsencode(output)).hexdigest() if output else request_digest
    return parent / f".blastdepot-search-{digest[:12]}"


@contextmanager
def open_work_directory(directory: Path) -> Iterator[DirectoryWorkspace]:
    """Lock `directory` during the block. Then delete it, unless an error left results to resume from."""
    directory.mkdir(0o700, exist_ok=True)
    if directory.lstat().st_uid != os.geteuid():
        raise SearchError(f"{directory} belongs to another user. Choose another -out or --work-dir.")
    with (directory / LOCK_FILE_NAME).open("ab") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SearchError(f"Another search with the same output is running in {directory}.") from None
        except (
            OSError
        ):  # Some Lustre mounts have no locks. Concurrent searches still cannot mix their results.
            pass
        is_resumable = False
        try:
            yield DirectoryWorkspace(directory)
        except BaseException:
            if is_resumable := any(directory.glob("*.out")):
                print(
                    f"The finished tasks are kept in {directory}. The same command resumes.", file=sys.stderr
                )
            raise
        finally:
            if not is_resumable:
                clear_work_directory(directory)
                (directory / LOCK_FILE_NAME).unlink(missing_ok=True)
                lock_file.close()  # NFS keeps an open file.
                shutil.rmtree(directory, ignore_errors=True)


def clear_work_directory(directory: Path) -> None:
    (directory / PLAN_FILE_NAME).unlink(missing_ok=True)  # First, so that a partial deletion is not resumed.
    for path in directory.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != LOCK_FILE_NAME:
            path.unlink(missing_ok=True)
