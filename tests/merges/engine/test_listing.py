"""The command, a local results directory and a blob prefix select the same shards."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from databases.storage.filesystem.storage import FileStorage
from merges.engine.exceptions import MergeError
from merges.engine.inputs import local_shards
from merges.roots import BlobPrefix, LocalDirectory

BATCHES = ["shard_00/batch_000.out", "shard_01/batch_000.out"]


@pytest.fixture
def results_directory(tmp_path, monkeypatch):
    directory = tmp_path / "results"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


def create_listers(directory):
    store = SimpleNamespace(open_storage=lambda: FileStorage(directory.parent))
    return {
        "command": lambda: local_shards([Path()]),
        "directory": LocalDirectory(directory, directory).list_shards,
        "prefix": BlobPrefix(store, directory.name).list_shards,
    }


@pytest.fixture(params=["command", "directory", "prefix"])
def list_shards(request, results_directory):
    return create_listers(results_directory)[request.param]


def create_files(names):
    """Create each file with its name as the content."""
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


@pytest.mark.parametrize(
    ("expected_names", "ignored_names"),
    [
        (["shard_2.out", "shard_10.out.gz"], ["shard_2.log", "shard_2.out.part", "logs/shard_3.out"]),
        (BATCHES, ["shard_00.out", "shard_01/log.txt", "shard_01/old/batch_001.out"]),
        (["shard_00/shard_00.out", "shard_01/shard_01.out"], []),
        (["shard_00.out"], ["shard_01.out/log.txt"]),
        (["shards2/shard_00.out", "shards2/shard_01.out"], []),
        (["shard_00.out"], ["shards2/shard_00.out", "shards2/shard_01.out", "shards2/shard_02.out.part"]),
    ],
)
def test_listing_selects_result_files(list_shards, expected_names, ignored_names):
    create_files(expected_names + ignored_names)
    files = [(file.name, file.size) for shard in list_shards() for file in shard.batches]
    assert files == [(name, len(name)) for name in expected_names]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["log.txt"], "found no results"),
        ([*BATCHES, "shard_02/log.txt"], "shard_02: batch_000 is missing"),
        (["shard_00.out", "shard_01.out.part"], "has not finished"),
        (["shard_0.out", "shard_00.out"], "same number"),
    ],
)
def test_listing_rejects_incomplete_or_ambiguous_results(list_shards, names, message):
    create_files(names)
    with pytest.raises(MergeError, match=message):
        list_shards()


@pytest.mark.parametrize("lister", ["command", "directory"])
def test_listing_rejects_symlink_to_another_shard(results_directory, lister):
    create_files(["shard_00.out"])
    Path("shard_01.out").symlink_to("shard_00.out")
    with pytest.raises(MergeError, match=r"shard_01\.out is given twice"):
        create_listers(results_directory)[lister]()


@pytest.mark.parametrize("lister", ["directory", "prefix"])
def test_portal_listing_enforces_entry_limit(results_directory, monkeypatch, lister):
    create_files(BATCHES)
    list_shards = create_listers(results_directory)[lister]
    monkeypatch.setattr("merges.roots.MAX_ENTRIES", 4)
    assert len(list_shards()) == 2
    monkeypatch.setattr("merges.roots.MAX_ENTRIES", 3)
    with pytest.raises(MergeError, match="more than 3 entries"):
        list_shards()


def test_local_shards_accepts_single_shard_directory(results_directory):
    create_files(BATCHES)
    assert [shard.name for shard in local_shards([Path("shard_01")])] == ["shard_01"]


def test_local_shards_groups_explicit_batch_files(results_directory):
    create_files(BATCHES)
    shards = local_shards([Path(name) for name in reversed(BATCHES)])
    assert [shard.name for shard in shards] == ["shard_00", "shard_01"]
