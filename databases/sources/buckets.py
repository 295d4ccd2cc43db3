"""A source with the layout of NCBI's buckets: `latest-dir` names a directory of extracted files."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from urllib.parse import quote
from xml.etree import ElementTree

from requests import Response

from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.sources.base import Upstream, apply_response_headers
from databases.sources.catalog import MANIFEST_NAME, MAX_MANIFEST_BYTES, Release, parse_manifest
from databases.sources.exceptions import ContentValidationError, NotFoundError, SourceError
from databases.sources.files import RemoteFile

MAX_PAGE_COUNT = 1000
MAX_PAGE_BYTES = 16 << 20
ListingPage = tuple[list[RemoteFile], str]


class BucketUpstream(Upstream):
    taxonomy_names = TAXONOMY_FILES

    def fetch_release(self) -> Release:
        release_name = (
            self.client.fetch_document(self.url + "latest-dir", 1 << 16)
            .decode("utf-8-sig", "replace")
            .strip()
        )
        if not re.fullmatch(r"\w[\w.-]{0,99}", release_name, re.ASCII):
            raise ContentValidationError(
                f"{self.url}latest-dir contains {release_name[:60]!r}, which is not a valid snapshot name."
            )
        return Release(
            release_name,
            parse_manifest(
                self.client.fetch_document(self.get_url(release_name, MANIFEST_NAME), MAX_MANIFEST_BYTES)
            ),
        )

    def get_url(self, release_name: str, name: str) -> str:
        return f"{self.url}{release_name}/{quote(name)}"

    def list_files(self, release: Release, database_name: str) -> list[RemoteFile]:
        # The metadata file contains the snapshot name, so it differs in each release. See `fetch_metadata`.
        names = [
            name for name in release.get_file_names(database_name) if not name.endswith("-metadata.json")
        ]
        files_by_name = {
            file.name: file for file in self._iterate_objects(release.name, _get_common_prefix(names))
        }
        if missing_names := [name for name in names if name not in files_by_name]:
            raise NotFoundError(
                f"{self.get_url(release.name, missing_names[0])} is in the manifest but not in the bucket."
            )
        return [files_by_name[name] for name in names]

    def probe_file(self, release_name: str, name: str) -> RemoteFile:
        url = self.get_url(release_name, name)
        response = self.client.head(url, max_attempts=2)
        checksum = self._get_response_checksum(response) or f"stamp:{release_name}"
        return apply_response_headers(RemoteFile(name, url, checksum=checksum), response)

    def _iterate_objects(self, release_name: str, prefix: str) -> Iterator[RemoteFile]:
        page_token = ""
        for _ in range(MAX_PAGE_COUNT):
            try:
                files, page_token = self._fetch_page(release_name, prefix, page_token)
            except (ValueError, LookupError, TypeError, AttributeError, ElementTree.ParseError) as error:
                raise ContentValidationError(
                    f"The listing of {self.url}{release_name}/ cannot be read ({error!r})."
                ) from error
            yield from (replace(file, checksum=file.checksum or f"stamp:{release_name}") for file in files)
            if not page_token:
                return
        raise SourceError(f"The listing of {self.url}{release_name}/ has more than {MAX_PAGE_COUNT} pages.")

    def _build_remote_file(
        self, release_name: str, key: str, size: str, checksum: str, etag: str = ""
    ) -> RemoteFile:
        name = key.rpartition(f"{release_name}/")[2]
        return RemoteFile(name, self.get_url(release_name, name), int(size), checksum, etag)

    @abstractmethod
    def _fetch_page(self, release_name: str, prefix: str, page_token: str) -> ListingPage: ...

    @abstractmethod
    def _get_response_checksum(self, response: Response) -> str: ...


def _get_common_prefix(names: list[str]) -> str:
    common_columns = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    return "".join(characters[0] for characters in common_columns)
