"""Generate synthetic tabular blastn results from a fixed seed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from merges.engine.columns import LABELS, STD
from merges.engine.tables.arrays import Array, get_joined_bytes, mark_changes

_SUBJECTS_PER_BATCH = 200_000
_SECOND_HSP_PROBABILITY = 0.094
_RAW_SCORES = range(1_500)


@dataclass(frozen=True)
class Workload:
    shard_count: int
    query_count: int
    subject_count: int  # Per query and shard.
    hit_probability: float = 1  # The probability that a query has hits in a shard.
    has_sequences: bool = False
    has_comments: bool = False
    is_gzipped: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (*STD, "qseq", "sseq") if self.has_sequences else STD

    @property
    def outfmt(self) -> str:
        return " ".join(["7" if self.has_comments else "6", *self.columns])

    def apply_scale(self, scale: float) -> Workload:
        """Return a copy with `query_count` multiplied by `scale`, or `subject_count` for a single query."""
        if self.query_count == 1:
            return replace(self, subject_count=max(1, round(self.subject_count * scale)))
        return replace(self, query_count=max(2, round(self.query_count * scale)))


def write_shards(directory: Path, workload: Workload) -> tuple[list[Path], int, int]:
    """Write one file per shard. Return the paths, the total row count and the uncompressed size in bytes."""
    suffix = ".out.gz" if workload.is_gzipped else ".out"
    paths = [directory / f"shard_{index:02}{suffix}" for index in range(workload.shard_count)]
    row_count = size = 0
    queries_per_batch = max(1, _SUBJECTS_PER_BATCH // workload.subject_count)
    for shard_index, path in enumerate(paths):
        rng = np.random.default_rng(shard_index)
        with igzip.open(path, "wb") if workload.is_gzipped else path.open("wb") as file:
            for start in range(0, workload.query_count, queries_per_batch):
                query_ids = np.arange(start, min(start + queries_per_batch, workload.query_count))
                has_hits = rng.random(len(query_ids)) < workload.hit_probability
                lines = _generate_lines(rng, workload, shard_index, query_ids[has_hits])
                row_count += len(lines)
                size += file.write(get_joined_bytes(lines))
            if workload.has_comments:
                size += file.write(b"# BLAST processed %d queries\n" % workload.query_count)
    return paths, row_count, size


def _generate_lines(
    rng: np.random.Generator, workload: Workload, shard_index: int, query_ids: Array
) -> pa.Array:
    subject_scores = -np.sort(-rng.integers(30, 700, (len(query_ids), workload.subject_count))).ravel()
    subject_indexes = np.arange(len(subject_scores))
    subject_ids = (subject_indexes * 7_919 + rng.integers(10**6)) % 10**6 * workload.shard_count + shard_index
    hsp_counts = 1 + (rng.random(len(subject_scores)) < _SECOND_HSP_PROBABILITY)
    # The remaining arrays have one element per row.
    row_subjects = np.repeat(subject_indexes, hsp_counts)
    row_queries = query_ids[row_subjects // workload.subject_count]
    best_scores = subject_scores[row_subjects]
    scores = np.where(mark_changes(row_subjects), best_scores, best_scores // 2)
    lengths = scores + rng.integers(0, 40, len(scores))
    starts = rng.integers(1, 900, len(scores))
    # length, mismatch, gapopen, qstart, qend, sstart, send
    integer_columns = lengths, lengths - scores, scores % 4, starts % 9 + 1, lengths, starts, starts + lengths
    columns = [
        _join_elements("q", pc.utf8_lpad(_cast_to_strings(row_queries), 7, "0")),
        _join_elements("NR_", _cast_to_strings(subject_ids[row_subjects]), ".1"),
        _cast_to_strings(rng.integers(75_000, 100_000, len(scores)) / 1000),
        *map(_cast_to_strings, integer_columns),
        _take_strings([_format_evalue(raw_score) for raw_score in _RAW_SCORES], scores),
        _take_strings([_format_bit_score(raw_score) for raw_score in _RAW_SCORES], scores),
    ]
    if workload.has_sequences:
        bases = "".join(rng.choice(list("ACGT"), 4_000))
        sequences = [bases[raw_score : 3 * raw_score + 270] for raw_score in _RAW_SCORES]
        columns += [_take_strings(sequences, scores)] * 2
    lines = _join_elements(_join_elements(*columns, separator="\t"), "\n")
    if workload.has_comments:
        lines = _join_elements(_generate_comments(row_queries, workload), lines)
    return lines.cast(pa.large_binary())


def _generate_comments(row_queries: Array, workload: Workload) -> pa.Array:
    """Return the format 7 header for the first row of each query, and an empty string for other rows."""
    query_ids, row_counts = np.unique(row_queries, return_counts=True)
    fields = ", ".join(LABELS[name] for name in workload.columns)
    headers = [
        f"# BLASTN 2.16.0+\n# Query: q{query_id:07}\n# Database: nt\n"
        f"# Fields: {fields}\n# {row_count} hits found\n"
        for query_id, row_count in zip(query_ids, row_counts, strict=True)
    ]
    is_first_row = mark_changes(row_queries)
    return _take_strings(["", *headers], np.cumsum(is_first_row) * is_first_row)


def _format_evalue(raw_score: int) -> str:
    evalue = 1e10 * 2 ** -(1.85 * raw_score / 2 + 30)
    return "0.0" if evalue < 1e-180 else f"{evalue:.2e}"


def _format_bit_score(raw_score: int) -> str:
    bit_score = 1.85 * raw_score / 2 + 30
    return f"{bit_score:.1f}" if bit_score < 99.9 else str(int(bit_score))


def _cast_to_strings(values: Array) -> pa.Array:
    return pa.array(values).cast(pa.string())


def _take_strings(strings: list[str], indexes: Array) -> pa.Array:
    return pa.array(strings).take(pa.array(indexes))


def _join_elements(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator)
