"""Probe a FASTA file or taxid map at a URL or a local path."""

import os
import stat
from pathlib import Path

from databases.sources.base import apply_response_headers
from databases.sources.exceptions import NotFoundError, SourceError
from databases.sources.files import RemoteFile, hash_lines
from databases.sources.http import HttpClient
from databases.sources.urls import is_url


def probe_input(location: str, client: HttpClient) -> RemoteFile:
    """Return the size of `location`, with a change token in `checksum`.

    The token is empty if the server sends neither ETag nor Last-Modified.
    """
    if not is_url(location):
        return _probe_local_file(location)

    def probe_url() -> RemoteFile:
        # Send a GET and discard its body, because signed URLs and many small servers reject HEAD.
        with client.open(location) as response:
            file = apply_response_headers(RemoteFile("input", location), response)
            validators = [file.etag, response.headers.get("Last-Modified", "")]
        change_token = (
            f"stamp:{hash_lines([f'{location} {file.size} {validators}'])}" if any(validators) else ""
        )
        return RemoteFile(file.name, location, file.size, change_token, file.etag)

    return client.call_with_retries(probe_url)


def _probe_local_file(path: str) -> RemoteFile:
    try:
        file_stat = Path(path).stat()
    except FileNotFoundError:
        raise NotFoundError(f"{path} does not exist.") from None
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from error
    if not stat.S_ISREG(file_stat.st_mode) or not os.access(path, os.R_OK):
        raise SourceError(f"{path} is not a file that this user can read.")
    token_input = f"{path} {file_stat.st_size} {file_stat.st_mtime_ns} {file_stat.st_ctime_ns}"
    return RemoteFile("input", path, file_stat.st_size, f"stamp:{hash_lines([token_input])}")
