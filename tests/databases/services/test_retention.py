import json

import pytest

from databases.jobs import submit_job
from databases.models import LivePeriod, TaxonomySet, Version
from databases.services import leases, pruning, retention
from databases.storage import paths
from databases.storage.base import DiskSpace
from databases.storage.filesystem.storage import FileStorage
from jobs import attempts
from jobs.models import Job
from tests.support.mirror import faults, make_taxonomy
from tests.support.readers import hold_file_open
from tests.support.state import get_time_days_ago, get_version_path, get_version_states
from tests.support.storage import switch_pointer

pytestmark = pytest.mark.usefixtures("disable_blast_check")


def test_nightly_run_keeps_live_and_previous_versions(site):
    versions = site.create_version_history(3)
    site.run_nightly()
    assert get_version_states(versions) == ["pruned", "retired", "live"]
    assert [get_version_path(version).exists() for version in versions] == [False, True, True]
    site.run_worker_job("verify")


def test_prune_keeps_sql_rows_and_archives_manifest(site):
    old, _ = site.create_version_history(2, keep_count=1)
    manifest = json.loads((site.store.root / paths.get_manifest_path("nt", old.label)).read_text())
    site.run_worker_job("prune")
    assert json.loads((site.store.root / paths.get_history_path("nt", old.label)).read_text()) == manifest
    assert old.files.filter(name="nt.00.nsq").exists()
    assert old.periods.get().end


def test_prune_keeps_pinned_leased_open_and_recent_versions(site):
    pinned, leased, opened, recent, expired, live = versions = site.create_version_history(6, keep_count=1)
    pinned.update_fields(pinned=True)
    recent.update_fields(retired_at=get_time_days_ago(6.9))
    expired.update_fields(retired_at=get_time_days_ago(7.1))
    leases.acquire_lease(site.get_database(), "pipeline 7", leased.label)
    with hold_file_open(get_version_path(opened) / "nt.01.nsq"):
        message = site.run_worker_job("prune").message
    assert get_version_states(versions) == ["retired"] * 4 + ["pruned", "live"]
    for expected_reason in (
        "(pinned)",
        "(in use by pipeline 7 since",
        "(in use by sleep",
        "(recently live",
        f"{live} (live)",
    ):
        assert expected_reason in message


def test_rejected_version_is_not_reinstalled_or_counted_in_keep_count(site):
    versions = site.create_version_history(3, keep_count=3)
    site.run_worker_job("rollback")
    site.track_database(keep_count=2)
    versions[2].update_fields(retired_at=get_time_days_ago(8))
    for _ in range(2):
        assert site.run_nightly()["nt"].outcome == "unchanged"
        assert get_version_states(versions) == ["retired", "live", "pruned"]
    site.publish_next_release()
    assert site.run_nightly()["nt"].outcome == "updated"


def test_prune_preserves_unmanaged_files(site):
    old, _ = site.create_version_history(2, keep_count=1)
    (get_version_path(old) / "nt.notes").write_text("unmanaged")
    (unmanaged_directory := site.store.root / ".versions/nt/unmanaged").mkdir()
    job = site.run_worker_job("prune")
    assert [file.name for file in get_version_path(old).iterdir()] == ["nt.notes"]
    assert unmanaged_directory.exists()
    assert job.log.filter(text__contains="nt.notes", is_warning=True).exists()


def test_newer_waiting_version_supersedes_older_one(site):
    old = site.install_database()
    leases.acquire_lease(site.get_database(), "pipeline")
    first, second = site.sync_next_release(), site.sync_next_release()
    assert get_version_states([old, first, second]) == ["live", "pruned", "waiting"]
    assert not get_version_path(first).exists()


def test_incomplete_version_is_pruned_one_week_after_last_sync(site):
    site.install_database(nightly=False)
    site.publish_next_release()
    site.mirror.inject_fault("nt.02.tar.gz", faults.FlippedByte())
    site.run_worker_job("sync", expected_state="failed")
    incomplete_version = site.get_database().versions.first()
    incomplete_version.update_fields(changed_at=get_time_days_ago(9))
    site.run_nightly()
    assert any(get_version_path(incomplete_version).iterdir())
    Job.objects.update(finished_at=get_time_days_ago(8))
    site.run_nightly()
    assert get_version_states([incomplete_version]) == ["pruned"]
    assert not get_version_path(incomplete_version).exists()


def test_taxonomy_set_is_pruned_when_unreferenced(site):
    site.install_database(keep_count=1)
    old_taxonomy_set = TaxonomySet.objects.get()
    site.mirror.publish_release(make_taxonomy(1))
    site.sync_next_release()
    old_taxonomy_set.confirmed_at = get_time_days_ago(30)
    old_taxonomy_set.save()
    site.run_worker_job("prune")
    assert (site.store.root / old_taxonomy_set.directory).exists()
    Version.objects.filter(state="retired").update(retired_at=get_time_days_ago(8))
    site.run_worker_job("prune")
    assert not (site.store.root / old_taxonomy_set.directory).exists()
    assert (site.store.root / "taxdb.btd").read_bytes() == make_taxonomy(1).contents["taxdb.btd"]
    assert TaxonomySet.objects.count() == 1


def test_sync_frees_space_by_pruning_another_database(site, monkeypatch):
    old, _ = site.create_version_history(2, keep_count=1)
    monkeypatch.setattr(
        FileStorage,
        "get_space",
        lambda _: DiskSpace(0 if get_version_path(old).exists() else 10**12, 10**12, "1"),
    )
    assert site.install_database("swissprot").state == "live"
    assert get_version_states([old]) == ["pruned"]


def test_insufficient_space_error_lists_retained_versions(site, monkeypatch):
    assert "contains no versions" in pruning.describe_space_usage(site.store)
    old, _ = site.create_version_history(2, keep_count=1)
    old.update_fields(pinned=True)
    monkeypatch.setattr(FileStorage, "get_space", lambda _: DiskSpace(0, 10**12, "1"))
    site.publish_next_release()
    message = site.run_worker_job("sync", expected_state="failed").message
    assert f"nt {old}, " in message
    assert "(pinned)" in message


def test_remove_keeps_only_history_and_allows_reinstall(site):
    versions = site.create_version_history(2)
    site.run_worker_job("remove")
    assert get_version_states(versions) == ["pruned", "pruned"]
    assert not [*site.store.root.glob("nt*"), *site.store.root.glob(".versions/*")]
    assert not LivePeriod.objects.filter(end=None).exists()
    assert site.run_nightly() == {}
    assert site.install_database().state == "live"


@pytest.mark.parametrize("expected_reason", ["pinned", "in use by pipeline"])
def test_remove_deletes_nothing_if_a_version_is_pinned_or_leased(site, expected_reason):
    versions = site.create_version_history(2)
    if expected_reason == "pinned":
        versions[0].update_fields(pinned=True)
    else:
        leases.acquire_lease(site.get_database(), "pipeline", versions[0].label)
    assert expected_reason in site.run_worker_job("remove", expected_state="failed").message
    assert get_version_states(versions) == ["retired", "live"]
    assert site.get_database().removed_at is None


def test_pointer_target_is_kept_even_if_retired_in_sql(site):
    old, _ = site.create_version_history(2, keep_count=1)
    switch_pointer(site.store.open_storage(), "nt", old.label, "nucl")
    site.install_database("swissprot")
    assert (site.store.root / "nt/nt.00.nsq").exists()


@pytest.mark.parametrize("action", ["rollback", "remove"])
def test_interrupted_job_does_not_revert_later_update(site, action):
    site.create_version_history(2, keep_count=3)
    job = submit_job(action, site.get_database(), "a test", dispatch=False)
    attempts.end_attempt(attempts.claim_job(job.pk), "queued", run_after=get_time_days_ago(-1))
    newest = site.sync_next_release()
    Job.objects.update(run_after=get_time_days_ago(1))
    site.run_worker()
    job.refresh_from_db()
    assert (job.state, "was interrupted" in job.message, get_version_states([newest])) == (
        "failed",
        True,
        ["live"],
    )


def test_orphaned_partial_downloads_are_deleted_after_one_week(site):
    site.install_database(nightly=False)
    names = [f"{get_time_days_ago(days):%Y-%m-%d}-abcdef" for days in (40, 10, 1)]
    preexisting, orphaned, recent = (site.store.root / paths.get_taxonomy_directory(name) for name in names)
    scratch = retention.get_scratch_directory(site.get_database())
    for directory in (preexisting, orphaned, recent, scratch):
        (directory / ".partial").mkdir(parents=True)
    Job.objects.update(created_at=get_time_days_ago(30))
    site.get_database().update_fields(created_at=get_time_days_ago(30))
    site.run_nightly()
    assert [directory.exists() for directory in (preexisting, orphaned, recent, scratch)] == [
        True,
        False,
        True,
        False,
    ]
