"""Prometheus gauges, read from SQL at each scrape so that every web process reports the same values."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from ninja import Router
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge

from accounts.authentication import require_permissions
from core.exceptions import DepotError
from databases.models import Alert, Database, Lease, NightlyRun, Source, Store, Version
from jobs.health import get_running_services
from jobs.models import Job
from jobs.queue_names import ALL_QUEUES

router = Router(tags=["portal"], auth=require_permissions("databases.view_database", "jobs.view_job"))
GaugeValue = float | datetime | None


@router.get("")
def get_metrics(request: HttpRequest) -> HttpResponse:
    """Return the metrics in the Prometheus text format."""
    return HttpResponse(generate_latest(GaugeCollector()), CONTENT_TYPE_PLAIN_0_0_4)


class GaugeCollector:
    def collect(self) -> Iterator[Gauge]:
        yield from _collect_database_gauges()
        yield from _collect_source_and_store_gauges()
        yield from _collect_activity_gauges()


def _build_gauge(
    name: str, description: str, label: str, values: Iterable[tuple[object, GaugeValue]]
) -> Gauge:
    gauge = Gauge(f"blastdepot_{name}", description, labels=[label] if label else [])
    for key, value in values:
        if value is not None:
            gauge.add_metric([str(key)], value.timestamp() if isinstance(value, datetime) else value)
    return gauge


def _collect_database_gauges() -> Iterator[Gauge]:
    databases = list(
        Database.objects.tracked().select_related("live").defer("live__build_log", "flat_copy_state")
    )
    live_versions = [(database, database.live) for database in databases if database.live]
    lease_counts = dict(
        Lease.objects.current().values_list("version__database").annotate(Count("pk")).order_by()
    )
    ready_times = Version.objects.filter(state=Version.State.WAITING).values_list(
        "database__name", "ready_at"
    )
    for name, description, values in [
        (
            "live",
            "Whether the database has a live version.",
            [(database, bool(database.live)) for database in databases],
        ),
        (
            "failed",
            "Whether the last update failed.",
            [(database, bool(database.error)) for database in databases],
        ),
        (
            "update_available",
            "Whether upstream has a different release.",
            [(database, database.update_available) for database in databases],
        ),
        (
            "checked_timestamp_seconds",
            "When upstream was last checked.",
            [(database, database.checked_at) for database in databases],
        ),
        (
            "leases",
            "Unexpired leases on the database's versions.",
            [(database, lease_counts.get(database.pk, 0)) for database in databases],
        ),
        (
            "live_timestamp_seconds",
            "When the live version was published.",
            [(database, version.live_at) for database, version in live_versions],
        ),
        (
            "size_bytes",
            "The live version's size.",
            [(database, version.size) for database, version in live_versions],
        ),
        (
            "damaged",
            "Whether the database is corrupt and not yet repaired.",
            [(database, database.is_corrupt) for database in databases],
        ),
        (
            "taxonomy_complete",
            "Whether the live version has complete and current taxonomy files.",
            [
                (database, version.taxonomy_state == Version.Taxonomy.COMPLETE)
                for database, version in live_versions
            ],
        ),
        ("waiting_timestamp_seconds", "When the waiting update became ready.", dict(ready_times).items()),
    ]:
        yield _build_gauge(f"database_{name}", description, "database", values)  # type: ignore[arg-type]


def _collect_source_and_store_gauges() -> Iterator[Gauge]:
    checked_sources = Source.objects.exclude(checked_at=None)
    yield _build_gauge(
        "source_up",
        "Whether the last probe succeeded.",
        "source",
        [(source, not source.error) for source in checked_sources],
    )
    spaces = []
    for store in Store.objects.filter(kind=Store.Kind.FILESYSTEM):
        with suppress(DepotError, OSError):
            if space := store.open_storage().get_space():
                spaces.append((store, space))
    yield _build_gauge(
        "store_free_bytes", "Free space.", "store", [(store, space.free) for store, space in spaces]
    )
    yield _build_gauge(
        "store_size_bytes",
        "The file system's size.",
        "store",
        [(store, space.total) for store, space in spaces],
    )


def _collect_activity_gauges() -> Iterator[Gauge]:
    job_counts = dict(Job.objects.values_list("state").annotate(Count("pk")).order_by())
    yield _build_gauge(
        "jobs",
        "Stored job records.",
        "state",
        [(state, job_counts.get(state, 0)) for state in Job.State.values],
    )
    throughput = Job.objects.filter(state=Job.State.RUNNING).aggregate(
        rate=Sum("bytes_per_second", default=0)
    )
    yield _build_gauge(
        "jobs_bytes_per_second", "Total throughput of the running jobs.", "", [("", throughput["rate"])]
    )
    running_services = get_running_services()
    processes = [(name, name in running_services) for name in ("beat", *ALL_QUEUES)]
    yield _build_gauge(
        "process_up", "Whether beat, or a worker on this queue, has a recent heartbeat.", "name", processes
    )
    last_started_at = NightlyRun.objects.values_list("started_at", flat=True).first()
    yield _build_gauge(
        "night_timestamp_seconds", "When the last nightly run began.", "", [("", last_started_at)]
    )
    yield _build_gauge("alerts", "Active alerts.", "", [("", Alert.objects.filter(cleared_at=None).count())])
