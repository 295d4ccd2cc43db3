"""The first pass over one chunk: reduces its rows to subject runs and query runs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from merges.engine.outfmt import COMMENTED, Outfmt
from merges.engine.tables import numbers
from merges.engine.tables.arrays import Array, build_string_array, get_run_lengths, mark_changes
from merges.engine.tables.cells import Cells, split_lines
from merges.engine.tables.chunks import Chunk
from merges.engine.tables.comments import Comments, parse_comments
from merges.engine.tables.rows import ValidatedRows, validate_rows

# One record for each subject run, with the rank key of its best row. Most subjects have one run.
SUBJECT_RUN_DTYPE = np.dtype(
    [("key", "u8"), ("subject", "u8"), ("address", "i8"), ("size", "u4"), ("row_count", "u4")]
)


@dataclass(frozen=True)
class QueryNames:
    """One element for each query run. Without a query column, all names are empty."""

    texts: pa.Array
    hashes: Array
    lengths: Array | None


@dataclass(frozen=True)
class ScannedChunk:
    chunk: Chunk
    subject_runs: Array
    query_run_starts: Array  # The index of each query run's first subject run.
    query_run_first_rows: Array
    query_names: QueryNames | None  # None in format 7, where comments name the queries.
    row_count: int
    comments: Comments
    header_starts: list[int]
    has_blank_lines: bool


def scan_chunk(chunk: Chunk, outfmt: Outfmt) -> ScannedChunk:
    lines = split_lines(chunk.text, outfmt)
    rows = validate_rows(chunk, lines)
    cells = rows.cells
    comments = parse_comments(chunk, lines, cells.starts)
    is_new_query, names = np.zeros(len(cells), bool), None
    is_new_query[:1] = is_new_query[comments.first_rows[comments.first_rows < len(cells)]] = True
    if outfmt.number != COMMENTED:
        is_new_query, names = _extract_query_names(cells)
    subject_runs, first_rows = _build_subject_runs(chunk, rows, is_new_query)
    return ScannedChunk(
        chunk,
        subject_runs,
        query_run_starts=np.flatnonzero(is_new_query[first_rows]),
        query_run_first_rows=np.flatnonzero(is_new_query),
        query_names=names,
        row_count=len(cells),
        comments=comments,
        header_starts=sorted(rows.header_starts + comments.header_starts),
        has_blank_lines=lines.has_empty_lines
        or len(lines.malformed_starts) > 0
        or len(cells) < len(lines.cells),
    )


def _extract_query_names(cells: Cells) -> tuple[Array, QueryNames]:
    """Return a mask of the rows where the query's name or length changes, and the names in those rows."""
    query_column, length_column = cells.outfmt.query_column, cells.outfmt.find_column("qlen")
    hashes = np.zeros(len(cells), np.uint64) if query_column is None else cells.hash_column(query_column)
    is_new_query = mark_changes(hashes)
    if length_column is not None:
        is_new_query |= mark_changes(cells.hash_column(length_column))
    first_cells = cells.select_rows(is_new_query)
    texts = (
        build_string_array([b""] * len(first_cells))
        if query_column is None
        else first_cells.get_strings(query_column)
    )
    lengths = (
        None if length_column is None else numbers.parse_column(first_cells, length_column).astype(np.float32)
    )
    return is_new_query, QueryNames(texts, hashes[is_new_query], lengths)


def _build_subject_runs(chunk: Chunk, rows: ValidatedRows, is_new_query: Array) -> tuple[Array, Array]:
    """Return the subject runs and the first row of each. Without a subject column, each row is a run."""
    cells, keys, subject_column = rows.cells, rows.keys, rows.cells.outfmt.subject_column
    ends = cells.get_row_ends()
    subject_ids = (
        (chunk.address + cells.starts).view(np.uint64)
        if subject_column is None
        else cells.hash_column(subject_column)
    )
    is_new_run = is_new_query | mark_changes(subject_ids)
    is_new_run[1:] |= cells.starts[1:] != ends[:-1]
    first_rows = np.flatnonzero(is_new_run)
    row_counts, starts = get_run_lengths(first_rows, len(cells)), cells.starts[first_rows]
    is_best_row_first = not (~is_new_run[1:] & (keys[1:] < keys[:-1])).any()
    subject_runs = np.empty(len(first_rows), SUBJECT_RUN_DTYPE)
    subject_runs["key"] = keys[first_rows] if is_best_row_first else np.minimum.reduceat(keys, first_rows)
    subject_runs["subject"] = subject_ids[first_rows]
    subject_runs["address"] = chunk.address + starts
    subject_runs["size"] = ends[first_rows + row_counts - 1] - starts
    subject_runs["row_count"] = row_counts
    return subject_runs, first_rows
