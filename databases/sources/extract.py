"""Extract an archive's members from its download stream."""

import tarfile
from collections.abc import Iterator
from typing import Any

from isal import igzip, isal_zlib

from core.formatting import format_size
from core.streams import ChunkReader
from databases.names import is_valid_file_name
from databases.sources.exceptions import ContentValidationError, UnsafeArchiveError
from databases.sources.http import CHUNK_BYTES

MAX_MEMBERS = 2000
MAX_HEADER_BYTES = 1 << 16
_CORRUPTION_ERRORS: tuple[Any, ...] = (
    tarfile.TarError,
    igzip.BadGzipFile,
    isal_zlib.error,
    EOFError,
    RecursionError,
)


def get_extraction_limit(archive_size: int | None) -> int:
    """Return the maximum extracted size in bytes. Real volumes expand 1 to 10 times; gzip allows 1,000."""
    return (64 << 20) + 100 * (1 << 30 if archive_size is None else archive_size)


def iterate_members(
    archive_name: str, chunks: Iterator[bytes], max_bytes: int
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield each member's name and content. When iteration ends, `chunks` has been fully consumed."""

    def build_corruption_error(error: BaseException) -> ContentValidationError:
        return ContentValidationError(
            f"{archive_name} is a truncated or corrupt tar.gz archive ({error}), "
            "so its checksum cannot match."
        )

    def iterate_content(remaining_bytes: int) -> Iterator[bytes]:
        try:
            while remaining_bytes:
                if not (chunk := tar_stream.read(min(remaining_bytes, CHUNK_BYTES))):
                    raise EOFError("a member is truncated")
                remaining_bytes -= len(chunk)
                yield chunk
        except _CORRUPTION_ERRORS as error:
            raise build_corruption_error(error) from error

    tar_stream = igzip.IGzipFile(fileobj=_ArchiveReader(chunks), mode="rb")
    seen_names: set[str] = set()
    try:
        with tarfile.open(fileobj=tar_stream, mode="r:", tarinfo=_BoundedHeader) as archive:
            for index, member in enumerate(archive):
                if index >= MAX_MEMBERS:
                    raise UnsafeArchiveError(f"{archive_name} contains more than {MAX_MEMBERS:,} members.")
                if member.offset_data + member.size > max_bytes:
                    raise UnsafeArchiveError(
                        f"{archive_name}: {member.name!r} exceeds the extraction limit "
                        f"of {format_size(max_bytes)}."
                    )
                if not (member.isdir() and member.name == "."):
                    yield (
                        _validate_member_name(archive_name, member, seen_names),
                        iterate_content(member.size),
                    )
        while padding := tar_stream.read(CHUNK_BYTES):
            if padding.strip(b"\0") or tar_stream.tell() > max_bytes:
                raise tarfile.ReadError("data follows its last member")
    except _CORRUPTION_ERRORS as error:
        raise build_corruption_error(error) from error


def _validate_member_name(archive_name: str, member: tarfile.TarInfo, seen_names: set[str]) -> str:
    name = member.name.removeprefix("./")
    if not member.isreg() or member.issparse() or member.size < 0:
        raise UnsafeArchiveError(
            f"{archive_name}: {name[:200]!r} is a link or another special member, not a regular file."
        )
    if not is_valid_file_name(name):
        raise UnsafeArchiveError(
            f"{archive_name}: {name[:200]!r} is not a plain file name, and could escape the directory."
        )
    if name in seen_names:
        raise UnsafeArchiveError(f"{archive_name} contains {name} twice.")
    seen_names.add(name)
    return name


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # tarfile reads long names and extended headers into memory, regardless of their declared size.
        if not self.isreg() and self.size > MAX_HEADER_BYTES:
            raise tarfile.ReadError(
                f"a header declares {self.size:,} bytes; the limit is {MAX_HEADER_BYTES:,}"
            )
        return super()._proc_member(archive)  # type: ignore[misc]


class _ArchiveReader(ChunkReader):
    def seekable(self) -> bool:
        return True  # tarfile only seeks forward, which gzip implements by reading.
