"""Parses the comment lines of one chunk. In format 7 they start a block for each query."""

import re
from dataclasses import dataclass, field

import numpy as np

from merges.engine.exceptions import quote_text
from merges.engine.outfmt import COMMENTED
from merges.engine.tables.arrays import (
    PADDING,
    Array,
    copy_ranges,
    find_first_occurrences,
    get_run_lengths,
    hash_ranges,
    to_numpy,
    view_as_words,
)
from merges.engine.tables.cells import Lines
from merges.engine.tables.chunks import Chunk
from merges.engine.tables.layout import FIELDS_PREFIX, PROGRAM_LINE_PATTERN, parse_header

# `address` and `size` span the lines from the program line to the database line.
# `declared_count` is the N of `# N hits found`, or -1 if that line is absent.
QUERY_BLOCK_DTYPE = np.dtype(
    [("title_hash", "u8"), ("address", "i8"), ("size", "i4"), ("declared_count", "i4"), ("row_count", "i4")]
)
_QUERY_PREFIX_WORD = view_as_words(b"# Query:")[0]
_OTHER, _PROGRAM, _QUERY, _DETAIL, _FIELDS, _COUNT, _FOOTER = range(7)
_PATTERNS_BY_KIND = {
    _PROGRAM: re.compile(PROGRAM_LINE_PATTERN),
    _DETAIL: re.compile(rb"# (?:Database|RID|Subject):"),
    _FIELDS: re.compile(FIELDS_PREFIX),
    _COUNT: re.compile(rb"# (\d{1,9}) hits found\s*$"),
    _FOOTER: re.compile(rb"# BLAST processed (\d{1,9}) queries\s*$"),
}


@dataclass
class Comments:
    blocks: Array = field(default_factory=lambda: np.empty(0, QUERY_BLOCK_DTYPE))
    first_rows: Array = field(default_factory=lambda: np.empty(0, np.int64))  # Of each block.
    footers: list[tuple[int, int]] = field(default_factory=list)  # Address and query count.
    programs: list[tuple[int, bytes, bytes]] = field(default_factory=list)  # Address, name and version.
    header_starts: list[int] = field(default_factory=list)
    other_starts: list[int] = field(default_factory=list)


def parse_comments(chunk: Chunk, lines: Lines, row_starts: Array) -> Comments:
    comments, outfmt = Comments(), lines.cells.outfmt
    starts, ends = lines.comment_starts, lines.comment_ends
    if not len(starts):
        return comments
    kinds, counts = _classify_lines(chunk, starts, ends, outfmt.delimiter, comments)
    if outfmt.number != COMMENTED:
        for start in starts[np.isin(kinds, (_PROGRAM, _QUERY, _FOOTER))][:1].tolist():
            raise chunk.create_error(
                start, f"{quote_text(chunk.get_line(start))} is from format 7, and the lines above are not."
            )
        return comments
    is_known = kinds != _OTHER
    kinds, counts, starts, ends = kinds[is_known], counts[is_known], starts[is_known], ends[is_known]
    is_footer = kinds == _FOOTER
    comments.footers = list(
        zip((chunk.address + starts[is_footer]).tolist(), counts[is_footer].tolist(), strict=True)
    )
    comments.first_rows = np.searchsorted(row_starts, starts[kinds == _QUERY])
    comments.blocks = _build_query_blocks(chunk, kinds, counts, starts, ends)
    comments.blocks["row_count"] = get_run_lengths(comments.first_rows, len(row_starts))
    return comments


def _classify_lines(
    chunk: Chunk, starts: Array, ends: Array, delimiter: str, comments: Comments
) -> tuple[Array, Array]:
    """Return each line's kind and count. Lines other than `# Query:` repeat, so each is parsed once."""
    kinds, counts = np.full(len(starts), _QUERY, np.int8), np.zeros(len(starts), np.int32)
    non_query_lines = np.flatnonzero(view_as_words(chunk.text)[starts] != _QUERY_PREFIX_WORD)
    codes = to_numpy(
        copy_ranges(chunk.text, starts[non_query_lines], ends[non_query_lines]).dictionary_encode().indices
    )
    first_occurrences = find_first_occurrences(codes)
    parsed_lines = [
        _parse_line(chunk, start, delimiter, comments)
        for start in starts[non_query_lines[first_occurrences]].tolist()
    ]
    kinds[non_query_lines], counts[non_query_lines] = (
        np.array(parsed_lines, np.int32).reshape(-1, 2).take(codes, axis=0).T
    )
    return kinds, counts


def _parse_line(chunk: Chunk, start: int, delimiter: str, comments: Comments) -> tuple[int, int]:
    line = chunk.get_line(start)
    for kind, pattern in _PATTERNS_BY_KIND.items():
        if match := pattern.match(line):
            if kind == _PROGRAM:
                comments.programs.append((chunk.address + start, match[1], match[2]))
            elif kind == _FIELDS:
                comments.header_starts.append(start)
            return kind, int(match[1]) if kind in (_COUNT, _FOOTER) else 0
    if parse_header(line, delimiter):
        comments.header_starts.append(start)
    elif not line.startswith(b"# Iteration:"):
        comments.other_starts.append(start)
    elif line.split()[-1] != b"1":
        raise chunk.create_error(
            start, "PSI-BLAST iterations cannot be merged: each depends on the hits of all shards."
        )
    return _OTHER, 0


def _build_query_blocks(chunk: Chunk, kinds: Array, counts: Array, starts: Array, ends: Array) -> Array:
    query_lines = np.flatnonzero(kinds == _QUERY)
    for start in starts[(kinds == _PROGRAM) & (np.append(kinds[1:], [_OTHER]) != _QUERY)][:1].tolist():
        if start + len(chunk.get_line(start)) + 1 + len(PADDING) < len(chunk.text):
            raise chunk.create_error(start, "no '# Query:' line follows, so the file is corrupt.")
    kinds = np.append(kinds, [_OTHER] * 2)
    first_lines = query_lines - (kinds[query_lines - 1] == _PROGRAM)
    last_lines = query_lines + (kinds[query_lines + 1] == _DETAIL)
    last_lines += kinds[last_lines + 1] == _DETAIL
    count_lines = last_lines + 1 + (kinds[last_lines + 1] == _FIELDS)
    blocks = np.empty(len(query_lines), QUERY_BLOCK_DTYPE)
    blocks["title_hash"] = hash_ranges(chunk.text, starts[query_lines], ends[query_lines])
    blocks["address"] = chunk.address + starts[first_lines]
    blocks["size"] = ends[last_lines] - starts[first_lines]
    blocks["declared_count"] = np.where(
        kinds[count_lines] == _COUNT, counts.take(count_lines, mode="clip"), -1
    )
    return blocks
