"""Benchmark a nightly run without upstream changes (the common case), and the per-minute reader scan."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import BenchmarkResult, Timing, measure_command, measure_fastest
from tests.support.depot import BLASTDEPOT, Depot
from tests.support.mirror import Mirror, make_database, make_taxonomy

DATABASE_COUNT = 40
VOLUME_COUNT = 3
LATENCY_SECONDS = 0.05
READER_SCAN_SCRIPT = """
import timeit, psutil
from databases.services import usage
from databases.models import Version
versions = list(Version.objects.all())
timings = timeit.repeat(lambda: usage.get_readers_by_version(versions), number=1, repeat=10)
print(min(timings), len(psutil.pids()))
"""
EXPIRE_PROBES_SCRIPT = """
from databases.models import Snapshot, Source
Source.objects.update(checked_at=None, reached_at=None)
Snapshot.objects.update(taxonomy_probed_at=None)
"""


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    names = [f"db{index}" for index in range(max(round(DATABASE_COUNT * scale), 2))]
    builds = [make_database(name, volume_count=VOLUME_COUNT) for name in names]
    for kind in ("archives", "s3"):
        depot = Depot(scratch / f"home-{kind}")
        with Mirror(scratch / f"mirror-{kind}", kind) as mirror:
            mirror.publish_release(*builds, make_taxonomy())
            depot("source", "add", "mirror", "--kind", kind, "--url", mirror.url, "--default")
            depot("sync", *names)
            yield _benchmark_nightly_run(depot, mirror, len(names))
    seconds, process_count = depot.run_python(READER_SCAN_SCRIPT).split()
    label = f"Reader scan, {len(names)} databases"
    yield BenchmarkResult(label, Timing(float(seconds)), note=f"{process_count} processes")


def _benchmark_nightly_run(depot: Depot, mirror: Mirror, database_count: int) -> BenchmarkResult:
    [timing] = measure_fastest(lambda: _measure_nightly_run(depot, mirror, database_count))
    latency = f"{LATENCY_SECONDS * 1000:.0f} ms latency"
    label = f"Nightly run, {database_count} unchanged databases, {mirror.kind}, {latency}"
    note = f"{len(mirror.requests)} requests; CPU {timing.cpu_seconds:.1f} s"
    return BenchmarkResult(label, timing, note=note)


def _measure_nightly_run(depot: Depot, mirror: Mirror, database_count: int) -> Timing:
    # Simulate a one-day interval, after which the cached source and taxonomy probes have expired.
    depot.run_python(EXPIRE_PROBES_SCRIPT)
    mirror.clear_request_log()
    mirror.latency = LATENCY_SECONDS
    timing = measure_command([BLASTDEPOT, "nightly"], os.environ | depot.env)
    if fetched_volumes := mirror.get_fetched_volumes():
        raise RuntimeError(f"Expected no volume downloads in the nightly run, actual {fetched_volumes}.")
    unchanged_count = depot("nightly", "--last").stdout.count(" unchanged ")
    if unchanged_count != database_count:
        raise RuntimeError(f"Expected {database_count} unchanged databases, actual {unchanged_count}.")
    return timing
