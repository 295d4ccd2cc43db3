"""Resolves a table's format and columns from the options and the files' headers."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain

from merges.engine.columns import (
    INTEGER_PATTERN,
    LABELS,
    NUMBER_PATTERN,
    STD,
    resolve_column_name,
)
from merges.engine.exceptions import MergeError, quote_text
from merges.engine.formats import is_archive, is_xml
from merges.engine.input_reader import InputReader
from merges.engine.outfmt import COMMENTED, CSV_WITH_HEADER, Outfmt
from merges.engine.tables.chunks import Chunk

FIELDS_PREFIX = b"# Fields:"
PROGRAM_LINE_PATTERN = rb"# ([A-Z-]*BLAST[A-Z]*) (\d\S*)"
_FORMAT_7_PATTERN = re.compile(rb"^(?:%b|# Query:|# BLAST processed)" % PROGRAM_LINE_PATTERN, re.MULTILINE)
_FIELDS_LINE_PATTERN = re.compile(rb"^" + FIELDS_PREFIX, re.MULTILINE)
_FIRST_ROW_PATTERN = re.compile(rb"^(?!# |#[^\t,\n]*$)[^\n\0]*[^\s,\0]", re.MULTILINE)
_COMMENT_PATTERN = re.compile(rb"^#", re.MULTILINE)
# Does not match an e-value, so that swapped columns are detected.
_BIT_SCORE_PATTERN = rb" *[1-9]\d*(?:\.\d*)?(?:[eE]\+?\d+)? *"
_OUTFMT_HINT = "No header says which columns are evalue and bitscore: give the search's own --outfmt."
_STD_CELL_PATTERNS = [
    rb".+",
    rb".+",
    NUMBER_PATTERN,
    *[INTEGER_PATTERN] * 7,
    NUMBER_PATTERN,
    _BIT_SCORE_PATTERN,
]


def parse_header(line: bytes, delimiter: str) -> tuple[str, ...] | None:
    """Return the column names in a `# Fields:` line or header row, or None for any other line."""
    if line.startswith(FIELDS_PREFIX):
        return tuple(
            map(resolve_column_name, line.removeprefix(FIELDS_PREFIX).decode(errors="replace").split(","))
        )
    cells = line.lstrip(b"# ").decode(errors="replace").split(delimiter)
    names = tuple(map(resolve_column_name, cells))
    known_count = sum(name in LABELS for name in names)
    has_numbers = any(re.fullmatch(NUMBER_PATTERN, cell.encode()) for cell in cells)
    return names if known_count > 1 and 2 * known_count >= len(names) and not has_numbers else None


class Layout:
    """`outfmt` is a placeholder until `is_resolved`: format 7 names its columns only above a hit."""

    def __init__(self, declared_outfmt: Outfmt | None) -> None:
        self.outfmt = declared_outfmt or Outfmt(6, STD)
        self.is_resolved = self._is_declared = declared_outfmt is not None
        self.is_commented = self.outfmt.number == COMMENTED
        self.labels: list[bytes] = []  # From the first `# Fields:` line.
        self._format_source = self._columns_source = "--outfmt" if declared_outfmt else ""
        self._empty_file_name: str | None = None
        self._has_nonempty_file = False

    def validate_file(self, reader: InputReader) -> None:
        """Raise MergeError if the file's format differs from that of the other files."""
        if is_xml(reader.head) or is_archive(reader.head):
            conflict = (
                f"{self._empty_file_name} is empty"
                if self._empty_file_name
                else f"{self._format_source} is a table"
            )
            format_name = "XML" if is_xml(reader.head) else "a BLAST archive"
            raise MergeError(
                f"{reader.name}, line 1: this is {format_name}, but {conflict}. All shards need one outfmt."
            )
        if reader.head.strip():
            self._validate_format(reader)
        else:
            self._empty_file_name = self._empty_file_name or reader.name
        if self.is_commented and self._empty_file_name:
            raise MergeError(
                f"{self._empty_file_name}, line 1: the file is empty, so it is truncated: "
                "format 7 lists even the queries without hits. Search that shard again."
            )

    def inspect_chunk(self, chunk: Chunk) -> bool:
        """Resolve or validate the columns from the start of a file. Return whether `chunk` has a row."""
        row = _FIRST_ROW_PATTERN.search(chunk.text)
        line = chunk.get_line(row.start()) if row else b""
        delimiter = self.outfmt.delimiter if self.is_resolved else _guess_delimiter(line)
        preceding_comments = (_FIELDS_LINE_PATTERN if self.is_commented else _COMMENT_PATTERN).finditer(
            chunk.text, 0, row.start() if row else 0
        )
        for start in (match.start() for match in chain(preceding_comments, [row] if row else [])):
            if columns := parse_header(chunk.get_line(start), delimiter):
                format_number = (
                    6 if delimiter == "\t" else 10 if chunk.text[start] == ord("#") else CSV_WITH_HEADER
                )
                if not self.is_resolved:
                    self._resolve_outfmt(chunk, start, Outfmt(format_number, columns, delimiter))
                self.validate_header(chunk, start)
                return True
        if row and not self.is_resolved:
            if cause := _describe_std_mismatch(line, delimiter):
                raise chunk.create_error(row.start(), f"{cause}, so this is not '6 std'. {_OUTFMT_HINT}")
            self._resolve_outfmt(chunk, row.start(), Outfmt(6, STD))
        return row is not None

    def validate_header(self, chunk: Chunk, start: int) -> None:
        """Raise MergeError if the header line at offset `start` does not match `outfmt`."""
        line = chunk.get_line(start)
        columns = parse_header(line, self.outfmt.delimiter) or ()
        if not self.outfmt.has_columns(columns):
            replace(self.outfmt, columns=columns, ignored_words=()).require_rank_columns(
                f"{chunk.store.describe_location(chunk.address + start)}: "
            )
            source = self._columns_source + self.outfmt.ignored_words_note
            raise chunk.create_error(
                start,
                f"the columns are {quote_text(' '.join(columns), 300)}, which disagrees with "
                f"{quote_text(' '.join(self.outfmt.columns), 300)} in {source}.",
            )
        if line.startswith(FIELDS_PREFIX) and not self.labels:
            self.labels = [label.strip() for label in line.removeprefix(FIELDS_PREFIX).split(b",")]

    def _validate_format(self, reader: InputReader) -> None:
        is_commented = bool(_FORMAT_7_PATTERN.search(reader.head))
        # A `# Fields:` line without the other comments is only a header, even if format 7 was declared.
        is_header_only = (
            self.is_commented
            and not is_commented
            and not self._has_nonempty_file
            and _FIELDS_LINE_PATTERN.search(reader.head)
        )
        if is_header_only or not self._format_source:
            self.is_commented, self._format_source = is_commented, reader.name
            self.outfmt = replace(self.outfmt, number=COMMENTED if is_commented else 6)
        elif is_commented != self.is_commented:
            verb = "has" if is_commented else "lacks"
            raise MergeError(
                f"{reader.name}, line 1: this file {verb} the comment lines of format 7, "
                f"which disagrees with {self._format_source}."
            )
        if self.outfmt.number == CSV_WITH_HEADER and not self._is_declared:
            first_line = reader.head.lstrip().partition(b"\n")[0].rstrip()
            # A file without a header shows that the first file was format 10 with an added header.
            if first_line and not parse_header(first_line, self.outfmt.delimiter):
                self.outfmt = replace(self.outfmt, number=10)
        self._has_nonempty_file = True

    def _resolve_outfmt(self, chunk: Chunk, start: int, outfmt: Outfmt) -> None:
        self._columns_source = chunk.store.describe_location(chunk.address + start)
        self.outfmt = replace(outfmt, number=COMMENTED) if self.is_commented else outfmt
        self.outfmt.require_rank_columns(f"{self._columns_source}: ")
        unknown_columns = [name for name in outfmt.columns if name not in LABELS]
        if unknown_columns and outfmt.query_column is None and not self.is_commented:
            raise chunk.create_error(
                start,
                f"the header names no query column, but {quote_text(unknown_columns[0])} may be one. "
                "Call the query's column qseqid, or give the search's own --outfmt.",
            )
        self.is_resolved = True


def _guess_delimiter(row: bytes) -> str:
    """Return the most frequent run of punctuation in `row`. A wrong guess fails row validation."""
    punctuation_counts = Counter(re.findall(rb"[!-$&-*,/:-@\[-^`{-~]+", row.replace(b'"', b"")))
    return (
        "\t" if b"\t" in row or not punctuation_counts else punctuation_counts.most_common(1)[0][0].decode()
    )


def _describe_std_mismatch(line: bytes, delimiter: str) -> str | None:
    cells = line.split(b"\t")
    if len(cells) == 1:
        return f"{quote_text(line)} has {'commas, as in format 10, and ' if delimiter == ',' else ''}no tabs"
    if len(cells) != len(STD):
        return f"the row has {len(cells)} columns, not {len(STD)}"
    for column_number, (cell, name, pattern) in enumerate(
        zip(cells, STD, _STD_CELL_PATTERNS, strict=True), 1
    ):
        if not re.fullmatch(pattern, cell):
            return f"column {column_number} is {quote_text(cell)}, which is not a valid {name}"
    return None
