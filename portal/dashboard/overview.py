"""The site's status, for the admin dashboard and the API route `dashboard`. The keys are released."""

from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest

from core.flags import get_flag
from databases.admin.nightly_runs import count_outcomes
from databases.admin.sources import get_source_health
from databases.admin.status import get_statuses
from databases.admin.stores import get_store_space, get_stores_with_sizes
from databases.alerts.conditions import ERROR, SEVERITIES, WARNING, evaluate_conditions
from databases.models import Database, NightlyRun, Source
from databases.scheduling.beat import get_next_run_time, get_nightly_task
from databases.services import usage
from jobs.health import get_running_services
from jobs.models import Job
from jobs.queue_names import ALL_QUEUES, QUEUES, SEARCH_QUEUE
from jobs.selectors import list_active_jobs
from portal.dashboard.chart import build_chart_bars, get_size_history


def get_overview() -> dict[str, Any]:
    databases = Database.objects.tracked().select_related("live", "source", "store")
    running_services = get_running_services()
    services = {name: name in running_services for name in ("beat", *ALL_QUEUES)}
    return {
        "attention": _list_attention_items(services),
        "databases": get_statuses(databases),
        "sees_all_readers": not usage.has_hidden_processes(),
        "jobs": list_active_jobs(Job.objects.all()),
        "nightly": _get_nightly_status(),
        "stores": _list_store_statuses(),
        "sources": _list_source_statuses(),
        "services": services,
        "sizes": get_size_history(),
    }


def build_dashboard_context(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    if not request.user.has_perm("databases.view_database"):
        return context
    overview = get_overview()
    return context | {
        "overview": overview,
        "chart": build_chart_bars(overview["sizes"]),
        "hidden_processes_note": usage.HIDDEN_PROCESSES_NOTE,
    }


def _list_attention_items(services: dict[str, bool]) -> list[dict[str, Any]]:
    items = [
        _build_attention_item(
            condition.key,
            condition.severity,
            condition.text,
            condition.database.name if condition.database else None,
        )
        for condition in evaluate_conditions()
    ]
    if unserved_queues := [queue for queue in QUEUES if not services[queue]]:
        queue_suffix = (
            "" if len(unserved_queues) == len(QUEUES) else f" for the {' or '.join(unserved_queues)} queue"
        )
        text = (
            f"No worker is running{queue_suffix}, so jobs stay queued. `blastdepot serve` starts the workers."
        )
        items.insert(0, _build_attention_item("workers", ERROR, text))
    elif (
        not services[SEARCH_QUEUE] and Job.objects.filter(queue=SEARCH_QUEUE, state=Job.State.QUEUED).exists()
    ):
        text = "Searches are queued, and have no worker. `blastdepot serve --only search` starts one."
        items.insert(0, _build_attention_item("search-workers", WARNING, text))
    if not services["beat"]:
        text = (
            "The scheduler (beat) is not running, so there is no nightly sync and lost jobs are not resent."
        )
        items.append(_build_attention_item("beat", WARNING, text))
    if get_flag("PAUSE_TRANSFERS"):
        items.append(_build_attention_item("paused", WARNING, "All transfers are paused by a feature flag."))
    return sorted(items, key=lambda item: SEVERITIES.index(item["severity"]))


def _build_attention_item(key: str, severity: str, text: str, database: str | None = None) -> dict[str, Any]:
    return {"key": key, "severity": severity, "text": text, "database": database}


def _get_nightly_status() -> dict[str, Any]:
    task = get_nightly_task()
    last_run = NightlyRun.objects.first()
    is_enabled = get_flag("NIGHTLY_SYNC") and bool(task and task.enabled)
    return {
        "enabled": is_enabled,
        "next_run": get_next_run_time(task) if is_enabled else None,
        "last": last_run
        and {"id": last_run.pk, "started_at": last_run.started_at, "outcomes": count_outcomes(last_run)},
    }


def _list_store_statuses() -> list[dict[str, Any]]:
    return [
        {
            "id": store.pk,
            "name": store.name,
            "kind": store.kind,
            "held": store.stored_bytes,
            "free": space.free if (space := get_store_space(store)) else None,
            "total": space.total if space else None,
        }
        for store in get_stores_with_sizes()
    ]


def _list_source_statuses() -> list[dict[str, Any]]:
    tracked_count = Count("databases", filter=Q(databases__removed_at=None))
    return [
        {
            "id": source.pk,
            "name": source.name,
            "health": get_source_health(source),
            "error": source.error,
            "reached_at": source.reached_at,
            "paused_until": source.paused_until if source.is_paused else None,
            "databases": source.tracked_count,
        }
        for source in Source.objects.annotate(tracked_count=tracked_count).order_by(
            "-tracked_count", "-is_default", "name"
        )
    ]
