"""A version is verified before it is published, and is published atomically."""

import hashlib
import json
import os
from functools import partial

import pytest

from databases.names import MANIFEST_FILE_NAME
from tests.support.marks import all_mirror_kinds, archives_and_s3_mirrors, s3_mirror
from tests.support.mirror import faults, make_database


def test_sync_records_sha256_in_sql_and_manifest(installed_site, nt):
    recorded_hashes = dict(installed_site.get_live_version().files.stored().values_list("name", "sha256"))
    manifest = installed_site.inspector.read_files("nt")[MANIFEST_FILE_NAME].decode()
    for name, content in nt.contents.items():
        assert recorded_hashes[name] == hashlib.sha256(content).hexdigest()
        assert recorded_hashes[name] in manifest
    assert (
        json.loads(installed_site.inspector.read_files("nt")["nt-nucl-metadata.json"])["number-of-letters"]
        == 24_000
    )


@all_mirror_kinds
def test_sync_rejects_file_with_checksum_mismatch(installed_site, mirror):
    mirror.publish_release(make_database(seed=1))
    mirror.bucket.part_bytes = 1000
    mirror.inject_fault(name := mirror.get_volume_file_name("nt", 1), faults.FlippedByte(), method="GET")
    installed_site.assert_sync_fails(name, "checksum")


def test_sync_rejects_stale_archive_with_new_md5(installed_site, mirror):
    stale_archive = mirror.get_path("nt.01.tar.gz").read_bytes()
    mirror.publish_release(make_database(seed=1))
    mirror.put_file("nt.01.tar.gz", stale_archive, update_md5=False)
    installed_site.assert_sync_fails("nt.01.tar.gz", "checksum")


@archives_and_s3_mirrors
def test_sync_rejects_mixed_builds_and_refetches_only_mismatched_volume(installed_site, mirror, nt):
    update = make_database(seed=1, sequence_length=900)
    mirror.publish_release(update)
    mirror.replace_volume(nt, volume_index=2)
    installed_site.assert_sync_fails("nt.02", "mixed")
    mirror.publish_release(update)
    mirror.clear_request_log()
    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(update)
    assert all(name.startswith("nt.02") for name in mirror.get_fetched_volumes())


def test_sync_rejects_release_with_only_first_archive_updated(installed_site, mirror):
    mirror.replace_volume(make_database(seed=1, sequence_length=900), volume_index=0)
    installed_site.assert_sync_fails("nt")


@s3_mirror
def test_sync_rejects_volumes_that_blast_cannot_read(installed_site, mirror):
    mirror.publish_release(update := make_database(seed=1))
    mirror.put_file("nt.02.nhr", b"\xff" * len(update.contents["nt.02.nhr"]))
    installed_site.assert_sync_fails("blastdbcmd")


def test_sync_succeeds_without_blast_on_path(site, nt, monkeypatch):
    monkeypatch.setenv("PATH", "")
    site("sync", "nt")
    site.inspector.assert_serves(nt)


@archives_and_s3_mirrors
@pytest.mark.parametrize("corruption_kind", ["modified", "deleted"])
def test_verify_reports_corrupt_file_and_reprepare_fetches_only_its_volume(
    installed_site, mirror, nt, corruption_kind
):
    installed_site("verify", "nt")
    corrupt_version = installed_site.get_live_version()
    if corruption_kind == "modified":
        installed_site.inspector.corrupt_file("nt", "nt.01.nsq")
    else:
        (installed_site.store.root / "nt/nt.01.nsq").unlink()
    output = installed_site("verify", "nt", expected_status=1)
    assert "nt.01.nsq" in output and "nt.00.nsq" not in output
    installed_site.run_job("reprepare")
    assert installed_site.get_live_version() != corrupt_version
    installed_site.inspector.assert_serves(nt)
    assert mirror.get_fetched_volumes() == [mirror.get_volume_file_name("nt", 1)]
    installed_site("verify", "nt", "--deep")


def test_reprepare_repairs_corruption_without_prior_verify(installed_site, nt):
    installed_site.inspector.corrupt_file("nt", "nt.02.nsq")
    installed_site.run_job("reprepare")
    installed_site.inspector.assert_serves(nt)


def test_files_are_fsynced_before_pointer_switch(site, nt, monkeypatch):
    fsynced_inodes = set()

    def record_fsync(descriptor):
        if not (site.store.root / "nt").is_symlink() and not (site.store.root / "nt.nal").exists():
            fsynced_inodes.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_fsync)
    site("sync", "nt")
    directory = (site.store.root / "nt").resolve()
    # The manifest is rewritten after the switch, to record when the version was published.
    expected_paths = {directory, directory.parent, *directory.glob("[!.]*")} - {
        directory / MANIFEST_FILE_NAME
    }
    assert [path.name for path in sorted(expected_paths) if path.stat().st_ino not in fsynced_inodes] == []


def test_pointer_switch_is_atomic_for_readers(installed_site, mirror, nt, monkeypatch):
    """Polling can miss the switch, so the link is also read after each call that can change it."""
    mirror.publish_release(update := make_database(seed=1))
    link, file_names = installed_site.store.root / "nt", list(nt.contents)
    polled_inodes, inodes_after_calls = set(), set()

    def read_live_inodes():
        try:
            directory = link.parent / link.readlink()
            return tuple((directory / name).stat().st_ino for name in file_names)
        except OSError as error:
            return str(error)

    def call_and_record_inodes(function, *arguments, **options):
        function(*arguments, **options)
        inodes_after_calls.add(read_live_inodes())

    old_inodes = read_live_inodes()
    with monkeypatch.context() as patch:
        for name in ("link", "rename", "replace", "symlink", "unlink"):
            patch.setattr(os, name, partial(call_and_record_inodes, getattr(os, name)))
        with installed_site.run_in_background("sync", "nt") as sync_future:
            while not sync_future.done():
                polled_inodes.add(read_live_inodes())
    new_inodes = read_live_inodes()

    assert old_inodes != new_inodes
    assert inodes_after_calls == {old_inodes, new_inodes}
    assert polled_inodes <= {old_inodes, new_inodes}
    installed_site.inspector.assert_serves(update)


@pytest.mark.parametrize("volume_count", [2, 1])
def test_update_with_fewer_volumes_leaves_no_stale_files(installed_site, mirror, volume_count):
    mirror.publish_release(smaller := make_database(seed=1, volume_count=volume_count))
    if "held for approval" in installed_site("sync", "nt"):
        installed_site("approve", "nt")
    installed_site.inspector.assert_serves(smaller)
    assert installed_site.inspector.run_search(smaller, -1, "saccver") == [(smaller.records[-1].accession,)]
