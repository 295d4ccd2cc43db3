"""Validates and counts FASTA input for makeblastdb, which drops what it cannot parse and exits 0.

Each block is validated as a unit, and only an invalid block is searched for the line number. Normalization
adds and removes no line, so makeblastdb's line numbers match the input file.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from databases.blastdb.exceptions import BuildError
from databases.blastdb.key_conflicts import KeyConflictDetector
from databases.blastdb.textfile import MAX_LINE_BYTES, Block, build_line_error, quote_bytes, read_blocks

MAX_ID_LENGTH = 50
ID_CHARACTERS = bytes(range(ord("!"), ord("~") + 1))
WHITESPACE = b" \t\n"
ALPHABETS = {
    "nucl": b"ACGTUNRYKMSWBDHVacgtunrykmswbdhv",
    "prot": b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz*",
}
# A, C, G and T are a quarter of a protein, and nearly all of DNA.
MIN_NUCLEOTIDE_FRACTION = 0.75
MIN_DETECTION_LETTERS = 30

HEADER_PATTERN = re.compile(rb"\n>([^\s\x01]*)[^\n]*")
COMMENT_PATTERN = re.compile(rb"\n[;#!][^\n]*")
PADDED_HEADER_PATTERN = re.compile(rb"\n[ \t]*>[ \t]*")
BARE_GI_PATTERN = re.compile(rb"gi\|[0-9]+\|?", re.IGNORECASE)
ONLY_BASES_PATTERN = re.compile(rb"[ACGTUNacgtun \t\n]{%d,}+" % (2 * MIN_DETECTION_LETTERS))


class FastaReader:
    def __init__(
        self, path: Path, dbtype: str | None, parse_seqids: bool, conflict_detector: KeyConflictDetector
    ) -> None:
        self.path = path
        self.dbtype = dbtype or ""
        self.sequence_count = 0
        self.letter_count = 0
        self._is_dbtype_explicit = dbtype is not None
        self._parse_seqids = parse_seqids
        self._conflict_detector = conflict_detector
        self._has_bare_gis = False
        self._empty_record_line: int | None = None
        self._text, self._first_line = b"", 0

    def iterate_blocks(self, raise_if_interrupted: Callable[[], None]) -> Iterator[bytes]:
        """Yield validated blocks. `dbtype` is set once `letter_count` is positive."""
        for block in read_blocks(self.path, raise_if_interrupted):
            self._check_block(block)
            yield self._text[block.is_line_start :]
        self._require_letters()
        if not self.sequence_count:
            raise build_line_error(self.path, 1, "the file is empty: it has no sequences. Check the source.")

    def check_duplicates(self, raise_if_interrupted: Callable[[], None]) -> None:
        """Raise BuildError for a duplicate id.

        makeblastdb detects one only within a volume, and only when it parses ids.
        """
        for conflicting_hash in self._conflict_detector.find_conflicting_hashes(raise_if_interrupted):
            first_lines: dict[bytes, int] = {}
            for line_number, identifier in self.iterate_identifiers(raise_if_interrupted):
                key = self._normalize_id(identifier)
                if hash(key) == conflicting_hash and first_lines.setdefault(key, line_number) != line_number:
                    cause = f"duplicate id {quote_bytes(identifier)}, first used on line {first_lines[key]}"
                    raise build_line_error(
                        self.path, line_number, f"{cause}. Give each sequence a unique id."
                    )

    def iterate_identifiers(self, raise_if_interrupted: Callable[[], None]) -> Iterator[tuple[int, bytes]]:
        """Reread the file, and yield the line number and id of each record."""
        for block in read_blocks(self.path, raise_if_interrupted):
            text = _normalize_text(b"\n" * block.is_line_start + block.text)
            line_number, counted_offset = block.first_line - block.is_line_start, 0
            for header in HEADER_PATTERN.finditer(text):
                line_number += text.count(b"\n", counted_offset, header.end())
                counted_offset = header.end()
                yield line_number, header[1]

    def _normalize_id(self, identifier: bytes) -> bytes:
        return identifier.lower().removeprefix(b"lcl|") if self._parse_seqids else identifier

    def _check_block(self, block: Block) -> None:
        # With a leading line feed, every header starts with the same two bytes.
        self._text = b"\n" * block.is_line_start + block.text
        self._first_line = block.first_line - block.is_line_start
        ids, bodies, letters = _split_records(self._text)
        is_plain = all(ids) and not letters.translate(None, ALPHABETS[self.dbtype or "nucl"])
        if not is_plain and (not all(ids) or letters.translate(None, ALPHABETS["prot"])):
            self._text = _normalize_text(self._text)
            ids, bodies, letters = _split_records(self._text)
        self._check_records(bodies)
        self._check_ids(ids)
        if self._parse_seqids and ids:
            self._check_gis(ids)
        if letters:
            self._check_type(letters, bodies)
        if letters and not is_plain:
            self._check_letters(letters, bodies)
        keys = map(self._normalize_id, ids) if self._parse_seqids else ids
        self._conflict_detector.add(keys, range(self.sequence_count, self.sequence_count + len(ids)))
        self.sequence_count += len(ids)
        self.letter_count += len(letters)

    def _check_records(self, bodies: list[bytes]) -> None:
        """Reject empty records and oversized titles. `bodies[0]` continues the previous block's record."""
        if leading_text := bodies[0].lstrip(WHITESPACE):
            if not self.sequence_count:
                actual_line = quote_bytes(leading_text.splitlines()[0])
                cause = f"this is not FASTA: expected a '>' line, found {actual_line}"
                raise self._build_error(
                    len(bodies[0]) - len(leading_text), f"{cause}. Check the file or its URL."
                )
            self._empty_record_line = None
        if len(bodies) == 1:
            return
        self._require_letters()
        complete_bodies = bodies[1:-1]
        if not all(complete_bodies) or any(map(bytes.isspace, complete_bodies)):
            record_index = next(index for index, body in enumerate(complete_bodies) if not body.strip())
            self._empty_record_line = self._get_line_number(self._find_header(record_index).end())
            self._require_letters()
        if not bodies[-1].strip():
            self._empty_record_line = self._get_line_number(len(self._text) - len(bodies[-1]))
        last_header_offset = self._text.rfind(b"\n>")
        if len(self._text) - len(bodies[-1]) - last_header_offset > MAX_LINE_BYTES:
            raise self._build_error(
                last_header_offset + 1, f"the title is over {MAX_LINE_BYTES >> 20} MiB. Shorten it."
            )

    def _require_letters(self) -> None:
        if self._empty_record_line is not None:
            message = "empty record: no sequence follows this title. Remove it, or add its sequence."
            raise build_line_error(self.path, self._empty_record_line, message)

    def _check_ids(self, ids: list[bytes]) -> None:
        if (offset := self._text.find(b"\0")) >= 0:
            raise self._build_error(
                offset, "a NUL byte: the file is corrupt, or is not text. Download it again."
            )
        if not all(ids):
            raise self._build_record_error(
                ids.index(b""), "the record has no id. Add one directly after the '>'."
            )
        if b"".join(ids).translate(None, ID_CHARACTERS):
            record_index = next(
                index for index, name in enumerate(ids) if name.translate(None, ID_CHARACTERS)
            )
            cause = (
                f"BLAST would print the id {quote_bytes(ids[record_index])} with '#' for non-ASCII characters"
            )
            raise self._build_record_error(record_index, f"{cause}. Use only printable ASCII.")
        if b"?" in self._text and (offset := self._text.find(b"\n>?")) >= 0:
            raise self._build_error(
                offset + 1, "BLAST reads '>?' as a gap, not a record. Remove the leading '?'."
            )
        if self._parse_seqids and max(map(len, ids), default=0) > MAX_ID_LENGTH:
            for record_index, identifier in enumerate(ids):
                # An id with '|' has a limit for each field, which makeblastdb enforces.
                if len(identifier) > MAX_ID_LENGTH and b"|" not in identifier:
                    cause = f"the id {quote_bytes(identifier)} is too long: over {MAX_ID_LENGTH} characters"
                    raise self._build_record_error(
                        record_index, f"{cause}. Shorten it, or build without parsing ids."
                    )

    def _check_gis(self, ids: list[bytes]) -> None:
        """Reject a mix of bare GIs and other ids: makeblastdb would index the wrong sequences and exit 0."""
        bare_gi_flags = list(map(bool, map(BARE_GI_PATTERN.fullmatch, ids)))
        if not self.sequence_count:
            self._has_bare_gis = bare_gi_flags[0]
        if (unexpected_flag := not self._has_bare_gis) in bare_gi_flags:
            cause = "ids that are only a GI number cannot be mixed with other ids"
            raise self._build_record_error(
                bare_gi_flags.index(unexpected_flag),
                f"{cause}. Add accessions, or build without parsing ids.",
            )

    def _check_type(self, letters: bytes, bodies: list[bytes]) -> None:
        if not self.letter_count:
            detected_dbtype = _detect_dbtype(letters)
            self.dbtype = self.dbtype or detected_dbtype
            if (self.dbtype, detected_dbtype) == ("prot", "nucl") and _has_every_base(letters):
                message = "wrong type: these are nucleotide sequences, not protein. Use --dbtype nucl."
                raise self._build_record_error(0, message)
        if self.dbtype == "prot" and not self._is_dbtype_explicit:
            for body in filter(ONLY_BASES_PATTERN.fullmatch, bodies[1:]):
                if _has_every_base(body):
                    raise self._build_record_error(
                        bodies.index(body, 1) - 1,
                        "wrong type: a nucleotide sequence among proteins. Split the file, "
                        "or use --dbtype prot if it is a protein.",
                    )

    def _check_letters(self, letters: bytes, bodies: list[bytes]) -> None:
        if not (invalid_letter := letters.translate(None, ALPHABETS[self.dbtype])[:1]):
            return
        body_index = next(index for index, body in enumerate(bodies) if invalid_letter in body)
        body_offset = self._find_header(body_index - 1).end() if body_index else 0
        raise self._build_error(
            body_offset + bodies[body_index].index(invalid_letter), _describe_invalid_letter(invalid_letter)
        )

    def _find_header(self, record_index: int) -> re.Match[bytes]:
        return list(HEADER_PATTERN.finditer(self._text))[record_index]

    def _get_line_number(self, offset: int) -> int:
        return self._first_line + self._text.count(b"\n", 0, offset)

    def _build_error(self, offset: int, message: str) -> BuildError:
        return build_line_error(self.path, self._get_line_number(offset), message)

    def _build_record_error(self, record_index: int, message: str) -> BuildError:
        header = HEADER_PATTERN.search(self._text) and self._find_header(record_index)
        return self._build_error(header.end() if header else 1, message)


def _split_records(text: bytes) -> tuple[list[bytes], list[bytes], bytes]:
    parts = HEADER_PATTERN.split(text)
    bodies = parts[0::2]
    return parts[1::2], bodies, b"".join(bodies).translate(None, WHITESPACE)


def _normalize_text(text: bytes) -> bytes:
    return PADDED_HEADER_PATTERN.sub(b"\n>", COMMENT_PATTERN.sub(b"\n", text))


def _detect_dbtype(letters: bytes) -> str:
    unambiguous_letters = letters.translate(None, b"NnXx-.")
    if not unambiguous_letters:
        return "prot" if b"X" in letters.upper() else "nucl"
    base_count = len(unambiguous_letters) - len(unambiguous_letters.translate(None, b"ACGTUacgtu"))
    return "nucl" if base_count >= MIN_NUCLEOTIDE_FRACTION * len(unambiguous_letters) else "prot"


def _has_every_base(letters: bytes) -> bool:
    """Return whether A, C, G and T are all frequent, unlike in G- and A-rich proteins such as silk."""
    bases = letters.upper().replace(b"U", b"T")
    counts = [bases.count(base) for base in b"ACGT"]
    return sum(counts) >= MIN_DETECTION_LETTERS and min(counts) >= sum(counts) / 20


def _describe_invalid_letter(letter: bytes) -> str:
    if letter in b"-.":
        return f"{quote_bytes(letter)} is a gap, as in an alignment. Remove the gaps."
    if letter in ALPHABETS["prot"]:
        return (
            f"wrong type: {quote_bytes(letter)} is not a nucleotide. For proteins use --dbtype prot, "
            "in a separate file; for an unknown base use N."
        )
    return f"{repr(letter)[1:]} is invalid in a sequence. Remove it, or start a new line at each '>'."
