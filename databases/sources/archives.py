"""A source with the layout of NCBI's FTP site: one directory of archives that are replaced in place."""

import hashlib
import re

from databases.sources.base import Upstream, apply_response_headers
from databases.sources.catalog import (
    MANIFEST_NAME,
    MAX_MANIFEST_BYTES,
    TAXONOMY_ARCHIVE,
    Release,
    parse_manifest,
)
from databases.sources.exceptions import ContentValidationError, InvalidManifestError
from databases.sources.files import RemoteFile


class ArchiveUpstream(Upstream):
    taxonomy_names = (TAXONOMY_ARCHIVE,)

    def fetch_release(self) -> Release:
        body = self.client.fetch_document(self.url + MANIFEST_NAME, MAX_MANIFEST_BYTES)
        return Release(hashlib.sha256(body).hexdigest()[:16], parse_manifest(body))

    def get_url(self, release_name: str, name: str) -> str:
        return self.url + name

    def list_files(self, release: Release, database_name: str) -> list[RemoteFile]:
        names = release.get_file_names(database_name)
        if non_archive_name := next((name for name in names if not name.endswith(".tar.gz")), None):
            raise InvalidManifestError(
                f"{MANIFEST_NAME} lists {non_archive_name} for {database_name}, but expected a "
                ".tar.gz archive. If the source is a bucket, set its kind to s3 or gcs."
            )
        return self._map_in_parallel(self._probe_archive, names)

    def probe_file(self, release_name: str, name: str) -> RemoteFile:
        response = self.client.head(self.url + name, max_attempts=2)
        return apply_response_headers(self._probe_archive(name), response)

    def _probe_archive(self, name: str) -> RemoteFile:
        text = self.client.fetch_document(f"{self.url}{name}.md5", 1 << 16).decode("utf-8-sig", "replace")
        if not (md5_match := re.match(r"\s*([0-9a-fA-F]{32})\b", text)):
            raise ContentValidationError(
                f"{name}.md5 contains no MD5 checksum. A release may be in progress; retry later."
            )
        return RemoteFile(name, self.url + name, checksum=f"md5:{md5_match[1].lower()}", archive=True)
