"""Validates the files of a database as a set, without BLAST+."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from databases.blastdb.alias import FILTER_FILE_KEYS, MAX_ALIAS_BYTES, Alias, get_alias_name, parse_alias
from databases.blastdb.consistency import (
    Counts,
    check_lookup_files,
    check_single_build,
    collect_declared_counts,
    sum_counts,
)
from databases.blastdb.exceptions import CorruptDatabaseError, build_corruption_error
from databases.blastdb.index import IndexHeader, RangeReader, check_volume
from databases.blastdb.names import find_dbtypes, find_indexed_volumes, get_volume_number


@dataclass(frozen=True)
class Volume:
    name: str
    header: IndexHeader

    @property
    def sequence_count(self) -> int:
        return self.header.sequence_count

    @property
    def letter_count(self) -> int:
        return self.header.letter_count

    @property
    def build_time(self) -> str:
        return self.header.build_time


@dataclass(frozen=True)
class VolumeSet:
    dbtype: str
    title: str
    volumes: tuple[Volume, ...]
    alias: Alias | None = None

    @property
    def sequence_count(self) -> int:
        return sum(volume.sequence_count for volume in self.volumes)

    @property
    def letter_count(self) -> int:
        return sum(volume.letter_count for volume in self.volumes)

    @property
    def has_alias(self) -> bool:
        return self.alias is not None

    @property
    def is_filtered(self) -> bool:
        return self.alias is not None and self.alias.is_filtered

    @property
    def statistics(self) -> Counts:
        """The size that BLAST computes e-values from, which an alias can override."""
        if self.alias is None:
            return Counts(self.sequence_count, self.letter_count)
        get_count = self.alias.get_count
        return Counts(
            get_count("STATS_NSEQ") or get_count("NSEQ") or self.sequence_count,
            get_count("STATS_TOTLEN") or get_count("LENGTH") or self.letter_count,
        )


def inspect_volumes(
    db: str, sizes: Mapping[str, int], read_range: RangeReader, expected: Counts | None = None
) -> VolumeSet:
    dbtype = _find_dbtype(db, sizes)
    indexed_volumes = find_indexed_volumes(db, dbtype, sizes)
    alias = _read_alias(db, get_alias_name(db, dbtype), sizes, read_range)
    if alias is None and indexed_volumes and db not in indexed_volumes:
        raise build_corruption_error(
            get_alias_name(db, dbtype), "is missing, and BLAST needs it to join the volumes"
        )
    listed_volumes = sorted(
        set(alias.dblist) if alias else {db}, key=lambda name: (get_volume_number(db, name), name)
    )
    headers = {name: check_volume(name, dbtype, sizes, read_range) for name in listed_volumes}
    _check_volume_numbers(db, headers)
    _check_lookup_table_pairs(listed_volumes, dbtype, sizes)
    unlisted_volumes = [name for name in indexed_volumes if name not in headers]
    check_single_build(
        db, headers, unlisted_volumes, collect_declared_counts(db, dbtype, alias, sizes, read_range, expected)
    )
    check_lookup_files(db, headers, sizes, read_range)
    if not sum_counts(headers).sequence_count:
        raise build_corruption_error(db, "has no sequences")
    # BLAST sorts volumes as strings, whatever DBLIST says: x.100 comes before x.11.
    volumes = tuple(Volume(name, header) for name, header in sorted(headers.items()))
    return VolumeSet(
        dbtype, (alias.title if alias else "") or headers[listed_volumes[0]].title, volumes, alias
    )


def _find_dbtype(db: str, sizes: Mapping[str, int]) -> str:
    dbtypes = find_dbtypes(db, sizes)
    if not dbtypes:
        file_list = ", ".join(sorted(sizes)[:5]) or "no files"
        raise build_corruption_error(
            db, f"has no index or alias file of its name, such as {db}.nin (found: {file_list})"
        )
    if len(dbtypes) > 1:
        raise CorruptDatabaseError(
            f"{db} has both nucleotide and protein files. Give each type its own database name."
        )
    return dbtypes[0]


def _read_alias(db: str, name: str, sizes: Mapping[str, int], read_range: RangeReader) -> Alias | None:
    if name not in sizes:
        return None
    alias = parse_alias(
        name, read_range(name, 0, min(sizes[name], MAX_ALIAS_BYTES + 1)) if sizes[name] else b""
    )
    for volume in alias.dblist:
        is_nested_alias = volume != db and volume + name[-4:] in sizes
        if get_volume_number(db, volume) is None or is_nested_alias:
            raise CorruptDatabaseError(
                f"{name} lists {volume[:100]!r}, which is not one of its own volumes. An alias over other "
                "databases cannot be stored as a version: add those databases instead."
            )
    for key in FILTER_FILE_KEYS:
        if key in alias.keys and alias.keys[key] not in sizes:
            raise build_corruption_error(
                name, f"needs the {key} file {alias.keys[key][:100]!r}, which is missing"
            )
    return alias


def _check_volume_numbers(db: str, headers: Mapping[str, IndexHeader]) -> None:
    for index, (name, header) in enumerate(headers.items()):
        if get_volume_number(db, name) != index:
            raise build_corruption_error(
                db, f"has {name} where volume {index} is expected: a volume is missing or duplicated"
            )
        if len(headers) > 1 and header.volume_number not in (None, index):
            raise build_corruption_error(
                f"{name}.{header.dbtype[0]}in", f"is the index of volume {header.volume_number}"
            )


def _check_lookup_table_pairs(volumes: Sequence[str], dbtype: str, sizes: Mapping[str, int]) -> None:
    """Check that each optional lookup table (numeric, string, hash, PIG) has its index and its data file."""
    for volume in volumes:
        for table in "nshp":
            pair = {f"{volume}.{dbtype[0]}{table}{part}" for part in "id"}
            missing_names = [name for name in pair if name not in sizes]
            if len(missing_names) == 1:
                raise build_corruption_error(missing_names[0], "is missing")
