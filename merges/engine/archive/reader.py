"""Reads BLAST archives (outfmt 11) as a stream. It relies on the indentation that BLAST writes.

A file has one archive for each batch of queries that BLAST formed. BLAST wraps a long string at a fixed
column, so a line inside a title cannot equal one of the short structural lines.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.input_reader import InputReader

ARCHIVE_START = b"Blast4-archive ::= {\n"
MAX_ELEMENT_BYTES = 2 << 30
READ_BYTES = 1 << 18
# BLAST ranks all lower e-values as equal.
MIN_EVALUE = 1e-180

ALIGNMENTS_START = b"\n  results {\n    alignments {"
_ALIGNMENT_END = b"\n      }"
_QUERY_PATTERN = re.compile(rb"\n {10}seq \{\n {12}id \{(\n.*?)\n {12}\},(.*?)\n {10}\}(?=,?\n)", re.DOTALL)
_QUERY_ID_SEPARATOR_PATTERN = re.compile(rb",\n {14}(?! )")
_IDS_PATTERN = re.compile(rb"ids \{\n( +)(.*?),\n\1(?! )(.*?)\n(?!\1) +\}", re.DOTALL)
_EVALUE_PATTERN = re.compile(rb'str "(?:e_value|sum_e)",\s+value real (?:\{ (\d+), 10, (-?\d+) \}|0\n)')
_SCORE_PATTERN = re.compile(rb'str "score",\s+value int (-?\d+)')


class Query(NamedTuple):
    ids: frozenset[bytes]
    # The title and the sequence, without white space.
    content: bytes


class Subject(NamedTuple):
    id: bytes
    evalue: float
    score: int
    hsp_count: int
    # Its alignments, without separators before the first or after the last.
    text: bytes


class Alignment(NamedTuple):
    query_id: bytes
    subject_id: bytes
    text: bytes


class ArchiveReader:
    """Call `read_head`, consume `iterate_queries` and its subjects, then call `read_tail`."""

    def __init__(self, reader: InputReader) -> None:
        self.name, self._reader = reader.name, reader
        self._buffer, self._offset = bytearray(), 0
        self._head = b""
        self._next_alignment: Alignment | None = None

    def read_head(self) -> bytes:
        """Return the next archive up to its first alignment, or an empty string at the end of the file."""
        while self._skip_prefix(b"\n"):
            pass
        if not self._fill_buffer(1):
            if not self._head:
                raise MergeError(f"{self.name} is empty. Its search failed, or has not finished.")
            return b""
        if not self._skip_prefix(ARCHIVE_START):
            text = quote_text(bytes(self._buffer[self._offset : self._offset + 60]))
            raise MergeError(f"{self.name} has {text} where a BLAST archive should start.")
        self._head = ARCHIVE_START + self._read_until(ALIGNMENTS_START)
        return self._head

    def iterate_queries(self) -> Iterator[tuple[Query, Iterator[Subject]]]:
        self._next_alignment = self._read_alignment()
        queries = parse_queries(self._head)
        if len({query.ids for query in queries}) < len(queries):
            raise MergeError(f"{self.name} has two queries with one id. Search without -parse_deflines.")
        for query in queries:
            yield query, self._iterate_subjects(query)
        if self._next_alignment:
            raise MergeError(
                f"{self.name} has an alignment of the query {quote_text(self._next_alignment.query_id)}, "
                "which is not among its FASTA queries or is out of order."
            )

    def read_tail(self) -> bytes:
        return self._read_until(b"\n}\n")

    def _iterate_subjects(self, query: Query) -> Iterator[Subject]:
        for subject_id, alignments in groupby(self._iterate_alignments(query), lambda item: item.subject_id):
            text = b",".join(alignment.text for alignment in alignments)
            evalues = [
                float(b"%be%b" % (digits, exponent)) if digits else 0
                for digits, exponent in _EVALUE_PATTERN.findall(text)
            ]
            scores = _SCORE_PATTERN.findall(text)
            if not evalues or len(evalues) != len(scores):
                raise MergeError(f"{self.name} has an alignment without an e-value or a score.")
            evalue = min(evalues)
            yield Subject(
                subject_id, evalue if evalue >= MIN_EVALUE else 0, max(map(int, scores)), len(scores), text
            )

    def _iterate_alignments(self, query: Query) -> Iterator[Alignment]:
        while (alignment := self._next_alignment) and alignment.query_id in query.ids:
            self._next_alignment = self._read_alignment()
            yield alignment

    def _read_alignment(self) -> Alignment | None:
        self._skip_prefix(b",")
        if not self._has_prefix(b"\n      {\n"):
            if self._fill_buffer(7) and not self._has_prefix(b"\n    },"):
                raise MergeError(f"{self.name} is corrupt: its list of alignments has unexpected text.")
            return None
        text = self._read_until(_ALIGNMENT_END)
        if not (ids := _IDS_PATTERN.search(text)) or text.count(b"{") != text.count(b"}"):
            raise MergeError(f"{self.name} is corrupt: an alignment is incomplete.")
        return Alignment(remove_spaces(ids[2]), remove_spaces(ids[3]), text)

    def _read_until(self, marker: bytes) -> bytes:
        searched_bytes = 0
        while (index := self._buffer.find(marker, self._offset + searched_bytes)) < 0:
            available_bytes = len(self._buffer) - self._offset
            searched_bytes = max(available_bytes - len(marker), 0)
            if available_bytes > MAX_ELEMENT_BYTES:
                raise MergeError(f"{self.name} has an element of more than {MAX_ELEMENT_BYTES >> 30} GiB.")
            if not self._fill_buffer(available_bytes + 1):
                raise MergeError(f"{self.name} is truncated: it ends inside a BLAST archive.")
        start, self._offset = self._offset, index + len(marker)
        return bytes(self._buffer[start : self._offset])

    def _has_prefix(self, prefix: bytes) -> bool:
        return self._fill_buffer(len(prefix)) and self._buffer.startswith(prefix, self._offset)

    def _skip_prefix(self, prefix: bytes) -> bool:
        has_prefix = self._has_prefix(prefix)
        self._offset += len(prefix) * has_prefix
        return has_prefix

    def _fill_buffer(self, byte_count: int) -> bool:
        """Buffer `byte_count` unread bytes. Return false if the file ends first."""
        while len(self._buffer) - self._offset < byte_count:
            if not (data := self._reader.read(READ_BYTES)):
                return False
            del self._buffer[: self._offset]
            self._offset = 0
            self._buffer += data.replace(b"\r", b"")
        return True


def parse_queries(head: bytes) -> list[Query]:
    return [
        Query(frozenset(map(remove_spaces, _QUERY_ID_SEPARATOR_PATTERN.split(ids))), remove_spaces(content))
        for ids, content in _QUERY_PATTERN.findall(head)
    ]


def remove_spaces(text: bytes) -> bytes:
    return text.translate(None, b" \n")
