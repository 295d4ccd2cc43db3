"""The files of a running search: its plan, its query batches, and the results of its tasks."""

import json
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from core.streams import compute_sha256
from searches.engine.exceptions import SearchError
from searches.engine.plan import PLAN_FILE_NAME, Plan, Task

SCRATCH_PREFIX = "scratch-"


@dataclass(frozen=True)
class TaskRecord:
    """Written last, so a task has finished if and only if its record exists."""

    # The SHA-256 of each output, by its name.
    checksums: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Workspace(ABC):
    def __init__(self, scratch_root: Path) -> None:
        self._scratch_root = scratch_root

    @abstractmethod
    def list_names(self) -> set[str]: ...

    @abstractmethod
    def read_file(self, name: str) -> bytes: ...

    @abstractmethod
    def fetch_file(self, name: str, scratch: Path) -> Path:
        """Return a local path of the file, which may be a copy in `scratch`."""

    @abstractmethod
    def publish_file(self, path: Path, name: str) -> None:
        """Store `path`, which is in a scratch directory, under `name`. It appears only when complete."""

    @abstractmethod
    def delete_file(self, name: str) -> None: ...

    @contextmanager
    def create_scratch_directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(
            prefix=SCRATCH_PREFIX, dir=self._scratch_root, ignore_cleanup_errors=True
        ) as directory:
            yield Path(directory)

    def write_file(self, name: str, data: bytes) -> None:
        with self.create_scratch_directory() as scratch:
            (scratch / name).write_bytes(data)
            self.publish_file(scratch / name, name)

    def load_plan(self) -> Plan | None:
        return Plan.from_json(self.read_file(PLAN_FILE_NAME)) if PLAN_FILE_NAME in self.list_names() else None

    def list_unfinished_tasks(self, plan: Plan, tasks: list[Task]) -> list[Task]:
        names = self.list_names()
        return [task for task in tasks if _get_record_name(plan, task) not in names]

    def save_result(
        self, plan: Plan, task: Task, outputs: Mapping[str, Path], counts: dict[str, int], warnings: list[str]
    ) -> None:
        record = TaskRecord({name: compute_sha256(path) for name, path in outputs.items()}, counts, warnings)
        for name, path in outputs.items():
            self.publish_file(path, _get_output_name(task, record.checksums[name]))
        self.write_file(_get_record_name(plan, task), json.dumps(asdict(record)).encode())

    def read_record(self, plan: Plan, task: Task) -> TaskRecord:
        try:
            return TaskRecord(**json.loads(self.read_file(_get_record_name(plan, task))))
        except ValueError, TypeError:
            raise self._discard_result(plan, task) from None

    def fetch_output(self, plan: Plan, task: Task, name: str, scratch: Path) -> Path:
        """Return a local path of an output of `task`, after checking its checksum."""
        sha256 = self.read_record(plan, task).checksums[name]
        try:
            path = self.fetch_file(_get_output_name(task, sha256), scratch)
            if compute_sha256(path) == sha256:
                return path
        except FileNotFoundError:
            pass
        raise self._discard_result(plan, task)

    def _discard_result(self, plan: Plan, task: Task) -> SearchError:
        self.delete_file(_get_record_name(plan, task))
        return SearchError(
            f"The stored result of {task} is corrupt, and was discarded. Run the search again to repeat it."
        )


class DirectoryWorkspace(Workspace):
    """A directory that every worker can access."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.directory = directory

    def list_names(self) -> set[str]:
        return {path.name for path in self.directory.iterdir()}

    def read_file(self, name: str) -> bytes:
        return (self.directory / name).read_bytes()

    def fetch_file(self, name: str, scratch: Path) -> Path:
        return self.directory / name

    def publish_file(self, path: Path, name: str) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())
        path.replace(self.directory / name)

    def delete_file(self, name: str) -> None:
        (self.directory / name).unlink(missing_ok=True)


def _get_record_name(plan: Plan, task: Task) -> str:
    return f"{task.name}.{plan.id}.json"


def _get_output_name(task: Task, sha256: str) -> str:
    """The name depends on the content, so two runs of one task cannot replace each other's output."""
    return f"{task.name}.{sha256[:16]}.out"
