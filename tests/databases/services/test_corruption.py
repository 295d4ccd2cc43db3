"""A version that is known to be corrupt is never served."""

import errno
import json
import subprocess
from pathlib import Path

import pytest

from core.exceptions import DepotError
from databases.cli import locate
from databases.models import Source, Version
from databases.scheduling import periodic
from databases.services import leases, tracking
from jobs.models import Job
from tests.support.jobs import run_jobs_in_foreground
from tests.support.marks import s3_mirror
from tests.support.mirror import faults, make_database, make_taxonomy
from tests.support.state import get_alert_keys


def assert_unsearchable(site, build):
    with pytest.raises(subprocess.CalledProcessError):
        site.inspector.run_search(build)
    with pytest.raises(DepotError, match="is corrupt"):
        locate.run_path([build.name])
    with pytest.raises(DepotError, match="is corrupt"):
        leases.acquire_lease(site.get_database(build.name), "a job")
    assert "is corrupt" in site("shards", build.name, "1", expected_status=1)


@s3_mirror
def test_corruption_marks_every_version_that_shares_the_file(installed_site, nt):
    first_version = installed_site.get_live_version()
    second_version = installed_site.sync_release(extended_build := make_database(volume_count=4))
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")

    assert "No version is live" in installed_site("verify", "nt", expected_status=1)
    assert_unsearchable(installed_site, extended_build)
    assert "is corrupt" in installed_site("rollback", "nt", first_version.label, expected_status=1)
    with pytest.raises(DepotError, match="is corrupt"):
        locate.run_path(["nt", "--version", first_version.label])
    [status] = json.loads(installed_site("status", "--json"))["databases"]
    assert (status["state"], status["withdrawn"]["label"]) == ("damaged", second_version.label)

    installed_site.mirror.clear_request_log()
    assert [(job.kind, job.state) for job in run_jobs_in_foreground()] == [("repair", "succeeded")]
    installed_site.inspector.assert_serves(extended_build)
    assert installed_site.mirror.get_fetched_volumes() == ["nt.01.nsq"]
    assert get_alert_keys() == []
    assert [version.state for version in Version.objects.all()] == ["live", "pruned", "pruned"]


def test_newest_intact_version_serves_until_the_repair(installed_site, nt):
    first_version = installed_site.get_live_version()
    corrupt_version = installed_site.sync_release(newer := make_database(seed=1))
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")

    assert f"Version {first_version} is live instead" in installed_site("verify", "nt", expected_status=1)
    installed_site.inspector.assert_serves(nt)
    assert get_alert_keys() == [f"damage:nt:{corrupt_version}"]
    assert "kept until it is repaired" in installed_site("prune", "nt")

    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(newer)
    assert get_alert_keys() == []
    assert not Job.objects.filter(state="queued").exists()
    assert [version.state for version in Version.objects.all()] == ["live", "pruned", "retired"]


def test_rejected_version_is_not_used_as_fallback(installed_site, nt):
    installed_site.sync_release(make_database(seed=1))
    installed_site("rollback", "nt")
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site("verify", "nt", expected_status=1)
    assert_unsearchable(installed_site, nt)


def test_verify_republishes_version_after_file_is_restored(installed_site, nt):
    version = installed_site.get_live_version()
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site("verify", "nt", expected_status=1)
    Path(version.db_path + ".01.nsq").write_bytes(nt.contents["nt.01.nsq"])

    installed_site("verify")

    assert installed_site.get_live_version() == version
    assert locate.run_path(["nt"]) == 0
    assert installed_site.inspector.run_search(nt, columns="saccver") == [(nt.records[0].accession,)]
    assert get_alert_keys() == []


def test_allow_corrupt_does_not_cover_later_corruption(installed_site, nt):
    version = installed_site.get_live_version()
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site("verify", "nt", expected_status=1)

    assert "may give wrong results" in installed_site(
        "rollback", "nt", "--version", version.label, "--allow-corrupt"
    )
    assert "stays live" in installed_site("verify", "nt", expected_status=1)
    assert locate.run_path(["nt"]) == 0
    assert leases.acquire_lease(installed_site.get_database(), "a job")[0].version == version
    assert get_alert_keys() == [f"damage:nt:{version}"]

    installed_site.inspector.corrupt_file("nt", "nt.02.nsq")
    installed_site("verify", "nt", expected_status=1)
    assert_unsearchable(installed_site, nt)


def test_lease_cannot_be_renewed_on_a_corrupt_version(installed_site):
    lease, _ = leases.acquire_lease(installed_site.get_database(), "a job")
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site("verify", "nt", expected_status=1)
    with pytest.raises(leases.LeaseLostError, match="found corrupt"):
        leases.renew_lease(lease)


def test_io_error_does_not_mark_version_corrupt(installed_site, nt, monkeypatch):
    original_open = Path.open

    def fail_to_open(path, *args, **kwargs):
        if path.name == "nt.01.nsq":
            raise OSError(errno.EIO, "Input/output error")
        return original_open(path, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", fail_to_open)
        assert "Input/output error" in installed_site("verify", "nt", expected_status=1)
    assert installed_site.get_live_version().corruption == ""
    installed_site.inspector.assert_serves(nt)


def test_unmounted_store_does_not_mark_version_corrupt(installed_site, nt):
    (installed_site.store.root / ".versions").rename(installed_site.store.root / ".unmounted")
    assert "Check that it is mounted" in installed_site("verify", "nt", expected_status=1)
    (installed_site.store.root / ".unmounted").rename(installed_site.store.root / ".versions")
    assert installed_site.get_live_version().corruption == ""
    installed_site.inspector.assert_serves(nt)


def test_corrupt_taxonomy_affects_every_database_that_shares_it(installed_site, nt, swissprot):
    installed_site("sync", "swissprot")
    installed_site.inspector.corrupt_file("nt", "taxdb.btd")

    installed_site("verify", "nt", expected_status=1)
    assert_unsearchable(installed_site, swissprot)
    assert not (installed_site.store.root / "taxdb.btd").exists()

    installed_site.mirror.clear_request_log()
    run_jobs_in_foreground()
    assert installed_site.mirror.get_fetched_volumes() == []
    assert installed_site.inspector.run_search(swissprot, 1, "ssciname") == [("Escherichia coli",)]
    assert installed_site.inspector.read_taxonomy_files("nt") == make_taxonomy().contents
    assert get_alert_keys() == []


def test_corrupt_taxonomy_is_replaced_by_an_intact_set_without_an_outage(installed_site, nt):
    version = installed_site.get_live_version()
    installed_site.mirror.publish_release(make_taxonomy(2))
    installed_site("backfill", "nt")
    installed_site.inspector.corrupt_file("nt", "taxdb.btd")

    assert "replaced with an intact set" in installed_site("verify", "nt", expected_status=1)

    assert (installed_site.get_live_version(), installed_site.get_live_version().taxonomy_state) == (
        version,
        "stale",
    )
    assert installed_site.inspector.run_search(nt, 1, "ssciname") == [("Escherichia coli",)]
    assert locate.run_path(["nt"]) == 0


@s3_mirror
def test_incomplete_version_does_not_keep_hard_link_to_corrupt_file(installed_site, mirror):
    mirror.publish_release(extended_build := make_database(volume_count=4)).inject_fault(
        "nt.03.nhr", faults.Status(400)
    )
    Source.objects.update(max_connections=1)
    installed_site("sync", "nt", expected_status=1)
    assert Path(Version.objects.first().db_path + ".01.nsq").samefile(
        installed_site.store.root / "nt/nt.01.nsq"
    )
    mirror.clear_faults()
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")

    installed_site("verify", "nt", expected_status=1)
    run_jobs_in_foreground()

    installed_site.inspector.assert_serves(extended_build)


def test_repair_holds_newer_release_for_approval_when_nightly_is_disabled(installed_site, nt):
    tracking.track_database("nt", nightly=False)
    installed_site.mirror.publish_release(make_database(seed=1))
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site("verify", "nt", expected_status=1)

    assert "held for approval" in run_jobs_in_foreground()[0].message
    assert_unsearchable(installed_site, nt)


@s3_mirror
def test_corruption_recorded_by_version_0_1_0_is_propagated_and_withdrawn(installed_site, nt):
    installed_site.sync_release(extended_build := make_database(volume_count=4))
    installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    installed_site.get_live_version().files.filter(name="nt.01.nsq").update(
        status="damaged", error="does not match its SHA-256"
    )
    installed_site.get_live_version().update_fields(
        corruption="nt.01.nsq does not match its SHA-256.", needs_storage_sync=True
    )

    periodic.run_periodic_check(dispatch=False)
    run_jobs_in_foreground()

    assert_unsearchable(installed_site, extended_build)


def test_verify_and_reprepare_restore_modes(installed_site):
    directory = (installed_site.store.root / "nt").resolve()
    for command in (["verify", "nt"], ["sync", "nt", "--reprepare"]):
        (directory / "nt.00.nsq").chmod(0o600)
        directory.chmod(0o744)
        assert "Restored the owner and mode of 2 paths" in installed_site(*command)
        assert [path.stat().st_mode & 0o777 for path in (directory, directory / "nt.00.nsq")] == [
            0o755,
            0o644,
        ]


def test_pinning_freezes_taxonomy(installed_site, mirror):
    installed_site("pin", "nt")
    mirror.publish_release(make_taxonomy(2))
    installed_site("sync", "nt")
    assert "is pinned" in installed_site("backfill", "nt")
    assert installed_site.inspector.read_taxonomy_files("nt") == make_taxonomy().contents

    installed_site("unpin", "nt")
    installed_site("sync", "nt")
    assert installed_site.inspector.read_taxonomy_files("nt") == make_taxonomy(2).contents
