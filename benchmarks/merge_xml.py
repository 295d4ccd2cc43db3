"""Benchmark XML merges against lxml's `iterparse`, which only parses the same files."""

import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.blast_xml import Hit, Query, generate_fragments
from benchmarks.measure import BenchmarkResult, measure_command, measure_fastest
from core.formatting import format_size

BLASTDEPOT = Path(sys.executable).with_name("blastdepot")
PARSE_ONLY_SCRIPT = """
import sys
from lxml import etree
for path in sys.argv[1:]:
    for _, element in etree.iterparse(path, tag=("Hit", "Iteration"), resolve_entities=False):
        element.clear()
"""


@dataclass(frozen=True)
class Workload:
    name: str
    shard_count: int
    query_count: int
    hit_count: int  # Per query and shard.
    alignment_length: int


def create_workloads(scale: float) -> list[Workload]:
    def scale_count(count: int) -> int:
        return max(1, round(count * scale))

    return [
        Workload("8 shards, 250 hits per query and shard", 8, scale_count(120), 250, 300),
        Workload("4 shards, 2 short hits per query and shard", 4, scale_count(40_000), 2, 50),
        Workload("4 shards, queries without hits", 4, scale_count(100_000), 0, 0),
        Workload("single query with short hits", 8, 1, scale_count(125_000), 50),
        Workload("100 shards", 100, scale_count(50), 50, 300),
    ]


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    for workload in create_workloads(scale):
        files = [scratch / f"shard_{index:02}.xml" for index in range(workload.shard_count)]
        for file in files:
            _write_shard(file, workload)
        size = sum(file.stat().st_size for file in files)
        output_path = scratch / "merged.xml"
        timing, baseline = measure_fastest(
            partial(measure_command, [BLASTDEPOT, "merge", *files, "-o", output_path]),
            partial(measure_command, [sys.executable, "-c", PARSE_ONLY_SCRIPT, *files]),
        )
        for file in (*files, output_path):
            file.unlink()
        label = f"Merge XML, {workload.name} ({format_size(size)})"
        throughput = f"{format_size(size / timing.seconds)}/s"
        yield BenchmarkResult(label, timing, "lxml iterparse", baseline, throughput)


def _write_shard(path: Path, workload: Workload) -> None:
    rng = random.Random(path.name)

    def generate_hits() -> Iterator[Hit]:
        for score in sorted((rng.randrange(30, 1400) for _ in range(workload.hit_count)), reverse=True):
            hsp_count = 2 if rng.random() < 0.1 else 1
            accession = f"XP_{rng.randrange(10**9)}.1"
            yield Hit(accession, 1e4 * 0.766**score, score, hsp_count, workload.alignment_length)

    queries = (Query(f"read{index}", generate_hits()) for index in range(workload.query_count))
    with path.open("w") as file:
        file.writelines(generate_fragments(queries, path.stem, workload.shard_count))
