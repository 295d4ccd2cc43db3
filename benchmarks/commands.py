"""Benchmark short commands that scripts call, and `adopt` and `pull` against a manual copy and checksum."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import BenchmarkResult, Timing, measure_command
from benchmarks.volumes import build_database
from tests.support.depot import BLASTDEPOT, Depot
from tests.support.mirror import make_database

DATABASE_BYTES = 10**9
VOLUME_COUNT = 8
REPEAT_COUNT = 5
BASELINE_NAME = "cp, sha256sum, sync"


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    depot = Depot(scratch / "home")
    depot("adopt", make_database("large").directory)

    def measure_blastdepot(*arguments: str | Path) -> Timing:
        return measure_command([BLASTDEPOT, *arguments], os.environ | depot.env)

    db = build_database(scratch / "unmanaged", "large", "nucl", int(DATABASE_BYTES * scale), VOLUME_COUNT)
    source, target = shlex.quote(str(db.directory)), shlex.quote(str(scratch / "copy"))
    os.sync()
    baseline = measure_command(f"cp -r {source} {target}; sha256sum {target}/*; sync; rm -r {target}")
    note = f"{DATABASE_BYTES * scale / 1e6:,.0f} MB"
    yield BenchmarkResult("Adopt", measure_blastdepot("adopt", db.directory), BASELINE_NAME, baseline, note)
    timing = measure_blastdepot("pull", "large", scratch / "node")
    yield BenchmarkResult("Pull to a node", timing, BASELINE_NAME, baseline, note)
    yield BenchmarkResult("Roll back", measure_blastdepot("rollback", "large"))
    yield BenchmarkResult("Split into 3 shards", measure_blastdepot("shards", "large", "3"))
    startup = _get_median([measure_command([sys.executable, "-c", "pass"]) for _ in range(REPEAT_COUNT)])
    note = f"Python startup {startup.seconds:.2f} s"
    for command in ("path large", "env", "status", "shards large 3", "use large -- true"):
        timing = _get_median([measure_blastdepot(*command.split()) for _ in range(REPEAT_COUNT)])
        yield BenchmarkResult(f"`blastdepot {command}`", timing, note=note)


def _get_median(timings: list[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
