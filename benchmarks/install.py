"""Benchmark installation and verification. The loopback mirror shares the CPU cores with each command.

BLAST Depot's times include Python startup, SHA-256 of every file and fsync. The curl and plain rclone
baselines include none of these.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.measure import (
    DISCARD_OUTPUT,
    BenchmarkResult,
    Timing,
    format_cpu_times,
    measure_command,
    measure_fastest,
)
from benchmarks.volumes import build_database
from tests.support.depot import BLASTDEPOT, Depot
from tests.support.mirror import BuiltDatabase, Mirror, make_taxonomy

DATABASE_BYTES = 10**9
VOLUME_COUNT = 8
LATENCY_SECONDS = 0.05
BYTES_PER_SECOND = 20 * 10**6
RATE_LIMIT_LABEL = f"{BYTES_PER_SECOND / 1e6:.0f} MB/s per connection"
HASH_AND_FLUSH_SCRIPT = "ls | xargs -P $(nproc) -n 4 openssl dgst -sha256 & sync; wait"
WORKER_SYNC_SCRIPT = """
import time
from databases.jobs.updates import SyncJob
from databases.services.lookup import find_database

job = SyncJob().submit(find_database({name!r}), "benchmark")
while job.active:
    time.sleep(0.05)
    job.refresh_from_db()
assert job.state == "succeeded", job.message
print((job.finished_at - job.created_at).total_seconds())
"""


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    benchmark = InstallBenchmark(scratch)
    size = int(DATABASE_BYTES * scale)
    protein_db = build_database(scratch / "protein", "protein", "prot", size, VOLUME_COUNT)
    yield from benchmark.benchmark_archives(protein_db)
    yield from benchmark.benchmark_buckets(protein_db)
    shutil.rmtree(protein_db.directory)
    nucleotide_db = build_database(scratch / "nucleotide", "nucleotide", "nucl", size, VOLUME_COUNT)
    with benchmark.run_mirror(nucleotide_db, "archives") as mirror:
        yield benchmark.compare_with_curl("Install from archives, nucleotide", mirror, nucleotide_db)
    shutil.rmtree(nucleotide_db.directory)
    yield benchmark.benchmark_large_file(build_database(scratch / "single", "single", "nucl", size // 2, 1))


class InstallBenchmark:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.depot = Depot(scratch / "home")

    def benchmark_archives(self, db: BuiltDatabase) -> Iterator[BenchmarkResult]:
        with self.run_mirror(db, "archives") as mirror:
            yield self.compare_with_curl("Install from archives, protein", mirror, db)
            yield self.benchmark_verify(db)
            timing, baseline = measure_fastest(
                lambda: self.measure_worker_sync(mirror, db), lambda: self.measure_sync(mirror, db)
            )
            note = format_database_size(db)
            yield BenchmarkResult("Install through Celery", timing, "`blastdepot sync`", baseline, note)
            mirror.latency, mirror.rate = LATENCY_SECONDS, BYTES_PER_SECOND
            label = f"Install from archives, {LATENCY_SECONDS * 1000:.0f} ms latency, {RATE_LIMIT_LABEL}"
            yield self.compare_with_curl(label, mirror, db)

    def compare_with_curl(self, label: str, mirror: Mirror, db: BuiltDatabase) -> BenchmarkResult:
        archive_names = sorted(path.name for path in mirror.root.glob("*.tar.gz"))
        script = "\n".join(
            f"curl -fsS -O {mirror.url}{name} -O {mirror.url}{name}.md5; "
            f"md5sum -c {name}.md5; tar xzf {name}; rm {name}"
            for name in archive_names
        )
        timing, baseline = measure_fastest(
            lambda: self.measure_sync(mirror, db), lambda: self.measure_baseline(script, db)
        )
        return _create_result(label, db, timing, "curl, md5sum, tar", baseline)

    def benchmark_buckets(self, db: BuiltDatabase) -> Iterator[BenchmarkResult]:
        """Compare syncs from S3 and GCS with rclone, which reads the S3 layout in both cases."""
        with self.run_mirror(db, "s3") as s3, self.run_mirror(db, "gcs") as gcs:
            endpoint = s3.url.removesuffix("/blast-db/")
            options = f"--s3-provider Other --s3-endpoint {endpoint} --s3-env-auth=false --s3-list-version 2"
            script = f"rclone copy --config '' --checksum {options} :s3:blast-db/{s3.layout.snapshot} ."
            s3_timing, gcs_timing, baseline, equivalent_baseline = measure_fastest(
                lambda: self.measure_sync(s3, db),
                lambda: self.measure_sync(gcs, db),
                lambda: self.measure_baseline(script, db),
                lambda: self.measure_baseline(f"{script}\n{HASH_AND_FLUSH_SCRIPT}", db),
            )
        yield _create_result("Install from S3", db, s3_timing, "rclone", baseline)
        yield _create_result("Install from GCS", db, gcs_timing, "rclone", baseline)
        label = "Install from S3, equivalent baseline"
        yield _create_result(label, db, s3_timing, "rclone, SHA-256, sync", equivalent_baseline)

    def benchmark_large_file(self, db: BuiltDatabase) -> BenchmarkResult:
        with self.run_mirror(db, "s3") as mirror:
            mirror.rate = BYTES_PER_SECOND
            snapshot_url = f"{mirror.url}{mirror.layout.snapshot}"
            script = "curl -fsS " + " ".join(f"-O {snapshot_url}/{file.name}" for file in db.files)
            timing, baseline = measure_fastest(
                lambda: self.measure_sync(mirror, db), lambda: self.measure_baseline(script, db)
            )
        return _create_result(f"Install one large file, {RATE_LIMIT_LABEL}", db, timing, "curl", baseline)

    def benchmark_verify(self, db: BuiltDatabase) -> BenchmarkResult:
        files = sorted(path for path in (self.depot.store_root / db.name).iterdir() if path.is_file())
        measure_command(["cat", *files])  # Warm the page cache for both commands.
        timing, baseline = measure_fastest(
            lambda: self.measure_blastdepot("verify", db.name), lambda: measure_command(["sha256sum", *files])
        )
        return _create_result("Verify, warm page cache", db, timing, "sha256sum", baseline)

    def measure_worker_sync(self, mirror: Mirror, db: BuiltDatabase) -> Timing:
        """Measure a sync job from submission to completion. `peak_mb` is that of the largest process."""
        self.reset_home(mirror, db)
        with self.depot.run_server(**DISCARD_OUTPUT):
            self.depot.wait_for_workers()
            os.sync()
            seconds = float(self.depot.run_python(WORKER_SYNC_SCRIPT.format(name=db.name)))
            peak_mb = max(_read_peak_mb(child) for child in psutil.Process().children(recursive=True))
        _check_file_contents(self.depot.store_root / db.name, db)
        return Timing(seconds, peak_mb=peak_mb)

    def measure_sync(self, mirror: Mirror, db: BuiltDatabase) -> Timing:
        self.reset_home(mirror, db)
        timing = self.measure_blastdepot("sync", db.name)
        _check_file_contents(self.depot.store_root / db.name, db)
        return timing

    def reset_home(self, mirror: Mirror, db: BuiltDatabase) -> None:
        shutil.rmtree(self.depot.home, ignore_errors=True)
        self.depot("source", "add", "mirror", "--kind", mirror.kind, "--url", mirror.url)
        self.depot("add", db.name, "--source", "mirror")

    def measure_blastdepot(self, *arguments: str) -> Timing:
        os.sync()
        return measure_command([BLASTDEPOT, *arguments], os.environ | self.depot.env)

    def measure_baseline(self, script: str, db: BuiltDatabase) -> Timing:
        directory = self.scratch / "baseline"
        directory.mkdir()
        os.sync()
        timing = measure_command(f"cd {shlex.quote(str(directory))}\n{script}", {"PATH": os.environ["PATH"]})
        _check_file_contents(directory, db)
        shutil.rmtree(directory)
        return timing

    @contextmanager
    def run_mirror(self, db: BuiltDatabase, kind: str) -> Iterator[Mirror]:
        with Mirror(self.scratch / f"mirror-{kind}", kind) as mirror:
            mirror.publish_release(db, make_taxonomy())
            if kind != "archives":
                # rclone verifies only single-part MD5 ETags. Precompute them outside the measurement.
                mirror.bucket.part_bytes = max(file.stat().st_size for file in db.files) + 1
                mirror.bucket.render_s3_page({})
            yield mirror
        shutil.rmtree(mirror.root)


def format_database_size(db: BuiltDatabase) -> str:
    return f"{sum(file.stat().st_size for file in db.files) / 1e6:,.0f} MB"


def _check_file_contents(directory: Path, db: BuiltDatabase) -> None:
    for file in db.files:
        measure_command(["cmp", file, directory / file.name])


def _create_result(
    label: str, db: BuiltDatabase, timing: Timing, baseline_name: str, baseline: Timing
) -> BenchmarkResult:
    note = f"{format_database_size(db)}; {format_cpu_times(timing, baseline)}"
    return BenchmarkResult(label, timing, baseline_name, baseline, note)


def _read_peak_mb(process: psutil.Process) -> float:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0
