"""Benchmark one merge through the library and through the API and a worker, each against the command."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import requests

from benchmarks.measure import DISCARD_OUTPUT, BenchmarkResult, Timing, measure_command, measure_fastest
from benchmarks.merge_tables import DEFAULT_WORKLOAD
from benchmarks.tables import write_shards
from tests.support.depot import BLASTDEPOT, Depot

BASELINE_NAME = "`blastdepot merge`"
LIBRARY_MERGE_SCRIPT = """
import sys
from pathlib import Path
from merges.engine.inputs import local_shards
from merges.engine.merge import merge
from merges.engine.options import MergeOptions
from merges.engine.output import whole_file

with whole_file(Path(sys.argv[2])) as output:
    merge(local_shards([Path(sys.argv[1])]), output, MergeOptions())
"""


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    results_directory = scratch / "results"
    results_directory.mkdir()
    _, row_count, size = write_shards(results_directory, DEFAULT_WORKLOAD.apply_scale(scale))
    command_output, library_output, api_output = (
        scratch / f"{entry_point}.gz" for entry_point in ("command", "library", "api")
    )
    depot = Depot(scratch / "home")
    depot.env["BLASTDEPOT_MERGE_ROOTS"] = str(results_directory)
    token = depot("token", "create", "benchmark", "--scope", "operate").stdout.strip()
    with depot.run_server(**DISCARD_OUTPUT) as url, requests.Session() as session:
        session.headers["Authorization"] = f"Bearer {token}"
        depot.wait_for_workers()
        library_command = [sys.executable, "-c", LIBRARY_MERGE_SCRIPT, results_directory, library_output]
        baseline, library_timing, api_timing = measure_fastest(
            lambda: measure_command([BLASTDEPOT, "merge", results_directory, "-o", command_output]),
            lambda: measure_command(library_command),
            lambda: _measure_api_merge(session, f"{url}/api/merges", results_directory, api_output),
        )
    for output_path in (library_output, api_output):
        measure_command(f"cmp <(zcat '{command_output}') <(zcat '{output_path}')")
    note = f"{row_count:,} rows, {size / 1e6:,.0f} MB, gzip output"
    yield BenchmarkResult("Merge through the library", library_timing, BASELINE_NAME, baseline, note)
    yield BenchmarkResult("Merge through the API and a worker", api_timing, BASELINE_NAME, baseline, note)


def _measure_api_merge(
    session: requests.Session, url: str, results_directory: Path, output_path: Path
) -> Timing:
    os.sync()
    start = time.perf_counter()
    merge = session.post(url, json={"folder": str(results_directory)}).json()
    while merge["active"]:
        time.sleep(0.1)
        merge = session.get(f"{url}/{merge['id']}").json()
    seconds = time.perf_counter() - start
    output_path.write_bytes(session.get(f"{url}/{merge['id']}/files/merged_results.out.gz").content)
    return Timing(seconds)
