import hashlib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    size: int | None = None
    # "md5:HEX", "s3:HEX-PARTS" or "crc32c:HEX"; "stamp:TEXT" is a change token and verifies nothing.
    checksum: str = ""
    etag: str = ""
    archive: bool = False


def hash_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def compute_fingerprint(files: Iterable[RemoteFile]) -> str:
    """Hash the names, sizes and checksums of `files`.

    An archive's size is omitted: its MD5 suffices, and the size would cost a request in each nightly run.
    """
    return hash_lines(f"{file.name} {'' if file.archive else file.size} {file.checksum}" for file in files)
