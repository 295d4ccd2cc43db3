import pytest

from databases.storage.azure import blocks
from tests.support.azure_proxy import create_error_response
from tests.support.marks import bucket_mirrors, s3_mirror
from tests.support.mirror import faults, make_database

pytestmark = pytest.mark.azure_store


@s3_mirror
def test_server_side_copy_fetches_from_bucket_and_repairs_only_corrupt_blob(
    site, mirror, swissprot, azure_proxy, monkeypatch, tmp_path
):
    monkeypatch.setattr(blocks, "FETCHED_BLOCK_BYTES", 8192)
    site.configure_store(server_side_copy=True)
    site("sync", "swissprot")
    site.inspector.assert_serves(swissprot)
    assert all("x-ms-source-if-match" in request.headers for request in azure_proxy.get_requests("fetch"))
    uploaded_names = {
        request.blob.rpartition("/")[2]
        for request in azure_proxy.requests
        if request.kind in ("PUT", "PUT block")
    }
    assert not uploaded_names & swissprot.contents.keys()
    verification_by_name = {
        row.name: (row.sha256, row.verified_by) for row in site.get_live_version("swissprot").files.all()
    }
    assert (verification_by_name["swissprot.pin"], verification_by_name["swissprot.pdb"]) == (
        ("", "md5, by Azure"),
        ("", "size and ETag"),
    )
    assert "no SHA-256" in site("verify", "swissprot")
    zeroed_files = {"swissprot.psq": bytes(len(swissprot.contents["swissprot.psq"]))}
    site.inspector.upload_files(site.get_live_version("swissprot").directory, zeroed_files)
    assert "swissprot.psq does not match its recorded size or checksum" in site(
        "pull", "swissprot", str(tmp_path / "node"), expected_status=1
    )
    assert "swissprot.psq was overwritten" in site("verify", "swissprot", expected_status=1)
    azure_proxy.requests.clear()
    site("sync", "swissprot")
    assert {request.blob.rpartition("/")[2] for request in azure_proxy.get_requests("fetch")} == {
        "swissprot.psq"
    }
    assert "had only a size check" in site("pull", "swissprot", str(tmp_path / "node"))


@bucket_mirrors
def test_server_side_copy_restarts_when_upstream_file_changes(
    site, mirror, azure_proxy, swissprot, monkeypatch
):
    monkeypatch.setattr(blocks, "FETCHED_BLOCK_BYTES", 4096)
    monkeypatch.setattr(blocks, "BLOCK_CONCURRENCY", 1)
    site.configure_store(server_side_copy=True)
    new_content = make_database("swissprot", "prot", volume_count=1, seed=1).contents["swissprot.psq"]

    def overwrite_upstream_file(request):
        if request.blob.endswith(".psq") and request.headers.get("x-ms-source-range", "").startswith(
            "bytes=4096"
        ):
            azure_proxy.on_request = lambda request: None
            [upstream_path] = mirror.root.glob("*/swissprot.psq")
            upstream_path.write_bytes(new_content)

    azure_proxy.on_request = overwrite_upstream_file
    site("sync", "swissprot")
    assert site.inspector.read_files("swissprot")["swissprot.psq"] == new_content


@s3_mirror
def test_server_side_copy_reports_corrupt_unreadable_or_mixed_source(site, mirror, azure_proxy):
    site.configure_store(server_side_copy=True)
    mirror.inject_fault("nt.01.nsq", faults.FlippedByte())
    assert "checksum mismatch" in site("sync", "nt", expected_status=1)
    mirror.clear_faults()
    azure_proxy.on_request = lambda request: (
        request.kind == "fetch" and create_error_response(403, "CannotVerifyCopySource")
    )
    assert "turn off the store's server-side copy" in site("sync", "nt", expected_status=1)
    azure_proxy.on_request = lambda request: None
    mirror.replace_volume(make_database("nt", seed=5, sequences_per_volume=7), 1)
    assert "nt.01" in site("sync", "nt", expected_status=1)
    assert site.get_live_version() is None
