"""The options of a merge. Their validation reads no file and imports no large library."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from merges.engine.blast_options import parse_blast_options
from merges.engine.exceptions import MergeError, quote_text
from merges.engine.inputs import InputFile
from merges.engine.outfmt import Outfmt, parse_outfmt

DEFAULT_MAX_TARGET_SEQS = 500


@dataclass(frozen=True)
class MergeOptions:
    """The options of `blastdepot merge`, under the same names. Invalid values raise `MergeError`."""

    outfmt: str | None = None
    blast_options: str | None = None
    max_target_seqs: int | None = None
    rank_by: Literal["evalue", "score"] = "evalue"
    ties: Literal["blast", "accession"] = "blast"
    tie_order: InputFile | None = None
    strict: bool = False
    query: InputFile | None = None
    expect_shards: int | None = None
    drop_columns: tuple[str, ...] = ()
    temp_dir: Path | None = None
    db: str | None = None

    def __post_init__(self) -> None:
        if self.declared_outfmt:
            self.declared_outfmt.require_rank_columns()
        if self.subject_limit < 1 or (self.expect_shards is not None and self.expect_shards < 1):
            raise MergeError("--max-target-seqs and --expect-shards must be 1 or more.")
        if self.rank_by not in ("evalue", "score") or self.ties not in ("blast", "accession"):
            raise MergeError("--rank-by must be evalue or score, and --ties must be blast or accession.")
        if self.strict and self.tie_order is None:
            raise MergeError("--strict keeps only the subjects in --tie-order, so it needs that file.")

    @property
    def declared_outfmt(self) -> Outfmt | None:
        search_outfmt = parse_blast_options(self.blast_options or "").outfmt
        explicit_outfmt = parse_outfmt(self.outfmt) if self.outfmt else None
        if explicit_outfmt and search_outfmt and not explicit_outfmt.is_compatible_with(search_outfmt):
            raise MergeError(
                f"--outfmt {quote_text(str(explicit_outfmt), 300)} disagrees with "
                f"{quote_text(str(search_outfmt), 300)} in --blast-options."
            )
        return explicit_outfmt or search_outfmt

    @property
    def subject_limit(self) -> int:
        search_limit = parse_blast_options(self.blast_options or "").max_target_seqs
        if self.max_target_seqs is None:
            return search_limit or DEFAULT_MAX_TARGET_SEQS
        return self.max_target_seqs

    def get_warnings(self) -> list[str]:
        search_options = parse_blast_options(self.blast_options or "")
        warnings = search_options.get_warnings()
        if self.subject_limit > (search_options.max_target_seqs or self.subject_limit):
            warnings.append(
                f"each shard kept {search_options.max_target_seqs} subjects per query, "
                "so only that many of the merged subjects are guaranteed to be the best."
            )
        return warnings
