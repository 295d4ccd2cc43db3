"""One element of a job array: `python -m searches.engine.executors.slurm_element WORKSPACE ASSIGNMENT`."""

import json
import os
import socket
import sys
from pathlib import Path

from core.cli import run_and_exit
from searches.engine.context import SearchContext
from searches.engine.exceptions import SearchError
from searches.engine.executors.slurm import FAILURE_FILE_NAME
from searches.engine.plan import Task
from searches.engine.tasks import run_task
from searches.engine.workspace import DirectoryWorkspace


def run_element(directory: str, assignment_name: str) -> int:
    workspace = DirectoryWorkspace(Path(directory))
    groups = json.loads(workspace.read_file(assignment_name))
    tasks = [Task(*fields) for fields in groups[int(os.environ["SLURM_ARRAY_TASK_ID"])]]
    if (plan := workspace.load_plan()) is None:
        raise SearchError(f"{directory} has no plan.")
    context = SearchContext(plan, workspace)
    try:
        for task in workspace.list_unfinished_tasks(plan, tasks):
            run_task(context, task, int(os.environ.get("SLURM_CPUS_PER_TASK", 1)))
    except SearchError as error:
        workspace.write_file(
            FAILURE_FILE_NAME, f"On {socket.gethostname()}: {error}".encode(errors="replace")
        )
        raise
    return 0


if __name__ == "__main__":
    run_and_exit(lambda: run_element(*sys.argv[1:]))
