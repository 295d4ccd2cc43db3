"""Without -parse_seqids, a subject's id is its ordinal in the database, and each shard counts from 0."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from merges.engine.report import MergeReport
from merges.engine.xml.statistics import PER_SHARD_STATISTICS_WARNING

PER_SHARD_IDS_WARNING = (
    "the ids gnl|BL_ORD_ID|n may count from 0 in each shard, and the results do not show where each starts. "
    "They are left as they are, so two subjects may share one. Build the database with -parse_seqids."
)
_ORDINAL_PATTERN = re.compile(
    rb"(</Hit_num>\s*<Hit_id>gnl\|BL_ORD_ID\|)([0-9]{1,20})(<.*?<Hit_accession>)(\2(?=<))?", re.DOTALL
)


class OrdinalMapper:
    """Maps one query's ordinals to the full database. `shards` has each shard's database name and db-num."""

    def __init__(
        self, report: MergeReport, shards: Sequence[tuple[bytes, bytes | None]], statistics_warning: str
    ) -> None:
        self._report, self._shards, self._statistics_warning = report, shards, statistics_warning

    def rewrite_ordinal(self, text: bytes, shard_index: int) -> bytes:
        """Return `text`, a hit from its </Hit_num> on, with the full database's ordinal if that is known."""
        match = _ORDINAL_PATTERN.match(text) if shard_index else None
        if match is None:
            return text
        offsets = self._shard_offsets
        if not offsets or (ordinal := offsets[shard_index] + int(match[2])) >= offsets[shard_index + 1]:
            self._report.add_warnings(PER_SHARD_IDS_WARNING)
            return text
        digits = b"%d" % ordinal
        return b"".join([match[1], digits, match[3], digits if match[4] else b"", text[match.end() :]])

    @cached_property
    def _shard_offsets(self) -> list[int]:
        """Each shard's first ordinal, followed by the total. Empty if unknown.

        Shards with the same name can be filters of one database, and then already use its ordinals.
        """
        sizes = [int(size or 0) for _, size in self._shards]
        has_distinct_names = len({name for name, _ in self._shards}) == len(sizes)
        are_offsets_known = (
            self._statistics_warning in ("", PER_SHARD_STATISTICS_WARNING)
            and has_distinct_names
            and min(sizes) > 0
        )
        return [0, *accumulate(sizes)] if are_offsets_known else []
