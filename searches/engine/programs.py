"""Runs BLAST+ programs in a scratch directory."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

lazy import psutil

from core.formatting import format_single_line
from databases.blastdb.process import OFFLINE_VARIABLES, find_program, start_program
from searches.engine.exceptions import SearchError, TaskError

POLL_INTERVAL_SECONDS = 0.1
MAX_WARNINGS = 100
# BLAST exits 0 after these messages, although its result is wrong or incomplete.
_SILENT_FAILURE_PATTERN = re.compile(
    r"^Error: (?!.*FASTA-Reader)|requires additional data files", re.MULTILINE
)


@dataclass(frozen=True)
class ProgramRunner:
    # The search program. The other programs are taken from its directory, so that the versions match.
    program: str
    directory: Path
    raise_if_interrupted: Callable[[], None] = lambda: None
    variables: Mapping[str, str] = field(default_factory=dict)

    def run_program(self, arguments: Sequence[str], ignored_errors: str = "") -> list[str]:
        """Run `arguments`, and return its warnings. The regular expression `ignored_errors` matches lines."""
        name = Path(arguments[0]).name
        command = [_find_sibling(self.program, arguments[0]), *arguments[1:]]
        with tempfile.TemporaryFile(dir=self.directory) as log:
            with start_program(command, self.directory, subprocess.DEVNULL, log, self.variables) as process:
                self._wait_for_exit(process)
            log.seek(0)
            lines: list[str] = []
            failure_lines: list[str] = []
            ignored_count = 0
            for line in map(format_single_line, (line.decode(errors="replace") for line in log)):
                if ignored_errors and re.search(ignored_errors, line):
                    ignored_count += 1
                elif _SILENT_FAILURE_PATTERN.search(line):
                    failure_lines = [*failure_lines[:4], line]
                elif line:
                    lines.append(line)
                    del lines[MAX_WARNINGS:-10]
        has_only_ignored_errors = ignored_count and process.returncode in (1, 2) and not lines
        if failure_lines or (process.returncode and not has_only_ignored_errors):
            status = (
                f"signal {-process.returncode}"
                if process.returncode < 0
                else f"exit code {process.returncode}"
            )
            errors = [line for line in lines if not line.startswith("Warning:")][-5:]
            raise TaskError(
                f"{name} failed ({status}): {' '.join([*failure_lines, *errors])[:2000] or 'no message'}"
            )
        return lines

    def _wait_for_exit(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        process.stdin.close()
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_INTERVAL_SECONDS)
                self.raise_if_interrupted()
        except BaseException:
            # The program can be a wrapper script.
            with suppress(psutil.Error):
                for child in (
                    psutil.Process(process.pid).children(recursive=True) if process.returncode is None else ()
                ):
                    child.kill()
            raise


def _find_sibling(program: str, name: str) -> str:
    return shutil.which(name, path=Path(find_program(program)).parent) or find_program(name)


def get_blast_version(program: str) -> str:
    path = find_program(program)
    return _read_version(path, Path(path).stat().st_mtime_ns)


@cache
def _read_version(path: str, _modification_time: int) -> str:
    environment = os.environ | OFFLINE_VARIABLES
    result = subprocess.run(
        [path, "-version"], stdin=subprocess.DEVNULL, capture_output=True, env=environment
    )
    if not (match := re.search(rb": (\d+\.\d+\.\d+\+?)", result.stdout)):
        message = format_single_line(result.stderr.decode(errors="replace"))[:300] or "no version"
        raise SearchError(f"`{path} -version` printed {message!r}. Check the BLAST+ installation.")
    return match[1].decode()
