"""Subprocesses that keep the files of a version open."""

import subprocess
from contextlib import contextmanager

from databases.services import usage
from tests.support.services import wait_until


@contextmanager
def hold_file_open(path):
    """Yield a `sleep` process that has `path` open."""
    with path.open("rb") as file:
        reader = subprocess.Popen(["sleep", "600"], stdin=file)
    with reader:
        try:
            yield reader
        finally:
            reader.kill()


@contextmanager
def start_blocked_search(version, query):
    """Yield a `blastn` process that has opened `version`, has read `query`, and is blocked on stdin."""
    command = ["blastn", "-db", version.db_path, "-outfmt", "6 saccver"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as blastn:
        blastn.stdin.write(query)
        blastn.stdin.flush()
        wait_until(lambda: usage.get_readers(version), "blastn to open the database")
        yield blastn
