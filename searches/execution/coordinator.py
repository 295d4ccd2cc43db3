"""The job that runs a search. Its coordinator plans and publishes, and assistants share the tasks."""

import os
import time

from django.conf import settings

from core.exceptions import DepotError
from core.formatting import format_count
from databases.services.leases import hold_lease
from databases.services.lookup import find_database
from databases.services.manifest import describe_version
from databases.storage.store_index import resolve_entry
from jobs.attempts import requeue_stale_attempts
from jobs.context import JobContext, JobResult
from jobs.exceptions import RescheduleJob
from jobs.queue import dispatch_job
from jobs.queue_names import SEARCH_QUEUE
from searches.engine.command import INPUT_FILE_OPTIONS, BlastCommand
from searches.engine.context import SearchContext
from searches.engine.exceptions import SearchError
from searches.engine.plan import Plan
from searches.engine.planning import DEFAULT_CLUSTER_JOB_COUNT, Capacity, SearchRequest, create_plan
from searches.engine.programs import get_blast_version
from searches.engine.queries import QueryFile
from searches.engine.resources import get_memory_limit
from searches.engine.tasks import check_command, run_task
from searches.execution.publishing import list_outfmts, publish_results
from searches.execution.stored_workspace import StoredWorkspace, delete_stale_scratch_directories
from searches.execution.task_queue import TaskQueue, get_task
from searches.expiry import delete_work_files
from searches.models import QUERY_FILE_NAME, Search, SearchTask
lazy from databases.models import Version

POLL_INTERVAL_SECONDS = 0.3


def run_search(context: JobContext) -> JobResult:
    search = _get_search(context)
    if not search.has_result:  # An earlier attempt can have crashed just after it stored the result.
        context.phase = "planning"
        workspace = StoredWorkspace(search)
        with hold_lease(
            find_database(search.database_name), f"search {search.pk}", search.version_label
        ) as lease:
            if not (plan := workspace.load_plan()):
                plan = _create_plan(search, lease.version, workspace)
            search_context = _create_search_context(context, plan, workspace)
            check_command(search_context)
            queue = TaskQueue(context, search)
            queue.synchronize_rows(plan, workspace)
            context.phase = "searching"
            while not _run_available_tasks(context, search, search_context, queue):
                context.sleep(POLL_INTERVAL_SECONDS)
                requeue_stale_attempts()
            search_context.version.require_searchable()
        context.phase = "storing the results"
        publish_results(context, search, search_context)
    try:
        delete_work_files(search)
    except DepotError as error:
        context.log(f"The work files are kept until the search expires: {error}", is_warning=True)
    return JobResult(
        "searched",
        f"Searched {search.database_name} with {format_count(search.query_count, 'query', 'queries')}.",
    )


def assist_search(context: JobContext) -> None:
    """Run tasks until none can start. A worker that cannot reproduce the search leaves them to the others."""
    search = _get_search(context)
    workspace = StoredWorkspace(search)
    if context.job.attempts.count() > _get_job_count(search) or search.has_result:
        return
    try:
        if not (plan := workspace.load_plan()):
            raise SearchError(
                "It cannot read the search's files. Set BLASTDEPOT_MERGE_STORE to a shared store."
            )
        if (blast_version := get_blast_version(plan.command.program)) != plan.blast_version:
            raise SearchError(f"It has BLAST+ {blast_version}, and the search uses {plan.blast_version}.")
    except DepotError as error:
        context.log(
            f"A worker on {context.attempt.host.partition('/')[0]} took no task. {error}", is_warning=True
        )
        return
    _run_available_tasks(
        context, search, _create_search_context(context, plan, workspace), TaskQueue(context, search)
    )


def _run_available_tasks(
    context: JobContext, search: Search, search_context: SearchContext, queue: TaskQueue
) -> bool:
    """Run tasks until none can start. Return whether all have finished."""
    thread_count = (
        int(settings.SEARCH_THREADS or (os.process_cpu_count() or 1) // settings.WORKER_SLOTS[SEARCH_QUEUE])
        or 1
    )
    last_stage, last_dispatch_time = None, 0.0
    while True:
        row, has_backlog = queue.claim_task()
        if row is None:
            break
        # Each attempt recruits one more, so that messages do not accumulate while all workers are busy.
        is_due = row.stage != last_stage or (
            context.attempt.is_coordinator and time.monotonic() - last_dispatch_time > 10
        )
        if (
            has_backlog
            and is_due
            and context.is_in_worker
            and context.job.attempts.count() < _get_job_count(search)
        ):
            dispatch_job(context.job, "jobs.assist")
            last_dispatch_time = time.monotonic()
        last_stage = row.stage
        try:
            run_task(search_context, get_task(row), thread_count)
        except Exception as error:
            queue.finish_task(row, error)
            raise
        queue.finish_task(row)
        # When the coordinator yields, the assistants stop too, so it waits until they have no task.
        is_alone = (
            not context.attempt.is_coordinator
            or not queue.rows.filter(state=SearchTask.State.RUNNING).exists()
        )
        if has_backlog and is_alone and context.should_yield():
            raise RescheduleJob("yielding to other searches")
    if failure := queue.get_failure():
        raise SearchError(failure)
    return not queue.rows.exclude(state=SearchTask.State.DONE).exists()


def _get_search(context: JobContext) -> Search:
    delete_stale_scratch_directories()
    if search := Search.objects.filter(job=context.job, expired=False).select_related("store").first():
        return search
    raise DepotError(f"Search {context.job.subject} has expired or been deleted.")


def _get_job_count(search: Search) -> int:
    return int(search.splitting.get("job_count", DEFAULT_CLUSTER_JOB_COUNT))


def _create_search_context(context: JobContext, plan: Plan, workspace: StoredWorkspace) -> SearchContext:
    return SearchContext(plan, workspace, context.raise_if_interrupted, settings.PRIVATE / "cache")


def _create_plan(search: Search, version: Version, workspace: StoredWorkspace) -> Plan:
    uploads, splitting = StoredWorkspace(search, ""), search.splitting
    command = BlastCommand(search.program, search.options)
    memory_bytes = splitting.get("memory_bytes") or int(settings.SEARCH_MEMORY_GB * 1e9) or get_memory_limit()
    with workspace.create_scratch_directory() as scratch:
        request = SearchRequest(
            command,
            list_outfmts(search),
            QueryFile.from_path(uploads.fetch_file(QUERY_FILE_NAME, scratch)),
            {
                option: uploads.fetch_file(option, scratch)
                for option in INPUT_FILE_OPTIONS
                if option in command.options
            },
            get_blast_version(search.program),
            shard_count=splitting.get("shard_count"),
            batch_letters=splitting.get("batch_letters"),
        )
        store = resolve_entry(settings.HOME, version.database.store.serialize_index_entry())
        capacity = Capacity(_get_job_count(search), memory_bytes)
        return create_plan(
            request, search.request_digest, store, describe_version(version), capacity, workspace
        )
