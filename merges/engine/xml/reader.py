"""Reads BLAST's XML block by block, and rejects anything that BLAST does not write."""

import re
from collections.abc import Callable, Iterator
from typing import NoReturn

from core.formatting import format_size
from merges.engine.exceptions import MergeError, quote_text
from merges.engine.xml import grammar as grammar
from merges.engine.xml.grammar import Rule

MAX_HIT_BYTES = 64 << 20
_PRINTABLE_BYTES = bytes(range(32, 256))
_UNKNOWN_ENTITY_PATTERN = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});)")
_CONTROL_CHARACTER_PATTERN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")

Match = re.Match[bytes]
# A hit's match (id and title), text, best e-value, best bit score, best score and HSP count.
RawHit = tuple[Match, bytes, float, float, float, int]


class XmlReader:
    """Reads one file, which can contain several documents. A block ends only after a hit or a query."""

    def __init__(
        self, name: str, read: Callable[[int], bytes], block_bytes: int, line_number: int = 1
    ) -> None:
        self.name = name
        self._read = read
        self._block_bytes = block_bytes
        self._block = self._remainder = b""
        self._position = 0
        self._line_number = line_number
        self._block_line_count = 0
        self._is_exhausted = False

    def read_header(self) -> Match:
        self._refill_block()
        self._position = grammar.skip_whitespace(self._block, self._position)
        if self._position == len(self._block):
            raise MergeError(
                f"{self.describe_location()}: the file is empty, but BLAST's XML never is. "
                "Search this shard again."
            )
        return self._read_rule(grammar.HEADER)

    def read_query_start(self) -> Match | None:
        """Return the start of the next query, or None at the end of the document."""
        self._refill_block()
        start = grammar.QUERY_START.match(self._block, self._position)
        if start is not None:
            self._position = start.end()
        elif self._is_next_tag(b"<Iteration>"):
            self._raise_syntax_error(grammar.QUERY_START)
        return start

    def iterate_hits(self) -> Iterator[RawHit]:
        match_hit, match_hsp = grammar.HIT.match, grammar.NEXT_HSP.match
        while True:
            if self._position == len(self._block):
                self._refill_block()
            block, start, hsp_count = self._block, self._position, 1
            hit = hsp = match_hit(block, start)
            if hit is None or hsp is None:
                return
            evalue, bit_score, score = float(hit["evalue"]), float(hit["bits"]), float(hit["score"])
            while hsp["last"] is None:
                self._position = hsp.end()
                hsp = match_hsp(block, self._position) or self._raise_syntax_error(grammar.NEXT_HSP)
                hsp_count += 1
                evalue = min(evalue, float(hsp["evalue"]))
                bit_score, score = max(bit_score, float(hsp["bits"])), max(score, float(hsp["score"]))
            self._position = hsp.end()
            yield hit, block[start : self._position], evalue, bit_score, score, hsp_count

    def read_query_end(self, start: Match) -> Match:
        rule = grammar.QUERY_END if start["hits"] else grammar.HITLESS_QUERY_END
        end = rule.match(self._block, self._position)
        if end is None:
            self._raise_syntax_error(grammar.HIT if start["hits"] and self._is_next_tag(b"<Hit>") else rule)
        self._position = end.end()
        return end

    def read_footer(self) -> bytes:
        """Return the closing tags and the blank line that BLAST+ writes after them."""
        footer = self._read_rule(grammar.FOOTER)
        trailing_space = self._block[self._position : grammar.skip_whitespace(self._block, self._position)]
        return footer[0] + b"\n" * min(trailing_space.count(b"\n"), 2)

    def is_at_end(self) -> bool:
        return self._is_exhausted and grammar.skip_whitespace(self._block, self._position) == len(self._block)

    def describe_location(self, position: int | None = None) -> str:
        line_number = self._line_number + self._block.count(
            b"\n", 0, self._position if position is None else position
        )
        return f"{self.name}, line {line_number}"

    def _is_next_tag(self, tag: bytes) -> bool:
        return self._block.startswith(tag, grammar.skip_whitespace(self._block, self._position))

    def _read_rule(self, rule: Rule) -> Match:
        match = rule.match(self._block, self._position) or self._raise_syntax_error(rule)
        self._position = match.end()
        return match

    def _refill_block(self) -> None:
        if self._position < len(self._block) or self._is_exhausted:
            return
        self._line_number += self._block_line_count
        self._block, self._position = b"", 0
        data = self._remainder
        while True:
            new_data = self._read(max(self._block_bytes, len(data)))
            data += new_data
            self._is_exhausted = not new_data
            boundary = _find_last_boundary(data) if new_data else len(data)
            if boundary or self._is_exhausted:
                break
            if len(data) > MAX_HIT_BYTES:
                raise MergeError(
                    f"{self.describe_location()}: no hit ends within {format_size(MAX_HIT_BYTES)}, the limit."
                )
        self._block, self._remainder = data[:boundary], data[boundary:]
        self._check_characters()

    def _check_characters(self) -> None:
        unprintable = self._block.translate(None, _PRINTABLE_BYTES)
        self._block_line_count = unprintable.count(b"\n")
        if self._block_line_count < len(unprintable) and (
            control := _CONTROL_CHARACTER_PATTERN.search(self._block)
        ):
            raise MergeError(
                f"{self.describe_location(control.start())}: found the control character "
                f"{quote_text(control[0])}, so the file is corrupt. Search this shard again."
            )
        if b"&" in self._block and (entity := _UNKNOWN_ENTITY_PATTERN.search(self._block)):
            raise MergeError(
                f"{self.describe_location(entity.start())}: "
                f"{quote_text(self._get_line_at(entity.start()), 30)} is not text that BLAST writes. "
                "Entities are never resolved."
            )

    def _raise_syntax_error(self, rule: Rule) -> NoReturn:
        position, expected_tag = rule.locate_error(self._block, self._position)
        actual_text = self._get_line_at(position)
        if expected_tag == "<!DOCTYPE>" and b"[" in actual_text:
            problem = "its DOCTYPE declares entities or elements of its own, which BLAST never does."
        elif expected_tag == "<BlastOutput>" and actual_text not in b"<?xml <!DOCTYPE <BlastOutput>":
            problem = f"expected BLAST's XML (-outfmt 5), found {quote_text(actual_text)}."
        elif self._is_exhausted and b"</BlastOutput>" not in self._block[position:]:
            problem = "the file is truncated before </BlastOutput>. Search this shard again."
        else:
            problem = (
                f"expected a well-formed {expected_tag}, found {quote_text(actual_text)}. "
                "Search this shard again."
            )
        raise MergeError(f"{self.describe_location(position)}: {problem}")

    def _get_line_at(self, position: int) -> bytes:
        return self._block[position : position + 300].partition(b"\n")[0]


def _find_last_boundary(data: bytes) -> int:
    hit_offset = data.rfind(b"</Hit>")
    query_offset = data.rfind(b"</Iteration>", max(hit_offset, 0))
    if query_offset >= 0:
        return query_offset + len(b"</Iteration>")
    return hit_offset + len(b"</Hit>") if hit_offset >= 0 else 0
