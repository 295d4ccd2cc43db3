"""An anonymous S3 bucket."""

import re
from contextlib import suppress
from urllib.parse import unquote, urlencode, urlsplit
from xml.etree import ElementTree

from requests import Response

from databases.sources import checksums
from databases.sources.base import apply_response_headers
from databases.sources.buckets import MAX_PAGE_BYTES, BucketUpstream, ListingPage
from databases.sources.exceptions import ForbiddenError, NotFoundError, SourceError, TransientSourceError
from databases.sources.files import RemoteFile

DEFAULT_PART_BYTES = 8 << 20
VIRTUAL_HOST_PATTERN = re.compile(r"\.s3[.-](.*\.)?amazonaws\.com(\.cn)?$")


class S3Upstream(BucketUpstream):
    def create_checksum(self, file: RemoteFile) -> checksums.Checksum:
        if not file.checksum.startswith("s3:"):
            return super().create_checksum(file)
        part_count, size = int(file.checksum.rpartition("-")[2]), file.size or 0
        try:
            part_bytes = apply_response_headers(
                file, self.client.head(f"{file.url}?partNumber=1", max_attempts=2)
            ).size
        except SourceError as error:
            # A bucket may always forbid `partNumber`. Any other transient error does not justify a guess.
            if isinstance(error, TransientSourceError) and not isinstance(error, ForbiddenError):
                raise
            part_bytes = None
        if part_bytes and -(-size // part_bytes) == part_count:
            return checksums.MultipartEtag(file, part_bytes, is_part_size_guessed=False)
        return checksums.MultipartEtag(file, DEFAULT_PART_BYTES, is_part_size_guessed=True)

    def _fetch_page(self, release_name: str, prefix: str, page_token: str) -> ListingPage:
        """Fetch one listing page, trying path-style and then virtual-hosted addressing.

        Except on AWS's own hosts, a URL does not show whether its first path segment is the bucket.
        """
        url_parts = urlsplit(self.url)
        segments = url_parts.path.strip("/").split("/")
        if segments[0] and not VIRTUAL_HOST_PATTERN.search(url_parts.hostname or ""):
            with suppress(NotFoundError):
                page = self._fetch_bucket_page(f"/{segments[0]}/", release_name, prefix, page_token)
                if page[0] or page_token:
                    return page
        return self._fetch_bucket_page("/", release_name, prefix, page_token)

    def _fetch_bucket_page(
        self, bucket_path: str, release_name: str, prefix: str, page_token: str
    ) -> ListingPage:
        url_parts = urlsplit(self.url)
        directory = unquote(url_parts.path.removeprefix(bucket_path))
        query = {"list-type": "2", "prefix": f"{directory}{release_name}/{prefix}"} | (
            {"continuation-token": page_token} if page_token else {}
        )
        listing_url = url_parts._replace(path=bucket_path, query=urlencode(query)).geturl()
        page = ElementTree.fromstring(self.client.fetch_document(listing_url, MAX_PAGE_BYTES))
        files = []
        for item in page.iterfind("{*}Contents"):
            key, size, etag = (item.findtext("{*}" + tag, "") for tag in ("Key", "Size", "ETag"))
            unquoted_etag = etag.strip('"')
            files.append(
                self._build_remote_file(
                    release_name,
                    key,
                    size,
                    _parse_etag(unquoted_etag),
                    unquoted_etag and f'"{unquoted_etag}"',
                )
            )
        is_truncated = page.findtext("{*}IsTruncated") == "true"
        return files, page.findtext("{*}NextContinuationToken", "") if is_truncated else ""

    def _get_response_checksum(self, response: Response) -> str:
        return _parse_etag(response.headers.get("ETag", "").strip('"'))


def _parse_etag(etag: str) -> str:
    if etag_match := re.fullmatch(r"[0-9a-f]{32}(-[1-9]\d{0,4})?", etag.lower()):
        return f"{'s3' if etag_match[1] else 'md5'}:{etag_match[0]}"
    return etag and f"stamp:{etag[:90]}"
