"""Joins the outputs of several BLAST runs into the document that one run prints."""

import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from searches.engine import formats
from searches.engine.exceptions import TaskError

CHUNK_BYTES = 1 << 20
_QUERY_ID_PATTERN = re.compile(rb"\bQuery_(\d+)\b")
_SAM_QUERY_ID_PATTERN = re.compile(rb"(?:^|(?<=\t)|(?<=\tSN:))Query_(\d+)(?=\t)")
_PROCESSED_PATTERN = re.compile(rb"# BLAST processed (\d+) queries\n")

Text = bytes | mmap.mmap


class Part(NamedTuple):
    """The output of one batch. blast_formatter writes several documents to it, one for each archive."""

    path: Path
    # The number to add to its generated query ids. It is 0 if the ids are the user's.
    id_offset: int


@contextmanager
def map_file(path: Path) -> Iterator[Text]:
    if not path.stat().st_size:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
        yield text


def copy_range(text: Text, start: int, end: int, output: BinaryIO) -> None:
    for offset in range(start, end, CHUNK_BYTES):
        output.write(text[offset : min(offset + CHUNK_BYTES, end)])


def join_documents(format_number: int, parts: Iterable[Part], output: BinaryIO) -> None:
    syntax = formats.SYNTAXES[format_number]
    footer, separator, processed_count = b"", None, 0
    iteration_numbers = count(1)
    for part in parts:
        with map_file(part.path) as text:
            for start, end in _iterate_bodies(syntax, text):
                output.write(text[:start] if separator is None else separator)
                _copy_body(syntax, text, start, end, part.id_offset, iteration_numbers, output)
                separator = syntax.separator
                if format_number == formats.COMMENTED_TABLE and (
                    match := _PROCESSED_PATTERN.match(text, end)
                ):
                    processed_count += int(match[1])
            footer = text[end:]
    output.write(b"# BLAST processed %d queries\n" % processed_count if processed_count else footer)


def require_complete(format_number: int, path: Path) -> None:
    """Raise TaskError if a document in `path` lacks its footer."""
    with map_file(path) as text:
        for _ in _iterate_bodies(formats.SYNTAXES[format_number], text):
            pass


def _iterate_bodies(syntax: formats.Syntax, text: Text) -> Iterator[tuple[int, int]]:
    if not syntax.body_start:
        yield 0, len(text)
        return
    start_pattern, end_pattern = re.compile(syntax.body_start), re.compile(syntax.body_end)
    offset = 0
    while (start := start_pattern.search(text, offset)) or not offset:
        if not (end := start and end_pattern.search(text, start.start())):
            raise TaskError("BLAST's output is incomplete, although it reported no error.")
        assert start
        yield start.start(), end.end()
        offset = end.end() + 1


def _copy_body(
    syntax: formats.Syntax,
    text: Text,
    start: int,
    end: int,
    id_offset: int,
    iteration_numbers: Iterator[int],
    output: BinaryIO,
) -> None:
    query_id = b""
    for match in re.compile(syntax.query_ids).finditer(text, start, end) if syntax.query_ids else ():
        copy_range(text, start, match.start(), output)
        line, start = match[0], match.end()
        if line.startswith(b"<Iteration_iter-num>"):
            line = b"<Iteration_iter-num>%d</Iteration_iter-num>" % next(iteration_numbers)
        elif id_offset:
            # A message repeats the query's id, and also its title, which can look like another id.
            if b"message" not in line[:30] and (id_match := _QUERY_ID_PATTERN.search(line)):
                query_id = id_match[0]
            if query_id:
                line = re.sub(rb"\b%b\b" % query_id, b"Query_%d" % (int(query_id[6:]) + id_offset), line)
        output.write(line)
    copy_range(text, start, end, output)


def join_sam(parts: list[Part], command_line: str, can_repeat_references: bool, output: BinaryIO) -> None:
    """SAM lists all references in its header, so the parts are read twice."""
    first_lines: dict[bytes, bytes] = {}
    written_references: set[bytes] = set()
    for line in _iterate_sam_lines(parts, is_header=True):
        if not line.startswith(b"@SQ"):
            if first_lines.setdefault(line[:3], line) is line and line.startswith(b"@HD"):
                output.write(line)
        elif line not in written_references:
            output.write(line)
            if can_repeat_references:  # Otherwise the set would grow with the queries.
                written_references.add(line)
    command_field = b"\tCL:%b " % command_line.encode(errors="surrogateescape")
    output.write(re.sub(rb"\tCL:[^\t\n]*", lambda _: command_field, first_lines.get(b"@PG", b"")))
    output.writelines(_iterate_sam_lines(parts, is_header=False))


def _iterate_sam_lines(parts: list[Part], is_header: bool) -> Iterator[bytes]:
    for path, id_offset in parts:
        with path.open("rb") as file:
            for line in file:
                if line.startswith((b"@HD\t", b"@SQ\t", b"@PG\t")) != is_header:
                    continue
                if id_offset and (match := _SAM_QUERY_ID_PATTERN.search(line)):
                    line = b"%b%d%b" % (
                        line[: match.start(1)],
                        int(match[1]) + id_offset,
                        line[match.end(1) :],
                    )
                yield line
