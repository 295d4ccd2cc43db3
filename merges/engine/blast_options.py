"""Parses a BLAST command line, or only its options."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from merges.engine.exceptions import MergeError, quote_text
from merges.engine.outfmt import Outfmt, parse_outfmt

MAX_COMMAND_LENGTH = 200_000
_OPTION_PATTERN = re.compile(r"-([A-Za-z]\w*)(?:=(.*))?", re.DOTALL)

_SUBJECT_COMPARISON_REASON = "it compares subjects with each other, and each shard sees only its own"
_DATABASE_FILTER_REASON = (
    "an unsharded search takes its e-values from the filtered size, and a shard does not"
)
_FILTER_OPTIONS = ("taxids", "taxidlist", "gilist", "seqidlist", "ipglist")
INEXACT_OPTIONS = {
    **dict.fromkeys(
        ("culling_limit", "best_hit_overhang", "best_hit_score_edge"), _SUBJECT_COMPARISON_REASON
    ),
    **dict.fromkeys(
        (*_FILTER_OPTIONS, *(f"negative_{name}" for name in _FILTER_OPTIONS)), _DATABASE_FILTER_REASON
    ),
}


@dataclass(frozen=True)
class BlastOptions:
    program: tuple[str, ...]  # All words before the first option, including a wrapper such as `srun`.
    values: dict[str, list[str]]

    def get_value(self, name: str) -> str | None:
        if name not in self.values:
            return None
        if len(self.values[name]) != 1:
            raise MergeError(f"-{name} takes one value; put it in quotes if it contains a space.")
        return self.values[name][0]

    @property
    def outfmt(self) -> Outfmt | None:
        return parse_outfmt(" ".join(self.values["outfmt"])) if "outfmt" in self.values else None

    @property
    def max_target_seqs(self) -> int | None:
        # For tables and XML, BLAST takes -num_alignments as the same limit.
        name = "max_target_seqs" if "max_target_seqs" in self.values else "num_alignments"
        value = self.get_value(name)
        if value is not None and not re.fullmatch("0*[1-9][0-9]{0,17}", value):
            raise MergeError(f"-{name} must be a positive integer, not {quote_text(value)}.")
        return None if value is None else int(value)

    def get_warnings(self) -> list[str]:
        """Return a warning for each option that makes a merge differ from an unsharded search."""
        return [
            f"-{name} cannot be merged exactly: {INEXACT_OPTIONS[name]}."
            for name, value in self.values.items()
            if name in INEXACT_OPTIONS and (name, value) != ("culling_limit", ["0"])
        ]


def parse_blast_options(text: str) -> BlastOptions:
    """Parse `text`, the command of a search whose shards are to be merged."""
    options = parse_blast_words(_split_words(text))
    if options.values.get("num_iterations", ["1"]) != ["1"]:
        raise MergeError("-num_iterations cannot be merged: each round depends on the hits of all shards.")
    return options


def parse_blast_words(words: Iterable[str]) -> BlastOptions:
    """An option takes all words up to the next option, so an outfmt needs no quotes."""
    program: list[str] = []
    values: dict[str, list[str]] = {}
    current_words = program
    for word in words:
        match = _OPTION_PATTERN.fullmatch(word)
        if match is None:
            current_words.append(word)
        elif match[1] in values:
            raise MergeError(f"the BLAST options give -{match[1]} twice.")
        else:
            current_words = values[match[1]] = [] if match[2] is None else [match[2]]
    return BlastOptions(tuple(program), values)


def _split_words(text: str) -> list[str]:
    if len(text) > MAX_COMMAND_LENGTH:
        raise MergeError(f"the BLAST options are longer than {MAX_COMMAND_LENGTH:,} characters.")
    try:
        return shlex.split(text.replace("\\\n", ""))
    except ValueError as error:
        raise MergeError(f"cannot parse the BLAST options: {str(error).lower()}.") from None
