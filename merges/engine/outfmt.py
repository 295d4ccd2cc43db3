"""Parses `-outfmt` as BLAST does, and finds the columns that a merge needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from merges.engine.columns import (
    FREE_TEXT_COLUMNS,
    LABELS,
    LIST_COLUMNS,
    QUERY_ID_COLUMNS,
    STD,
    SUBJECT_ID_COLUMNS,
    are_compatible_columns,
)
from merges.engine.exceptions import MergeError, quote_text

XML = 5
COMMENTED = 7
ARCHIVE = 11
CSV_WITH_HEADER = 20
DEFAULT_DELIMITERS = {6: "\t", COMMENTED: "\t", 10: ",", CSV_WITH_HEADER: ","}
UNSUPPORTED_FORMATS = {
    0: "pairwise text",
    **dict.fromkeys((1, 2, 3, 4), "query-anchored text"),
    8: "text ASN.1",
    9: "binary ASN.1",
    **dict.fromkeys((12, 13, 15), "JSON"),
    **dict.fromkeys((14, 16), "XML2"),
    17: "SAM",
    18: "organism report",
}
SUPPORTED_FORMATS_HINT = "Search with -outfmt 5, 6, 7, 10, 11 or 20, or use `blastdepot search`."


@dataclass(frozen=True)
class Outfmt:
    number: int
    columns: tuple[str, ...] = ()
    delimiter: str = "\t"
    ignored_words: tuple[str, ...] = ()

    def __str__(self) -> str:
        has_custom_delimiter = self.delimiter != DEFAULT_DELIMITERS.get(self.number, self.delimiter)
        delimiter = [f"delim={self.delimiter}"] if has_custom_delimiter else []
        columns = " ".join(self.columns).replace(" ".join(STD), "std").split()
        return " ".join([str(self.number), *delimiter, *columns])

    @property
    def is_table(self) -> bool:
        return self.number in DEFAULT_DELIMITERS

    def find_column(self, *names: str) -> int | None:
        """Return the zero-based index of the first of `names` that is a column, or None."""
        return next((self.columns.index(name) for name in names if name in self.columns), None)

    @property
    def query_column(self) -> int | None:
        return self.find_column(*QUERY_ID_COLUMNS)

    @property
    def subject_column(self) -> int | None:
        return self.find_column(*SUBJECT_ID_COLUMNS)

    @property
    def resolved_columns(self) -> dict[str, int | None]:
        rank_columns = {name: self.find_column(name) for name in ("evalue", "bitscore")}
        return {"qseqid": self.query_column, "subject": self.subject_column, **rank_columns}

    @cached_property
    def splittable_columns(self) -> list[int]:
        """The indices of columns that can contain the delimiter. BLAST replaces tabs in titles."""
        names = [*FREE_TEXT_COLUMNS, *(LIST_COLUMNS if self.delimiter == ";" else ())]
        names += ["qseqid", "sseqid", "sallseqid"] if self.delimiter == "|" else []
        return [index for index, name in enumerate(self.columns) if name in names and self.delimiter != "\t"]

    @property
    def ignored_words_note(self) -> str:
        """A suffix for messages about unexpected columns. Empty if no word was ignored."""
        words = " ".join(self.ignored_words)
        case_hint = ": column names are lower case" if words != words.lower() else ""
        return f" (BLAST ignores {quote_text(words, 300)}{case_hint})" if words else ""

    def require_rank_columns(self, message_prefix: str = "") -> None:
        missing_columns = [name for name in ("evalue", "bitscore") if name not in self.columns]
        if missing_columns and self.is_table:
            raise MergeError(
                f"{message_prefix}hits are ranked by evalue and bitscore, and the outfmt "
                f"{quote_text(str(self), 300)} "
                f"has no {' or '.join(missing_columns)}{self.ignored_words_note}. "
                "Search again with both columns."
            )

    def has_columns(self, columns: Sequence[str]) -> bool:
        return len(self.columns) == len(columns) and all(
            map(are_compatible_columns, self.columns, columns, strict=True)
        )

    def is_compatible_with(self, other: Outfmt) -> bool:
        has_same_format = (self.number, self.delimiter) == (other.number, other.delimiter)
        return has_same_format and self.has_columns(other.columns)


def parse_outfmt(spec: str) -> Outfmt:
    """Parse a value of `-outfmt`. Raise MergeError, which names the format, if it cannot be merged."""
    first_word, *words = _strip_quotes(spec.strip()).split() or [""]
    number = _parse_format_number(first_word)
    if number not in DEFAULT_DELIMITERS:
        return Outfmt(number)
    delimiter = DEFAULT_DELIMITERS[number]
    if words and words[0].startswith("delim"):
        if not words[0].startswith("delim="):
            raise MergeError(f"the outfmt has {quote_text(words[0])}; write the delimiter as delim=X.")
        delimiter = words.pop(0).removeprefix("delim=") or delimiter
    unknown_words = tuple(word for word in words if word != "std" and word.removeprefix("-") not in LABELS)
    return Outfmt(number, _expand_columns(words), delimiter, unknown_words)


def _strip_quotes(spec: str) -> str:
    """Remove enclosing shell quotes, which configuration files often keep."""
    return spec[1:-1] if spec[:1] in ("'", '"') and spec.endswith(spec[0]) else spec


def _parse_format_number(word: str) -> int:
    if not re.fullmatch("[0-9]{1,3}", word):
        raise MergeError(
            f"an outfmt starts with a format number, as in '6 std', not with {quote_text(word)}."
        )
    number = int(word)
    if number not in (XML, ARCHIVE, *DEFAULT_DELIMITERS):
        name = UNSUPPORTED_FORMATS.get(number, "unknown")
        raise MergeError(f"format {number} ({name}) cannot be merged. {SUPPORTED_FORMATS_HINT}")
    return number


def _expand_columns(words: Sequence[str]) -> tuple[str, ...]:
    columns: dict[str, None] = {}
    for word in words:
        if word == "std":
            columns |= dict.fromkeys(STD)
        elif word in LABELS:
            columns[word] = None
        elif word.startswith("-"):
            columns.pop(word[1:], None)
    return tuple(columns) or STD
