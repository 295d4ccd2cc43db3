import errno
import shutil

import pytest

from databases.storage.base import DiskSpace
from databases.storage.filesystem.disk import Disk
from databases.storage.filesystem.storage import FileStorage
from tests.support.mirror import make_database


@pytest.fixture
def full_store_site(updated_site, settings, monkeypatch):
    """`updated_site`, where `Disk.write_file` raises ENOSPC until the previous version is pruned."""
    old_volume_path = (
        updated_site.store.root / updated_site.get_database().get_previous_version().directory / "nt.00.nsq"
    )
    updated_site("add", "nt", "--keep", "1")
    settings.GRACE_DAYS = 0
    original_write_file = Disk.write_file

    def write_unless_full(*arguments):
        if old_volume_path.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        original_write_file(*arguments)

    monkeypatch.setattr(Disk, "write_file", write_unless_full)
    monkeypatch.setattr(
        FileStorage,
        "get_space",
        lambda _: DiskSpace(0 if old_volume_path.exists() else 10**9, 10**10, "disk"),
    )
    return updated_site


def test_full_store_can_be_verified_and_pruned(full_store_site):
    full_store_site("verify", "nt")
    assert "nt: pruned" in full_store_site("prune")
    assert len(list((full_store_site.store.root / ".history" / "nt").iterdir())) == 1


def test_sync_prunes_to_free_space_in_full_store(full_store_site, mirror):
    mirror.publish_release(newest := make_database(seed=2))
    full_store_site("sync", "nt")
    full_store_site.inspector.assert_serves(newest)


def test_sync_fails_when_upstream_cannot_repair_corruption(updated_site):
    updated_site("rollback", "nt")
    (updated_site.store.root / "nt" / "nt.01.nsq").write_bytes(b"")
    assert "--reprepare" in updated_site("sync", "nt", expected_status=1)
    assert "--reprepare" in updated_site("verify", "nt", expected_status=1)


def test_sync_does_not_write_to_unmounted_store(installed_site, nt):
    shutil.rmtree(installed_site.store.root)
    assert "Check that it is mounted" in installed_site("sync", "nt", expected_status=1)
    assert not installed_site.store.root.exists()
    installed_site("remove", "nt")
    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(nt)


def test_sync_refetches_deleted_version_directory(installed_site, nt):
    installed_site("sync", "swissprot")
    shutil.rmtree((installed_site.store.root / "nt").resolve())
    (installed_site.store.root / "nt").unlink()
    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(nt)
