"""Validates every line of a chunk, and describes the first invalid one."""

import re
from dataclasses import dataclass

import numpy as np

from merges.engine.columns import FREE_TEXT_COLUMNS, NUMBER_PATTERN, NUMERIC_COLUMNS
from merges.engine.exceptions import quote_text
from merges.engine.outfmt import Outfmt
from merges.engine.tables import numbers
from merges.engine.tables.arrays import Array
from merges.engine.tables.cells import Cells, Lines, split_validated_rows
from merges.engine.tables.chunks import Chunk
from merges.engine.tables.layout import parse_header

_SPACE = ord(" ")


@dataclass(frozen=True)
class ValidatedRows:
    cells: Cells
    keys: Array
    header_starts: list[int]


def validate_rows(chunk: Chunk, lines: Lines) -> ValidatedRows:
    """Return the valid rows. Raise MergeError for any other line that is not blank or a header row."""
    cells, outfmt = lines.cells, lines.cells.outfmt
    evalues, scores = (numbers.parse_column(cells, column) for column in numbers.get_rank_columns(outfmt))
    is_valid = numbers.is_rankable(evalues) & numbers.is_rankable(scores)
    is_valid &= numbers.validate_other_numbers(cells, lines.is_separator)
    data = np.frombuffer(cells.text, np.uint8)
    for column in _get_id_columns(outfmt):
        starts, ends = cells.get_starts(column), cells.get_ends(column)
        is_valid &= (starts < ends) & (data.take(starts) != _SPACE) & (data.take(ends - 1) != _SPACE)
    header_starts = []
    for start in np.sort(np.append(lines.malformed_starts, cells.starts[~is_valid])).tolist():
        line = chunk.get_line(start)
        if parse_header(line, outfmt.delimiter):
            header_starts.append(start)
        elif line.replace(outfmt.delimiter.encode(), b"").strip():
            raise chunk.create_error(start, _describe_invalid_row(line, outfmt))
    if not is_valid.all():
        cells, evalues, scores = cells.select_rows(is_valid), evalues[is_valid], scores[is_valid]
    return ValidatedRows(cells, numbers.encode_rank_keys(evalues, scores), header_starts)


def _get_id_columns(outfmt: Outfmt) -> list[int]:
    return [column for column in (outfmt.query_column, outfmt.subject_column) if column is not None]


def _describe_invalid_row(line: bytes, outfmt: Outfmt) -> str:
    cells = split_validated_rows(memoryview(line + b"\n"), outfmt)
    if not len(cells):
        return _describe_wrong_column_count(line, outfmt)
    for column, name in enumerate(outfmt.columns):
        cell = cells.get_strings(column)[0].as_py()
        if column in _get_id_columns(outfmt) and (not cell or cell != cell.strip(b" ")):
            problem = f"{quote_text(cell)}, but an id cannot start or end with a space" if cell else "empty"
            return f"column {column + 1} ({name}) is {problem}."
        if name in NUMERIC_COLUMNS and not re.fullmatch(NUMBER_PATTERN, cell):
            return f"column {column + 1} is {name}, but {quote_text(cell)} is not a number. Check the outfmt."
    return f"the e-value or the score is negative or too large in {quote_text(line, 200)}."


def _describe_wrong_column_count(line: bytes, outfmt: Outfmt) -> str:
    actual_count, expected_count = line.count(outfmt.delimiter.encode()) + 1, len(outfmt.columns)
    message = (
        f"{quote_text(line)} has {actual_count} of the {expected_count} columns "
        f"of {_describe_outfmt(outfmt)}."
    )
    if actual_count < expected_count:
        return f"{message} The row is truncated, or the search had another outfmt."
    message = (
        f"{quote_text(line)} has {actual_count} columns, and {_describe_outfmt(outfmt)} has {expected_count}."
    )
    if outfmt.delimiter == "\t":
        return f"{message} The row is corrupt, or the search had another outfmt."
    cause = "a text column contains" if FREE_TEXT_COLUMNS.keys() & outfmt.columns else "an id contains"
    return (
        f"{message} If {cause} {quote_text(outfmt.delimiter)}, the columns are ambiguous: search with tabs."
    )


def _describe_outfmt(outfmt: Outfmt) -> str:
    return quote_text(str(outfmt), 300) + outfmt.ignored_words_note
