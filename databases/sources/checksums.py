"""Compute upstream's checksums incrementally during a download."""

import hashlib
from collections.abc import Callable, Iterator

import google_crc32c

from databases.sources.exceptions import ContentValidationError
from databases.sources.files import RemoteFile


class Checksum:
    """The base class, which verifies nothing. It is used for a file that has no upstream checksum."""

    def __init__(self, file: RemoteFile) -> None:
        self._file = file

    def update(self, chunk: bytes) -> None:
        pass

    def hash_chunks(self, chunks: Iterator[bytes], on_chunk: Callable[[int], None]) -> Iterator[bytes]:
        """Yield `chunks` unchanged, after passing each to `update` and its length to `on_chunk`."""
        for chunk in chunks:
            on_chunk(len(chunk))
            self.update(chunk)
            yield chunk

    def verify_digest(self) -> str:
        """Return the verification method. Raise ContentValidationError if the checksum does not match."""
        return "size"

    def _require_match(self, actual: str, method: str) -> str:
        expected = self._file.checksum.partition(":")[2]
        if actual != expected:
            raise ContentValidationError(
                f"{self._file.name}: checksum mismatch (expected {method} {expected}, actual {actual}). "
                "The upstream file is corrupt, or a release is in progress; retry later."
            )
        return method


class Md5(Checksum):
    def __init__(self, file: RemoteFile) -> None:
        super().__init__(file)
        self._hash = hashlib.md5(usedforsecurity=False)

    def update(self, chunk: bytes) -> None:
        self._hash.update(chunk)

    def verify_digest(self) -> str:
        return self._require_match(self._hash.hexdigest(), "md5")


class Crc32c(Checksum):
    _value = 0

    def update(self, chunk: bytes) -> None:
        self._value = google_crc32c.extend(self._value, chunk)

    def verify_digest(self) -> str:
        return self._require_match(f"{self._value:08x}", "crc32c")


class MultipartEtag(Checksum):
    """S3's ETag for an object uploaded in parts: the MD5 of the parts' MD5s."""

    def __init__(self, file: RemoteFile, part_bytes: int, is_part_size_guessed: bool) -> None:
        super().__init__(file)
        self._part_bytes = self._remaining_part_bytes = part_bytes
        self._is_part_size_guessed = is_part_size_guessed
        self._part_digests: list[bytes] = []
        self._part_hash = hashlib.md5(usedforsecurity=False)

    def update(self, chunk: bytes) -> None:
        remainder = memoryview(chunk)
        while remainder:
            if not self._remaining_part_bytes:
                self._part_digests.append(self._part_hash.digest())
                self._part_hash, self._remaining_part_bytes = (
                    hashlib.md5(usedforsecurity=False),
                    self._part_bytes,
                )
            part_slice, remainder = (
                remainder[: self._remaining_part_bytes],
                remainder[self._remaining_part_bytes :],
            )
            self._part_hash.update(part_slice)
            self._remaining_part_bytes -= len(part_slice)

    def verify_digest(self) -> str:
        part_digests = [*self._part_digests, self._part_hash.digest()]
        actual = (
            f"{hashlib.md5(b''.join(part_digests), usedforsecurity=False).hexdigest()}-{len(part_digests)}"
        )
        if self._is_part_size_guessed and f"s3:{actual}" != self._file.checksum:
            return "size"
        return self._require_match(actual, "multipart md5")
