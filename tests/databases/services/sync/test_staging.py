import errno
import os
import re
import threading

import pytest

from databases.models import Version
from databases.sources import download
from databases.storage.base import DiskSpace
from databases.storage.filesystem.storage import FileStorage
from jobs import progress_display
from tests.support.marks import archives_and_s3_mirrors, s3_mirror
from tests.support.mirror import faults, make_database
from tests.support.services import wait_until


def test_archives_are_streamed_concurrently_without_temporary_files(site, mirror, settings):
    mirror.add_hook("nt.0?.tar.gz", threading.Barrier(3, timeout=20).wait, times=3)
    stall = mirror.stall_download("nt.01.tar.gz", after_bytes=1500)
    with site.run_in_background("sync", "nt"):
        stall.wait_until_stalled()
        wait_until(lambda: list(site.store.root.rglob("nt.02.nsq")), "another volume")
        assert list(settings.HOME.rglob("*.tar.gz*")) == []
        assert not (site.store.root / "nt").exists()
    assert mirror.peak_concurrency >= 3


@s3_mirror
@pytest.mark.parametrize("is_range_ignored", [False, True])
def test_large_file_is_downloaded_in_parallel_ranges(site, mirror, monkeypatch, nt, is_range_ignored):
    monkeypatch.setattr(download, "RANGE_BYTES", 8192)
    if is_range_ignored:
        mirror.inject_fault("*", faults.RangeIgnored())
    mirror.add_hook("nt.ndb", threading.Barrier(2, timeout=20).wait, times=2)
    site("sync", "nt")
    site.inspector.assert_serves(nt)
    assert {"bytes=0-8191", "bytes=8192-16383"} <= {
        request.headers.get("Range") for request in mirror.get_requests("nt.ndb")
    }


@archives_and_s3_mirrors
def test_download_resumes_at_offset_after_dropped_connection(site, mirror, nt):
    name = mirror.get_volume_file_name("nt", 1)
    mirror.inject_fault(name, faults.ShortBody(1200), times=1, method="GET")
    mirror.inject_fault("*.gz", faults.XGzip())
    site("sync", "nt")
    site.inspector.assert_serves(nt)
    assert [request.headers.get("Range") for request in mirror.get_requests(name)] == [None, "bytes=1200-"]


def test_sync_reconnects_after_stalled_connection(site, mirror, settings, nt):
    settings.STALL_SECONDS = 0.3
    mirror.stall_download("nt.01.tar.gz", after_bytes=500)
    site("sync", "nt")
    site.inspector.assert_serves(nt)


@s3_mirror
def test_unchanged_files_are_hard_linked_only_if_intact(installed_site, mirror):
    inode = (installed_site.store.root / "nt/nt.00.nsq").stat().st_ino
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    mirror.publish_release(larger_build := make_database(volume_count=4))
    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(larger_build)
    assert [name for name in mirror.get_fetched_volumes() if name.endswith("sq")] == [
        "nt.01.nsq",
        "nt.03.nsq",
    ]
    assert (installed_site.store.root / "nt/nt.00.nsq").stat().st_ino == inode


@s3_mirror
def test_unchanged_files_are_copied_if_hard_link_fails(installed_site, mirror, monkeypatch):
    def raise_cross_device_error(*arguments, **options):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", raise_cross_device_error)
    mirror.publish_release(larger_build := make_database(volume_count=4))
    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(larger_build)
    assert not mirror.get_requests("nt.00.nsq")
    assert (installed_site.store.root / "nt/nt.00.nsq").stat().st_nlink == 1


def test_free_space_is_checked_before_volume_downloads(site, mirror, monkeypatch):
    monkeypatch.setattr(FileStorage, "get_space", lambda self: DiskSpace(30_000, 10**12, "disk"))
    assert "free" in site("sync", "nt", expected_status=1)
    assert mirror.get_volume_requests() == []


def test_free_space_check_includes_other_running_jobs(site, mirror, monkeypatch):
    monkeypatch.setattr(FileStorage, "get_space", lambda self: DiskSpace(100_000, 10**12, "disk"))
    stall = mirror.stall_download("nt.0?.tar.gz", times=3)
    site("add", "swissprot")
    with site.run_in_background("sync", "nt"):
        stall.wait_until_stalled()
        assert "free" in site.run_job("sync", "swissprot", expected_state="failed").message
    site.run_job("sync", "swissprot")


@pytest.mark.parametrize("estimate", [0, None, 100])
def test_sync_tolerates_incorrect_or_missing_manifest_sizes(site, mirror, nt, estimate):
    keys = ("bytes-total", "bytes-total-compressed", "number-of-letters", "number-of-volumes")
    mirror.edit_manifest_entry("nt", dict.fromkeys(keys, estimate))
    site("sync", "nt")
    site.inspector.assert_serves(nt)


@archives_and_s3_mirrors
def test_dry_run_reports_files_size_and_free_space_without_changes(site, mirror):
    output = site("sync", "nt", "--dry-run")
    assert mirror.get_volume_file_name("nt", 2) in output and "kB" in output and "free" in output
    assert mirror.get_volume_requests() == []
    assert not Version.objects.exists() and not list(site.store.root.rglob("nt*"))


def test_jobs_on_same_database_are_serialized(site, mirror, nt):
    stall = mirror.stall_download("nt.00.tar.gz")
    with site.run_in_background("sync", "nt"):
        stall.wait_until_stalled()
        threading.Timer(0.3, stall.release).start()
        site.run_job("reprepare")
    site.inspector.assert_serves(nt)
    assert len(mirror.get_volume_requests()) == 3


def test_progress_shows_bytes_rate_and_remaining_time(site, mirror, monkeypatch):
    monkeypatch.setattr(progress_display, "PROGRESS_LINE_INTERVAL_SECONDS", 0)
    stall = mirror.stall_download("nt.00.tar.gz", after_bytes=3000)
    mirror.add_hook("nt.00.tar.gz", lambda: setattr(mirror, "rate", 2000))
    with site.run_in_background("sync", "nt") as sync_future:
        stall.wait_until_stalled()
        wait_until(
            lambda: re.search(r"B of 9\.\d kB, .*B/s, 0:\d\d:\d\d left", site.read_output()), "progress"
        )
        mirror.rate = None
    assert "updated" in sync_future.result()


@pytest.fixture
def partial_file(site, mirror):
    """The path of the first 1,000 bytes of nt.02.nsq, which a failed sync left on disk."""
    mirror.inject_fault("nt.02.nsq", faults.ShortBody(1000), times=1)
    mirror.inject_fault("nt.02.nsq", faults.Status(404), skip=1)
    site("sync", "nt", expected_status=1)
    mirror.clear_faults()
    mirror.clear_request_log()
    [partial_path] = site.store.root.rglob("nt.02.nsq*")
    return partial_path


@s3_mirror
def test_retry_resumes_partial_file(site, mirror, partial_file, nt):
    site.run_job("retry")
    site.inspector.assert_serves(nt)
    assert [request.headers["Range"] for request in mirror.get_requests("nt.02.nsq")] == ["bytes=1000-"]


@s3_mirror
def test_corrupt_partial_file_is_downloaded_again(site, partial_file, nt):
    partial_file.write_bytes(bytes(1000))
    site("sync", "nt")
    site.inspector.assert_serves(nt)


@s3_mirror
def test_sync_deletes_obsolete_volumes_of_interrupted_run(site, mirror, partial_file):
    mirror.publish_release(smaller_build := make_database(seed=1, volume_count=2))
    site("sync", "nt")
    site.inspector.assert_serves(smaller_build)
    assert list(site.store.root.rglob("nt.02*")) == []
