import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from databases.alerts import delivery
from databases.alerts.conditions import evaluate_conditions
from databases.models import Alert, Source
from databases.services import leases, tracking
from databases.storage.base import DiskSpace
from databases.storage.filesystem.storage import FileStorage
from tests.support.mirror import faults
from tests.support.services import find_free_port
from tests.support.state import get_condition_keys, get_time_days_ago, get_version_path

pytestmark = pytest.mark.usefixtures("disable_blast_check", "disable_low_disk_alert")


class WebhookRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.response_status == 200:
            self.server.received_payloads.append(body)
        self.send_response(self.server.response_status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(settings):
    settings.ALERT_EMAILS = ["staff@example.org"]
    with HTTPServer(("127.0.0.1", 0), WebhookRequestHandler) as server:
        server.received_payloads, server.response_status = [], 200
        settings.WEBHOOK_URL = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_sync_failure_alert_is_raised_once_and_cleared_once(site, webhook, mailoutbox):
    site.track_database()
    site.mirror.inject_fault("nt.01.tar.gz", faults.FlippedByte())
    for _ in range(2):
        site.run_nightly()
        delivery.update_alerts()
    site.mirror.clear_faults()
    for _ in range(2):
        site.run_nightly()
        delivery.update_alerts()
    assert [(body["event"], body["key"], body["database"]) for body in webhook.received_payloads] == [
        ("raised", "failed:nt", "nt"),
        ("cleared", "failed:nt", "nt"),
    ]
    raised_email, cleared_email = mailoutbox
    assert (raised_email.to, "nt.01.tar.gz" in raised_email.body) == (["staff@example.org"], True)
    assert "Resolved: nt failed" in cleared_email.subject


def test_failed_webhook_is_retried_without_resending_email(site, webhook, mailoutbox, caplog):
    site.track_database().update_fields(error="upstream error\nBcc: <!channel>")
    site.track_database("swissprot").update_fields(error="timeout")
    webhook.response_status = 500
    delivery.update_alerts()
    assert "status 500" in caplog.text
    assert "secret-path" not in caplog.text
    webhook.response_status = 200
    delivery.update_alerts()
    assert webhook.received_payloads == []
    Alert.objects.update(locked_until=get_time_days_ago(1))
    delivery.update_alerts()
    assert [body["text"] for body in webhook.received_payloads] == [
        "nt failed to update: upstream error Bcc: &lt;!channel&gt;",
        "swissprot failed to update: timeout",
    ]
    assert [mail.subject.endswith("(and 1 more)") for mail in mailoutbox] == [True]


def test_unreachable_smtp_server_does_not_block_webhook(site, webhook, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", find_free_port()
    site.track_database().update_fields(error="timeout")
    delivery.update_alerts()
    assert (len(webhook.received_payloads), Alert.objects.get().pending_channels) == (1, ["email"])


def test_deferral_age_is_measured_from_first_deferred_update(site):
    site.install_database().update_fields(live_at=get_time_days_ago(30))
    with leases.hold_lease(site.get_database(), "pipeline"):
        first_update = site.sync_next_release()
        first_update.update_fields(ready_at=get_time_days_ago(6.9))
        assert get_condition_keys() == []
        first_update.update_fields(ready_at=get_time_days_ago(7.1))
        site.sync_next_release()
        assert get_condition_keys() == ["deferred:nt"]
    site.run_periodic_check()
    assert get_condition_keys() == []


def test_database_removed_upstream_raises_alert_and_keeps_files(site):
    version = site.install_database()
    site.mirror.remove_database("nt")
    site.run_nightly()
    assert get_condition_keys() == ["gone:nt"]
    assert (get_version_path(version) / "nt.00.nsq").exists()


def test_corruption_does_not_also_raise_failed_job_alert(site):
    version = site.install_database(nightly=False)
    (get_version_path(version) / "nt.00.nsq").write_bytes(b"")
    version.update_fields(verified_at=get_time_days_ago(40))
    tracking.detach_source("nt")  # Otherwise the nightly run repairs it.
    site.run_nightly()
    assert get_condition_keys() == [f"damage:nt:{version}"]


def test_prune_failure_raises_alert_until_prune_succeeds(site):
    old, _ = site.create_version_history(2, keep_count=1)
    undeletable_path = min(get_version_path(old).glob("*.nsq"))
    undeletable_path.unlink()
    undeletable_path.mkdir()
    site.run_nightly()
    assert get_condition_keys() == ["prune:nt"]
    undeletable_path.rmdir()
    site.run_nightly()
    assert (get_condition_keys(), get_version_path(old).exists()) == ([], False)


@pytest.mark.parametrize(
    ("field", "fresh_days", "stale_days", "expected_text"),
    [
        ("changed_at", 29, 31, "no new release for 31 days"),
        ("reached_at", 2, 4, "not been reached for 4 days"),
    ],
)
def test_stale_source_raises_alert_after_threshold(site, field, fresh_days, stale_days, expected_text):
    site.install_database()
    Source.objects.update(**{field: get_time_days_ago(fresh_days)})
    assert get_condition_keys() == []
    Source.objects.update(**{field: get_time_days_ago(stale_days)})
    assert [expected_text in condition.text for condition in evaluate_conditions()] == [True]


def test_low_disk_alert_does_not_flap_around_threshold(site, webhook, settings, monkeypatch):
    site.track_database()
    settings.LOW_DISK_PERCENT = 5
    for free_bytes in (51, 49, 51, 49, 55, 70):
        monkeypatch.setattr(
            FileStorage, "get_space", lambda _, free_bytes=free_bytes: DiskSpace(free_bytes, 1000, "1")
        )
        delivery.update_alerts()
    assert [body["event"] for body in webhook.received_payloads] == ["raised", "cleared"]


def test_evaluate_conditions_has_bounded_query_count(site, django_assert_max_num_queries):
    for index in range(30):
        database = site.track_database(f"db{index}")
        database.update_fields(
            live=database.versions.create(state="live", corruption="checksum mismatch"), error="failed"
        )
    with django_assert_max_num_queries(8):
        assert len(evaluate_conditions()) == 90
