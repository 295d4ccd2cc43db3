"""Sync, verify, repair, adopt and remove in an Azure store."""

import pytest

from databases.models import Database, LivePeriod, StagedFile, TaxonomySet, Version
from tests.support.marks import all_mirror_kinds, archives_and_s3_mirrors
from tests.support.mirror import faults
from tests.support.storage import get_expected_hits, run_search

pytestmark = pytest.mark.azure_store


@all_mirror_kinds
def test_sync_creates_missing_container_and_installs_database(site, swissprot, taxonomy):
    site.inspector.container.delete_container()
    site("sync", "swissprot")
    site.inspector.assert_serves(swissprot, taxonomy)
    url = site.get_live_version("swissprot").db_path
    assert url.startswith("http://127.0.0.1") and url in site("status", "--json")
    assert run_search(
        site.inspector.download_files(site.get_live_version("swissprot").directory), "swissprot", swissprot
    ) == get_expected_hits(swissprot)


@archives_and_s3_mirrors
def test_checksum_mismatch_commits_no_corrupt_blob_or_flat_copy(site, mirror):
    mirror.inject_fault(mirror.get_volume_file_name("nt", 1), faults.FlippedByte())
    assert "checksum" in site("sync", "nt", expected_status=1)
    assert [
        name
        for name in site.inspector.list_blob_names()
        if name.endswith("nt.01.nsq") or name.startswith("nt/")
    ] == []


def test_corrupt_blob_is_detected_and_repaired_with_one_download(site, mirror, nt, azure_proxy, settings):
    settings.GRACE_DAYS = 0
    site("sync", "nt")
    first_version = site.get_live_version()
    site.inspector.upload_files(first_version.directory, {"nt.01.nsq": bytes(len(nt.contents["nt.01.nsq"]))})
    assert "nt.01.nsq does not match" in site("verify", "nt", expected_status=1)
    mirror.clear_request_log()
    azure_proxy.should_delay_copy = lambda request: (
        request.blob.endswith("nt.00.nsq") and not azure_proxy.delayed_copies
    )
    azure_proxy.on_request = lambda request: (
        request.blob in azure_proxy.delayed_copies
        and request.method == "HEAD"
        and azure_proxy.finish_copies()
    )
    site("sync", "nt")
    assert [request.name for request in mirror.get_requests("nt.*.tar.gz", "GET")] == ["nt.01.tar.gz"]
    assert "is intact" in site("verify", "nt")
    site.inspector.assert_serves(nt)
    Database.objects.update(keep_count=1)
    site("shards", "nt", "2")
    site("prune", "nt")
    assert site.inspector.list_blob_names(f"{first_version.directory}/") == []
    site("remove", "nt", "--yes")
    assert {name.partition("/")[0] for name in site.inspector.list_blob_names()} == {".history", ".taxonomy"}


def test_fasta_build_and_adopted_directory_are_uploaded(site, nt, swissprot, tmp_path):
    fasta_path = tmp_path / "lab.fa"
    fasta_path.write_text("".join(record.fasta for record in nt.records))
    site("add", "lab", "--fasta", str(fasta_path), "--parse-seqids")
    site("sync", "lab")
    assert run_search(site.inspector.download_files("lab"), "lab", nt) == [f"{nt.records[0].accession} N/A"]
    site("adopt", str(swissprot.directory))
    site.inspector.assert_serves(swissprot)


def test_adopt_restores_deleted_sql_rows_without_copying_blobs(site, nt, azure_proxy):
    site("sync", "nt")
    label = site.get_live_version().label
    for model in (LivePeriod, StagedFile, Version, Database, TaxonomySet):
        model.objects.all().delete()
    azure_proxy.requests.clear()
    site("adopt", "--store", "cloud")
    assert site.get_live_version().label == label
    assert "unchanged" in site("sync", "nt")
    assert azure_proxy.get_requests("copy") == []
