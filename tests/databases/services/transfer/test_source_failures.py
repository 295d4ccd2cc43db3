from datetime import timedelta

import pytest
from django.utils import timezone

from databases.models import Source
from tests.support.mirror import faults, make_database, make_taxonomy
from tests.support.services import wait_until


@pytest.mark.parametrize(
    "fault",
    [faults.Status(403), faults.Status(429), faults.Status(503), faults.Reset(), faults.ShortBody()],
    ids=["403", "429", "503", "reset", "short body"],
)
def test_transient_error_retries_only_affected_file(site, mirror, nt, fault):
    mirror.inject_fault("nt.01.tar.gz", fault, times=2, method="GET")
    site("sync", "nt")
    site.inspector.assert_serves(nt)
    assert [len(mirror.get_requests(f"nt.0{volume_index}.tar.gz")) for volume_index in range(3)] == [1, 3, 1]


@pytest.mark.parametrize(("status_code", "expected_text"), [(403, "forbidden"), (503, "server error")])
def test_persistent_error_is_recorded_on_file(installed_site, mirror, status_code, expected_text):
    mirror.publish_release(make_database(seed=1))
    mirror.inject_fault("nt.01.tar.gz", faults.Status(status_code), method="GET")
    installed_site.assert_sync_fails("nt.01.tar.gz", expected_text)
    failed_file = installed_site.get_database().versions.first().files.get(name="nt.01.tar.gz")
    assert failed_file.status == "failed" and expected_text in failed_file.error


def test_open_circuit_breaker_pauses_transfers_without_failing_them(site, mirror, settings, nt):
    settings.BREAKER_SECONDS = 120
    mirror.inject_fault("*.tar.gz", faults.Status(503), method="GET")
    with site.run_in_background("sync", "nt") as sync_future:
        wait_until(lambda: Source.objects.get().is_paused, "the circuit breaker to open")
        assert Source.objects.get().paused_until > timezone.now() + timedelta(seconds=100)
        with pytest.raises(TimeoutError):
            sync_future.result(0.7)
        # Requests for the two other files may be in flight at the fifth failure.
        assert 5 <= len(mirror.get_volume_requests()) <= 7
        mirror.clear_faults()
        Source.objects.update(paused_until=timezone.now())
    site.inspector.assert_serves(nt)
    assert Source.objects.get().failure_count == 0


def test_manual_sync_ignores_existing_source_pause(site, nt):
    Source.objects.update(failure_count=5, paused_until=timezone.now() + timedelta(hours=1))
    site("sync", "nt")
    site.inspector.assert_serves(nt)


def test_sync_after_failure_refetches_checksums_and_keeps_valid_files(site, mirror, nt):
    mirror.put_file("nt.01.tar.gz.md5", b"0" * 32 + b"  nt.01.tar.gz\n")
    site("sync", "nt", expected_status=1)
    mirror.layout.write_checksum("nt.01.tar.gz")
    mirror.clear_request_log()
    site("sync", "nt")
    site.inspector.assert_serves(nt)
    assert mirror.get_fetched_volumes() == ["nt.01.tar.gz"]
    assert site.get_database().error == ""


def test_connection_limit_applies_across_databases(site, mirror):
    mirror.publish_release(make_database("nt_euk"), make_taxonomy())
    mirror.latency = 0.02
    Source.objects.update(max_connections=2)
    site("sync", "nt", "nt_euk", "swissprot")
    assert mirror.peak_concurrency == 2
