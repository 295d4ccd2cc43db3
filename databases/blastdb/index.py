"""A volume's index file (.nin or .pin), in formats 4 and 5."""

import io
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from databases.blastdb.exceptions import build_corruption_error

RangeReader = Callable[[str, int, int], bytes]
"""Returns the bytes for a file name, offset and length."""

HEADER_READ_BYTES = 4096
MAX_TITLE_BYTES = 1 << 20
DBTYPES = ("nucl", "prot")


@dataclass(frozen=True)
class IndexHeader:
    format_version: int
    dbtype: str
    volume_number: int | None
    title: str
    lmdb_name: str | None
    build_time: str
    sequence_count: int
    letter_count: int
    header_bytes: int

    @property
    def table_bytes(self) -> int:
        return 4 * (self.sequence_count + 1)

    @property
    def file_bytes(self) -> int:
        # Offsets of titles and of sequences, and for nucleotides of ambiguity codes.
        return self.header_bytes + self.table_bytes * (3 if self.dbtype == "nucl" else 2)


def create_directory_reader(directory: Path) -> RangeReader:
    def read_range(name: str, offset: int, length: int) -> bytes:
        with (directory / name).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    return read_range


def read_header(name: str, header_data: bytes) -> IndexHeader:
    stream = io.BytesIO(header_data)

    def read_bytes(length: int) -> bytes:
        if length > len(header_data) - stream.tell():
            raise build_corruption_error(name, "ends inside its header")
        return stream.read(length)

    def read_integer() -> int:
        return int.from_bytes(read_bytes(4), "big")

    def read_string() -> str:
        return read_bytes(read_integer()).rstrip(b"\0").decode(errors="replace")

    format_version, dbtype_index = read_integer(), read_integer()
    if format_version not in (4, 5) or dbtype_index >= len(DBTYPES):
        raise build_corruption_error(
            name, f"is not a BLAST index of format 4 or 5 (it starts with {header_data[:16]!r})"
        )
    volume_number = read_integer() if format_version == 5 else None
    title = read_string()
    lmdb_name = read_string() if format_version == 5 else None
    build_time, sequence_count = read_string(), read_integer()
    letter_count, _max_sequence_length = struct.unpack("<QI", read_bytes(12))
    return IndexHeader(
        format_version,
        DBTYPES[dbtype_index],
        volume_number,
        title,
        lmdb_name,
        build_time,
        sequence_count,
        letter_count,
        stream.tell(),
    )


def check_volume(volume: str, dbtype: str, sizes: Mapping[str, int], read_range: RangeReader) -> IndexHeader:
    """Check that the index, header and sequence files of `volume` are consistent, and return its header."""
    index_name, headers_name, sequences_name = (
        f"{volume}.{dbtype[0]}{suffix}" for suffix in ("in", "hr", "sq")
    )
    for name in (index_name, headers_name, sequences_name):
        if name not in sizes:
            raise build_corruption_error(name, "is missing")
    header = read_header(index_name, _read_header_data(index_name, sizes[index_name], read_range))
    if header.dbtype != dbtype:
        raise build_corruption_error(index_name, f"is the index of a {header.dbtype} database")
    _check_size(index_name, sizes[index_name], header.file_bytes, "its header")
    for table_number, name in enumerate((headers_name, sequences_name), 1):
        last_offset = read_range(index_name, header.header_bytes + table_number * header.table_bytes - 4, 4)
        _check_size(name, sizes[name], int.from_bytes(last_offset, "big"), index_name)
    return header


def _read_header_data(name: str, size: int, read_range: RangeReader) -> bytes:
    if not size:
        raise build_corruption_error(name, "is empty")
    header_data = read_range(name, 0, min(size, HEADER_READ_BYTES))
    # A default title lists every input file, so it can be longer than the first read.
    title_offset = 12 if header_data.startswith(b"\0\0\0\5") else 8
    title_bytes = int.from_bytes(header_data[title_offset : title_offset + 4], "big")
    if HEADER_READ_BYTES // 2 < title_bytes <= MAX_TITLE_BYTES:
        return read_range(name, 0, min(size, title_bytes + HEADER_READ_BYTES))
    return header_data


def _check_size(name: str, size: int, expected_size: int, declared_by: str) -> None:
    if size != expected_size:
        raise build_corruption_error(
            name,
            f"has {size:,} bytes, but {declared_by} declares {expected_size:,}: "
            "it is truncated or from another build",
        )
