import gzip
import os

import pytest

from core.exceptions import DepotError
from databases.models import Store
from merges.engine.exceptions import MergeError
from merges.engine.inputs import local_shards
from merges.expiry import delete_expired_files
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge
from merges.roots import resolve_results_location


def create_batch_files(merge_client, extension="tsv"):
    shards = enumerate(merge_client.read_sample_shards(extension).values())
    return {f"shard_0{index}/batch_000-blastn-nt.out.gz": gzip.compress(data) for index, data in shards}


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def test_directory_of_batches_matches_unsharded_search(merge_client, merge_root):
    write_files(merge_root / "run", create_batch_files(merge_client) | {"shard_00/log.txt": b"done"})
    assert merge_client.matches_unsharded_search(merge_client.run_merge(folder=f"{merge_root}/run/"))


def test_missing_batch_fails_merge_and_retry_succeeds_once_it_exists(merge_client, merge_root):
    first_batch, second_batch = create_batch_files(merge_client).items()
    write_files(merge_root, dict([first_batch]) | {"shard_01/log.txt": b"running"})
    merge = merge_client.run_merge(folder=str(merge_root))
    assert "shard_01: batch_000 is missing" in merge["job"]["message"]
    write_files(merge_root, dict([second_batch]))
    merge_client.post(f"/admin/merges/merge/{merge['id']}/retry/")
    merge_client.run_worker()
    assert merge_client.matches_unsharded_search(merge_client.get(f"/api/merges/{merge['id']}").json())


def test_dangling_symlink_as_last_shard_directory_fails_merge(merge_client, merge_root):
    write_files(merge_root, dict([next(iter(create_batch_files(merge_client).items()))]))
    (merge_root / "shard_01").symlink_to(merge_root / "unmounted")
    job = merge_client.run_merge(folder=str(merge_root))["job"]
    assert job["state"] == "failed" and "shard_01" in job["message"]
    with pytest.raises(MergeError, match="shard_01"):
        local_shards([merge_root])


def test_dangling_symlink_as_shard_file_fails_merge(merge_client, merge_root):
    write_files(merge_root, {"shard_00.out": merge_client.read_sample_shards()["shard_00.tsv"]})
    link_path = merge_root / "shard_01.out"
    link_path.symlink_to(merge_root / "missing.out")
    merge = merge_client.run_merge(folder=str(merge_root))
    assert (merge["state"], merge["downloads"]) == ("failed", {})
    assert merge["job"]["message"] == f"{link_path} is a symlink to a file that does not exist."


@pytest.mark.parametrize(
    "location_template", ["{}-other", "{}/../results-other", "{}/link", "{}/../none", "results", "/"]
)
def test_directory_outside_roots_is_rejected(merge_client, merge_root, location_template):
    (merge_root / "link").symlink_to(
        write_files(merge_root.with_name("results-other"), merge_client.read_sample_shards())
    )
    response = merge_client.submit_merge(folder=location_template.format(merge_root))
    assert response.json()["fields"] == {"folder": f"Results can be read only under: {merge_root}."}


@pytest.mark.parametrize("link_path", ["shard_01", "shard_01/batch_000-blastn-nt.out.gz"])
def test_symlinks_are_followed_only_inside_root(merge_client, merge_root, link_path):
    run_directory = write_files(merge_root / "run", create_batch_files(merge_client))
    (run_directory / link_path).rename(merge_root / "target")
    (run_directory / link_path).symlink_to(merge_root / "target")
    assert merge_client.matches_unsharded_search(merge_client.run_merge(folder=str(run_directory)))
    (merge_root / "target").rename(merge_root.with_name("outside"))
    (merge_root / "target").symlink_to(merge_root.with_name("outside"))
    assert "leads out of" in merge_client.run_merge(folder=str(run_directory))["job"]["message"]


def test_symlink_created_after_listing_is_not_followed(merge_client, merge_root):
    shards = resolve_results_location(
        str(write_files(merge_root, create_batch_files(merge_client)))
    ).list_shards()
    (merge_root / "shard_00").rename(merge_root.with_name("outside"))
    (merge_root / "shard_00").symlink_to(merge_root.with_name("outside"))
    with pytest.raises(OSError, match="symbolic links"):
        shards[0].batches[0].open()


def test_fifo_is_rejected_without_blocking(merge_client, merge_root):
    os.mkfifo(merge_root / "shard_00.out")
    assert "not a regular file" in merge_client.run_merge(folder=str(merge_root))["job"]["message"]


@pytest.fixture
def blob_storage(merge_client, azurite, settings, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite)
    store = Store.objects.create(name="cloud", kind="azure", container=f"merges-{os.urandom(4).hex()}")
    settings.MERGE_ROOTS, settings.MERGE_STORE = ["cloud:results"], "cloud"
    return store.open_storage()


def test_merge_reads_from_and_writes_to_blob_storage(merge_client, blob_storage):
    blob_storage.check_writable()
    for name, data in create_batch_files(merge_client).items():
        blob_storage.write_file(f"results/run/{name}", data)
    for location in ("cloud:results/run", blob_storage.get_location("results/run")):
        assert merge_client.matches_unsharded_search(merge_client.run_merge(folder=location))
    merge_prefix = Merge.objects.first().storage_directory
    assert sorted(blob_storage.list_sizes(merge_prefix)) == [REPORT_FILE_NAME, RESULT_FILE_NAME]
    Merge.objects.update(expires_at="2020-01-01T00:00Z")
    assert delete_expired_files() == 2
    assert blob_storage.list_sizes(merge_prefix) == {}


def test_upload_creates_missing_container(merge_client, blob_storage):
    assert merge_client.matches_unsharded_search(
        merge_client.run_merge(merge_client.read_sample_shards("xml")), "xml"
    )


def test_prefix_outside_roots_is_rejected(blob_storage):
    outside_locations = [
        "cloud:",
        "cloud:results2",
        "cloud:results/../nt",
        "other:results",
        f"{blob_storage.get_location('')}2/results",
    ]
    for location in outside_locations:
        with pytest.raises(DepotError, match=r"only under|not a valid relative path"):
            resolve_results_location(location)
