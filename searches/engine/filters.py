"""Applies a taxon or sequence id filter to one shard, without a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as pa_csv

from databases.blastdb.consistency import Counts
from databases.blastdb.volumes import Volume
from searches.engine.command import BlastCommand
from searches.engine.exceptions import SearchError
from searches.engine.programs import ProgramRunner

# The files that `count_filtered` writes. The selection has one bit for each sequence, and the others are ids.
SELECTION_FILE_NAME, MATCHED_IDS_FILE_NAME, HIDDEN_IDS_FILE_NAME = ".selection", ".matched", ".hidden"
_NOT_FOUND_PATTERN = r"Taxonomy ID\(s\) not found|\] Skipped |Entry or entries not found"
_LOOKUP_OPTIONS = {"taxids": "-taxids", "taxidlist": "-taxidlist", "seqidlist": "-entry_batch"}


@dataclass(frozen=True)
class FilterCounts:
    # Of the sequences that are searched.
    sequence_count: int
    letter_count: int
    min_length: int
    # Ids that the filter's list matches.
    matched_id_count: int
    # A sequence can have several ids. These are excluded, although the sequence is searched.
    hidden_id_count: int
    # The taxid of one matched id.
    sample_taxid: int = 0

    @property
    def size(self) -> Counts:
        return Counts(self.sequence_count, self.letter_count)


def count_filtered(
    runner: ProgramRunner, command: BlastCommand, db: str, directory: Path, volumes: Sequence[Volume]
) -> FilterCounts:
    """Apply the filter of `command` to `db`, whose `volumes` are in `directory`."""
    option = command.filter_option or ""
    is_negative, lookup_option = (
        option.startswith("negative_"),
        _LOOKUP_OPTIONS[option.removeprefix("negative_")],
    )
    arguments = [
        "blastdbcmd",
        "-db",
        db,
        "-dbtype",
        volumes[0].header.dbtype,
        lookup_option,
        str(command.options[option]),
    ]
    arguments += ["-no_taxid_expansion"] if "no_taxid_expansion" in command.options else []
    matched = _list_ids(runner, [*arguments, "-target_only"])
    unmatched = _list_ids(runner, arguments).join(matched, ["oid", "id"], join_type="left anti")
    is_selected = np.full(sum(volume.sequence_count for volume in volumes), is_negative)
    is_selected[matched["oid"].to_numpy()] = not is_negative
    # A negative filter excludes a sequence only if it matches all of the sequence's ids.
    is_selected[unmatched["oid"].to_numpy()] = True
    hidden = matched.filter(pc.is_in(matched["oid"], unmatched["oid"])) if is_negative else unmatched
    np.packbits(is_selected).tofile(runner.directory / SELECTION_FILE_NAME)
    for table, name in ((matched, MATCHED_IDS_FILE_NAME), (hidden, HIDDEN_IDS_FILE_NAME)):
        with (runner.directory / name).open("wb") as file:
            for batch in table.to_batches(1 << 16):
                file.writelines(identifier + b"\n" for identifier in batch["id"].to_pylist())
    letter_count, min_lengths, start = 0, [], 0
    for volume in volumes:
        lengths = _read_lengths(directory, volume)[is_selected[start : start + volume.sequence_count]]
        letter_count += int(lengths.sum())
        min_lengths += [int(lengths.min())] if len(lengths) else []
        start += volume.sequence_count
    return FilterCounts(
        int(is_selected.sum()),
        letter_count,
        min(min_lengths, default=0),
        len(matched),
        len(hidden),
        matched["taxid"][0].as_py() if len(matched) else 0,
    )


def sum_filter_counts(command: BlastCommand, counts: Sequence[FilterCounts]) -> FilterCounts:
    """Return the counts of the full database. Raise SearchError if the filter is certainly a mistake."""
    total = FilterCounts(
        sum(shard.sequence_count for shard in counts),
        sum(shard.letter_count for shard in counts),
        min((shard.min_length for shard in counts if shard.sequence_count), default=0),
        sum(shard.matched_id_count for shard in counts),
        sum(shard.hidden_id_count for shard in counts),
        max(shard.sample_taxid for shard in counts),
    )
    if not total.matched_id_count:
        hint = " Before 2.15, BLAST+ matches only the taxids that sequences have, such as species." * (
            "taxid" in str(command.filter_option)
        )
        raise SearchError(f"No sequence of the database has an id that -{command.filter_option} lists.{hint}")
    if not total.sequence_count:
        raise SearchError(f"-{command.filter_option} excludes every sequence of the database.")
    return total


def _list_ids(runner: ProgramRunner, arguments: list[str]) -> Any:
    """Return a table of the ordinal, the id and the taxid of each entry that blastdbcmd prints."""
    path = runner.directory / ".entries"
    path.write_bytes(b"")
    runner.run_program([*arguments, "-outfmt", "%o\t%i\t%T", "-out", path.name], _NOT_FOUND_PATTERN)
    schema = pa.schema({"oid": pa.int64(), "id": pa.binary(), "taxid": pa.int64()})
    if not path.stat().st_size:
        return schema.empty_table()
    return pa_csv.read_csv(
        path,
        pa_csv.ReadOptions(column_names=schema.names),
        pa_csv.ParseOptions(delimiter="\t", quote_char=False),
        pa_csv.ConvertOptions(column_types=schema),
    )


def _read_lengths(directory: Path, volume: Volume) -> np.ndarray:
    """Return the sequences' lengths as BLAST counts them for a filter."""
    header, count = volume.header, volume.sequence_count
    path = directory / f"{volume.name}.{header.dbtype[0]}in"
    offsets = np.fromfile(path, ">u4", offset=header.header_bytes + header.table_bytes).astype(np.int64)
    if header.dbtype == "prot":
        return np.diff(offsets) - 1
    # BLAST does not read a sequence's last byte, and takes the remainder of 0 to 3 bases from its ordinal.
    return (offsets[count + 1 : -1] - offsets[:count] - 1) * 4 + np.arange(count) % 4
