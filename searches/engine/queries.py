"""Reads a query file, and splits it into batches. Memory does not depend on the file's size."""

import math
import re
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from core.formatting import format_size
from core.streams import compute_sha256
from databases.blastdb.textfile import read_blocks
from searches.engine.exceptions import SearchError

_TITLE_PATTERN = re.compile(rb"^(>.*\n?)", re.MULTILINE)
_UNTITLED_PATTERN = re.compile(rb"^>(?:[ \t]*$|\?)", re.MULTILINE)
_NON_LETTERS = bytes(set(range(256)) - set(f"{string.ascii_letters}*".encode()))


class Batch(NamedTuple):
    query_count: int
    letter_count: int


@dataclass(frozen=True)
class QueryFile:
    path: Path
    # Of the file as it was given, which can be compressed.
    sha256: str
    query_count: int
    letter_count: int
    # Those other than N.
    known_letter_count: int
    # BLAST then prints generated ids in every format, so the queries cannot be renumbered.
    has_untitled_query: bool

    @classmethod
    def from_path(cls, path: Path, max_bytes: float = math.inf) -> QueryFile:
        """Validate and count the queries. `max_bytes` limits the uncompressed size."""
        query_count = letter_count = known_letter_count = 0
        has_untitled_query = False
        for text in read_text(path, max_bytes):
            if (
                not query_count
                and (first_character := text.lstrip()[:1]) in (b"@", b"\0")
                and not letter_count
            ):
                kind = "FASTQ" if first_character == b"@" else "not a text file"
                raise SearchError(f"{path.name} is {kind}. BLAST needs its queries as FASTA.")
            parts = _TITLE_PATTERN.split(text)
            if not query_count and re.search(rb"(?m)^[ \t\d]*[A-Za-z]", parts[0]):
                query_count, has_untitled_query = 1, True
            query_count += len(parts) // 2
            block_letters, block_known_letters = _count_letters(b"".join(parts[::2]))
            letter_count += block_letters
            known_letter_count += block_known_letters
            has_untitled_query |= bool(_UNTITLED_PATTERN.search(text))
        if not query_count or not letter_count:
            raise SearchError(f"{path.name} contains no query sequence.")
        return cls(
            path, compute_sha256(path), query_count, letter_count, known_letter_count, has_untitled_query
        )

    def split_into_batches(
        self, batch_letters: int, internal_batch_letters: int, open_batch: Callable[[int], BinaryIO]
    ) -> list[Batch]:
        """Write batches of at least `batch_letters`, except the last. `open_batch` receives a batch's index.

        BLAST forms internal batches of at least `internal_batch_letters`. Each batch ends with one of those.
        """
        batches: list[Batch] = []
        query_count = letter_count = internal_letter_count = 0
        remaining_known_letters = known_letters_at_start = self.known_letter_count
        file = open_batch(0)
        try:
            for text in read_text(self.path):
                for index, part in enumerate(_TITLE_PATTERN.split(text)):
                    if index % 2 == 0:
                        part_letters, known_letters = _count_letters(part)
                        letter_count += part_letters
                        internal_letter_count += part_letters
                        remaining_known_letters -= known_letters
                    else:
                        if internal_letter_count >= internal_batch_letters:
                            internal_letter_count = 0
                            # BLAST treats a run specially if all its queries are empty or unknown.
                            if (
                                letter_count >= batch_letters
                                and 0 < remaining_known_letters < known_letters_at_start
                            ):
                                known_letters_at_start = remaining_known_letters
                                batches.append(Batch(query_count, letter_count))
                                query_count = letter_count = 0
                                file.close()
                                file = open_batch(len(batches))
                        query_count += 1
                    file.write(part)
        finally:
            file.close()
        if remaining_known_letters:
            raise SearchError(f"{self.path.name} changed while it was read. Retry when it is complete.")
        return [*batches, Batch(query_count if batches else self.query_count, letter_count)]


def read_text(path: Path, max_bytes: float = math.inf) -> Iterator[bytes]:
    byte_count = 0
    for block in read_blocks(path, lambda: None):
        if (byte_count := byte_count + len(block.text)) > max_bytes:
            raise SearchError(f"{path.name} exceeds the limit of {format_size(max_bytes)}, uncompressed.")
        yield block.text


def _count_letters(text: bytes) -> tuple[int, int]:
    """Return the number of letters, and of those other than N."""
    letters = text.translate(None, _NON_LETTERS)
    return len(letters), len(letters) - letters.count(b"N") - letters.count(b"n")
