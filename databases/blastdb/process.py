"""Starts BLAST+ programs."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import ctypes

from databases.blastdb.exceptions import BlastError

PR_SET_PDEATHSIG = 1
DATABASE_LINK_NAME = "db"
# BLAST+ reports its usage to NCBI, and looks up unknown ids there. blast_formatter ignores DATA_LOADERS.
OFFLINE_VARIABLES = {
    "BLAST_USAGE_REPORT": "false",
    "NCBI_CONFIG__BLAST__DATA_LOADERS": "blastdb",
    "CONN_DISPD_DISABLE": "1",
}


def find_program(program: str) -> str:
    if path := shutil.which(program):
        return str(Path(path).absolute())
    raise BlastError(
        f"{program} is not on PATH. Install BLAST+: `apt install ncbi-blast+`, `brew install blast`, "
        "or from https://ftp.ncbi.nlm.nih.gov/blast/executables/blast+/LATEST/"
    )


@contextmanager
def create_workspace(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory in which `DATABASE_LINK_NAME` is a symbolic link to `directory`.

    BLAST splits paths at spaces, so programs are given the link instead.
    """
    with tempfile.TemporaryDirectory(prefix="blastdepot-") as workspace:
        Path(workspace, DATABASE_LINK_NAME).symlink_to(directory.absolute())
        yield Path(workspace)


@contextmanager
def start_program(
    command: Sequence[str],
    cwd: Path,
    stdout: int | IO[bytes],
    stderr: int | IO[bytes],
    variables: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`. It is killed when the block exits, and on Linux also when this process dies."""
    # Without BLASTDB and .ncbirc, another copy of the database cannot supply a missing file.
    environment = {
        **os.environ,
        "BLASTDB": ".",
        "NCBI_DONT_USE_NCBIRC": "1",
        **OFFLINE_VARIABLES,
        **(variables or {}),
    }
    try:
        process = subprocess.Popen(
            [find_program(command[0]), *command[1:]],
            bufsize=0,
            cwd=cwd,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            preexec_fn=_create_parent_death_hook(),
        )
    except OSError as error:
        raise BlastError(
            f"Cannot start {command[0]}: {error.strerror}. Check the BLAST+ installation."
        ) from error
    with process:
        try:
            yield process
        finally:
            process.kill()


def _create_parent_death_hook() -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    # Looked up here: between fork and exec, another thread may hold the loader's lock.
    prctl, parent_pid = ctypes.CDLL(None).prctl, os.getpid()

    def set_parent_death_signal() -> None:
        prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent_pid:
            os._exit(1)

    return set_parent_death_signal
