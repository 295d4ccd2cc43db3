import random
import threading
from dataclasses import replace

import pytest

from databases.sources import download, exceptions, fasta
from databases.sources.download import Download
from databases.sources.files import RemoteFile
from databases.sources.http import FILE_ATTEMPTS, HttpClient, TimeoutConfig
from tests.support.mirror import faults

CONTENT = random.Random(0).randbytes(95_000)


@pytest.fixture
def mirror(make_mirror):
    return make_mirror()


@pytest.fixture
def remote_file(mirror):
    return RemoteFile("big.gz", mirror.put_file("big.gz", CONTENT), len(CONTENT))


def download_file(client, remote_file, **options):
    return b"".join(Download(client, remote_file).iterate_chunks(**options))


def get_range_headers(mirror):
    return [request.headers.get("Range") for request in mirror.get_requests()]


def test_truncated_response_resumes_at_offset_with_if_match(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.ShortBody(40_000))
    assert download_file(http_client, remote_file) == CONTENT
    assert get_range_headers(mirror) == [None, "bytes=40000-", "bytes=80000-"]
    assert "If-Match" in mirror.get_requests()[1].headers


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("fault", [faults.Reset(3000), faults.ShortBody(3000)], ids=["reset", "short body"])
def test_download_completes_despite_repeated_disconnects(
    mirror, http_client, remote_file, small_ranges, concurrency, fault
):
    mirror.inject_fault("*", fault)
    assert download_file(http_client, remote_file, concurrency=concurrency) == CONTENT


def test_stalled_download_times_out_and_resumes(mirror, remote_file):
    mirror.stall_download("*", after_bytes=1000)
    assert download_file(HttpClient(timeouts=TimeoutConfig(0.001, stall_seconds=0.3)), remote_file) == CONTENT
    assert get_range_headers(mirror)[:2] == [None, "bytes=1000-"]


@pytest.mark.parametrize(
    ("status_code", "error_class"),
    [(403, exceptions.ForbiddenError), (429, exceptions.ThrottledError), (503, exceptions.ServerError)],
)
def test_http_errors_are_retried_then_raised_with_file_name_and_status(
    mirror, http_client, remote_file, status_code, error_class
):
    mirror.inject_fault("*", faults.Status(status_code), times=2 * FILE_ATTEMPTS - 1)
    with pytest.raises(error_class, match=rf"big\.gz.*{status_code}"):
        download_file(http_client, remote_file)
    assert len(http_client.limiter.failures) == FILE_ATTEMPTS
    assert download_file(http_client, remote_file) == CONTENT


@pytest.mark.parametrize(("header_value", "expected_seconds"), [(7, 7), (10**9, 300), ("soon", 0)])
def test_retry_after_is_parsed_and_capped(mirror, http_client, remote_file, header_value, expected_seconds):
    mirror.inject_fault("*", faults.Status(429, retry_after=header_value))
    with pytest.raises(exceptions.ThrottledError) as error:
        http_client.head(remote_file.url, max_attempts=1)
    assert error.value.retry_after == expected_seconds


def test_missing_file_is_not_retried(mirror, http_client, remote_file):
    mirror.delete_files("big.gz")
    with pytest.raises(exceptions.NotFoundError):
        download_file(http_client, remote_file)
    assert len(mirror.requests) == 1 and not http_client.limiter.failures


def test_ranges_are_fetched_concurrently_and_yielded_in_order(mirror, http_client, remote_file, small_ranges):
    mirror.add_hook("*", threading.Barrier(4, timeout=20).wait, times=4)
    assert download_file(http_client, remote_file, offset=5, concurrency=4) == CONTENT[5:]
    assert mirror.peak_concurrency == 4
    assert mirror.count_volume_bytes() == len(CONTENT) - 5


@pytest.mark.parametrize("options", [{"concurrency": 4}, {"offset": 50_000}, {"offset": 7, "concurrency": 3}])
def test_download_returns_requested_bytes_if_server_ignores_range(
    mirror, http_client, remote_file, small_ranges, options
):
    mirror.inject_fault("*", faults.RangeIgnored())
    assert download_file(http_client, remote_file, **options) == CONTENT[options.get("offset", 0) :]


def test_x_gzip_response_is_not_decompressed(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.XGzip())
    assert download_file(http_client, remote_file) == CONTENT


@pytest.mark.parametrize("content", [CONTENT[::-1], CONTENT + b"more"], ids=["same size", "longer"])
def test_download_rejects_file_replaced_between_connections(mirror, http_client, remote_file, content):
    mirror.inject_fault("*", faults.ShortBody(1000), times=1)
    mirror.inject_fault("*", faults.Hook(lambda: mirror.put_file("big.gz", content)), skip=1)
    with pytest.raises(exceptions.UpstreamChangedError, match=r"big\.gz"):
        download_file(http_client, remote_file)


def test_download_of_unknown_size_resumes(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.ShortBody(60_000))
    assert download_file(http_client, replace(remote_file, size=None)) == CONTENT


def test_download_rejects_unexpected_content_range(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.Headers({"Content-Range": "bytes 0-94999/95000"}))
    with pytest.raises(
        exceptions.ContentValidationError, match="Content-Range does not start at the requested offset 10"
    ):
        download_file(http_client, remote_file, offset=10)


def test_html_error_page_is_rejected_as_file_and_as_document(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.ErrorPage())
    with pytest.raises(exceptions.ContentValidationError, match=r"big\.gz returned an HTML page"):
        download_file(http_client, remote_file)
    with pytest.raises(exceptions.ContentValidationError, match="HTML page"):
        http_client.fetch_document(remote_file.url, 1000)


def test_fetch_document_retries_truncated_body_and_enforces_size_limit(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.ShortBody(100), times=1)
    assert http_client.fetch_document(remote_file.url, len(CONTENT)) == CONTENT
    with pytest.raises(exceptions.ContentValidationError, match="limit of 1,000 bytes"):
        http_client.fetch_document(remote_file.url, 1000)


def test_error_message_redacts_url_credentials(mirror, http_client, remote_file):
    url = remote_file.url.replace("//", "//me:secret@") + "?signature=secret"
    mirror.inject_fault("*", faults.Reset())
    with pytest.raises(exceptions.ConnectionLostError, match=r"big\.gz") as error:
        download_file(http_client, replace(remote_file, url=url))
    assert "secret" not in str(error.value)


def test_probe_input_detects_changed_fasta_and_rejects_invalid_paths(
    mirror, http_client, remote_file, tmp_path
):
    for location in (remote_file.url, str(mirror.get_path("big.gz"))):
        original_probe = fasta.probe_input(location, http_client)
        assert fasta.probe_input(location, http_client) == original_probe
        mirror.put_file("big.gz", CONTENT[::-1])
        assert fasta.probe_input(location, http_client).checksum != original_probe.checksum
    for path in (tmp_path, tmp_path / "absent", mirror.get_path("big.gz") / "inside"):
        with pytest.raises(exceptions.SourceError, match=path.name):
            fasta.probe_input(str(path), http_client)


def test_download_progresses_without_free_read_ahead_slots(
    mirror, http_client, remote_file, small_ranges, monkeypatch
):
    monkeypatch.setattr(download, "_read_ahead_slots", read_ahead_slots := threading.Semaphore(2))
    other_chunks = Download(http_client, remote_file).iterate_chunks(concurrency=8)
    next(other_chunks)
    assert not read_ahead_slots.acquire(blocking=False)
    assert download_file(http_client, remote_file, concurrency=8) == CONTENT
    other_chunks.close()
    assert [read_ahead_slots.acquire(blocking=False) for _ in range(3)] == [True, True, False]


def test_download_is_retried_if_last_attempt_opens_circuit_breaker(mirror, http_client, remote_file):
    mirror.inject_fault("*", faults.Status(503), times=FILE_ATTEMPTS)
    http_client.limiter.is_paused = lambda: len(mirror.requests) == FILE_ATTEMPTS
    assert download_file(http_client, remote_file) == CONTENT
