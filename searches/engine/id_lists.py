"""Converts the files of -taxidlist and -seqidlist to one id on each line."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from databases.blastdb.textfile import quote_bytes, read_blocks
from searches.engine.exceptions import SearchError

_TAXID_SEPARATOR_PATTERN = re.compile(rb'[\s,;"]+')
_SEQID_PATTERN = re.compile(rb'[\s>"]*([^\s,"]+)')


def write_id_list(option: str, path: Path, output: BinaryIO) -> None:
    ids = _iterate_taxids(path) if "taxid" in option else _iterate_seqids(path)
    output.writelines(identifier + b"\n" for identifier in ids)
    if not output.tell():
        raise SearchError(f"{path.name}, the file of -{option}, lists no id.")


def _iterate_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    for block in read_blocks(path, lambda: None):
        for line_number, line in enumerate(block.text.split(b"\n"), block.first_line):
            if line.strip() and not line.lstrip().startswith(b"#"):
                yield line_number, line


def _iterate_taxids(path: Path) -> Iterator[bytes]:
    for index, (line_number, line) in enumerate(_iterate_lines(path)):
        words = list(filter(None, _TAXID_SEPARATOR_PATTERN.split(line)))
        if all(word.isdigit() and len(word) < 11 for word in words):
            yield from words
        elif index or re.search(rb"\d", line):  # Otherwise it is a header row.
            raise SearchError(
                f"{path.name}, line {line_number}: {quote_bytes(line)} is not a list of taxids."
            )


def _iterate_seqids(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        if file.read(1) == b"\0":
            yield from _iterate_binary_seqids(path, file)
            return
    # A header row is an id that the database lacks, which BLAST ignores.
    for _, line in _iterate_lines(path):
        if match := _SEQID_PATTERN.match(line):
            yield match[1]


def _iterate_binary_seqids(path: Path, file: BinaryIO) -> Iterator[bytes]:
    """Read the format that `blastdb_aliastool -seqid_file_in` writes."""

    def read_integer(code: str) -> int:
        return int(struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0])

    try:
        if read_integer("Q") != path.stat().st_size:
            raise struct.error
        id_count = read_integer("Q")
        file.seek(read_integer("I"), 1)  # The title.
        file.seek(read_integer("B"), 1)  # The date.
        if read_integer("Q"):  # The list was built for one database, whose date and volumes follow.
            file.seek(read_integer("B"), 1)
            file.seek(read_integer("I"), 1)
        for _ in range(id_count):
            length = read_integer("B")
            yield file.read(read_integer("I") if length == 0xFF else length)
    except struct.error:
        raise SearchError(f"{path.name} is truncated, or is not a list of sequence ids.") from None
