import os
import shutil
import subprocess
import sys

import pytest

from databases.services import leases, process_scan, usage
from jobs import attempts
from jobs.models import Job
from jobs.queue import cancel_job, enqueue_job
from tests.support.mirror import make_database
from tests.support.readers import hold_file_open, start_blocked_search
from tests.support.state import get_time_days_ago, get_version_path, get_version_states

pytestmark = pytest.mark.usefixtures("disable_blast_check")


def test_update_is_deferred_until_blastn_exits_and_is_not_refetched(site, nt):
    old = site.install_database()
    with start_blocked_search(old, nt.get_query(0)) as blastn:
        site.publish_next_release()
        result = site.run_nightly()["nt"]
        new = site.get_database().versions.first()
        assert result.outcome == "deferred"
        assert f"blastn (pid {blastn.pid}" in result.reason
        assert site.run_periodic_check() == []
        assert get_version_states([old, new]) == ["live", "waiting"]
        rows, _ = blastn.communicate(nt.get_query(29))
    assert rows.split() == [nt.records[0].accession, nt.records[29].accession]
    site.mirror.clear_request_log()
    assert site.run_periodic_check() == ["install"]
    assert get_version_states([old, new]) == ["retired", "live"]
    assert site.mirror.requests == []


def test_switch_policy_publishes_immediately_and_keeps_version_in_use(site, nt, settings):
    settings.GRACE_DAYS = 0
    old = site.install_database(in_use_policy="switch", keep_count=1)
    with start_blocked_search(old, nt.get_query(0)) as blastn:
        new = site.sync_next_release()
        assert "in use by blastn" in site.run_worker_job("prune").message
        assert get_version_states([old, new]) == ["retired", "live"]
        rows, _ = blastn.communicate(nt.get_query(29))
    assert rows.split() == [nt.records[0].accession, nt.records[29].accession]
    site.run_worker_job("prune")
    assert not get_version_path(old).exists()


def test_install_is_deferred_by_lease_acquired_after_periodic_check(site):
    old = site.install_database()
    with leases.hold_lease(site.get_database(), "first reader"):
        new = site.sync_next_release()
    with leases.hold_lease(site.get_database(), "second reader"):
        assert site.run_worker_job("install", when_free=True).outcome == "deferred"
    assert get_version_states([old, new]) == ["live", "waiting"]


def test_memory_mapping_is_detected_after_descriptor_is_closed(site):
    version = site.install_database()
    code = (
        "import ctypes, os, sys; file = os.open(sys.argv[1], os.O_RDONLY);"
        "ctypes.CDLL(None).mmap(None, 10, 1, 1, file, None); os.close(file); print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, get_version_path(version) / "nt.00.nsq"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader_process:
        reader_process.stdout.readline()
        assert [f"pid {reader_process.pid}," in reader.name for reader in usage.get_readers(version)] == [
            True
        ]
        reader_process.communicate(b"\n")
    assert usage.get_readers(version) == []


def test_reader_of_hard_link_counts_only_for_opened_version(site):
    old, new = site.create_version_history(2)
    os.link(get_version_path(old) / "nt.00.nsq", get_version_path(new) / "shared")
    with hold_file_open(get_version_path(new) / "shared"):
        readers_by_version = usage.get_readers_by_version([old, new])
    assert (len(readers_by_version[old.pk]), len(readers_by_version[new.pk])) == (0, 1)


def test_reader_is_detected_through_symlink_but_not_in_store_copy(site, tmp_path):
    version = site.install_database()
    store_copy = shutil.copytree(site.store.root, tmp_path / "copy", symlinks=True)
    with hold_file_open(store_copy / "nt/nt.00.nin"):
        assert usage.get_readers(version) == []
    with hold_file_open(site.store.root / "nt/nt.00.nin"):
        assert len(usage.get_readers(version)) == 1


def test_job_process_is_excluded_from_readers(site):
    version = site.install_database()
    with (get_version_path(version) / "nt.00.nsq").open():
        assert len(usage.get_readers(version)) == 1
        attempts.claim_job(enqueue_job("verify", "database:nt", {}, "a test", dispatch=False).pk)
        assert usage.get_readers(version) == []


def test_get_readers_by_version_uses_one_query(site, django_assert_num_queries):
    versions = site.create_version_history(2)
    leases.acquire_lease(site.get_database(), "pipeline")
    with django_assert_num_queries(1):
        readers_by_version = usage.get_readers_by_version(versions)
    assert [[reader.name for reader in readers_by_version[version.pk]] for version in versions] == [
        [],
        ["pipeline"],
    ]


@pytest.mark.parametrize(
    ("capabilities", "is_initial_namespace", "expected"),
    [("000001ffffffffff", True, False), ("000001ffffffffff", False, True), ("00000000a80425fb", True, True)],
)
def test_processes_are_hidden_unless_privileged_in_initial_pid_namespace(
    tmp_path, monkeypatch, capabilities, is_initial_namespace, expected
):
    (tmp_path / "self/ns").mkdir(parents=True)
    (tmp_path / "self/ns/pid").touch()
    (tmp_path / "self/status").write_text(f"CapPrm:\t0\nCapEff:\t{capabilities}\n")
    monkeypatch.setattr(process_scan, "PROC_ROOT", tmp_path)
    if is_initial_namespace:
        monkeypatch.setattr(
            process_scan, "INITIAL_PID_NAMESPACE_INODE", (tmp_path / "self/ns/pid").stat().st_ino
        )
    assert usage.has_hidden_processes() is expected


def test_periodic_check_does_not_install_after_cancelled_sync(site):
    site.install_database()
    with leases.hold_lease(site.get_database(), "pipeline"):
        new = site.sync_next_release()
    cancel_job(enqueue_job("sync", "database:nt", {}, "a test", dispatch=False), "a test")
    assert site.run_periodic_check() == []
    assert site.run_nightly()["nt"].outcome == "updated"
    assert get_version_states([new]) == ["live"]


def test_periodic_check_backs_off_after_failed_install(site):
    site.install_database()
    with leases.hold_lease(site.get_database(), "pipeline"):
        site.sync_next_release()
    (site.store.root / "nt.nal").unlink()
    (site.store.root / "nt.nal").write_text("DBLIST unmanaged\n")
    assert site.run_periodic_check() == ["install"]
    assert site.run_periodic_check() == []
    (site.store.root / "nt.nal").unlink()
    Job.objects.update(finished_at=get_time_days_ago(1))
    assert site.run_periodic_check() == ["install"]
    assert (get_version_path(site.get_database().live) / "nt.00.nsq").read_bytes() == make_database(
        seed=1
    ).contents["nt.00.nsq"]
