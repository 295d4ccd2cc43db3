"""Searches as plain data, for the API, the admin and the command line. The keys are part of the API."""

from typing import Any

from django.db.models import Count, Q, Sum
from django.utils import timezone

from jobs.health import get_running_services
from jobs.queue_names import SEARCH_QUEUE
from searches.downloads import PROVENANCE_FILE_NAME
from searches.models import Search, SearchTask


def serialize_summary(search: Search) -> dict[str, Any]:
    return {
        "id": search.pk,
        "name": search.name,
        "state": search.state,
        "active": search.is_active or search.state == "receiving",
        "message": search.job.message if search.job else "",
        "requested_by": search.requested_by,
        "program": search.program,
        "database": search.database_name,
        "version": search.version_label,
        "query_count": search.query_count,
        "created_at": search.created_at,
        "expires_at": search.expires_at,
    }


def serialize_search(search: Search) -> dict[str, Any]:
    files_url = f"/api/searches/{search.pk}/files"
    return serialize_summary(search) | {
        "command": search.command,
        "progress": _serialize_progress(search),
        "downloads": [
            result | {"url": f"{files_url}/{result['name']}"}
            for result in search.results
            if search.has_result
        ],
        "provenance": search.provenance or None,
        "provenance_url": f"{files_url}/{PROVENANCE_FILE_NAME}" if search.provenance else None,
    }


def serialize_task(task: SearchTask, is_active: bool) -> dict[str, Any]:
    """Shards and batches count from 1. A task of a search that has ended is not running."""
    return {
        "kind": task.kind,
        "shard": None if task.kind == "merge" else task.shard + 1,
        "batch": None if task.kind == "count" else task.batch + 1,
        "state": task.state
        if is_active or task.state != SearchTask.State.RUNNING
        else SearchTask.State.PENDING.value,
        "host": task.host.partition("/")[0],
    }


def _serialize_progress(search: Search) -> dict[str, Any]:
    job, is_done = search.job, Q(state=SearchTask.State.DONE)
    is_timed = is_done & Q(started_at__gte=job.started_at) if job and job.started_at else is_done
    totals = search.tasks.aggregate(
        task_count=Count("pk"),
        finished_count=Count("pk", filter=is_done),
        total_weight=Sum("weight", default=0),
        finished_weight=Sum("weight", filter=is_done, default=0),
        timed_weight=Sum("weight", filter=is_timed, default=0),
    )
    seconds_left = None
    if (
        job
        and job.started_at
        and search.state == "running"
        and totals["timed_weight"] > totals["total_weight"] / 1000
    ):
        remaining_weight = totals["total_weight"] - totals["finished_weight"]
        seconds_left = (
            (timezone.now() - job.started_at).total_seconds() * remaining_weight / totals["timed_weight"]
        )
    return {
        "phase": job.phase if job else "",
        "task_count": totals["task_count"],
        "finished_task_count": totals["finished_count"],
        "fraction": totals["finished_weight"] / (totals["total_weight"] or 1),
        "seconds_left": seconds_left,
        "lacks_worker": search.state == "queued" and SEARCH_QUEUE not in get_running_services(),
    }
