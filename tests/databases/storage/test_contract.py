"""The contract that every `Storage` implementation must satisfy."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from databases.blastdb.taxonomy import TAXDB_FILES, TAXONOMY_TREE_FILE
from databases.names import MANIFEST_FILE_NAME
from databases.storage.base import MissingFileError, StoreError
from tests.support.mirror import make_taxonomy
from tests.support.storage import compute_sha256, read_directory, switch_pointer, write_taxonomy_set

VERSION_DIRECTORY = ".versions/nt/1"
DATA = random.Random(0).randbytes(20_000)


def ignore_progress(_byte_count):
    pass


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 8192, 20_000])
def test_file_is_visible_only_after_commit(storage, size):
    data = DATA[:size]
    writer = storage.open_writer(f"{VERSION_DIRECTORY}/a", "identity")
    for offset in range(0, size, 3000):
        writer.write(data[offset : offset + 3000])
    assert storage.list_sizes(VERSION_DIRECTORY) == {}
    writer.commit(compute_sha256(data))
    writer.close()
    assert storage.list_sizes(VERSION_DIRECTORY) == {"a": size}
    assert (
        storage.read_file(f"{VERSION_DIRECTORY}/a")
        == b"".join(storage.iterate_chunks(f"{VERSION_DIRECTORY}/a"))
        == data
    )


def test_range_read_is_clamped_to_file_size(storage):
    storage.write_file("f/a", b"0123456789")
    ranges = [(2, 3), (8, 100), (10, 5), (50, None), (4, 0), (7, None)]
    assert [storage.read_file("f/a", *byte_range) for byte_range in ranges] == [
        b"234",
        b"89",
        b"",
        b"",
        b"",
        b"789",
    ]
    assert b"".join(storage.iterate_chunks("f/a", 6)) == b"6789"


def test_missing_file_error_names_path(storage):
    for operation in (
        storage.read_file,
        lambda path: list(storage.iterate_chunks(path)),
        lambda path: storage.copy_file(path, "g/b"),
    ):
        with pytest.raises(MissingFileError, match="f/absent"):
            operation("f/absent")
    assert not storage.is_intact("f/absent", compute_sha256(b""), ignore_progress)
    assert (storage.list_sizes("f"), storage.list_directories("f")) == ({}, [])


@pytest.mark.parametrize(
    "second_identity, content", [("same", DATA), ("other", DATA[::-1])], ids=["same", "other"]
)
def test_interrupted_write_resumes_with_correct_content(storage, second_identity, content):
    first_writer = storage.open_writer("f/a", "same")
    first_writer.write(DATA[:15_000])
    first_writer.close()
    writer = storage.open_writer("f/a", second_identity)
    writer.write(content[len(b"".join(writer.read_resumed_chunks())) :])
    writer.commit(compute_sha256(content))
    assert read_directory(storage, "f") == {"a": content}


def test_discarded_write_is_not_resumed_and_preserves_existing_file(storage):
    storage.write_file("f/a", b"old")
    discarded_writer = storage.open_writer("f/a", "same")
    discarded_writer.write(bytes(15_000))
    discarded_writer.discard()
    discarded_writer.close()
    assert storage.read_file("f/a") == b"old"
    writer = storage.open_writer("f/a", "same")
    assert list(writer.read_resumed_chunks()) == []
    writer.write(DATA)
    writer.commit(compute_sha256(DATA))
    assert storage.read_file("f/a") == DATA


def test_superseded_writer_cannot_corrupt_file(storage):
    old_writer = storage.open_writer("f/a", "same")
    old_writer.write(DATA[:5000])
    new_writer = storage.open_writer("f/a", "same")
    new_writer.write(DATA[len(b"".join(new_writer.read_resumed_chunks())) :])
    old_writer.write(bytes(9000))
    new_writer.commit(compute_sha256(DATA))
    old_writer.write(bytes(9000))
    old_writer.discard()
    assert storage.read_file("f/a") == DATA


def test_copy_is_independent_of_source(storage):
    digest = storage.write_file("f/a", DATA)
    storage.write_file("g/a", b"old")
    storage.copy_file("f/a", "g/a")
    storage.copy_file("f/a", "g/a")
    storage.write_file("f/a", b"replaced")
    assert read_directory(storage, "g") == {"a": DATA}
    assert storage.is_intact("g/a", digest, ignore_progress)
    assert not storage.is_intact("f/a", digest, ignore_progress)
    assert storage.compute_sha256("g/a", ignore_progress) == digest


def test_listings_are_not_recursive(storage):
    for path in ("f/a", "f/sub/b", "f/sub/deeper/c", "f2/d"):
        storage.write_file(path, b"x")
    assert (storage.list_sizes("f"), storage.list_directories("f")) == ({"a": 1}, ["sub"])
    assert (storage.list_sizes(""), storage.list_directories("")) == ({}, ["f", "f2"])


def test_delete_directory_preserves_unmanaged_files(storage, taxonomy):
    storage.set_taxonomy(VERSION_DIRECTORY, "t", write_taxonomy_set(storage, "t", taxonomy))
    for name in ("nt.nin", MANIFEST_FILE_NAME, "shards/2/nt_shard_00.nal", "notes.txt"):
        storage.write_file(f"{VERSION_DIRECTORY}/{name}", b"x")
    uncommitted_writer = storage.open_writer(f"{VERSION_DIRECTORY}/nt.nsq", "identity")
    uncommitted_writer.write(DATA)
    uncommitted_writer.close()
    storage.delete_directory(VERSION_DIRECTORY, ["nt.nin", "nt.nsq"])
    assert (storage.list_sizes(VERSION_DIRECTORY), storage.list_directories(VERSION_DIRECTORY)) == (
        {"notes.txt": 1},
        [],
    )
    storage.delete_directory(VERSION_DIRECTORY, ["notes.txt"])
    storage.delete_directory(VERSION_DIRECTORY, ["notes.txt"])
    assert storage.list_directories(".versions") == []
    assert read_directory(storage, ".taxonomy/t") == taxonomy.contents


def test_pointer_can_be_switched_and_deleted(storage):
    storage.check_name_available("nt")
    assert storage.get_live_label("nt") is None
    for label in ("1", "2", "2", "1"):
        storage.write_file(f".versions/nt/{label}/nt.nin", b"x")
        switch_pointer(storage, "nt", label, "nucl")
        assert storage.get_live_label("nt") == label
    storage.check_name_available("nt")
    storage.delete_pointer("nt")
    storage.delete_pointer("nt")
    assert storage.get_live_label("nt") is None
    assert storage.list_directories(".versions/nt") == ["1", "2"]


def test_set_taxonomy_exposes_exactly_one_taxonomy_set(storage):
    old_taxonomy, new_taxonomy = make_taxonomy(0), make_taxonomy(2)
    file_names = write_taxonomy_set(storage, "old", old_taxonomy)
    write_taxonomy_set(storage, "new", new_taxonomy)
    for set_name, selected_names, taxonomy in [
        ("old", file_names, old_taxonomy),
        ("new", TAXDB_FILES, new_taxonomy),
        ("new", file_names, new_taxonomy),
        ("old", [TAXONOMY_TREE_FILE], old_taxonomy),
    ]:
        storage.set_taxonomy(VERSION_DIRECTORY, set_name, selected_names)
        assert read_directory(storage, VERSION_DIRECTORY) == {
            name: taxonomy.contents[name] for name in selected_names
        }
    storage.delete_directory(".taxonomy/old", file_names)
    assert read_directory(storage, VERSION_DIRECTORY) == {
        TAXONOMY_TREE_FILE: old_taxonomy.contents[TAXONOMY_TREE_FILE]
    }
    storage.set_taxonomy(VERSION_DIRECTORY, "", [])
    assert storage.list_sizes(VERSION_DIRECTORY) == {}


def test_set_taxonomy_propagates_repaired_file(storage):
    storage.write_file(f".taxonomy/t/{TAXONOMY_TREE_FILE}", b"corrupt")
    storage.set_taxonomy(VERSION_DIRECTORY, "t", [TAXONOMY_TREE_FILE])
    storage.write_file(f".taxonomy/t/{TAXONOMY_TREE_FILE}", b"repaired")
    storage.set_taxonomy(VERSION_DIRECTORY, "t", [TAXONOMY_TREE_FILE])
    assert read_directory(storage, VERSION_DIRECTORY) == {TAXONOMY_TREE_FILE: b"repaired"}


@pytest.mark.parametrize("path", ["../a", "/tmp/a", "f/../../a", "f//a", "f\\a", "f/a\n"])
def test_invalid_relative_path_is_rejected(storage, path):
    with pytest.raises(StoreError, match="not a valid relative path"):
        storage.write_file(path, b"x")


def test_concurrent_writes_to_one_directory_succeed(storage):
    def write_files(size):
        writer = storage.open_writer(f"f/{size}", "identity")
        writer.write(b"x" * size)
        writer.commit(compute_sha256(b"x" * size))
        storage.write_file("g/shared", b"same")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_files, range(24)))
    assert storage.list_sizes("f") == {str(size): size for size in range(24)}
    assert read_directory(storage, "g") == {"shared": b"same"}
