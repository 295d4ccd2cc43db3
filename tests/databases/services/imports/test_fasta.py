import bz2
import gzip
import lzma
import os
import stat
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from databases.jobs import submit_job
from databases.models import Version
from databases.services import leases
from databases.services.imports import fasta as fasta_import
from jobs import worker
from jobs.queue_names import COMPUTE_QUEUE, TRANSFER_QUEUE
from tests.support.mirror import faults, make_database


def encode_fasta(database):
    return "".join(record.fasta for record in database.records).encode()


@pytest.fixture
def lab_database(nt):
    return replace(nt, name="lab")


@pytest.fixture
def fasta_path(tmp_path, lab_database):
    (tmp_path / "lab.fa").write_bytes(encode_fasta(lab_database))
    return tmp_path / "lab.fa"


@pytest.fixture
def fasta_site(site, fasta_path):
    """`site` with the database lab built from `fasta_path`."""
    site("add", "lab", "--fasta", str(fasta_path), "--parse-seqids")
    site("sync", "lab")
    return site


def is_record_found(site, database, index=0):
    return site.inspector.run_search(database, index, "saccver") == [(database.records[index].accession,)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_sync_builds_from_url_and_detects_dbtype(site, mirror, swissprot, compress):
    site(
        "add",
        "lab",
        "--fasta",
        mirror.put_file("lab.data", compress(encode_fasta(swissprot))),
        "--parse-seqids",
    )
    assert "lab: updated" in site("sync", "lab")
    assert is_record_found(site, replace(swissprot, name="lab"), -1)
    live_version = site.get_live_version("lab")
    assert (live_version.dbtype, live_version.sequence_count) == ("prot", 10)
    assert "added 10 sequences" in live_version.build_log
    assert "lab-prot-metadata.json" in site.inspector.read_files("lab")
    assert not fasta_import.get_scratch_directory(site.get_database("lab")).exists()


def test_sync_does_not_download_unchanged_url(site, mirror, lab_database):
    site("add", "lab", "--fasta", mirror.put_file("lab.fa", encode_fasta(lab_database)))
    site("sync", "lab")
    mirror.clear_request_log()
    assert "unchanged" in site("sync", "lab")
    assert len(mirror.get_requests("lab.fa")) == 1
    assert "unchanged" in site("sync", "lab", "--dry-run")


def test_mtime_change_alone_creates_no_version(fasta_site, fasta_path):
    os.utime(fasta_path, (1, 1))
    assert fasta_site.run_job("check", "lab").outcome == "available"
    assert "unchanged" in fasta_site("sync", "lab")
    assert fasta_site.run_job("check", "lab").outcome == "unchanged"
    assert Version.objects.count() == 1


def test_changed_content_or_options_create_version(fasta_site, fasta_path):
    other_database = replace(make_database(seed=1), name="lab")
    fasta_path.write_bytes(encode_fasta(other_database))
    assert "updated" in fasta_site("sync", "lab")
    assert is_record_found(fasta_site, other_database)
    fasta_site("add", "lab", "--title", "Our strains")
    assert "updated" in fasta_site("sync", "lab")
    assert fasta_site.get_live_version("lab").title == "Our strains"


def test_sync_does_not_rebuild_rolled_back_version(fasta_site, fasta_path, lab_database):
    fasta_path.write_bytes(encode_fasta(make_database(seed=1)))
    fasta_site("sync", "lab")
    fasta_site("rollback", "lab")
    assert "rolled back" in fasta_site("sync", "lab")
    assert is_record_found(fasta_site, lab_database)


def test_taxid_map_resolves_names_with_stored_taxonomy(installed_site, fasta_path, lab_database, tmp_path):
    (tmp_path / "map").write_text(
        "".join(f"{record.accession}\t{record.taxid}\n" for record in lab_database.records)
    )
    installed_site("add", "lab", "--fasta", str(fasta_path), "--taxid-map", str(tmp_path / "map"))
    installed_site("sync", "lab")
    assert installed_site.inspector.run_search(lab_database, 1, "ssciname") == [("Escherichia coli",)]
    assert installed_site.inspector.read_taxonomy_files(
        "lab"
    ) == installed_site.inspector.read_taxonomy_files("nt")
    assert not installed_site.mirror.requests


def test_sync_fetches_taxonomy_from_configured_source(site, fasta_path, taxonomy):
    site("add", "lab", "--fasta", str(fasta_path), "--source", "mirror")
    site("sync", "lab")
    assert site.inspector.read_taxonomy_files("lab") == taxonomy.contents


@pytest.mark.parametrize(
    ("content", "expected_texts"),
    [
        (b"", ["lab.fa"]),
        (b">a\nACGT\n>b\n>c\nACGT\n", ["lab.fa", "line 3"]),
        (b">a\nACGT\n>A\nACGT\n", ["lab.fa", "line 3"]),
        (gzip.compress(b">a\n" + b"ACGT" * 1000)[:-9], ["lab.fa"]),
        (b"<html><body>Not found</body></html>", ["lab.fa"]),
    ],
    ids=["empty", "empty record", "duplicate id", "truncated gzip", "HTML page"],
)
def test_invalid_fasta_leaves_live_version_unchanged(fasta_site, fasta_path, content, expected_texts):
    fasta_path.write_bytes(content)
    fasta_site.assert_sync_fails(*expected_texts, db="lab")
    assert not fasta_import.get_scratch_directory(fasta_site.get_database("lab")).exists()


def test_missing_fasta_error_names_file(fasta_site, fasta_path):
    fasta_path.unlink()
    fasta_site.assert_sync_fails("lab.fa does not exist", db="lab")
    assert "does not exist" in fasta_site("add", "other", "--fasta", str(fasta_path), expected_status=1)


def test_sync_discards_truncated_download(site, mirror, lab_database):
    site("add", "lab", "--fasta", mirror.put_file("lab.fa", encode_fasta(lab_database)))
    mirror.inject_fault("lab.fa", faults.ShortBody(5000), times=1, skip=1)
    mirror.inject_fault("lab.fa", faults.ShortBody(0), skip=1)
    assert "lab.fa" in site("sync", "lab", expected_status=1)
    assert site.get_live_version("lab") is None
    mirror.clear_faults()
    site("sync", "lab")
    assert site.get_live_version("lab").sequence_count == len(lab_database.records)


def test_sync_rejects_fasta_modified_during_build(fasta_site, fasta_path, monkeypatch):
    original_build_database = fasta_import.build_database

    def build_and_append_record(*arguments):
        result = original_build_database(*arguments)
        with fasta_path.open("a") as file:
            file.write(">late\nACGT\n")
        return result

    fasta_path.write_bytes(encode_fasta(make_database(seed=1)))
    monkeypatch.setattr(fasta_import, "build_database", build_and_append_record)
    fasta_site.assert_sync_fails("changed while it was being read", db="lab")


def test_sync_without_blast_prints_installation_hint(site, fasta_path, monkeypatch):
    site("add", "lab", "--fasta", str(fasta_path))
    monkeypatch.setenv("PATH", "/nonexistent")
    assert "ncbi-blast+" in site("sync", "lab", expected_status=1)


def test_sync_repairs_corrupt_version_by_rebuilding(fasta_site, lab_database):
    fasta_site.inspector.corrupt_file("lab", "lab.nsq")
    fasta_site("verify", "lab", expected_status=1)
    assert "updated" in fasta_site("sync", "lab")
    fasta_site("verify", "lab", "--deep")


def test_update_is_deferred_until_lease_is_released(fasta_site, fasta_path):
    lease, _ = leases.acquire_lease(fasta_site.get_database("lab"), "a job")
    fasta_path.write_bytes(encode_fasta(make_database(seed=1)))
    assert "deferred" in fasta_site("sync", "lab")
    leases.release_lease(lease)
    assert "updated" in fasta_site("sync", "lab")
    assert Version.objects.count() == 2


def test_sync_imports_across_file_systems_with_store_modes(site, fasta_path, lab_database, settings):
    site("store", "add", "local", "--kind", "filesystem", "--folder-mode", "0750", "--file-mode", "0640")
    site("add", "lab", "--fasta", str(fasta_path), "--parse-seqids", "--max-file-size", "3KB")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as settings.BUILD_SCRATCH:
        assert Path(settings.BUILD_SCRATCH).stat().st_dev != settings.HOME.stat().st_dev
        site("sync", "lab")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (site.store.root / "lab").iterdir()} == {0o640}
    assert site.get_live_version("lab").volume_count > 1
    assert is_record_found(site, lab_database, -1)


def test_worker_downloads_on_transfer_queue_and_builds_on_compute_queue(site, mirror, lab_database):
    site("add", "lab", "--fasta", mirror.put_file("lab.fa", encode_fasta(lab_database)))
    job = submit_job("sync", site.get_database("lab"), "tester")
    worker.run_queued_jobs(job.pk, TRANSFER_QUEUE)
    job.refresh_from_db()
    assert (job.state, job.queue) == ("queued", COMPUTE_QUEUE)
    mirror.clear_request_log()
    worker.run_queued_jobs(job.pk, COMPUTE_QUEUE)
    job.refresh_from_db()
    assert job.outcome == "updated"
    assert len(mirror.get_requests("lab.fa")) == 1  # Only the probe; no second download.


def test_url_signature_is_omitted_from_output_and_manifest(site, mirror, lab_database):
    site("add", "lab", "--fasta", mirror.put_file("lab.fa", encode_fasta(lab_database)) + "?sig=secret")
    output = site("sync", "lab") + site("status", "lab", "--json")
    assert "secret" not in output
    assert b"secret" not in site.inspector.read_files("lab")["blastdepot-manifest.json"]


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_sync_rejects_corrupt_second_compressed_stream(fasta_site, fasta_path, compress):
    first_stream, second_stream = (compress(encode_fasta(make_database(seed=seed))) for seed in (1, 2))
    fasta_path.write_bytes(first_stream + second_stream[:200] + b"XXXX" + second_stream[204:])
    fasta_site.assert_sync_fails("lab.fa is corrupt", db="lab")
    fasta_path.write_bytes(first_stream + b"\0" * 8 + second_stream)
    fasta_site("sync", "lab")
    assert fasta_site.get_live_version("lab").sequence_count == 60


def test_sync_rejects_tar_archive(fasta_site, fasta_path, tmp_path):
    (tmp_path / "inner.fa").write_bytes(fasta_path.read_bytes())
    with tarfile.open(fasta_path, "w:gz") as archive:
        archive.add(tmp_path / "inner.fa")
    fasta_site.assert_sync_fails("is a tar archive", db="lab")
