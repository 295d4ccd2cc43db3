"""Copy a bucket's file to Azure server-side, so that its bytes do not pass through a worker."""

import base64
from collections.abc import Callable
from typing import cast

from requests import Response

from databases.sources import exceptions
from databases.sources.base import apply_response_headers
from databases.sources.files import RemoteFile
from databases.sources.http import HttpClient
from databases.sources.urls import redact_url
from databases.storage.base import Storage, StoreError
lazy from databases.storage.azure.account import AzureRequestError
lazy from databases.storage.azure.blocks import CopySource
lazy from databases.storage.azure.storage import AzureStorage


def copy_from_url(
    storage: Storage,
    remote_file: RemoteFile,
    path: str,
    on_progress: Callable[[int], None],
    client: HttpClient,
) -> str:
    """Copy `remote_file` to `path`, and return the verification method.

    Each Azure request counts toward the connection limit of `client`.
    """
    algorithm, _, hex_digest = remote_file.checksum.partition(":")
    copy_source = CopySource(
        remote_file.url,
        *_get_size_and_etag(remote_file, client),
        md5=hex_digest if algorithm == "md5" else "",
    )
    try:
        cast("AzureStorage", storage).copy_from_url(
            path, copy_source, on_progress, client.limiter.acquire_connection
        )
    except AzureRequestError as error:
        if error.code == "Md5Mismatch":
            raise exceptions.ContentValidationError(
                f"{remote_file.name}: checksum mismatch (Azure computed an MD5 other than the expected "
                f"{hex_digest}). The upstream file is corrupt, or a release is in progress; retry later."
            ) from None
        if error.code not in ("CannotVerifyCopySource", "SourceConditionNotMet", "ConditionNotMet"):
            raise
        _fetch_size_and_etag(remote_file, client, copy_source.etag)
        raise StoreError(
            f"Azure cannot read {redact_url(remote_file.url)} ({error.code}). Retry. If the source is not "
            "publicly reachable, turn off the store's server-side copy."
        ) from None
    return "md5, by Azure" if copy_source.is_md5_checked else "size and ETag"


def _get_size_and_etag(remote_file: RemoteFile, client: HttpClient) -> tuple[int, str]:
    if remote_file.size is not None and remote_file.etag.startswith('"'):
        return remote_file.size, remote_file.etag
    return _fetch_size_and_etag(remote_file, client, "")


def _fetch_size_and_etag(remote_file: RemoteFile, client: HttpClient, expected_etag: str) -> tuple[int, str]:
    """Return the size and ETag of `remote_file`. Raise UpstreamChangedError if it differs from the plan."""
    response = client.head(remote_file.url)
    current_file = apply_response_headers(remote_file, response)
    if current_file.size is None or not current_file.etag.startswith('"'):
        raise StoreError(
            f"{redact_url(remote_file.url)} has no Content-Length or strong ETag, so Azure cannot detect "
            "a change during the copy. Turn off the store's server-side copy."
        )
    if (
        remote_file.size not in (None, current_file.size)
        or expected_etag not in ("", current_file.etag)
        or _has_hash_mismatch(remote_file, response)
    ):
        raise exceptions.UpstreamChangedError(f"{redact_url(remote_file.url)} changed after it was planned.")
    return current_file.size, current_file.etag


def _has_hash_mismatch(remote_file: RemoteFile, response: Response) -> bool:
    """Return whether the `x-goog-hash` header of `response` contradicts the planned checksum.

    A GCS listing has no ETag that is usable in If-Match, so the hash links the ETag to the plan.
    """
    algorithm, _, hex_digest = remote_file.checksum.partition(":")
    hash_header = response.headers.get("x-goog-hash", "")
    return (
        bool(algorithm)
        and f"{algorithm}=" in hash_header
        and f"{algorithm}={base64.b64encode(bytes.fromhex(hex_digest)).decode()}" not in hash_header
    )
