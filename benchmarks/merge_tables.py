"""Benchmark tabular merges against a DuckDB window query that must produce the same rows."""

import filecmp
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.measure import BenchmarkResult, measure_command, measure_fastest
from benchmarks.tables import Workload, write_shards

BLASTDEPOT = Path(sys.executable).with_name("blastdepot")
DEFAULT_WORKLOAD = Workload(shard_count=8, query_count=2_000, subject_count=360)
# Every column is read as VARCHAR, so that the output preserves the input's number formatting.
SUBJECT_LIMIT_QUERY = """
COPY (
  SELECT {columns} FROM (
    SELECT *, min(line) OVER subject AS first_line, min(evalue::DOUBLE) OVER subject AS min_evalue,
           max(bitscore::DOUBLE) OVER subject AS max_bitscore
    FROM (SELECT *, file_index AS shard, row_number() OVER () AS line FROM read_csv(
      {files}, delim='\t', header=false, quote='', auto_detect=false, columns={types}{comment_option}))
    WINDOW subject AS (PARTITION BY qaccver, shard, saccver))
  QUALIFY dense_rank() OVER (
    PARTITION BY qaccver ORDER BY min_evalue, max_bitscore DESC, shard DESC, first_line) <= {limit}
  ORDER BY qaccver, min_evalue, max_bitscore DESC, shard DESC, line
) TO '{output_path}' (DELIMITER '\t', HEADER false, QUOTE '')
"""
# The minimal window query. It limits rows instead of subjects, so its result is approximate.
ROW_LIMIT_QUERY = """
COPY (
  SELECT * FROM read_csv({files}, delim='\t', header=false, quote='', auto_detect=false, columns={types})
  QUALIFY row_number() OVER (PARTITION BY qaccver ORDER BY evalue::DOUBLE, bitscore::DOUBLE DESC) <= {limit}
  ORDER BY qaccver, evalue::DOUBLE, bitscore::DOUBLE DESC
) TO '{output_path}' (DELIMITER '\t', HEADER false, QUOTE '')
"""


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    max_target_seqs: int = 500
    baseline_query: str | None = SUBJECT_LIMIT_QUERY


CASES = [
    Case("8 shards", DEFAULT_WORKLOAD),
    Case("8 shards, row-limit baseline", DEFAULT_WORKLOAD, baseline_query=ROW_LIMIT_QUERY),
    Case("8 shards, top 10 subjects", DEFAULT_WORKLOAD, max_target_seqs=10),
    Case("8 shards, all rows retained", DEFAULT_WORKLOAD, max_target_seqs=10_000),
    Case("format 7", replace(DEFAULT_WORKLOAD, has_comments=True)),
    Case("gzip input and output", replace(DEFAULT_WORKLOAD, is_gzipped=True)),
    Case("100 shards", Workload(shard_count=100, query_count=2_000, subject_count=29)),
    Case(
        "1 million queries",
        Workload(shard_count=8, query_count=1_000_000, subject_count=1, hit_probability=0.5),
    ),
    Case("single query", Workload(shard_count=8, query_count=1, subject_count=125_000)),
    Case(
        "qseq and sseq columns",
        Workload(shard_count=8, query_count=100, subject_count=225, has_sequences=True),
    ),
    Case("10x input size", replace(DEFAULT_WORKLOAD, query_count=20_000), baseline_query=None),
    Case("minimal input", Workload(shard_count=2, query_count=3, subject_count=5)),
]


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    for case in CASES:
        directory = scratch / "merge-tables"
        directory.mkdir(parents=True)
        try:
            yield run_case(case, directory, scale)
        finally:
            shutil.rmtree(directory)


def run_case(case: Case, directory: Path, scale: float) -> BenchmarkResult:
    workload = case.workload.apply_scale(scale)
    files, row_count, size = write_shards(directory, workload)
    suffix = ".tsv.gz" if workload.is_gzipped else ".tsv"
    actual_path, expected_path = directory / f"actual{suffix}", directory / f"expected{suffix}"
    command = [BLASTDEPOT, "merge", *files, "--outfmt", workload.outfmt]
    command += ["--max-target-seqs", str(case.max_target_seqs), "--temp-dir", directory, "-o", actual_path]
    label = f"Merge tables, {case.name} ({row_count:,} rows, {size / 1e6:,.0f} MB)"
    if case.baseline_query is None:
        return BenchmarkResult(label, *measure_fastest(lambda: measure_command(command)))
    baseline_command = _build_duckdb_command(
        case.baseline_query, workload, files, case.max_target_seqs, expected_path
    )
    timing, baseline = measure_fastest(
        lambda: measure_command(command), lambda: measure_command(baseline_command)
    )
    if case.baseline_query == SUBJECT_LIMIT_QUERY:
        _check_rows_equal(actual_path, expected_path, workload)
    note = f"baseline peak memory {baseline.peak_mb:,.0f} MB"
    return BenchmarkResult(label, timing, "DuckDB", baseline, note)


def _build_duckdb_command(
    query_template: str, workload: Workload, files: list[Path], limit: int, output_path: Path
) -> list[str]:
    query = query_template.format(
        columns=", ".join(workload.columns),
        files=list(map(str, files)),
        types=dict.fromkeys(workload.columns, "VARCHAR"),
        comment_option=", comment='#'" if workload.has_comments else "",
        limit=limit,
        output_path=output_path,
    )
    return [sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", query]


def _check_rows_equal(actual_path: Path, expected_path: Path, workload: Workload) -> None:
    if workload.is_gzipped or workload.has_comments:
        measure_command(f"cmp <(zcat -f '{actual_path}' | grep -v '^#') <(zcat -f '{expected_path}')")
    elif not filecmp.cmp(actual_path, expected_path, shallow=False):
        raise RuntimeError(f"The merge output {actual_path} differs from the DuckDB output {expected_path}.")
