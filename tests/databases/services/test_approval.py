"""Updates that must not be published without approval."""

from datetime import timedelta

import pytest
from django.utils import timezone

from databases.models import Lease, LivePeriod, Snapshot, Source, Version
from databases.scheduling import nightly, periodic
from databases.services import leases
from jobs.models import Job
from tests.support.jobs import run_jobs_in_foreground
from tests.support.mirror import faults, make_database, make_taxonomy
from tests.support.state import get_alert_keys


def publish_backdated_release(mirror, build, days_ago):
    mirror.publish_release(build).edit_manifest_entry(
        "nt", {"last-updated": f"{timezone.localdate() - timedelta(days_ago)}"}
    )


def test_sync_does_not_downgrade_to_older_upstream_release(installed_site, mirror, nt):
    publish_backdated_release(mirror, older := make_database(seed=1), days_ago=60)

    assert "older release" in installed_site("sync", "nt", "--dry-run")
    assert "nt: unchanged. Upstream has an older release" in installed_site("sync", "nt")
    assert mirror.get_fetched_volumes() == []
    assert not installed_site.get_database().update_available

    assert "held for approval" in installed_site("sync", "nt", "--reprepare")
    installed_site.inspector.assert_serves(nt)
    installed_site("approve", "nt")
    installed_site.inspector.assert_serves(older)


def test_sync_treats_previous_release_with_same_date_as_older(installed_site, mirror, nt):
    installed_site.sync_release(newer := make_database(seed=1))
    mirror.publish_release(nt)
    assert "older release" in installed_site("sync", "nt")
    installed_site.inspector.assert_serves(newer)


def test_older_upstream_release_does_not_discard_waiting_version(site, mirror, nt):
    publish_backdated_release(mirror, nt, days_ago=60)
    site("sync", "nt")
    with leases.hold_lease(site.get_database(), "a job"):
        site.sync_release(newer := make_database(seed=1))
        publish_backdated_release(mirror, nt, days_ago=60)
        site("sync", "nt")
    site("install", "nt")
    site.inspector.assert_serves(newer)


def test_update_with_under_half_the_letter_count_requires_approval(installed_site, mirror, nt):
    mirror.publish_release(make_database(seed=1, volume_count=1))

    assert "It has 8,000 letters in 10 sequences" in installed_site("sync", "nt")
    periodic.run_periodic_check(dispatch=False)
    assert run_jobs_in_foreground() == []
    assert "held for approval" in installed_site("install", "nt", expected_status=1)
    assert "held for approval" in installed_site("sync", "nt")
    assert get_alert_keys() == ["held:nt"]
    installed_site.inspector.assert_serves(nt)

    installed_site("reject", "nt")
    mirror.clear_request_log()
    assert "which was rejected" in installed_site("sync", "nt")
    assert (get_alert_keys(), mirror.get_fetched_volumes()) == ([], [])
    assert "No update of nt is waiting" in installed_site("approve", "nt", expected_status=1)


@pytest.mark.parametrize(("has_content_length", "expected_outcome"), [(True, "updated"), (False, "deferred")])
def test_fasta_that_shrinks_by_a_fifth_requires_approval_only_without_content_length(
    site, mirror, nt, has_content_length, expected_outcome
):
    fasta_records = [record.fasta.encode() for record in nt.records]
    site("add", "lab", "--fasta", mirror.put_file("lab.fa", b"".join(fasta_records)))
    site("sync", "lab")
    mirror.put_file("lab.fa", b"".join(fasta_records[:24]))
    if not has_content_length:
        mirror.inject_fault("lab.fa", faults.UnknownLength())
    assert f"lab: {expected_outcome}" in site("sync", "lab")


def test_truncated_fasta_is_downloaded_again(site, mirror, nt):
    fasta = "".join(record.fasta for record in nt.records).encode()
    site("add", "lab", "--fasta", mirror.put_file("lab.fa", fasta))
    site("sync", "lab")
    mirror.put_file("lab.fa", fasta + b">extra\nACGTACGT\n")
    mirror.inject_fault("lab.fa", faults.UnknownLength())
    mirror.inject_fault("lab.fa", faults.ShortBody(4000), times=2)

    assert "may be truncated" in site("sync", "lab")
    assert site.get_live_version("lab").sequence_count == 30
    assert "lab: updated" in site("sync", "lab")
    assert site.get_live_version("lab").sequence_count == 31


def test_update_staged_before_rollback_requires_approval(installed_site, nt):
    installed_site.sync_release(make_database(seed=1))
    with leases.hold_lease(installed_site.get_database(), "a job"):
        installed_site.sync_release(newest := make_database(seed=2))
        installed_site("rollback", "nt")

    periodic.run_periodic_check(dispatch=False)
    nightly.start_nightly_run(dispatch=False)
    run_jobs_in_foreground()

    installed_site.inspector.assert_serves(nt)
    installed_site("approve", "nt")
    installed_site.inspector.assert_serves(newest)


def test_reprepare_holds_rejected_release_for_approval(installed_site, nt):
    installed_site.sync_release(rejected := make_database(seed=1))
    installed_site("rollback", "nt")
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")

    assert "held for approval" in installed_site("sync", "nt", "--reprepare")
    assert installed_site.get_live_version() is None
    installed_site("approve", "nt")
    installed_site.inspector.assert_serves(rejected)


def test_future_timestamps_from_clock_skew_do_not_block_jobs(
    installed_site, mirror, nt, monkeypatch, settings
):
    get_real_time = timezone.now
    with monkeypatch.context() as patch:
        patch.setattr(timezone, "now", lambda: get_real_time() + timedelta(days=30))
        installed_site.sync_release(make_database(seed=1))
        leases.acquire_lease(installed_site.get_database(), "a crashed job")
        Source.objects.update(paused_until=timezone.now())
        LivePeriod.objects.filter(end=None).update(start=timezone.now())
        Version.objects.update(created_at=timezone.now())
    assert Snapshot.objects.first().taxonomy_probed_at > get_real_time() + timedelta(days=29)

    installed_site("rollback", "nt")
    mirror.publish_release(newest := make_database(seed=2), make_taxonomy(2))
    nightly.start_nightly_run(dispatch=False)
    run_jobs_in_foreground()

    installed_site.inspector.assert_serves(newest)
    assert installed_site.inspector.read_taxonomy_files("nt") == make_taxonomy(2).contents
    assert Job.objects.filter(kind="verify", state="succeeded").exists()
    assert Lease.objects.get().expires_at < get_real_time() + timedelta(seconds=settings.LEASE_SECONDS + 1)
    Lease.objects.all().delete()
    installed_site("remove", "nt", "--yes")
