"""An anonymous Google Cloud Storage bucket."""

import base64
import json
import re
from urllib.parse import unquote, urlencode, urlsplit

from requests import Response

from databases.sources.buckets import MAX_PAGE_BYTES, BucketUpstream, ListingPage


class GcsUpstream(BucketUpstream):
    def _fetch_page(self, release_name: str, prefix: str, page_token: str) -> ListingPage:
        url_parts = urlsplit(self.url)
        bucket, _, directory = url_parts.path.lstrip("/").partition("/")
        query = {"prefix": f"{unquote(directory)}{release_name}/{prefix}"} | (
            {"pageToken": page_token} if page_token else {}
        )
        listing_url = url_parts._replace(path=f"/storage/v1/b/{bucket}/o", query=urlencode(query)).geturl()
        page = json.loads(self.client.fetch_document(listing_url, MAX_PAGE_BYTES))
        files = [
            self._build_remote_file(
                release_name,
                item["name"],
                item["size"],
                _format_checksum(item.get("md5Hash"), item.get("crc32c")),
            )
            for item in page.get("items", [])
        ]
        return files, page.get("nextPageToken", "")

    def _get_response_checksum(self, response: Response) -> str:
        header = response.headers.get("x-goog-hash", "")
        hashes = dict(re.findall(r"(md5|crc32c)=([\w+/]{22}==|[\w+/]{6}==)", header))
        return _format_checksum(hashes.get("md5"), hashes.get("crc32c"))


def _format_checksum(md5: str | None, crc32c: str | None) -> str:
    algorithm, encoded_digest = ("md5", md5) if md5 else ("crc32c", crc32c)
    return f"{algorithm}:{base64.b64decode(encoded_digest).hex()}" if encoded_digest else ""
