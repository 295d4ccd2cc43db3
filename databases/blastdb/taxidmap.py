"""Converts a user's table of ids and taxids to the only format that makeblastdb parses correctly."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

lazy import numpy

from databases.blastdb.exceptions import BuildError
from databases.blastdb.key_conflicts import KeyConflictDetector
from databases.blastdb.textfile import build_line_error, read_blocks

MAX_TAXID = 2**31 - 1
MAX_ROW_BYTES = 1 << 16
BATCH_ROWS = 10_000
# Spreadsheets and data frames write 9606 as 9606.0.
TAXID_PATTERN = re.compile(r"([0-9]{1,10})(?:\.0+)?")
PLAIN_ROW_PATTERN = re.compile(r'\s*(\S*[^\s",;])[ \t]+([0-9]+)\s*')
TAXID_HEADER_PATTERN = re.compile(r"(?i).*tax(on|onomy)?[ _.-]?ids?|taxon")
ID_HEADERS = ("accession.version", "accession", "seqid", "sequence_id", "id")
FORMAT_HINT = "Give one sequence id and one taxid on each line."


class Row(NamedTuple):
    line_number: int
    identifier: bytes
    taxid: int


def rewrite_taxid_map(
    input_path: Path,
    output_path: Path,
    conflict_detector: KeyConflictDetector,
    raise_if_interrupted: Callable[[], None],
) -> None:
    rows = _iterate_rows(input_path, raise_if_interrupted)
    with output_path.open("wb") as file:
        while batch := list(islice(rows, BATCH_ROWS)):
            file.writelines(b"%s %d\n" % (row.identifier, row.taxid) for row in batch)
            conflict_detector.add((row.identifier for row in batch), (row.taxid for row in batch))
        if not file.tell():
            raise BuildError(f"The taxid map {input_path.name} has no rows. {FORMAT_HINT}")
    for conflicting_hash in conflict_detector.find_conflicting_hashes(raise_if_interrupted):
        first_row_by_id: dict[bytes, Row] = {}
        for row in (
            row
            for row in _iterate_rows(input_path, raise_if_interrupted)
            if hash(row.identifier) == conflicting_hash
        ):
            if (first_row := first_row_by_id.setdefault(row.identifier, row)).taxid != row.taxid:
                cause = (
                    f"this id has taxid {row.taxid} here "
                    f"and {first_row.taxid} on line {first_row.line_number}"
                )
                raise build_line_error(input_path, row.line_number, f"{cause}. Keep one of them.")


def _iterate_rows(path: Path, raise_if_interrupted: Callable[[], None]) -> Iterator[Row]:
    column_count, id_column, taxid_column = 2, 0, 1
    for row_index, (line_number, cells) in enumerate(_iterate_cells(path, raise_if_interrupted)):
        if not row_index and len(cells) > 1 and not any(map(TAXID_PATTERN.fullmatch, cells[1:])):
            if columns := _find_column_indexes(cells):
                column_count, (id_column, taxid_column) = len(cells), columns
                continue
            # `a 96O6` is a mistyped row, not a header row.
            if not re.search("[0-9]", "".join(cells)):
                continue
        if not max(id_column, taxid_column) < len(cells) <= column_count:
            raise build_line_error(
                path, line_number, f"expected {column_count} columns, found {len(cells):,}. {FORMAT_HINT}"
            )
        identifier, taxid_match = (
            cells[id_column].removeprefix(">"),
            TAXID_PATTERN.fullmatch(cells[taxid_column]),
        )
        if not taxid_match or int(taxid_match[1]) > MAX_TAXID:
            raise build_line_error(
                path, line_number, f"{cells[taxid_column][:80]!r} is not a taxid. {FORMAT_HINT}"
            )
        if not re.fullmatch("[!-~]+", identifier):
            raise build_line_error(
                path, line_number, f"{identifier[:80]!r} is not a sequence id. {FORMAT_HINT}"
            )
        yield Row(line_number, identifier.encode(), int(taxid_match[1]))


def _find_column_indexes(header_cells: list[str]) -> tuple[int, int] | None:
    names = [cell.lower() for cell in header_cells]
    taxid_column = next(
        (index for index, name in enumerate(names) if TAXID_HEADER_PATTERN.fullmatch(name)), None
    )
    if taxid_column is None:
        return None
    return next(
        (names.index(name) for name in ID_HEADERS if name in names), 0 if taxid_column else 1
    ), taxid_column


def _iterate_cells(path: Path, raise_if_interrupted: Callable[[], None]) -> Iterator[tuple[int, list[str]]]:
    delimiter = ""
    for block in read_blocks(path, raise_if_interrupted):
        for line_number, text in enumerate(block.text.decode(errors="replace").split("\n"), block.first_line):
            if len(text) > MAX_ROW_BYTES:
                raise build_line_error(
                    path, line_number, f"the line is over {MAX_ROW_BYTES >> 10} KiB. {FORMAT_HINT}"
                )
            if text.strip() and not text.lstrip().startswith("#"):
                # Use one delimiter for the entire file, or `a;9 606` would be the id `a;9` with taxid 606.
                delimiter = delimiter or _detect_delimiter(text)
                if cells := _split_cells(text, delimiter):
                    yield line_number, cells


def _detect_delimiter(text: str) -> str:
    # Ids may contain commas and semicolons, so these are delimiters only if whitespace is not.
    if "\t" in text.strip() or PLAIN_ROW_PATTERN.fullmatch(text):
        return "\t"
    return next((delimiter for delimiter in ",;" if delimiter in text), "\t")


def _split_cells(text: str, delimiter: str) -> list[str]:
    if delimiter == "\t":
        if match := PLAIN_ROW_PATTERN.fullmatch(text):
            return list(match.groups())
        delimiter = "\t" if "\t" in text.strip() else " "
    row = next(csv.reader([text.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def count_sequences_without_taxid(directory: Path, name: str, dbtype: str) -> int:
    """Count the sequences with taxid 0, which makeblastdb assigns to those that are not in the map."""
    path = directory / f"{name}.{dbtype[0]}ot"
    sequence_count = int(numpy.fromfile(path, "<u8", count=1)[0])
    taxids = numpy.memmap(path, "<u4", "r", offset=8 + 8 * sequence_count)
    return len(taxids) - int(numpy.count_nonzero(taxids))
