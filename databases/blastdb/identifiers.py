"""Compares each volume with the database-wide lookup files, because equal counts do not prove one build."""

import re
import struct
from collections.abc import Mapping

from databases.blastdb.deflines import parse_id_keys
from databases.blastdb.exceptions import build_corruption_error, build_mixed_error
from databases.blastdb.index import IndexHeader, RangeReader
from databases.blastdb.lmdb import HAS_DUPLICATES, LmdbFile
from databases.blastdb.volumes import VolumeSet

MAX_RECORD_BYTES = 1 << 16
MAX_ID_LIST_BYTES = 1 << 20
LONG_ID_MARKER = 0xFF


def check_identifiers(db: str, volumes: VolumeSet, sizes: Mapping[str, int], read_range: RangeReader) -> None:
    """Check the sequence count, and the ids of the first and last sequence, of every volume."""
    ordered_volumes = sorted(volumes.volumes, key=lambda volume: volume.header.volume_number or 0)
    if not (lmdb_name := ordered_volumes[0].header.lmdb_name):
        return
    lmdb = LmdbFile(lmdb_name, sizes[lmdb_name], read_range)
    id_list_name = lmdb_name[:-2] + "os"
    has_ids = id_list_name in sizes and lmdb.has_table("acc2oid")
    first_oid = 0
    for volume_number, volume in enumerate(ordered_volumes):
        entry = lmdb.find_entry("volinfo", struct.pack("<I", volume_number))
        if entry and (declared_count := int.from_bytes(entry.value, "little")) != volume.sequence_count:
            raise build_mixed_error(
                db,
                f"{volume.name} has {volume.sequence_count:,} sequences, "
                f"but {lmdb_name} declares {declared_count:,}",
            )
        for index in sorted({0, volume.sequence_count - 1}) if has_ids and volume.sequence_count else ():
            oid = first_oid + index
            if not (ids := _read_listed_ids(id_list_name, oid, volumes.sequence_count, sizes, read_range)):
                continue
            listed_id = ids[0].decode("latin-1")[:100]
            keys = parse_id_keys(_read_header_record(volume.name, volume.header, index, sizes, read_range))
            if keys and not any(_contains_key(ids, key) for key in keys):
                actual = f"sequence {index + 1:,} of {volume.name} is {keys[0][:100]!r}"
                raise build_mixed_error(db, f"{actual}, but {id_list_name} lists {listed_id!r}")
            entry = lmdb.find_entry("acc2oid", ids[0])
            if not entry or not (entry.flags & HAS_DUPLICATES or entry.value == struct.pack("<I", oid)):
                actual = f"sequence {index + 1:,} of {volume.name}"
                raise build_mixed_error(db, f"{lmdb_name} does not resolve {listed_id!r} to {actual}")
        first_oid += volume.sequence_count


def _read_listed_ids(
    name: str, oid: int, sequence_count: int, sizes: Mapping[str, int], read_range: RangeReader
) -> list[bytes]:
    """Return the ids of `oid`. The file has a count, each sequence's end offset, then length-prefixed ids."""
    start, end = struct.unpack("<QQ", read_range(name, 8 * oid, 16))
    start = start if oid else 0  # The count precedes the first offset.
    data_offset = 8 + 8 * sequence_count
    if not start <= end <= sizes[name] - data_offset:
        raise build_corruption_error(name, f"has an invalid offset for sequence {oid + 1:,}")
    if not 0 < end - start <= MAX_ID_LIST_BYTES:
        return []
    data, offset, ids = read_range(name, data_offset + start, end - start), 0, []
    while offset < len(data):
        length, offset = data[offset], offset + 1
        if length == LONG_ID_MARKER:
            length, offset = int.from_bytes(data[offset : offset + 4], "little"), offset + 4
        ids.append(data[offset : offset + length])
        offset += length
    return ids


def _read_header_record(
    volume: str, header: IndexHeader, index: int, sizes: Mapping[str, int], read_range: RangeReader
) -> bytes:
    index_name, records_name = (f"{volume}.{header.dbtype[0]}{suffix}" for suffix in ("in", "hr"))
    start, end = struct.unpack(">II", read_range(index_name, header.header_bytes + 4 * index, 8))
    if not start <= end <= sizes[records_name]:
        raise build_corruption_error(index_name, f"has an invalid header offset for sequence {index + 1:,}")
    return read_range(records_name, start, min(end - start, MAX_RECORD_BYTES)) if end > start else b""


def _contains_key(ids: list[bytes], key: str) -> bool:
    pattern = rb"(?i)(?<![a-z0-9])%s(?![a-z0-9])" % re.escape(key.encode("latin-1"))
    return re.search(pattern, b" ".join(ids)) is not None
