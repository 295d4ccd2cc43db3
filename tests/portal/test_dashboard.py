import json
from datetime import timedelta

from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from databases.jobs import submit_job
from jobs.health import record_heartbeat
from jobs.models import Job
from jobs.queue_names import QUEUES
from portal.dashboard.chart import build_chart_bars
from portal.dashboard.overview import get_overview
from tests.support.factories import create_databases_with_history
from tests.support.pages import get_page_text


def test_dashboard_shows_errors_first_with_lag_readers_and_progress(operator_client, database_rows):
    alpha, beta = database_rows
    record_heartbeat("beat", *QUEUES)
    alpha.update_fields(
        upstream_fingerprint="newer", upstream_date=f"{alpha.live.live_at + timedelta(days=2):%F}"
    )
    beta.update_fields(error="The disk is full.")
    job = submit_job("sync", alpha, "operator")
    Job.objects.filter(pk=job.pk).update(
        state="running", bytes_done=10**9, bytes_total=4 * 10**9, bytes_per_second=10**7
    )
    page_text = get_page_text(operator_client.get("/admin/"), "//*[@id='content']")
    assert page_text.startswith("beta failed to update: The disk is full.")
    for expected_text in (
        "1.0 GB of 4.0 GB · 10.0 MB/s · 5 minutes left",
        "2 days behind",
        f"node-{alpha.pk}",
        "2 unchanged",
    ):
        assert expected_text in page_text
    assert json.loads(json.dumps(get_overview(), cls=DjangoJSONEncoder))["jobs"][0]["seconds_left"] == 300


def test_dashboard_names_queue_without_worker(operator_client):
    record_heartbeat("beat", "quick", "compute", "sweep")
    assert "No worker is running for the transfer queue" in get_page_text(operator_client.get("/admin/"))


def test_chart_totals_match_live_version_sizes(db):
    databases = create_databases_with_history([f"db{number}" for number in range(8)], nightly_run_count=0)
    chart = build_chart_bars(get_overview()["sizes"])
    assert chart["names"][-1] == "3 others" and chart["bars"][-1]["day"] == timezone.localdate()
    assert (
        chart["bars"][-1]["total"] == chart["max_total"] == sum(database.live.size for database in databases)
    )
    assert chart["bars"][-2]["total"] == sum(database.get_previous_version().size for database in databases)


def test_background_refresh_does_not_consume_messages(operator_client, database_rows):
    operator_client.post("/admin/databases/database/act/check/", {"database": database_rows[0].pk})
    operator_client.get("/admin/", headers={"X-Refresh": "1"})
    assert "is queued" in get_page_text(operator_client.get("/admin/"))
