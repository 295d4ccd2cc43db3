"""The statistics and warnings of a merge. `--report` writes them, and the portal displays them."""

from dataclasses import dataclass, field
from typing import Any

from merges.engine.outfmt import ARCHIVE


@dataclass
class ShardCounts:
    name: str
    input_subject_count: int = 0
    input_row_count: int = 0  # In XML, a row is an HSP.
    output_subject_count: int = 0
    output_row_count: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "subjects_in": self.input_subject_count,
            "rows_in": self.input_row_count,
            "subjects_out": self.output_subject_count,
            "rows_out": self.output_row_count,
        }


@dataclass
class MergeReport:
    max_target_seqs: int
    ranked_by: str
    tie_rule: str  # The rule that was applied: "blast", "accession" or "tie-order".
    shards: list[ShardCounts]
    format_number: int = 6
    outfmt: str = ""
    resolved_columns: dict[str, int | None] = field(
        default_factory=lambda: dict.fromkeys(("qseqid", "subject", "evalue", "bitscore"))
    )
    limit_unit: str = "subjects"  # "rows" if there is no subject column.
    query_order_source: str = "shards"  # Or "query file", or "inferred" if the shards allow several orders.
    query_count: int = 0
    matched_query_count: int = 0  # Queries with at least one hit.
    limited_query_count: int = 0  # In archives: queries for which a shard reached `max_target_seqs`.
    unlisted_subject_count: int = 0  # Subjects that --strict dropped.
    split_tie_count: int = 0  # Queries whose last kept subject ranks equal to the first dropped one.
    unresolved_tie_count: int = 0  # Adjacent subjects from different shards whose order is lost to rounding.
    warnings: list[str] = field(default_factory=list)

    def add_warnings(self, *warnings: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))

    def to_json(self) -> dict[str, Any]:
        """Return the content of the `--report` file. Its keys are a released interface."""
        return {
            "subjects_in": sum(shard.input_subject_count for shard in self.shards),
            "rows_in": sum(shard.input_row_count for shard in self.shards),
            "subjects_out": sum(shard.output_subject_count for shard in self.shards),
            "rows_out": sum(shard.output_row_count for shard in self.shards),
            "max_target_seqs": self.max_target_seqs,
            "ranked_by": self.ranked_by,
            "ties": self.tie_rule,
            "shards": [shard.to_json() for shard in self.shards],
            "format": self.format_number,
            "outfmt": self.outfmt,
            "resolved_columns": dict(self.resolved_columns),
            "counted": self.limit_unit,
            "query_order": self.query_order_source,
            "queries": self.query_count,
            "queries_with_hits": self.matched_query_count,
            "unlisted_subjects_dropped": self.unlisted_subject_count,
            "ties_split_by_cut": self.split_tie_count,
            "ties_left_open": self.unresolved_tie_count,
            "warnings": list(self.warnings),
        } | ({"queries_at_limit": self.limited_query_count} if self.format_number == ARCHIVE else {})
