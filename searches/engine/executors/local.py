"""Runs tasks on this host."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from core.concurrency import map_in_parallel
from jobs.exceptions import JobInterrupted
from searches.engine.context import SearchContext
from searches.engine.plan import Task
from searches.engine.tasks import run_task


@dataclass(frozen=True)
class LocalExecutor:
    job_count: int
    # None divides `job_count` cores among the tasks.
    thread_count: int | None = None

    def run_tasks(self, context: SearchContext, tasks: list[Task], on_progress: Callable[[], None]) -> None:
        """Start `tasks` in order, so that all jobs read one shard while it is in the page cache."""
        is_aborted = threading.Event()

        def raise_if_aborted() -> None:
            if is_aborted.is_set():
                raise JobInterrupted
            context.raise_if_interrupted()

        task_context = replace(context, raise_if_interrupted=raise_if_aborted)
        map_in_parallel(
            lambda index: run_task(task_context, tasks[index], self._get_thread_count(index, len(tasks))),
            range(len(tasks)),
            self.job_count,
            on_progress,
            is_aborted.set,
        )

    def _get_thread_count(self, task_index: int, task_count: int) -> int:
        """The tasks of a last, incomplete round share all cores."""
        last_round_size = task_count % self.job_count
        if self.thread_count or task_index < task_count - last_round_size:
            return self.thread_count or 1
        return -(-self.job_count // last_round_size)
