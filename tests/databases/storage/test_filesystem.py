import errno
import os
import resource
import stat
from itertools import count
from pathlib import Path

import pytest

from databases.blastdb.taxonomy import TAXDB_FILES, TAXONOMY_TREE_FILE
from databases.storage.base import StoreError
from databases.storage.filesystem.storage import FileStorage
from tests.support.mirror import make_database, make_taxonomy
from tests.support.storage import (
    get_expected_hits,
    publish_version,
    run_search,
    switch_pointer,
    write_taxonomy_set,
)

VERSION_DIRECTORY = ".versions/nt/1"


def create_failing_function(error_number):
    def raise_os_error(*_args, **_options):
        raise OSError(error_number, os.strerror(error_number))

    return raise_os_error


def test_blast_resolves_live_version_by_alias_and_directory_path(file_storage, nt, swissprot, taxonomy):
    newer_build = make_database("nt", volume_count=2, seed=1)
    file_names = write_taxonomy_set(file_storage, "t", taxonomy)
    file_storage.set_taxonomy("", "t", file_names)
    for database, label in ((swissprot, "1"), (nt, "1"), (newer_build, "2")):
        publish_version(file_storage, database, label)
        for db in (database.name, f"{database.name}/{database.name}"):
            assert run_search(file_storage.root, db, database, -1) == get_expected_hits(database, -1)
    assert run_search(file_storage.root, "nt", newer_build, 0, "-taxids", "9606") == get_expected_hits(
        newer_build
    )
    assert run_search(file_storage.root, "nt", newer_build, 0, "-taxids", "562") == []


def test_version_directory_is_relocatable(file_storage, nt, taxonomy, tmp_path):
    publish_version(file_storage, nt, "1")
    file_storage.set_taxonomy(VERSION_DIRECTORY, "t", write_taxonomy_set(file_storage, "t", taxonomy))
    moved_directory = file_storage.get_local_path(VERSION_DIRECTORY).rename(tmp_path / "moved")
    assert run_search(moved_directory, "nt", nt) == get_expected_hits(nt)
    assert (moved_directory / TAXONOMY_TREE_FILE).samefile(
        file_storage.get_local_path(f".taxonomy/t/{TAXONOMY_TREE_FILE}")
    )


def test_dbtype_change_deletes_previous_alias(file_storage, nt):
    publish_version(file_storage, nt, "1")
    publish_version(file_storage, make_database("nt", "prot", volume_count=1), "2")
    assert sorted(path.name for path in file_storage.root.iterdir()) == [".versions", "nt", "nt.pal"]


@pytest.mark.parametrize("name", ["nt", "nt.nal"])
@pytest.mark.parametrize(
    "create_path", [Path.mkdir, Path.touch, lambda path: path.symlink_to("unmanaged-target")]
)
def test_unmanaged_path_is_not_replaced_or_deleted(file_storage, name, create_path):
    file_storage.write_file(f"{VERSION_DIRECTORY}/nt.nin", b"x")
    create_path(file_storage.root / name)
    original_stat = (file_storage.root / name).lstat()
    for operation in (
        lambda: file_storage.check_name_available("nt"),
        lambda: switch_pointer(file_storage, "nt", "1", "nucl"),
    ):
        with pytest.raises(StoreError, match=f"{name} conflicts with the database nt"):
            operation()
    file_storage.delete_pointer("nt")
    assert (file_storage.root / name).lstat().st_ino == original_stat.st_ino


def test_unmanaged_volume_is_not_shadowed(file_storage):
    (file_storage.root / "nt.nin").touch()
    with pytest.raises(StoreError, match=r"nt\.nin conflicts with the database nt"):
        file_storage.check_name_available("nt")


def test_unmanaged_taxdb_file_at_root_is_preserved_and_not_paired_with_managed_file(file_storage, taxonomy):
    file_names = write_taxonomy_set(file_storage, "t", taxonomy)
    file_storage.set_taxonomy("", "t", file_names)
    (file_storage.root / "taxdb.btd").unlink()
    (file_storage.root / "taxdb.btd").write_bytes(b"unmanaged")
    file_storage.set_taxonomy("", "t", file_names)
    assert file_storage.list_sizes("") == {
        "taxdb.btd": len(b"unmanaged"),
        TAXONOMY_TREE_FILE: len(taxonomy.contents[TAXONOMY_TREE_FILE]),
    }
    file_storage.set_taxonomy("", "", [])
    assert file_storage.list_sizes("") == {"taxdb.btd": len(b"unmanaged")}


def test_taxdb_pair_is_consistent_after_failure_at_each_rename(file_storage, monkeypatch):
    taxonomy_sets = {str(revision): make_taxonomy(revision) for revision in (0, 2)}
    taxdb_pairs = [[taxonomy.contents[name] for name in TAXDB_FILES] for taxonomy in taxonomy_sets.values()]
    for name, taxonomy in taxonomy_sets.items():
        write_taxonomy_set(file_storage, name, taxonomy)
    for allowed_rename_count in count():
        file_storage.set_taxonomy(VERSION_DIRECTORY, "", [])
        file_storage.set_taxonomy(VERSION_DIRECTORY, "0", TAXDB_FILES)
        renames = iter([Path.replace] * allowed_rename_count)
        with monkeypatch.context() as patch:
            patch.setattr(
                Path,
                "replace",
                lambda *paths, renames=renames: next(renames, create_failing_function(errno.EIO))(*paths),
            )
            try:
                file_storage.set_taxonomy(VERSION_DIRECTORY, "2", TAXDB_FILES)
                break
            except StoreError:
                assert [
                    file_storage.read_file(f"{VERSION_DIRECTORY}/{name}") for name in TAXDB_FILES
                ] == taxdb_pairs[0]
    assert allowed_rename_count == 3
    assert [file_storage.read_file(f"{VERSION_DIRECTORY}/{name}") for name in TAXDB_FILES] == taxdb_pairs[1]


def test_only_current_and_previous_taxonomy_sets_are_retained(file_storage, taxonomy):
    for name in "abcc":
        file_storage.set_taxonomy(VERSION_DIRECTORY, name, write_taxonomy_set(file_storage, name, taxonomy))
    assert file_storage.list_directories(f"{VERSION_DIRECTORY}/.taxa") == ["b", "c"]


def test_switching_pointer_again_repairs_interrupted_publish(file_storage, nt, monkeypatch):
    newer_build = make_database("nt", seed=1)
    publish_version(file_storage, nt, "1")
    alias = file_storage.read_file("nt.nal")
    publish_version(file_storage, newer_build, "2")
    file_storage.write_file("nt.nal", alias)
    switch_pointer(file_storage, "nt", file_storage.get_live_label("nt"), "nucl")
    assert run_search(file_storage.root, "nt", newer_build) == [f"{newer_build.records[0].accession} N/A"]


@pytest.mark.parametrize("modes", [(0o755, 0o644), (0o2750, 0o640)])
def test_modes_and_group_are_independent_of_umask(tmp_path, taxonomy, modes):
    group = 4242 if os.getuid() == 0 else os.getgid()
    storage = FileStorage(tmp_path / "new" / "store", "", str(group), *modes)
    original_umask = os.umask(0o077)
    try:
        writer = storage.open_writer(f"{VERSION_DIRECTORY}/nt.nin")
        writer.commit("")
        storage.set_taxonomy(VERSION_DIRECTORY, "t", write_taxonomy_set(storage, "t", taxonomy))
        switch_pointer(storage, "nt", "1", "nucl")
    finally:
        os.umask(original_umask)
    actual_attributes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) for path in tmp_path.rglob("*")
    }
    assert actual_attributes == {(True, modes[0], group), (False, modes[1], group)}


def test_unknown_owner_error_names_user(tmp_path):
    with pytest.raises(StoreError, match="no user 'no-such-user'"):
        FileStorage(tmp_path, owner="no-such-user").check_writable()


@pytest.mark.parametrize("name", ["my store", "a:b", "a\tb"])
def test_root_with_whitespace_or_colon_is_rejected(tmp_path, name):
    with pytest.raises(StoreError, match="splits paths at spaces and colons"):
        FileStorage(tmp_path / name)


def test_regular_file_as_root_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"Cannot write to .*file: Not a directory"):
        FileStorage(tmp_path / "file").check_writable()


def test_write_exceeding_file_size_limit_names_file_and_is_resumable(file_storage):
    writer = file_storage.open_writer("f/a", "identity")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, original_limits[1]))
    try:
        with pytest.raises(StoreError, match=r"Cannot write .*/f/a: File too large"):
            writer.write(b"x" * 5000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    writer.close()
    assert b"".join(file_storage.open_writer("f/a", "identity").read_resumed_chunks()) == b"x" * 1000


def test_enospc_on_fsync_commits_nothing(file_storage, monkeypatch):
    writer = file_storage.open_writer("f/a")
    writer.write(b"x")
    monkeypatch.setattr(os, "fsync", create_failing_function(errno.ENOSPC))
    with pytest.raises(StoreError, match=r"f/a: No space left on device\. The disk is full"):
        writer.commit("")
    writer.close()
    assert list(file_storage.get_local_path("f").iterdir()) == []


def test_writer_with_new_identity_prevents_previous_writer_from_committing(file_storage):
    old_writer = file_storage.open_writer("f/a", "old")
    old_writer.write(b"old")
    new_writer = file_storage.open_writer("f/a", "new")
    new_writer.write(b"new")
    new_writer.commit("")
    with pytest.raises(StoreError, match="another writer has deleted its partial file"):
        old_writer.commit("")
    assert file_storage.read_file("f/a") == b"new"


def test_files_are_copied_when_hard_links_fail(file_storage, taxonomy, monkeypatch):
    file_names = write_taxonomy_set(file_storage, "t", taxonomy)
    file_storage.copy_file(".taxonomy/t/taxdb.btd", "f/linked")
    monkeypatch.setattr(Path, "hardlink_to", create_failing_function(errno.EXDEV))
    file_storage.copy_file("f/linked", "f/copied")
    link_counts = [file_storage.get_local_path(f"f/{name}").stat().st_nlink for name in ("linked", "copied")]
    assert link_counts == [2, 1]
    assert file_storage.read_file("f/copied") == taxonomy.contents["taxdb.btd"]
    file_storage.set_taxonomy(VERSION_DIRECTORY, "t", file_names)
    original_inode = file_storage.get_local_path(f"{VERSION_DIRECTORY}/{TAXONOMY_TREE_FILE}").stat().st_ino
    file_storage.set_taxonomy(VERSION_DIRECTORY, "t", file_names)
    assert (
        file_storage.get_local_path(f"{VERSION_DIRECTORY}/{TAXONOMY_TREE_FILE}").stat().st_ino
        == original_inode
    )
