"""Validation of BLAST's taxonomy files: the taxon names, their index, and the taxonomy tree."""

import struct
from collections.abc import Mapping
from itertools import pairwise

from databases.blastdb.exceptions import MixedBuildError, build_corruption_error
from databases.blastdb.index import RangeReader

TAXDB_FILES = ("taxdb.btd", "taxdb.bti")
TAXONOMY_TREE_FILE = "taxonomy4blast.sqlite3"
TAXONOMY_FILES = (*TAXDB_FILES, TAXONOMY_TREE_FILE)

TAXDB_NAMES_FILE, TAXDB_INDEX_FILE = TAXDB_FILES
INDEX_MAGIC = 0x8739
INDEX_HEADER = struct.Struct(">II16x")
INDEX_ENTRY = struct.Struct(">II")
SAMPLE_ENTRIES = 128
MAX_RECORD_BYTES = 4096
SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE_HEADER_BYTES = 100


def check_taxdb_files(sizes: Mapping[str, int], read_range: RangeReader) -> None:
    """Sample the start, middle and end of the index. Each entry must delimit one record of the names file."""
    magic, taxon_count = INDEX_HEADER.unpack(
        _read_file_header(TAXDB_INDEX_FILE, INDEX_HEADER.size, sizes, read_range)
    )
    if magic != INDEX_MAGIC:
        raise build_corruption_error(TAXDB_INDEX_FILE, "is not a taxonomy index (it may be an error page)")
    if not taxon_count or sizes[TAXDB_INDEX_FILE] != INDEX_HEADER.size + taxon_count * INDEX_ENTRY.size:
        raise build_corruption_error(
            TAXDB_INDEX_FILE,
            f"has {sizes[TAXDB_INDEX_FILE]:,} bytes, which does not match its {taxon_count:,} taxa",
        )
    if b"\t" not in _read_file_header(
        TAXDB_NAMES_FILE, min(sizes.get(TAXDB_NAMES_FILE) or 1, MAX_RECORD_BYTES), sizes, read_range
    ):
        raise build_corruption_error(
            TAXDB_NAMES_FILE, "does not contain taxonomy names (it may be an error page)"
        )
    last_sample_start = max(0, taxon_count - SAMPLE_ENTRIES)
    for sample_start in {last_sample_start, last_sample_start // 2, 0}:
        entry_count = min(SAMPLE_ENTRIES, taxon_count)
        table = read_range(
            TAXDB_INDEX_FILE,
            INDEX_HEADER.size + sample_start * INDEX_ENTRY.size,
            entry_count * INDEX_ENTRY.size,
        )
        offsets = [offset for _taxid, offset in INDEX_ENTRY.iter_unpack(table)]
        if not _are_record_boundaries(
            [*offsets, sizes[TAXDB_NAMES_FILE]] if sample_start == last_sample_start else offsets,
            sizes[TAXDB_NAMES_FILE],
            read_range,
        ):
            raise MixedBuildError(
                f"{TAXDB_NAMES_FILE} does not match {TAXDB_INDEX_FILE}: it is truncated, "
                "or they are from different releases. Download both again."
            )


def _are_record_boundaries(offsets: list[int], names_file_size: int, read_range: RangeReader) -> bool:
    if offsets[-1] > names_file_size or not all(
        0 < end - start <= MAX_RECORD_BYTES for start, end in pairwise(offsets)
    ):
        return False
    base_offset = offsets[0]
    text = read_range(TAXDB_NAMES_FILE, base_offset, offsets[-1] - base_offset)
    return all(
        text.count(b"\t", start - base_offset, end - base_offset) == 3 for start, end in pairwise(offsets)
    )


def check_taxonomy_tree(sizes: Mapping[str, int], read_range: RangeReader) -> None:
    header = _read_file_header(TAXONOMY_TREE_FILE, SQLITE_HEADER_BYTES, sizes, read_range)
    page_bytes, change_counter, page_count, version_valid_for = struct.unpack_from(">H6xII60xI", header, 16)
    if not header.startswith(SQLITE_MAGIC) or not page_bytes:
        raise build_corruption_error(TAXONOMY_TREE_FILE, "is not an SQLite file (it may be an error page)")
    page_bytes = 65536 if page_bytes == 1 else page_bytes
    # Old SQLite versions leave the page count stale, in which case the two counters differ.
    min_size = page_count * page_bytes if change_counter == version_valid_for else page_bytes
    if sizes[TAXONOMY_TREE_FILE] < min_size or sizes[TAXONOMY_TREE_FILE] % page_bytes:
        raise build_corruption_error(
            TAXONOMY_TREE_FILE, f"is truncated at {sizes[TAXONOMY_TREE_FILE]:,} bytes"
        )


def _read_file_header(name: str, length: int, sizes: Mapping[str, int], read_range: RangeReader) -> bytes:
    if name not in sizes:
        raise build_corruption_error(name, "is missing")
    if sizes[name] < length:
        raise build_corruption_error(
            name, f"has only {sizes[name]} bytes: it is truncated, or is an error page"
        )
    return read_range(name, 0, length)
