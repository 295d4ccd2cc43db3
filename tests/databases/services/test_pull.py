import mmap
import subprocess

import pytest

from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.models import Lease
from databases.storage.azure import account
from tests.support.azure_proxy import create_error_response
from tests.support.mirror import make_database
from tests.support.storage import get_expected_hits, run_search


@pytest.fixture
def node_directory(tmp_path):
    return tmp_path / "node"


@pytest.fixture
def filesystem_site(site):
    """`site` with nt in a filesystem store, which is faster for tests that apply to any store kind."""
    site("sync", "nt")
    return site


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir() if file.is_file()}


@pytest.mark.azure_store
def test_interrupted_pull_resumes_under_lease(site, nt, node_directory, azure_proxy, monkeypatch):
    site("sync", "nt")
    monkeypatch.setattr(account, "READ_BYTES", 4096)
    account._get_cached_client.cache_clear()

    def fail_after_first_range(request):
        is_later_range = not request.headers.get("x-ms-range", "bytes=0-").startswith("bytes=0-")
        return (
            request.blob.endswith("nt.ndb") and is_later_range and create_error_response(500, "InternalError")
        )

    azure_proxy.on_request = fail_after_first_range
    assert "nt.ndb" in site("pull", "nt", str(node_directory), expected_status=1)
    assert run_search(node_directory, "nt", nt) is None
    holders = set()
    azure_proxy.on_request = lambda request: holders.update(Lease.objects.values_list("holder", flat=True))
    azure_proxy.requests = []
    site("pull", "nt", str(node_directory))
    first_request = next(request for request in azure_proxy.requests if request.blob.endswith("nt.ndb"))
    assert first_request.headers["x-ms-range"].startswith("bytes=4096-")
    assert [str(node_directory) in holder for holder in holders] == [True]
    assert not Lease.objects.exists()
    assert read_files(node_directory) == site.inspector.read_files("nt")
    assert run_search(node_directory, "nt", nt, 25) == get_expected_hits(nt, 25)


@pytest.mark.azure_store
def test_pulled_shard_has_only_its_volumes_and_full_database_evalues(site, nt, node_directory):
    site("sync", "nt")
    assert site("pull", "nt", str(node_directory), "--shard", "3/3").startswith(
        f"{node_directory}/nt_shard_02\n"
    )
    assert [file.name for file in node_directory.glob("*.nsq")] == ["nt.02.nsq"]
    assert run_search(node_directory, "nt_shard_02", nt, 24, "-taxids", "9606") == get_expected_hits(nt, 24)
    assert run_search(node_directory, "nt", nt, 24) is None

    def get_evalues(db):
        command = ["blastn", "-db", db, "-outfmt", "6 saccver evalue"]
        return subprocess.check_output(command, input=nt.records[24].sequence[:60], text=True)

    assert (
        get_evalues(node_directory / "nt_shard_02")
        == get_evalues(nt.path)
        != get_evalues(node_directory / "nt.02")
    )
    site("pull", "nt", str(node_directory), "--shard", "1/3")
    assert run_search(node_directory, "nt_shard_00", nt) == get_expected_hits(nt)
    assert run_search(node_directory, "nt_shard_02", nt, 24) == get_expected_hits(nt, 24)


def test_repeated_pull_copies_only_corrupt_file(filesystem_site, nt, node_directory):
    filesystem_site("pull", "nt", str(node_directory))
    (node_directory / "nt.01.nsq").write_bytes(bytes(len(nt.contents["nt.01.nsq"])))
    assert "copied 1 of" in filesystem_site("pull", "nt", str(node_directory))
    assert read_files(node_directory).items() >= nt.contents.items()


def test_pull_replaces_all_old_files_only_when_they_have_no_readers(
    filesystem_site, mirror, nt, node_directory
):
    filesystem_site("pull", "nt", str(node_directory))
    filesystem_site("pull", "nt", str(node_directory), "--shard", "3/3")
    newer = make_database("nt", volume_count=2, seed=1)
    mirror.publish_release(newer)
    filesystem_site("sync", "nt")
    with (node_directory / "nt.00.nin").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ):
        assert "is reading nt" in filesystem_site("pull", "nt", str(node_directory), expected_status=1)
    assert run_search(node_directory, "nt", nt) == get_expected_hits(nt)
    filesystem_site("pull", "nt", str(node_directory))
    assert read_files(node_directory).keys() == {*newer.contents, *TAXONOMY_FILES, "nt-nucl-metadata.json"}
    assert run_search(node_directory, "nt", newer) == get_expected_hits(newer)


def test_pull_of_corrupt_file_leaves_no_searchable_copy(filesystem_site, nt, node_directory):
    filesystem_site.get_database().storage.write_file(
        f"{filesystem_site.get_live_version().directory}/nt.01.nsq", bytes(len(nt.contents["nt.01.nsq"]))
    )
    assert "nt.01.nsq does not match its recorded size or checksum" in filesystem_site(
        "pull", "nt", str(node_directory), expected_status=1
    )
    assert run_search(node_directory, "nt", nt) is None


def test_pull_preserves_unmanaged_files(filesystem_site, node_directory):
    node_directory.mkdir()
    (node_directory / "nt.07.nsq").write_bytes(b"unmanaged")
    assert "nt.07.nsq already exists" in filesystem_site("pull", "nt", str(node_directory), expected_status=1)
    (node_directory / "nt.07.nsq").rename(node_directory / "taxdb.btd")
    filesystem_site("pull", "nt", str(node_directory))
    assert (read_files(node_directory)["taxdb.btd"], "taxdb.bti" in read_files(node_directory)) == (
        b"unmanaged",
        False,
    )


def test_pull_rejects_out_of_range_shard(filesystem_site, node_directory):
    for shard, expected_error in (
        ("0/2", "from 1 to N"),
        ("3/2", "from 1 to N"),
        ("1/4", "Request 1 to 3"),
    ):
        assert expected_error in filesystem_site(
            "pull", "nt", str(node_directory), "--shard", shard, expected_status=1
        )
