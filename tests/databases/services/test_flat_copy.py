from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from databases.blastdb.taxonomy import TAXONOMY_TREE_FILE
from databases.jobs import submit_job
from databases.models import Store
from databases.services import flat_copy, leases
from databases.storage.azure import storage as azure_module
from databases.storage.azure.flat_copy import FlatCopy
from databases.storage.base import StoreError
from jobs.models import Job
from jobs.queue_names import TRANSFER_QUEUE
from jobs.worker import run_queued_jobs
from tests.support.azure_proxy import create_error_response
from tests.support.mirror import make_database, make_taxonomy
from tests.support.storage import get_expected_hits, run_search, write_files

pytestmark = pytest.mark.azure_store


# The pattern that ElasticBLAST's warm-up script passes to azcopy.
WARM_UP_PATTERN = (
    "{volume}.*;taxdb.btd;taxdb.bti;taxonomy4blast.sqlite3;{db}.ndb;{db}.ntf;{db}.nto;{db}.nos;{db}.not"
)


@pytest.fixture
def newer_build():
    return make_database("nt", volume_count=2, seed=1)


@pytest.fixture
def outdated_site(site, mirror, newer_build):
    """`site` with nt installed, and with `newer_build`, which has fewer volumes, on the mirror."""
    site("sync", "nt")
    mirror.publish_release(newer_build)
    return site


def is_flat_copy_write(request):
    return request.is_write and request.blob.startswith("nt/")


def test_warm_up_pattern_downloads_one_volume_with_taxonomy_support(site, nt, taxonomy):
    site("sync", "nt")
    site.inspector.assert_serves(nt, taxonomy)
    node_directory = site.inspector.download_files("nt", WARM_UP_PATTERN.format(db="nt", volume="nt.01"))
    assert not list(node_directory.glob("nt.0[02].*"))
    assert run_search(node_directory, "nt.01", nt, 12) == get_expected_hits(nt, 12)
    assert run_search(node_directory, "nt.01", nt, 12, "-taxids", "9606") == get_expected_hits(nt, 12)
    assert run_search(node_directory, "nt.01", nt, 12, "-taxids", "562") == []


def test_flat_copy_is_replaced_by_manual_sync_unless_leased(outdated_site, nt, newer_build, azure_proxy):
    outdated_site.run_job("sync", nightly=True)
    assert outdated_site.get_live_version().volume_count == 2
    assert "blastdepot sync nt" in flat_copy.get_outdated_reason(outdated_site.get_database())
    assert "outdated" in outdated_site("status")
    lease, _ = leases.acquire_lease(outdated_site.get_database(), "run 17")
    assert "in use by run 17" in outdated_site("sync", "nt")
    outdated_site.inspector.assert_serves(nt)
    leases.release_lease(lease)
    outdated_site("sync", "nt")
    outdated_site.inspector.assert_serves(newer_build)
    assert not flat_copy.is_outdated(outdated_site.get_database())
    azure_proxy.requests.clear()
    outdated_site("sync", "nt")
    assert not any(map(is_flat_copy_write, azure_proxy.requests))
    outdated_site("rollback", "nt")
    outdated_site.inspector.assert_serves(nt)


def test_flat_copy_is_replaced_automatically_in_maintenance_window(outdated_site, newer_build, monkeypatch):
    monkeypatch.setattr(flat_copy, "RETRY_INTERVAL", timedelta(0))
    outdated_site.run_job("sync", nightly=True)
    assert flat_copy.find_refreshable_databases() == []
    outdated_site.configure_store(window_start=(timezone.localtime() - timedelta(hours=1)).time())
    lease, _ = leases.acquire_lease(outdated_site.get_database(), "run 17")
    assert flat_copy.find_refreshable_databases() == []
    assert outdated_site.run_job("flat").outcome == "deferred"
    leases.release_lease(lease)
    assert flat_copy.find_refreshable_databases() == [outdated_site.get_database()]
    outdated_site.run_job("flat")
    outdated_site.inspector.assert_serves(newer_build)
    assert flat_copy.find_refreshable_databases() == []


@pytest.mark.parametrize(
    ("start_hours_ago", "window_hours", "expected"),
    [(1, 2, True), (3, 2, False), (-1, 2, False), (23, 24, True)],
)
def test_maintenance_window_can_span_midnight(start_hours_ago, window_hours, expected):
    start = (timezone.localtime() - timedelta(hours=start_hours_ago)).time()
    assert (
        flat_copy.is_in_maintenance_window(Store(window_start=start, window_hours=window_hours)) == expected
    )


def test_interrupted_refresh_is_retried_despite_lease(outdated_site, newer_build, azure_proxy, monkeypatch):
    azure_proxy.on_request = lambda request: (
        request.blob == "nt/nt.01.nsq" and request.kind == "copy" and create_error_response(503, "Busy")
    )
    assert "is live, but its flat copy is not ready" in outdated_site("sync", "nt", expected_status=1)
    assert run_search(outdated_site.inspector.download_files("nt"), "nt", newer_build) is None
    azure_proxy.on_request = lambda request: None
    leases.acquire_lease(outdated_site.get_database(), "blocked reader")
    monkeypatch.setattr(flat_copy, "RETRY_INTERVAL", timedelta(0))
    assert flat_copy.find_refreshable_databases() == [outdated_site.get_database()]
    outdated_site.run_job("flat")
    outdated_site.inspector.assert_serves(newer_build)


@pytest.mark.parametrize("volume_counts", [(2, 1), (1, 2)])
def test_failure_at_any_write_never_mixes_builds(
    azure_storage, site, azure_proxy, monkeypatch, tmp_path, volume_counts
):
    """Each attempt fails after one successful write, and the next attempt resumes from that state."""
    monkeypatch.setattr(azure_module, "PARALLEL_REQUESTS", 1)
    builds = [
        (make_database(volume_count=volume_count, seed=seed), make_taxonomy(2 * seed))
        for seed, volume_count in enumerate(volume_counts)
    ]
    for label, (database, taxonomy) in zip("ab", builds, strict=True):
        write_files(azure_storage, label, database)
        write_files(azure_storage, label, taxonomy)
    FlatCopy(azure_storage, "nt", lambda: None).replace_with(azure_storage.list_blobs("a"))
    target_blobs = azure_storage.list_blobs("b")
    contents_by_id = {
        blob.content_id: azure_storage.read_file(blob.path)
        for label in "ab"
        for blob in azure_storage.list_blobs(label).values()
    }
    for attempt_index in count():
        allowed_writes = [None]
        azure_proxy.on_request = lambda request, allowed_writes=allowed_writes: (
            request.is_write
            and (allowed_writes.pop() if allowed_writes else create_error_response(500, "InternalError"))
        )
        current_copy = FlatCopy(azure_storage, "nt", lambda: None)
        actual_files = {name: contents_by_id[blob.content_id] for name, blob in current_copy.files.items()}
        assert_files_match_one_build(actual_files, builds, tmp_path / str(attempt_index))
        try:
            current_copy.replace_with(target_blobs)
            break
        except StoreError:
            pass
    assert attempt_index > len(target_blobs)
    assert site.inspector.read_files("nt") == builds[1][0].contents | builds[1][1].contents


def assert_files_match_one_build(actual_files, builds, scratch_directory):
    matching_builds = [
        pair for pair in builds if actual_files.items() <= (pair[0].contents | pair[1].contents).items()
    ]
    assert matching_builds, "The flat copy contains files of both builds."
    database, taxonomy = matching_builds[0]
    missing_names = (database.contents | taxonomy.contents).keys() - actual_files.keys()
    index_and_alias_names = {name for name in actual_files if name.endswith((".nin", ".nal"))}
    assert not index_and_alias_names or all(name.endswith((".nin", ".nal")) for name in missing_names)
    if index_and_alias_names:
        scratch_directory.mkdir()
        for name, data in actual_files.items():
            (scratch_directory / name).write_bytes(data)
        assert run_search(scratch_directory, "nt", database) == (
            None if missing_names else get_expected_hits(database, 0, "2" * builds.index(matching_builds[0]))
        )


def test_worker_polls_pending_copies_in_rescheduled_job(outdated_site, newer_build, azure_proxy):
    azure_proxy.should_delay_copy = lambda request: request.blob == "nt/nt.00.nsq"
    sync_job = submit_job("sync", outdated_site.get_database(), "tester", dispatch=False)
    run_queued_jobs(sync_job.pk, TRANSFER_QUEUE)
    flat_copy_job = Job.objects.get(kind="flat")
    assert Job.objects.get(pk=sync_job.pk).state == "succeeded"
    assert (flat_copy_job.state, flat_copy.is_outdated(outdated_site.get_database())) == ("queued", True)
    assert "still copying 1 file" in flat_copy_job.phase
    assert [
        name for name in outdated_site.inspector.list_blob_names("nt/") if name.endswith((".nin", ".nal"))
    ] == []
    azure_proxy.finish_copies()
    outdated_site.run_job("flat")
    outdated_site.inspector.assert_serves(newer_build)


def test_backfill_adds_but_does_not_replace_taxonomy_while_leased(site, mirror, nt, taxonomy):
    mirror.delete_files("taxdb*")
    site("sync", "nt")
    leases.acquire_lease(site.get_database(), "run 17")
    mirror.publish_release(taxonomy)
    site("backfill")
    site.inspector.assert_serves(nt, taxonomy)
    mirror.publish_release(make_taxonomy(2))
    site("backfill")
    site.inspector.assert_serves(nt, taxonomy)
    assert flat_copy.is_outdated(site.get_database())


def test_disabling_flat_copy_deletes_only_managed_blobs(site):
    site("sync", "nt")
    site.inspector.upload_files("nt", {"README": b"unmanaged"})
    site.configure_store(flat_copy_enabled=False)
    site("sync", "nt")
    site("sync", "swissprot")
    assert (site.inspector.list_blob_names("nt/"), site.inspector.list_blob_names("swissprot/")) == (
        ["README"],
        [],
    )
    assert not flat_copy.is_outdated(site.get_database())


def test_corrupt_version_does_not_replace_flat_copy(outdated_site, nt):
    outdated_site.run_job("sync", nightly=True)
    size = outdated_site.get_live_version().files.get(name="nt.00.nsq").size
    outdated_site.inspector.upload_files(
        outdated_site.get_live_version().directory, {"nt.00.nsq": bytes(size)}
    )
    assert "nt.00.nsq is corrupt" in outdated_site.run_job("flat", expected_state="failed").message
    outdated_site.inspector.assert_serves(nt)


def test_unmanaged_flat_copy_is_backfilled_but_not_replaced_until_adopted(site, nt, newer_build, taxonomy):
    unmanaged_files = newer_build.contents | {"taxdb.btd": b"taxdb.btd without taxdb.bti"}
    site.inspector.upload_files("nt", unmanaged_files)
    site("add", "nt")
    assert f"Added {TAXONOMY_TREE_FILE}" in site("backfill", "nt")
    assert site.inspector.read_files("nt") == unmanaged_files | {
        TAXONOMY_TREE_FILE: taxonomy.contents[TAXONOMY_TREE_FILE]
    }
    site.inspector.container.delete_blob("nt/taxdb.btd")
    site("backfill", "nt")
    assert run_search(site.inspector.download_files("nt"), "nt", newer_build) == get_expected_hits(
        newer_build
    )
    assert "adopt --store cloud --flat nt" in site("sync", "nt")
    assert site.inspector.read_files("nt") == newer_build.contents | taxonomy.contents
    site("adopt", "--store", "cloud", "--flat", "nt")
    assert site.inspector.read_files("nt") == newer_build.contents | taxonomy.contents
    site("sync", "nt")
    site.inspector.assert_serves(nt, taxonomy)


def test_adopt_creates_version_from_flat_copy_without_download(site, mirror, newer_build, azure_proxy):
    unmanaged_taxonomy = make_taxonomy(2)
    site.inspector.upload_files("nt", newer_build.contents | unmanaged_taxonomy.contents)
    site("adopt", "--store", "cloud", "--flat", "nt")
    assert mirror.requests == []
    assert not any(map(is_flat_copy_write, azure_proxy.get_requests("DELETE")))
    site.inspector.assert_serves(newer_build, unmanaged_taxonomy)
    assert not flat_copy.is_outdated(site.get_database())
    assert "nt: unverified" in site("verify", "nt")
    site("add", "nt", "--source", "mirror")
    site("sync", "nt")
    site("rollback", "nt")
    site.inspector.assert_serves(newer_build, unmanaged_taxonomy)


def test_flat_copy_of_mixed_builds_is_neither_adopted_nor_removed(site, nt):
    other_build_files = make_database("nt", seed=5, sequences_per_volume=7).contents
    unmanaged_files = nt.contents | {
        name: data for name, data in other_build_files.items() if name.startswith("nt.01.")
    }
    site.inspector.upload_files("nt", unmanaged_files)
    assert "nt.01" in site("adopt", "--store", "cloud", "--flat", "nt", expected_status=1)
    site("add", "nt", "--source", "mirror")
    site("sync", "nt")
    site("remove", "nt", "--yes")
    assert {
        name: data for name, data in site.inspector.read_files("nt").items() if name.startswith("nt")
    } == unmanaged_files
