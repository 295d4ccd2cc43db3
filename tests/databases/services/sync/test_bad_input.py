"""On invalid input, `sync` names the file, exits with 1, and leaves the live version unchanged."""

import errno

import pytest

from databases.models import Database
from databases.sources.catalog import MANIFEST_NAME
from databases.storage.filesystem import writer
from tests.support.marks import archives_and_s3_mirrors
from tests.support.mirror import archives, faults, make_database


@pytest.fixture
def new_release(installed_site, mirror):
    mirror.publish_release(database := make_database(seed=1))
    return database


@pytest.mark.parametrize("archive_kind", ["parent", "symlink", "bomb"])
def test_sync_rejects_unsafe_archive(installed_site, new_release, mirror, settings, archive_kind):
    mirror.put_file("nt.01.tar.gz", archives.UNSAFE_ARCHIVES[archive_kind])
    installed_site.assert_sync_fails("nt.01.tar.gz", "escaped")
    assert list(settings.HOME.rglob("*escaped*")) == []


def test_sync_rejects_archives_with_conflicting_member(installed_site, new_release, mirror):
    volume_members = (
        archives.create_member(name, data)
        for name, data in new_release.contents.items()
        if name.startswith("nt.02")
    )
    mirror.put_file(
        "nt.02.tar.gz",
        archives.create_archive(*volume_members, archives.create_member("nt.01.nsq", bytes(2011))),
    )
    installed_site.assert_sync_fails("nt.01.nsq")


def test_sync_rejects_path_traversal_in_manifest(installed_site, new_release, mirror):
    mirror.edit_manifest_entry(
        "nt", {"files": [*mirror.layout.entries["nt"]["files"], "s3://b/../../escaped.tar.gz"]}
    )
    installed_site.assert_sync_fails(MANIFEST_NAME, "escaped")


@archives_and_s3_mirrors
def test_sync_rejects_html_error_page(installed_site, new_release, mirror):
    for name in (mirror.get_volume_file_name("nt", 1), MANIFEST_NAME):
        mirror.inject_fault(name, faults.ErrorPage())
        installed_site.assert_sync_fails(name, "HTML")


def test_sync_rejects_malformed_manifest(installed_site, mirror):
    for body in (b'[{"dbname": "nt", "fil', b'{"nt": {}}', b'[{"dbname": "nt", "files": 3}]'):
        mirror.put_file(MANIFEST_NAME, body)
        installed_site.assert_sync_fails(MANIFEST_NAME)


def test_sync_reports_full_disk_and_succeeds_on_retry(installed_site, new_release, monkeypatch):
    class FullDiskFileIO(writer.FileIO):
        def write(self, data):
            if "nt.01.nsq" in str(self.name):
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "FileIO", FullDiskFileIO)
        installed_site.assert_sync_fails("nt.01.nsq", "disk is full")
    installed_site("sync", "nt")
    installed_site.inspector.assert_serves(new_release)


def test_unknown_name_gets_suggestion_and_other_databases_sync(site, nt):
    assert "Did you mean swissprot?" in site("sync", "swisprot", "nt", expected_status=1)
    site.inspector.assert_serves(nt)
    assert [database.name for database in Database.objects.tracked()] == ["nt"]


@pytest.mark.parametrize("name", ["../nt", "taxdb", "a b"])
def test_sync_rejects_invalid_database_name(site, mirror, name):
    assert name in site("sync", name, expected_status=1)
    assert not Database.objects.exists()


def test_sync_continues_after_one_database_fails(site, mirror, swissprot):
    mirror.delete_files("nt.01.tar.gz")
    assert "nt.01.tar.gz" in site("sync", "nt", "swissprot", expected_status=1)
    site.inspector.assert_serves(swissprot)
    assert "nt.01.tar.gz" in site.get_database().error
    assert not (site.store.root / "nt").exists()
