"""BLAST's XML (outfmt 5) as patterns that follow NCBI's DTD.

Matching bytes checks every element, lets hits be copied as BLAST wrote them, and can resolve no entity.
"""

import re
from collections.abc import Sequence

_TEXT = r"[^<]*+"
_COUNT = r"[0-9]{1,20}+"
_INTEGER = r"-?[0-9]{1,20}+"
_REAL = r"-?[0-9]{1,20}+(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]{1,4}+)?"
_SPACE = r"[ \n\r\t]*+"


def _build_element_regex(tag: str, value_regex: str, group_name: str = "") -> str:
    if value_regex == _TEXT:  # Editors and formatters write an empty one as <tag/>.
        text = f"(?P<{group_name}>{value_regex})" if group_name else value_regex
        return f"<{tag}(?:>{text}</{tag}>| ?/>)"
    return f"<{tag}> *+{f'(?P<{group_name}>{value_regex})' if group_name else value_regex} *+</{tag}>"


class OptionalGroup(tuple[str, ...]):
    """Parts that are either all present or all absent."""


def _make_optional(*parts: str) -> OptionalGroup:
    return OptionalGroup(parts)


class Rule:
    """A sequence of tags, each of which can be preceded by whitespace."""

    def __init__(self, *parts: str | OptionalGroup) -> None:
        self.parts = parts
        self.match = re.compile(_join_parts(parts).encode()).match

    def locate_error(self, data: bytes, position: int) -> tuple[int, str]:
        """Return the offset at which a failed match diverges, and the tag that is expected there."""
        for part in self.parts:
            steps = part if isinstance(part, OptionalGroup) else (part,)
            if isinstance(part, OptionalGroup) and not data.startswith(
                _get_tag_prefix(part[0]).encode(), skip_whitespace(data, position)
            ):
                continue
            for step in steps:
                match = re.compile((_SPACE + step).encode()).match(data, position)
                if match is None:
                    return skip_whitespace(data, position), f"{_get_tag_prefix(step)}>"
                position = match.end()
        raise AssertionError("locate_error was called for data that matches the rule")


def _join_parts(parts: Sequence[str | OptionalGroup]) -> str:
    return "".join(
        f"(?:{_join_parts(part)}|)" if isinstance(part, OptionalGroup) else _SPACE + part for part in parts
    )


def _get_tag_prefix(part: str) -> str:
    """Return the first tag of `part`, without its closing bracket."""
    return str(re.findall(r"</?[A-Z][\w-]*|<\?xml|<!DOCTYPE", part.replace("\\", ""))[0])


_WHITESPACE_PATTERN = re.compile(f"(?:{_SPACE}\ufeff)?{_SPACE}".encode())


def skip_whitespace(data: bytes, position: int) -> int:
    """Return the offset after any whitespace and byte-order mark at `position`."""
    return _WHITESPACE_PATTERN.match(data, position).end()  # type: ignore[union-attr]


HEADER = Rule(
    _make_optional(r"<\?xml [^<>]*\?>"),
    _make_optional(r"<!DOCTYPE BlastOutput[^<>\[]*>"),
    "<BlastOutput>",
    _build_element_regex("BlastOutput_program", _TEXT, "program"),
    _build_element_regex("BlastOutput_version", _TEXT, "version"),
    _build_element_regex("BlastOutput_reference", _TEXT),
    _build_element_regex("BlastOutput_db", _TEXT, "db"),
    _build_element_regex("BlastOutput_query-ID", _TEXT),
    _build_element_regex("BlastOutput_query-def", _TEXT, "title"),
    _build_element_regex("BlastOutput_query-len", _COUNT, "length"),
    _make_optional(_build_element_regex("BlastOutput_query-seq", _TEXT)),
    "<BlastOutput_param>",
    "<Parameters>",
    rf"(?P<parameters>(?:{_SPACE}<(?P<p>Parameters_[a-z-]+)(?:>{_TEXT}</(?P=p)>| ?/>))*)",
    "</Parameters>",
    "</BlastOutput_param>",
    "<BlastOutput_iterations>",
)
FOOTER = Rule("</BlastOutput_iterations>", "</BlastOutput>")

QUERY_START = Rule(
    "<Iteration>",
    _build_element_regex("Iteration_iter-num", _COUNT, "number"),
    _build_element_regex("Iteration_query-ID", _TEXT, "id"),
    _build_element_regex("Iteration_query-def", _TEXT, "title"),
    _build_element_regex("Iteration_query-len", _COUNT, "length"),
    _make_optional("(?P<hits><Iteration_hits>)"),
    _make_optional("(?P<no_hits><Iteration_hits ?/>)"),
)
_AFTER_HITS = (
    _make_optional(
        "<Iteration_stat>",
        "<Statistics>",
        _build_element_regex("Statistics_db-num", _INTEGER, "sequence_count"),
        _build_element_regex("Statistics_db-len", _INTEGER, "letter_count"),
        _build_element_regex("Statistics_hsp-len", _INTEGER, "length_adjustment"),
        _build_element_regex("Statistics_eff-space", _REAL, "search_space"),
        *(
            _build_element_regex(f"Statistics_{group_name}", _REAL)
            for group_name in ("kappa", "lambda", "entropy")
        ),
        "</Statistics>",
        "</Iteration_stat>",
    ),
    _make_optional(_build_element_regex("Iteration_message", _TEXT, "message")),
    "</Iteration>",
)
QUERY_END = Rule("</Iteration_hits>", *_AFTER_HITS)
HITLESS_QUERY_END = Rule(*_AFTER_HITS)

_HSP: tuple[str | OptionalGroup, ...] = (
    "<Hsp>",
    _build_element_regex("Hsp_num", _COUNT),
    _build_element_regex("Hsp_bit-score", _REAL, "bits"),
    _build_element_regex("Hsp_score", _REAL, "score"),
    _build_element_regex("Hsp_evalue", _REAL, "evalue"),
    *(
        _build_element_regex(f"Hsp_{group_name}", _INTEGER)
        for group_name in ("query-from", "query-to", "hit-from", "hit-to")
    ),
    _make_optional(
        _build_element_regex("Hsp_pattern-from", _INTEGER), _build_element_regex("Hsp_pattern-to", _INTEGER)
    ),
    *(
        _make_optional(_build_element_regex(f"Hsp_{group_name}", _INTEGER))
        for group_name in ("query-frame", "hit-frame", "identity", "positive", "gaps", "align-len", "density")
    ),
    _build_element_regex("Hsp_qseq", _TEXT),
    _build_element_regex("Hsp_hseq", _TEXT),
    _make_optional(_build_element_regex("Hsp_midline", _TEXT)),
    "</Hsp>",
    _make_optional("</Hit_hsps>", "(?P<last></Hit>)"),
)
NEXT_HSP = Rule(*_HSP)
HIT = Rule(
    "<Hit>",
    _build_element_regex("Hit_num", _COUNT),
    _build_element_regex("Hit_id", _TEXT, "id"),
    _build_element_regex("Hit_def", _TEXT, "title"),
    _build_element_regex("Hit_accession", _TEXT),
    _build_element_regex("Hit_len", _COUNT),
    "<Hit_hsps>",
    *_HSP,
)
