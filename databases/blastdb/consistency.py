"""Detects a database whose files come from more than one build."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from databases.blastdb.alias import Alias, get_alias_name
from databases.blastdb.exceptions import build_corruption_error, build_mixed_error
from databases.blastdb.index import IndexHeader, RangeReader

MAX_JSON_BYTES = 4 << 20
LMDB_MAGIC = b"\xde\xc0\xef\xbe"
# Build times are in local time, and the clock can be set back during a build.
MAX_CLOCK_SETBACK = timedelta(hours=2)
# makeblastdb writes a volume, which has at most 4 GB, in far less time than this.
MAX_VOLUME_BUILD_TIME = timedelta(days=2)


class Counts(NamedTuple):
    sequence_count: int
    letter_count: int

    def __str__(self) -> str:
        return f"{self.sequence_count:,} sequences and {self.letter_count:,} letters"


def sum_counts(headers: Mapping[str, IndexHeader]) -> Counts:
    return Counts(
        sum(header.sequence_count for header in headers.values()),
        sum(header.letter_count for header in headers.values()),
    )


def check_lookup_files(
    db: str, headers: Mapping[str, IndexHeader], sizes: Mapping[str, int], read_range: RangeReader
) -> None:
    """Check the format 5 id and taxid lookup files, which span all volumes, against `headers`."""
    if len({(header.format_version, header.lmdb_name) for header in headers.values()}) > 1:
        raise build_mixed_error(db, "its volumes differ in format, or were built under different names")
    lmdb_name = next(iter(headers.values())).lmdb_name
    if not lmdb_name:
        return
    id_list_name, taxid_list_name, taxid_index_name, oid_list_name = (
        lmdb_name[:-2] + suffix for suffix in ("os", "ot", "tf", "to")
    )
    taxid_file_names = [taxid_list_name, taxid_index_name, oid_list_name]
    for name in [lmdb_name, *(taxid_file_names if sizes.keys() & taxid_file_names else [])]:
        if not sizes.get(name):
            raise build_corruption_error(name, "is missing or empty")
    for name in (lmdb_name, taxid_index_name):
        if name in sizes and LMDB_MAGIC not in read_range(name, 0, min(sizes[name], 32)):
            raise build_corruption_error(name, "is not an LMDB file")
    for name, item_bytes in ((id_list_name, 1), (taxid_list_name, 4)):
        if name in sizes:
            row_count = _count_rows(name, item_bytes, sizes[name], read_range)
            if row_count != (sequence_count := sum_counts(headers).sequence_count):
                raise build_mixed_error(
                    db, f"{name} has {row_count:,} sequences, but the volumes have {sequence_count:,}"
                )


def _count_rows(name: str, item_bytes: int, size: int, read_range: RangeReader) -> int:
    """Return the row count. The file has a count, the end offset of each row's items, then the items."""
    row_count = int.from_bytes(read_range(name, 0, 8), "little") if size >= 8 else 0
    items_offset = 8 + 8 * row_count
    if size >= items_offset:
        item_count = int.from_bytes(read_range(name, items_offset - 8, 8), "little")
        if size >= items_offset + item_count * item_bytes:
            return row_count
    raise build_corruption_error(name, "is truncated, or is not a BLAST file")


def collect_declared_counts(
    db: str,
    dbtype: str,
    alias: Alias | None,
    sizes: Mapping[str, int],
    read_range: RangeReader,
    expected: Counts | None,
) -> dict[str, Counts]:
    """Return the declared totals of the volumes, keyed by the name of what declares them."""
    summary_name = f"{db}.{dbtype[0]}js"
    alias_counts = Counts(alias.get_count("NSEQ") or 0, alias.get_count("LENGTH") or 0) if alias else None
    declared_counts = {
        "the manifest": expected,
        summary_name: _read_summary_counts(summary_name, sizes.get(summary_name, 0), read_range),
        get_alias_name(db, dbtype): alias_counts,
    }
    filtered_counts = alias_counts if alias and alias.is_filtered else None
    return {
        origin: Counts(*counts)
        for origin, counts in declared_counts.items()
        if counts and all(counts) and counts != filtered_counts
    }


def _read_summary_counts(name: str, size: int, read_range: RangeReader) -> Counts | None:
    if not 0 < size <= MAX_JSON_BYTES:
        return None
    data = read_range(name, 0, size)
    try:
        summary = json.loads(data)
        return Counts(int(summary["number-of-sequences"]), int(summary["number-of-letters"]))
    except ValueError, KeyError, TypeError, OverflowError, RecursionError:
        return None  # No search reads this file, so an invalid one is ignored.


def check_single_build(
    db: str,
    headers: Mapping[str, IndexHeader],
    unlisted_volumes: Sequence[str],
    declared_counts: Mapping[str, Counts],
) -> None:
    """Raise MixedBuildError if the volumes come from more than one build.

    No single indicator is conclusive: a long build has several timestamps, and a manifest can be stale.
    `headers` is in build order, and `declared_counts` has the most trusted entry first.
    """
    actual_counts = sum_counts(headers)
    trusted_origin = next(iter(declared_counts), None)
    has_matching_counts = trusted_origin is not None and declared_counts[trusted_origin] == actual_counts
    if unlisted_volumes and not has_matching_counts:
        raise build_mixed_error(db, f"its alias file does not list {unlisted_volumes[0]}")
    for (previous_name, previous_header), (name, header) in pairwise(headers.items()):
        if previous_header.build_time == header.build_time:
            continue
        build_times = (
            f"{previous_name} was built on {previous_header.build_time} and {name} on {header.build_time}"
        )
        if trusted_origin and not has_matching_counts:
            raise build_mixed_error(
                db,
                f"{build_times}, and the volumes have {actual_counts}, "
                f"but {trusted_origin} declares {declared_counts[trusted_origin]}",
            )
        if previous_header.title != header.title or _is_implausible_interval(
            previous_header.build_time, header.build_time
        ):
            raise build_mixed_error(db, build_times)


def _is_implausible_interval(first_build_time: str, second_build_time: str) -> bool:
    try:
        start, end = (
            datetime.strptime(text, "%b %d, %Y %I:%M %p") for text in (first_build_time, second_build_time)
        )
    except ValueError:
        return False
    return not -MAX_CLOCK_SETBACK <= end - start <= MAX_VOLUME_BUILD_TIME
