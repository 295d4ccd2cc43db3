"""Emulate the S3 and GCS checksums and paginated listings for the files in a directory."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape

import google_crc32c


@dataclass
class Bucket:
    root: Path
    page_size: int = 1000
    # A larger file counts as a multipart upload: S3 gives it a multipart ETag, and GCS no MD5.
    part_bytes: int = 8 << 20
    _checksum_cache: dict[tuple[object, ...], tuple[str, dict[str, str]]] = field(default_factory=dict)

    def get_etag(self, file: Path) -> str:
        return f'"{self._get_checksums(file)[0]}"'

    def get_hashes(self, file: Path) -> dict[str, str]:
        return self._get_checksums(file)[1]

    def render_s3_page(self, query: Mapping[str, str]) -> bytes:
        files, token = self._list_page(query.get("prefix", ""), query.get("continuation-token", ""))
        items = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{file.stat().st_size}</Size>"
            "<LastModified>2026-07-21T01:05:02.000Z</LastModified>"
            f"<ETag>{self.get_etag(file)}</ETag></Contents>"
            for key, file in files.items()
        )
        token_element = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
        return (
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<IsTruncated>{str(bool(token)).lower()}</IsTruncated>{token_element}{items}</ListBucketResult>"
        ).encode()

    def render_gcs_page(self, query: Mapping[str, str]) -> bytes:
        files, token = self._list_page(query.get("prefix", ""), query.get("pageToken", ""))
        items = [
            {"name": key, "size": str(file.stat().st_size)}
            | {
                algorithm.replace("md5", "md5Hash"): value
                for algorithm, value in self.get_hashes(file).items()
            }
            for key, file in files.items()
        ]
        page = {"kind": "storage#objects", "items": items, "nextPageToken": token}
        return json.dumps({key: value for key, value in page.items() if value}).encode()

    def _list_page(self, prefix: str, token: str) -> tuple[dict[str, Path], str]:
        # Real tokens contain + and /, so a client that does not escape them gets an error.
        start_after = bytes.fromhex(token.removeprefix("1+/")).decode()
        keys = (file.relative_to(self.root).as_posix() for file in self.root.glob("*/[!.]*"))
        remaining_keys = sorted(key for key in keys if key.startswith(prefix) and key > start_after)
        page = remaining_keys[: self.page_size]
        next_token = f"1+/{page[-1].encode().hex()}" if page != remaining_keys else ""
        return {key: self.root / key for key in page}, next_token

    def _get_checksums(self, file: Path) -> tuple[str, dict[str, str]]:
        file_stat = file.stat()
        key = (file, file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, self.part_bytes)
        if key not in self._checksum_cache:
            self._checksum_cache[key] = self._compute_checksums(file)
        return self._checksum_cache[key]

    def _compute_checksums(self, file: Path) -> tuple[str, dict[str, str]]:
        part_digests: list[bytes] = []
        crc = 0
        with file.open("rb") as content:
            while (part := content.read(self.part_bytes)) or not part_digests:
                part_digests.append(hashlib.md5(part).digest())
                crc = google_crc32c.extend(crc, part)
        hashes = {"crc32c": base64.b64encode(crc.to_bytes(4, "big")).decode()}
        if len(part_digests) > 1:
            return f"{hashlib.md5(b''.join(part_digests)).hexdigest()}-{len(part_digests)}", hashes
        return part_digests[0].hex(), hashes | {"md5": base64.b64encode(part_digests[0]).decode()}
