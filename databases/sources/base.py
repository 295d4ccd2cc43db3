"""The interface that every kind of source implements."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace

from requests import Response

from core.concurrency import map_in_parallel
from databases.sources import checksums
from databases.sources.catalog import MAX_MANIFEST_BYTES, Release
from databases.sources.exceptions import ContentValidationError, NotFoundError
from databases.sources.files import RemoteFile
from databases.sources.http import HttpClient


class Upstream(ABC):
    taxonomy_names: tuple[str, ...]

    def __init__(self, url: str, client: HttpClient) -> None:
        self.url = url.rstrip("/") + "/"
        self.client = client

    @abstractmethod
    def fetch_release(self) -> Release:
        """Fetch the source's current release."""

    @abstractmethod
    def get_url(self, release_name: str, name: str) -> str: ...

    @abstractmethod
    def list_files(self, release: Release, database_name: str) -> list[RemoteFile]:
        """Return the files of `database_name`, with checksums that identify their content."""

    @abstractmethod
    def probe_file(self, release_name: str, name: str) -> RemoteFile:
        """Describe the file `name`, which the manifest does not list, with a HEAD request."""

    def fetch_sizes(self, files: Iterable[RemoteFile]) -> list[RemoteFile]:
        def fetch_size(file: RemoteFile) -> RemoteFile:
            return file if file.size is not None else apply_response_headers(file, self.client.head(file.url))

        return self._map_in_parallel(fetch_size, files)

    def create_checksum(self, file: RemoteFile) -> checksums.Checksum:
        checksum_classes = {"md5": checksums.Md5, "crc32c": checksums.Crc32c}
        return checksum_classes.get(file.checksum.partition(":")[0], checksums.Checksum)(file)

    def fetch_metadata(self, release: Release, database_name: str, name: str) -> bytes:
        """Fetch NCBI's metadata file `name`. If it is missing or stale, return the manifest entry as JSON."""
        entry = release.entries[database_name]
        try:
            body = self.client.fetch_document(self.get_url(release.name, name), MAX_MANIFEST_BYTES)
            if json.loads(body)["number-of-letters"] == entry.get("number-of-letters"):
                return body
        except NotFoundError, ContentValidationError, ValueError, LookupError, TypeError, RecursionError:
            pass
        return json.dumps(entry, indent=2).encode()

    def _map_in_parallel[T, U](self, function: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return map_in_parallel(function, items, min(self.client.max_connections, 8))


def apply_response_headers(file: RemoteFile, response: Response) -> RemoteFile:
    content_length = response.headers.get("Content-Length", "")
    return replace(
        file,
        size=int(content_length) if content_length.isdecimal() else None,
        etag=response.headers.get("ETag", ""),
    )
