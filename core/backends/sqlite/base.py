import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
from django.db import OperationalError
from django.db.backends.sqlite3 import base

from core.suspension import defer_suspension

# The byte of the -shm file that SQLite locks during a write transaction.
WAL_WRITE_LOCK_OFFSET = 120


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._transaction_scope = ExitStack()
        self.execute_wrappers.append(self._execute_statement)

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        with ExitStack() as scope:
            scope.enter_context(defer_suspension())
            self._transaction_scope.close()
            super().set_autocommit(autocommit, *args, **kwargs)
            if not autocommit:
                self._transaction_scope = scope.pop_all()

    def close(self) -> None:
        with self._transaction_scope:
            super().close()

    def _execute_statement(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with defer_suspension():
                return execute(*arguments)
        except OperationalError as error:
            if "locked" in str(error) and (writer := _describe_writer(self.settings_dict["NAME"])):
                raise OperationalError(f"{error} by {writer}") from error
            raise


def _describe_writer(database_path: str) -> str:
    with suppress(OSError, psutil.Error):
        inode = Path(f"{database_path}-shm").stat().st_ino
        locks = re.findall(rf"WRITE +(\d+) +\w+:\w+:{inode} +(\d+) +(\d+)", Path("/proc/locks").read_text())
        for pid, start_offset, end_offset in locks:
            if int(start_offset) <= WAL_WRITE_LOCK_OFFSET <= int(end_offset):
                process = psutil.Process(int(pid))
                description = f"process {pid} ({process.name()}, user {process.username()})"
                if process.status() == psutil.STATUS_STOPPED:
                    return f"{description}, which is suspended. Resume it with `kill -CONT {pid}`"
                return description
    return ""
