import pytest

from core.flags import set_flag
from databases.models import Version
from databases.scheduling import nightly
from databases.services import leases
from jobs import attempts
from jobs.models import Job
from tests.support.marks import s3_mirror
from tests.support.mirror import faults, make_database, make_taxonomy
from tests.support.state import get_time_days_ago, get_version_path

pytestmark = pytest.mark.usefixtures("disable_blast_check")


def test_nightly_run_records_outcome_and_reason_per_database(site):
    names = ("current", "outdated", "leased", "corrupt", "manual")
    site.mirror.publish_release(*(make_database(name, volume_count=1) for name in names))
    for name in names:
        site.install_database(name, nightly=name != "manual")
    site.mirror.publish_release(*(make_database(name, volume_count=1, seed=1) for name in names[1:]))
    site.mirror.inject_fault("corrupt.tar.gz", faults.FlippedByte())
    leases.acquire_lease(site.get_database("leased"), "pipeline 7")
    results = site.run_nightly()
    assert {name: result.outcome for name, result in results.items()} == {
        "current": "unchanged",
        "outdated": "updated",
        "leased": "deferred",
        "corrupt": "failed",
    }
    assert "pipeline 7" in results["leased"].reason
    assert "corrupt.tar.gz" in results["corrupt"].reason
    assert all(result.reason for result in results.values())


def test_nightly_run_downloads_nothing_when_upstream_is_unchanged(site):
    site.install_database()
    site.install_database("swissprot")
    site.mirror.clear_request_log()
    assert {result.outcome for result in site.run_nightly().values()} == {"unchanged"}
    assert site.mirror.get_fetched_volumes() == []
    assert not Job.objects.exclude(kind="sync").exists()


def test_nightly_run_orders_databases_by_size_with_leased_last(site):
    site.mirror.publish_release(make_database("tiny", volume_count=1, sequences_per_volume=2))
    for name, size in (("nt", 10**12), ("swissprot", 10**8), ("tiny", 10)):
        site.install_database(name).update_fields(size=size)
    leases.acquire_lease(site.get_database("tiny"), "pipeline")
    assert list(site.run_nightly()) == ["swissprot", "nt", "tiny"]


def test_nightly_run_skips_only_databases_with_running_sync(site):
    site.track_database()
    previous_job = nightly.start_nightly_run(dispatch=False).results.get().job
    attempts.claim_job(previous_job.pk)
    site.track_database("swissprot")
    results = site.run_nightly()
    assert (results["nt"].outcome, results["swissprot"].outcome) == ("deferred", "updated")
    assert f"{previous_job}" in results["nt"].reason
    assert Job.objects.filter(resource="database:nt").count() == 1


def test_disabled_nightly_sync_flag_skips_requests_but_runs_maintenance(site):
    old, _ = site.create_version_history(2, keep_count=1)
    set_flag("NIGHTLY_SYNC", False, "a test")
    site.mirror.clear_request_log()
    assert site.run_nightly() == {}
    assert site.mirror.requests == []
    assert not get_version_path(old).exists()


def test_repeatedly_crashed_sync_is_recorded_as_failed(site):
    site.track_database()
    result = nightly.start_nightly_run(dispatch=False).results.get()
    attempts.end_attempt(
        attempts.claim_job(result.job_id), "failed", message="The job's process crashed 10 times."
    )
    site.run_periodic_check()
    result.refresh_from_db()
    assert (result.outcome, site.get_database().error) == ("failed", "The job's process crashed 10 times.")


@s3_mirror
def test_missing_taxonomy_is_backfilled(site):
    site.mirror.remove_taxonomy()
    version = site.install_database()
    assert version.taxonomy_state == "missing"
    site.mirror.publish_release(make_taxonomy())
    site.run_nightly()
    assert site.get_database().live == version
    assert site.get_database().live.taxonomy_state == "complete"


def test_verification_schedule_spreads_versions_across_runs_and_detects_corruption(site):
    old, live = site.create_version_history(2)
    site.track_database(nightly=False)
    old.update_fields(verified_at=get_time_days_ago(40))
    live.update_fields(verified_at=get_time_days_ago(31))
    with (get_version_path(live) / "nt.01.nsq").open("r+b") as file:
        file.seek(100)
        file.write(bytes(50))
    for expected_versions in ([old], [live, old], [live, old]):
        site.run_nightly()
        assert [job.params["version"] for job in Job.objects.filter(kind="verify")] == list(
            map(str, expected_versions)
        )
    assert "nt.01.nsq" in Version.objects.get(pk=live.pk).corruption
