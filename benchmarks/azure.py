"""Benchmark staging from a loopback mirror to Azurite. Both share the CPU cores with the measured command."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from azure.storage.blob import ContainerClient, generate_container_sas

from benchmarks.install import InstallBenchmark, format_database_size
from benchmarks.measure import BenchmarkResult, Timing, format_cpu_times, measure_command, measure_fastest
from benchmarks.volumes import build_database
from tests.support.mirror import BuiltDatabase, Mirror, make_database
from tests.support.services import run_azurite

DATABASE_BYTES = 10**9
VOLUME_COUNT = 8
SMALL_FILE_COUNT = 3500  # The file count of nt.
FILES_PER_VOLUME = 4


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    benchmark = AzureBenchmark(scratch)
    db = build_database(scratch / "protein", "protein", "prot", int(DATABASE_BYTES * scale), VOLUME_COUNT)
    timing, baseline = benchmark.compare_with_rclone(db)
    size = format_database_size(db)
    note = f"{size}; {format_cpu_times(timing, baseline)}"
    yield BenchmarkResult("Stage from S3 to Azurite", timing, "rclone", baseline, note)
    with benchmark.run_mirror(db, "archives") as mirror:
        yield BenchmarkResult("Stage from archives to Azurite", benchmark.measure_sync(mirror, db), note=size)
    shutil.rmtree(db.directory)
    for fraction in (0.25, 1):
        volume_count = max(2, int(SMALL_FILE_COUNT * scale * fraction / FILES_PER_VOLUME))
        yield benchmark.benchmark_small_files(volume_count)


class AzureBenchmark(InstallBenchmark):
    def benchmark_small_files(self, volume_count: int) -> BenchmarkResult:
        db = make_database("nt", volume_count=volume_count, sequences_per_volume=2, sequence_length=2000)
        timing, baseline = self.compare_with_rclone(db)
        file_count = len(db.files)
        note = (
            f"{timing.seconds / file_count * 1e3:.1f} ms per file, "
            f"CPU {timing.cpu_seconds / file_count * 1e3:.1f} ms"
        )
        label = f"Stage {file_count:,} small files to Azurite"
        return BenchmarkResult(label, timing, "rclone", baseline, note)

    def compare_with_rclone(self, db: BuiltDatabase) -> list[Timing]:
        """Return the timings of `sync` and of rclone for staging `db` from an S3 mirror."""
        with self.run_mirror(db, "s3") as mirror:
            return measure_fastest(
                lambda: self.measure_sync(mirror, db), lambda: self.measure_rclone(mirror, db)
            )

    def measure_sync(self, mirror: Mirror, db: BuiltDatabase) -> Timing:
        """Sync `db` with the flat copy disabled, because rclone also writes only one copy."""
        with self.create_container() as (container, connection_string):
            self.depot.env["AZURE_STORAGE_CONNECTION_STRING"] = connection_string
            shutil.rmtree(self.depot.home, ignore_errors=True)
            self.depot("source", "add", "mirror", "--kind", mirror.kind, "--url", mirror.url)
            self.depot("store", "add", "cloud", "--kind", "azure", "--no-flat-folder")
            self.depot("add", db.name, "--source", "mirror", "--store", "cloud")
            timing = self.measure_blastdepot("sync", db.name)
            _check_blob_sizes(container, db)
        return timing

    def measure_rclone(self, mirror: Mirror, db: BuiltDatabase) -> Timing:
        with self.create_container() as (container, _connection_string):
            remote_settings = {
                "FROM_TYPE": "s3",
                "FROM_PROVIDER": "Other",
                "FROM_ENDPOINT": mirror.url.removesuffix("/blast-db/"),
                "FROM_LIST_VERSION": "2",
                "TO_TYPE": "azureblob",
                "TO_SAS_URL": f"{container.url}?{_generate_sas_token(container)}",
            }
            env = {f"RCLONE_CONFIG_{name}": value for name, value in remote_settings.items()}
            source = f"from:blast-db/{mirror.layout.snapshot}"
            os.sync()
            command = ["rclone", "copy", "--config", "", "--checksum", source, "to:blast-db/copy"]
            timing = measure_command(command, env | {"PATH": os.environ["PATH"]})
            _check_blob_sizes(container, db)
        return timing

    @contextmanager
    def create_container(self) -> Iterator[tuple[ContainerClient, str]]:
        """Yield a container and its connection string.

        Each container gets a new Azurite instance, because Azurite slows down as its blob count grows.
        """
        directory = self.scratch / "azurite"
        directory.mkdir()
        with run_azurite(directory) as connection_string:
            container = ContainerClient.from_connection_string(connection_string, "blast-db")
            container.create_container()
            yield container, connection_string
        shutil.rmtree(directory)


def _generate_sas_token(container: ContainerClient) -> str:
    credential = container.credential
    return generate_container_sas(
        credential.account_name,
        container.container_name,
        credential.account_key,
        permission="racwdl",
        expiry=datetime.now(UTC) + timedelta(days=1),
    )


def _check_blob_sizes(container: ContainerClient, db: BuiltDatabase) -> None:
    blob_sizes = {blob.name.rpartition("/")[2]: blob.size for blob in container.list_blobs()}
    for file in db.files:
        expected_size, actual_size = file.stat().st_size, blob_sizes.get(file.name)
        if actual_size != expected_size:
            raise RuntimeError(
                f"Blob size mismatch for {file.name}: expected {expected_size}, actual {actual_size}."
            )
