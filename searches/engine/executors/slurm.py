"""Runs tasks as a Slurm job array, submitted by the calling user.

A task is judged by its record in the workspace, because many clusters keep no accounting. The jobs are found
by their name, so a repeated command waits for those that a killed one submitted.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from core.formatting import format_single_line
from searches.engine.context import SearchContext
from searches.engine.exceptions import SearchError
from searches.engine.plan import Plan, Task
from searches.engine.workspace import DirectoryWorkspace

ELEMENT_MODULE = "searches.engine.executors.slurm_element"
FAILURE_FILE_NAME = "failure.txt"
MAX_ARRAY_SIZE = 1000
MAX_SUBMISSIONS_WITHOUT_PROGRESS = 3
MAX_POLL_INTERVAL_SECONDS = 10
MAX_OUTAGE_SECONDS = 1800
_RESERVED_OPTIONS = (
    "--array",
    "-a",
    "--wrap",
    "--wait",
    "-W",
    "--clusters",
    "--cluster",
    "-M",
    "--test-only",
)


@dataclass(frozen=True)
class SlurmExecutor:
    # The number of array elements that may run at once.
    job_count: int
    thread_count: int | None
    sbatch_options: Sequence[str]

    def __post_init__(self) -> None:
        for option in self.sbatch_options:
            if (option.partition("=")[0] if option.startswith("--") else option[:2]) in _RESERVED_OPTIONS:
                raise SearchError(
                    f"--sbatch-options cannot contain {option}: the search manages its own job array."
                )
        for program in ("sbatch", "squeue", "scancel"):
            if not shutil.which(program):
                raise SearchError(
                    f"{program} is not on PATH. Run --executor slurm on a cluster's submit host."
                )

    def run_tasks(self, context: SearchContext, tasks: list[Task], on_progress: Callable[[], None]) -> None:
        plan, workspace = context.plan, context.workspace
        assert isinstance(workspace, DirectoryWorkspace)
        try:
            workspace.delete_file(FAILURE_FILE_NAME)
            if _has_jobs(plan):
                _wait_for_jobs(context, tasks, on_progress)
            stalled_count = 0
            while unfinished_tasks := workspace.list_unfinished_tasks(plan, tasks):
                if stalled_count == MAX_SUBMISSIONS_WITHOUT_PROGRESS:
                    raise SearchError(
                        f"Slurm ended {unfinished_tasks[0]} {stalled_count} times before it finished. "
                        "Check the time and memory "
                        f"limits in --sbatch-options, and that the nodes can access {workspace.directory}. "
                        f"{_read_last_log(workspace.directory)}"
                    )
                self._submit_array(plan, workspace, unfinished_tasks)
                _wait_for_jobs(context, tasks, on_progress)
                has_progressed = len(workspace.list_unfinished_tasks(plan, tasks)) < len(unfinished_tasks)
                stalled_count = 0 if has_progressed else stalled_count + 1
        except BaseException:
            cancel_jobs(plan)
            raise

    def _submit_array(self, plan: Plan, workspace: DirectoryWorkspace, tasks: list[Task]) -> None:
        groups = group_tasks(tasks, min(self.job_count, MAX_ARRAY_SIZE))
        assignment_name = f"array-{os.urandom(4).hex()}.json"
        workspace.write_file(assignment_name, json.dumps(groups).encode())
        command = [sys.executable, "-P", "-m", ELEMENT_MODULE, str(workspace.directory), assignment_name]
        _run_slurm_command(
            "sbatch",
            "--output=slurm-%A_%a.log",
            *([f"--cpus-per-task={self.thread_count}"] if self.thread_count else []),
            *self.sbatch_options,
            f"--job-name={_get_job_name(plan)}",
            f"--array=0-{len(groups) - 1}%{self.job_count}",
            f"--chdir={workspace.directory}",
            f"--wrap=exec {shlex.join(command)}",
        )


def group_tasks(tasks: list[Task], job_count: int) -> list[list[Task]]:
    """Return the tasks of each array element. An element searches only one shard, so it reads that once."""
    tasks_by_shard = [list(shard_tasks) for _, shard_tasks in groupby(tasks, lambda task: task.shard)]
    elements_per_shard = max(job_count // len(tasks_by_shard), 1)
    return [
        shard_tasks[index::elements_per_shard]
        for shard_tasks in tasks_by_shard
        for index in range(min(elements_per_shard, len(shard_tasks)))
    ]


def cancel_jobs(plan: Plan) -> None:
    try:
        _run_slurm_command("scancel", f"--name={_get_job_name(plan)}", f"--user={os.getuid()}")
    except SearchError as error:
        print(f"warning: {error} Run `scancel --name={_get_job_name(plan)}`.", file=sys.stderr)


def _wait_for_jobs(context: SearchContext, tasks: list[Task], on_progress: Callable[[], None]) -> None:
    """Return when the plan has no queued or running job, or when `tasks` have finished."""
    plan, workspace = context.plan, context.workspace
    started_at = next_poll_at = last_response_at = time.monotonic()
    while workspace.list_unfinished_tasks(plan, tasks):
        context.raise_if_interrupted()
        on_progress()
        has_jobs, now = True, time.monotonic()
        if now >= next_poll_at:
            try:
                has_jobs = _has_jobs(plan)
                last_response_at = now
            except SearchError:
                if now - last_response_at > MAX_OUTAGE_SECONDS:
                    raise
            next_poll_at = now + min(max((now - started_at) / 10, 1), MAX_POLL_INTERVAL_SECONDS)
        if FAILURE_FILE_NAME in workspace.list_names():
            raise SearchError(workspace.read_file(FAILURE_FILE_NAME).decode(errors="replace"))
        if not has_jobs:
            return
        time.sleep(min(max((now - started_at) / 50, 0.1), 2))


def _has_jobs(plan: Plan) -> bool:
    selection = (f"--name={_get_job_name(plan)}", f"--user={os.getuid()}")
    return bool(_run_slurm_command("squeue", "--noheader", "--all", "--format=%i", *selection))


def _get_job_name(plan: Plan) -> str:
    return f"blastdepot-{plan.id}"


def _run_slurm_command(*arguments: str) -> str:
    # A user's SQUEUE_STATES or SQUEUE_PARTITION would hide the jobs.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    result = subprocess.run(
        arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env=environment
    )
    if result.returncode:
        raise SearchError(f"{arguments[0]} failed: {format_single_line(result.stderr)[:1000]}")
    return result.stdout.strip()


def _read_last_log(directory: Path) -> str:
    logs = sorted(
        directory.glob("slurm-*.log"), key=lambda path: (path.stat().st_size > 0, path.stat().st_mtime)
    )
    text = format_single_line(logs[-1].read_text(errors="replace")[-500:]) if logs else ""
    return f"Its log ends with: {text}" if text else "It wrote no log."
