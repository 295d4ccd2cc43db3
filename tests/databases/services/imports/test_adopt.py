import os
import shutil

import pytest

from databases.models import Database, Version
from databases.services import leases
from tests.support.mirror import make_database


@pytest.fixture
def source_directory(tmp_path, nt, swissprot, taxonomy):
    """A directory with the layout that update_blastdb.pl creates, plus one unrelated file."""
    for build in (nt, swissprot, taxonomy):
        build.copy_to(tmp_path / "source")
    (tmp_path / "source" / "nt.notes.txt").write_text("site notes")
    return tmp_path / "source"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def copy_md5_files(source_directory, mirror):
    for md5_path in mirror.get_path("").glob("nt.*.md5"):
        shutil.copy(md5_path, source_directory)


def test_adopt_imports_every_database_without_downloading_volumes(site, source_directory, nt, swissprot):
    original_files = read_files(source_directory)
    output = site("adopt", str(source_directory), "--source", "mirror")
    assert "nt: adopted" in output and "swissprot: adopted" in output
    site.inspector.assert_serves(nt)
    assert site.inspector.run_search(swissprot, 1, "ssciname") == [("Escherichia coli",)]
    assert read_files(source_directory) == original_files
    assert [request.name for request in site.mirror.requests] == ["blastdb-metadata-1-1.json"]
    assert "nt: unchanged" in site("adopt", str(source_directory))


def test_adopted_files_are_independent_of_source_files(site, source_directory):
    site("adopt", str(source_directory), "nt")
    assert {path.stat().st_nlink for path in source_directory.iterdir()} == {1}
    with (source_directory / "nt.00.nsq").open("r+b") as source_file:
        source_file.write(b"changed")
    site("verify", "nt")


def test_move_takes_only_database_files_and_preserves_inodes(site, source_directory, nt, taxonomy):
    inode = (source_directory / "nt.00.nsq").stat().st_ino
    site("adopt", str(source_directory), "--move")
    site.inspector.assert_serves(nt)
    assert read_files(source_directory).keys() == {"nt.notes.txt", *taxonomy.contents}
    stored_stat = (site.store.root / "nt" / "nt.00.nsq").stat()
    assert (stored_stat.st_ino, stored_stat.st_nlink) == (inode, 1)


def test_move_copies_file_with_another_hard_link(site, source_directory, tmp_path):
    os.link(source_directory / "nt.00.nsq", tmp_path / "hard_link")
    site("adopt", str(source_directory), "nt", "--move")
    (tmp_path / "hard_link").write_bytes(b"changed")
    site("verify", "nt")


def test_move_is_rejected_while_source_has_reader(site, source_directory):
    original_files = read_files(source_directory)
    with (source_directory / "nt.00.nin").open("rb"):
        assert "is reading" in site("adopt", str(source_directory), "nt", "--move", expected_status=1)
    assert read_files(source_directory) == original_files


def test_failed_move_leaves_source_files_intact(site, source_directory):
    (source_directory / "nt.00.nhr").write_bytes(b"\xff" * (source_directory / "nt.00.nhr").stat().st_size)
    original_files = read_files(source_directory)
    assert "nt" in site("adopt", str(source_directory), "nt", "--move", expected_status=1)
    assert read_files(source_directory) == original_files
    assert {path.stat().st_nlink for path in source_directory.iterdir()} == {1}


def test_adopt_rejects_mixed_volumes_and_imports_other_databases(site, source_directory):
    for path in make_database(seed=1, sequences_per_volume=9).directory.glob("nt.01.*"):
        shutil.copy(path, source_directory)
    assert "mixed" in site("adopt", str(source_directory), expected_status=1)
    assert [database.name for database in Database.objects.all()] == ["swissprot"]


def test_adopt_skips_stale_volumes(site, source_directory, nt):
    for path in make_database(seed=1, volume_count=4).directory.glob("nt.03.*"):
        shutil.copy(path, source_directory)
    site("adopt", str(source_directory), "nt")
    site.inspector.assert_serves(nt)


def test_sync_skips_download_after_adoption_with_md5_files(site, source_directory, mirror):
    copy_md5_files(source_directory, mirror)
    site("adopt", str(source_directory), "nt", "--source", "mirror")
    assert "unchanged" in site("sync", "nt")
    assert mirror.count_volume_bytes() == 0


def test_adopt_ignores_md5_files_of_newer_release(site, source_directory, mirror):
    newer_build = make_database(seed=1, sequences_per_volume=11)
    copy_md5_files(source_directory, mirror.publish_release(newer_build))
    site("adopt", str(source_directory), "nt", "--source", "mirror")
    assert "updated" in site("sync", "nt")
    site.inspector.assert_serves(newer_build)


@pytest.mark.parametrize("mirror_kind", ["gcs"])
def test_sync_reuses_adopted_files_that_match_bucket_checksums(site, source_directory, mirror, nt):
    site("adopt", str(source_directory), "nt", "--source", "mirror")
    site("sync", "nt")
    site.inspector.assert_serves(nt)
    assert mirror.count_volume_bytes() == 0


def test_sync_sends_no_request_for_database_without_source(site, source_directory):
    site("adopt", str(source_directory))
    assert "no source" in site("sync")
    assert not site.mirror.requests


def test_adopt_replaces_installed_database_only_when_named(installed_site, source_directory):
    assert "nt: skipped" in installed_site("adopt", str(source_directory))
    assert "nt: adopted" in installed_site("adopt", str(source_directory), "nt")
    assert installed_site.get_live_version().release == Version.ADOPTED


def test_adopt_skips_incomplete_taxdb_pair(site, source_directory):
    (source_directory / "taxdb.bti").unlink()
    assert "taxdb.bti is missing" in site("adopt", str(source_directory), "nt")
    assert list(site.inspector.read_taxonomy_files("nt")) == ["taxonomy4blast.sqlite3"]


def test_adopt_reports_invalid_directory_or_database_name(site, source_directory, tmp_path):
    assert "No such file" in site("adopt", str(tmp_path / "absent"), expected_status=1)
    (tmp_path / "empty").mkdir()
    assert "contains no BLAST database" in site("adopt", str(tmp_path / "empty"), expected_status=1)
    assert "Did you mean swissprot?" in site("adopt", str(source_directory), "swisprot", expected_status=1)
    site("adopt", expected_status=2)


def test_move_publishes_immediately_despite_lease(installed_site, source_directory, mirror):
    mirror.publish_release(make_database(seed=1))
    installed_site("sync", "nt")
    leases.acquire_lease(installed_site.get_database(), "a job")
    assert "nt: adopted" in installed_site("adopt", str(source_directory), "nt", "--move")


def test_move_is_rejected_for_store_directory_or_alias_target(installed_site, source_directory, nt):
    assert "is a version directory of a store" in installed_site(
        "adopt", str(installed_site.store.root / "nt"), "nt", "--move", expected_status=1
    )
    installed_site.inspector.assert_serves(nt)
    (source_directory / "both.nal").write_text("DBLIST nt other\n")
    assert "both.nal" in installed_site("adopt", str(source_directory), "nt", "--move", expected_status=1)
    assert (source_directory / "nt.00.nsq").exists()


def test_adopt_ignores_md5_files_when_archives_are_present(site, source_directory, mirror):
    same_size_build = make_database(seed=1)
    for path in mirror.publish_release(same_size_build).get_path("").glob("nt.*.tar.gz*"):
        shutil.copy(path, source_directory)
    site("adopt", str(source_directory), "nt", "--source", "mirror")
    site("sync", "nt")
    site.inspector.assert_serves(same_size_build)


def test_reprepare_repairs_corruption_that_predates_adoption(site, source_directory, mirror, nt):
    copy_md5_files(source_directory, mirror)
    with (source_directory / "nt.01.nsq").open("r+b") as volume_file:
        volume_file.seek(300)
        volume_file.write(bytes(100))
    site("adopt", str(source_directory), "nt", "--source", "mirror")
    site("sync", "nt", "--reprepare")
    site.inspector.assert_serves(nt)
