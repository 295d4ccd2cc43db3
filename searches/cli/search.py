"""`blastdepot search`. It starts Django only to use the caller's own home directory."""

import argparse
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from core.environment import load_settings_file
from core.exceptions import DepotError
from core.home import get_home_path, has_own_home
from core.streams import copy_file
from searches.cli import arguments, databases
from searches.cli.output import publish_output
from searches.cli.progress import ProgressDisplay
from searches.cli.work_directory import clear_work_directory, get_work_directory, open_work_directory
from searches.engine import formats, results
from searches.engine.command import LOOKUP_OPTIONS, OUTPUT_FILE_OPTIONS, BlastCommand
from searches.engine.context import SearchContext
from searches.engine.exceptions import SearchError
from searches.engine.executors.local import LocalExecutor
from searches.engine.plan import Plan
from searches.engine.planning import DEFAULT_CLUSTER_JOB_COUNT, Capacity, SearchRequest, create_plan
from searches.engine.programs import get_blast_version
from searches.engine.provenance import build_provenance
from searches.engine.queries import QueryFile
from searches.engine.resources import get_memory_limit
from searches.engine.tasks import check_command
from searches.engine.workspace import DirectoryWorkspace
lazy from merges.engine.output import whole_file
lazy from searches.cli.dry_run import format_plan
lazy from searches.cli.portal_search import run_in_portal
lazy from searches.engine.executors import slurm


def run_search(argv: list[str], start_django: Callable[[], None]) -> int:
    options, words = arguments.parse_arguments(argv)
    if has_own_home() and (settings_path := get_home_path() / "private/settings.env").exists():
        load_settings_file(settings_path)  # It can hold an Azure store's credential.
    command = BlastCommand.from_words(words)
    output_path = arguments.get_output_path(command)
    # A scheduler's SIGTERM cancels the search as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))
    with tempfile.TemporaryDirectory(prefix="blastdepot-input-", dir=options.work_dir) as spool_directory:
        input_files = arguments.find_input_files(command, Path(spool_directory))
        if options.executor == "celery" and not options.dry_run:
            run_in_portal(options, command, input_files, output_path, start_django)
        else:
            _Search(options, command, input_files, output_path).run_search(start_django)
    return 0


class _Search:
    def __init__(
        self,
        options: argparse.Namespace,
        command: BlastCommand,
        input_files: dict[str, Path],
        output_path: Path | None,
    ) -> None:
        self._options, self._command, self._output_path = options, command, output_path
        self._choice = databases.DatabaseChoice.from_command(command, options.version, options.store)
        self._store, self._version = self._choice.find_version()
        self._request = self._build_request(dict(input_files))
        self._digest = self._request.compute_digest(
            self._store.storage.get_location(""),
            self._choice.name,
            self._choice.label or self._store.get_selected_label(self._choice.name),
        )
        thread_count = command.get_integer("num_threads", 0, minimum=1) or None
        self._executor: LocalExecutor | slurm.SlurmExecutor
        if options.executor == "slurm" and not options.dry_run:
            self._executor = slurm.SlurmExecutor(
                options.jobs or DEFAULT_CLUSTER_JOB_COUNT, thread_count, options.sbatch_options
            )
        elif options.jobs or options.executor != "local":
            self._executor = LocalExecutor(options.jobs or DEFAULT_CLUSTER_JOB_COUNT, thread_count)
        else:
            self._executor = LocalExecutor(thread_count or os.process_cpu_count() or 1)

    def run_search(self, start_django: Callable[[], None]) -> None:
        if self._options.dry_run:
            print(
                format_plan(
                    self._create_plan(None), self._version, self._options.executor, self._executor.job_count
                )
            )
            return
        lease_lost = threading.Event()

        def raise_if_lease_lost() -> None:
            if lease_lost.is_set():
                raise SearchError(f"The lease on {self._choice.name} was lost, so the search was stopped.")

        with open_work_directory(self._get_work_directory()) as workspace:
            context = SearchContext(
                self._resume_plan(workspace) or self._create_plan(workspace), workspace, raise_if_lease_lost
            )
            if self._options.pin:
                databases.connect_to_portal("--pin", start_django).pin_version(
                    context.plan.database, context.plan.label
                )
            with databases.hold_lease(context.version, start_django, lease_lost.set):
                self._run_stages(context)
            context.version.require_searchable()
            self._publish_results(context, workspace.directory)

    def _build_request(self, input_files: dict[str, Path]) -> SearchRequest:
        command = self._command.without_options("db", "query", "out", "num_threads", "mt_mode")
        if formats.get_format_number(command.outfmt) in formats.MULTI_FILE_FORMATS:
            if not self._output_path:
                raise SearchError(f"-outfmt {command.outfmt} writes several files, so it needs -out.")
            command = command.with_options(out=self._output_path.name)
        # Tasks run in a directory of their own.
        paths = {
            name: str(Path(value).absolute())
            for name in OUTPUT_FILE_OPTIONS
            if (value := command.options.get(name))
        }
        program = str(Path(command.program).absolute()) if os.sep in command.program else command.program
        variables = {}
        if command.options.keys() & LOOKUP_OPTIONS or command.program_name == "deltablast":
            variables["BLASTDB"] = os.pathsep.join([str(Path.cwd()), os.environ.get("BLASTDB", "")])
        if (internal_batch_size := os.environ.get("BATCH_SIZE", "")).isdecimal():
            variables["BATCH_SIZE"] = internal_batch_size
        if (mask_file := command.options.get("window_masker_db")) and Path(mask_file).exists():
            paths["window_masker_db"] = str(Path(mask_file).absolute())
        query_path = input_files.pop("query", None)
        return SearchRequest(
            BlastCommand(program, {**command.options, **paths}),
            (command.outfmt,),
            QueryFile.from_path(query_path) if query_path else None,
            input_files,
            get_blast_version(program),
            variables,
            self._options.shards,
            self._options.batch_size,
        )

    def _get_work_directory(self) -> Path:
        output = self._output_path if arguments.is_regular_output(self._output_path) else None
        parent = (self._options.work_dir or (output.parent if output else Path())).absolute()
        if not os.access(parent, os.W_OK):
            raise SearchError(
                f"Cannot create a work directory in {parent}. Choose another with --work-dir DIR."
            )
        return get_work_directory(parent, output, self._digest)

    def _resume_plan(self, workspace: DirectoryWorkspace) -> Plan | None:
        """Return the workspace's plan if it is for this request. Otherwise empty the workspace."""
        plan = None
        try:
            if (plan := workspace.load_plan()) and plan.request_digest == self._digest:
                SearchContext(plan, workspace).version.require_searchable()
                print(
                    f"Resuming the interrupted search of version {plan.label} in {workspace.directory}.",
                    file=sys.stderr,
                )
                return plan
        except DepotError as error:
            print(f"The interrupted search starts again: {error}", file=sys.stderr)
        if plan and any(workspace.directory.glob("array-*")):
            slurm.cancel_jobs(plan)
        clear_work_directory(workspace.directory)
        return None

    def _create_plan(self, workspace: DirectoryWorkspace | None) -> Plan:
        capacity = Capacity(self._executor.job_count, self._options.memory or get_memory_limit())
        return create_plan(self._request, self._digest, self._store.entry, self._version, capacity, workspace)

    def _run_stages(self, context: SearchContext) -> None:
        plan, workspace = context.plan, context.workspace
        if plan.uses_archives or self._options.executor == "slurm":
            check_command(context)
        stages = plan.list_stages()
        all_tasks = [task for stage in stages for task in stage]
        total_weight = sum(map(plan.get_weight, all_tasks))
        with ProgressDisplay() as display:

            def show_progress() -> None:
                context.raise_if_interrupted()
                unfinished_tasks = workspace.list_unfinished_tasks(plan, all_tasks)
                fraction = 1 - sum(map(plan.get_weight, unfinished_tasks)) / total_weight
                display.show_progress(len(all_tasks) - len(unfinished_tasks), len(all_tasks), fraction)

            show_progress()
            for stage in stages:
                if tasks := workspace.list_unfinished_tasks(plan, stage):
                    self._executor.run_tasks(context, tasks, show_progress)

    def _publish_results(self, context: SearchContext, scratch: Path) -> None:
        plan, workspace, words = context.plan, context.workspace, self._command.to_arguments()
        provenance = build_provenance(context, words)
        if self._output_path and "out" in plan.command.options:
            task = plan.get_output_task(0)
            for name in workspace.read_record(plan, task).checksums.keys() - {self._output_path.name}:
                with whole_file(self._output_path.with_name(name)) as file:
                    copy_file(workspace.fetch_output(plan, task, name, scratch), file)
            write = partial(copy_file, workspace.fetch_output(plan, task, self._output_path.name, scratch))
        else:
            parts = results.fetch_parts(plan, workspace, 0, scratch)
            write = partial(results.write_output, plan, plan.outfmts[0], parts, " ".join(words))
        publish_output(self._output_path, write, provenance)
