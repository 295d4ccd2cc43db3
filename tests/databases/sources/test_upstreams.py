import json

import pytest

from databases.sources import exceptions
from databases.sources.archives import ArchiveUpstream
from databases.sources.download import Download
from databases.sources.files import compute_fingerprint
from databases.sources.s3 import S3Upstream
from tests.support.marks import all_mirror_kinds, bucket_mirrors, s3_mirror
from tests.support.mirror import faults, make_database, make_taxonomy


def list_remote_files(upstream, db="nt"):
    return {
        remote_file.name: remote_file
        for remote_file in upstream.fetch_sizes(upstream.list_files(upstream.fetch_release(), db))
    }


def download_and_verify(upstream, remote_file):
    """Download `remote_file`, verify its checksum, and return the name of the verification method."""
    checksum = upstream.create_checksum(remote_file)
    for chunk in Download(upstream.client, remote_file).iterate_chunks():
        checksum.update(chunk)
    return checksum.verify_digest()


@all_mirror_kinds
def test_listed_files_have_correct_size_and_checksum(mirror, upstream):
    files = list_remote_files(upstream)
    assert mirror.get_volume_file_name("nt", 2) in files
    for name, remote_file in files.items():
        assert remote_file.size == mirror.get_path(name).stat().st_size
        assert download_and_verify(upstream, remote_file) == "md5"


@all_mirror_kinds
def test_file_list_comes_from_manifest_not_name_prefix(mirror, upstream):
    original_names = list(list_remote_files(upstream))
    mirror.publish_release(
        make_database("nt_euk", volume_count=1), make_database("nt.38_top_level", volume_count=1)
    )
    assert list(list_remote_files(upstream)) == original_names
    assert mirror.get_volume_file_name("nt.38_top_level") in list_remote_files(upstream, "nt.38_top_level")


@all_mirror_kinds
def test_fingerprint_changes_only_with_database_files(mirror, upstream):
    original_fingerprint = compute_fingerprint(list_remote_files(upstream).values())
    mirror.publish_release(make_taxonomy(1))
    assert compute_fingerprint(upstream.list_files(upstream.fetch_release(), "nt")) == original_fingerprint
    mirror.publish_release(make_database(seed=1))
    assert compute_fingerprint(list_remote_files(upstream).values()) != original_fingerprint


@bucket_mirrors
def test_bucket_listing_is_paginated(mirror, upstream, nt):
    mirror.bucket.page_size = 5
    assert list_remote_files(upstream).keys() == nt.contents.keys()
    assert len(mirror.get_requests("listing")) == 4


@bucket_mirrors
@pytest.mark.parametrize("pointer_template", ["{}", "{}\n", "\ufeff {}\r\n"])
def test_latest_dir_determines_snapshot(mirror, upstream, pointer_template):
    (mirror.root / "latest-dir").write_text(pointer_template.format(mirror.layout.snapshot))
    mirror.create_incomplete_snapshot()
    assert upstream.fetch_release().name == mirror.layout.snapshot


@s3_mirror
@pytest.mark.parametrize("pointer_content", ["", "../other", "a b"])
def test_invalid_latest_dir_is_rejected(mirror, upstream, pointer_content):
    (mirror.root / "latest-dir").write_text(pointer_content)
    with pytest.raises(exceptions.ContentValidationError, match="latest-dir"):
        upstream.fetch_release()


@bucket_mirrors
def test_file_missing_from_bucket_error_names_file(mirror, upstream):
    mirror.delete_files("nt.01.nhr")
    with pytest.raises(exceptions.NotFoundError, match=r"nt\.01\.nhr"):
        list_remote_files(upstream)


@bucket_mirrors
def test_malformed_bucket_listing_is_rejected(mirror, upstream):
    mirror.inject_fault("listing", faults.FlippedByte(offset=0))
    with pytest.raises(exceptions.ContentValidationError, match="listing"):
        list_remote_files(upstream)


@pytest.mark.parametrize(("mirror_kind", "expected_method"), [("s3", "multipart md5"), ("gcs", "crc32c")])
@pytest.mark.parametrize("part_bytes", [5000, 8192])
def test_multipart_upload_checksum_is_verified(mirror, upstream, expected_method, part_bytes):
    mirror.bucket.part_bytes = part_bytes
    remote_file = list_remote_files(upstream)["nt.ndb"]
    assert download_and_verify(upstream, remote_file) == expected_method
    mirror.inject_fault("nt.ndb", faults.FlippedByte())
    with pytest.raises(exceptions.ContentValidationError, match=r"nt\.ndb: checksum mismatch"):
        download_and_verify(upstream, remote_file)


@s3_mirror
@pytest.mark.parametrize("status_code", [400, 403])
def test_unknown_part_size_falls_back_to_size_check(mirror, upstream, status_code):
    mirror.bucket.part_bytes = 5000
    mirror.inject_fault("nt.ndb", faults.Status(status_code), method="HEAD")
    assert download_and_verify(upstream, list_remote_files(upstream)["nt.ndb"]) == "size"


@all_mirror_kinds
def test_probe_file_returns_taxonomy_checksum_without_download(mirror, upstream):
    for name in upstream.taxonomy_names:
        remote_file = upstream.probe_file(mirror.layout.snapshot, name)
        assert not mirror.get_requests(name)
        assert download_and_verify(upstream, remote_file) == "md5"
    with pytest.raises(exceptions.NotFoundError):
        upstream.probe_file(mirror.layout.snapshot, "absent")


@all_mirror_kinds
def test_fetch_metadata_falls_back_to_manifest_entry(mirror, upstream):
    name, release = "nt-nucl-metadata.json", upstream.fetch_release()
    mirror.put_file(name, metadata := b" " + mirror.get_path(name).read_bytes())
    assert upstream.fetch_metadata(release, "nt", name) == metadata
    mirror.delete_files(name)
    assert json.loads(upstream.fetch_metadata(release, "nt", name)) == json.loads(metadata)


def test_md5_file_accepts_bom_and_uppercase_and_rejects_empty_content(mirror, upstream):
    original_files = list_remote_files(upstream)
    mirror.put_file(
        "nt.00.tar.gz.md5", b"\xef\xbb\xbf" + mirror.get_path("nt.00.tar.gz.md5").read_bytes().upper()
    )
    assert list_remote_files(upstream) == original_files
    mirror.put_file("nt.00.tar.gz.md5", b"")
    with pytest.raises(exceptions.ContentValidationError, match=r"nt\.00\.tar\.gz\.md5"):
        list_remote_files(upstream)


def test_mismatched_source_kind_is_reported(make_mirror, mirror, http_client, nt):
    bucket = make_mirror("s3").publish_release(nt)
    with pytest.raises(exceptions.InvalidManifestError, match="bucket"):
        list_remote_files(ArchiveUpstream(bucket.url + bucket.layout.snapshot, http_client))
    with pytest.raises(exceptions.NotFoundError, match="latest-dir"):
        S3Upstream(mirror.url, http_client).fetch_release()
