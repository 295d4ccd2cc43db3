"""Measure the time, memory and disk usage of commands, and format the results as Markdown table rows."""

import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
MAX_ROUNDS = 3
# No round starts after this total, because a long round already averages out system noise.
TIME_BUDGET_SECONDS = 30
# Smaller values are indistinguishable from writes by other processes.
DISK_NOISE_MB = 10
DISK_SAMPLE_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    cpu_seconds: float = 0
    peak_mb: float = 0
    temporary_disk_mb: float | None = None
    # Read from storage, and not from the page cache.
    read_mb: float = 0


@dataclass(frozen=True)
class BenchmarkResult:
    TABLE_HEADER = (
        "| Benchmark | Time | Peak memory | Temporary disk | Baseline | Speedup | Note |\n"
        "|---|---|---|---|---|---|---|"
    )

    label: str
    timing: Timing
    baseline_name: str = ""
    baseline: Timing | None = None
    note: str = ""

    def __str__(self) -> str:
        duration = f"{self.timing.seconds:.3g} s"
        memory = f"{self.timing.peak_mb:.0f} MB" if self.timing.peak_mb else ""
        disk_mb = self.timing.temporary_disk_mb
        disk = "" if disk_mb is None else f"{disk_mb:,.0f} MB" if disk_mb > DISK_NOISE_MB else "none"
        baseline = f"{self.baseline_name} {self.baseline.seconds:.3g} s" if self.baseline else ""
        speedup = f"{self.baseline.seconds / self.timing.seconds:.2f}x" if self.baseline else ""
        return f"| {self.label} | {duration} | {memory} | {disk} | {baseline} | {speedup} | {self.note} |"


def format_cpu_times(timing: Timing, baseline: Timing) -> str:
    return f"CPU {timing.cpu_seconds:.1f} s, baseline CPU {baseline.cpu_seconds:.1f} s"


def measure_fastest(*variants: Callable[[], Timing]) -> list[Timing]:
    """Return the fastest timing of each of `variants`.

    The runs are interleaved, so that a temporary slowdown of the machine affects every variant.
    """
    rounds: list[list[Timing]] = []
    elapsed_seconds = 0.0
    while len(rounds) < MAX_ROUNDS and elapsed_seconds < TIME_BUDGET_SECONDS:
        rounds.append([variant() for variant in variants])
        elapsed_seconds += sum(timing.seconds for timing in rounds[-1])
    return [min(timings) for timings in zip(*rounds, strict=True)]


def measure_command(command: Sequence[str | Path] | str, env: Mapping[str, str] | None = None) -> Timing:
    """Run `command`, with bash if it is a string, and discard its output. Raise RuntimeError if it fails."""
    argv = ["bash", "-eo", "pipefail", "-c", command] if isinstance(command, str) else command
    with tempfile.NamedTemporaryFile("r") as usage_file:
        # A direct child would inherit this process's peak resident set size. A child of GNU time does not.
        time_argv = ["/usr/bin/time", "-o", usage_file.name, "-f", "%U %S %M %I", *argv]
        with _sample_disk_usage() as disk_samples:
            start = time.perf_counter()
            result = subprocess.run(time_argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            seconds = time.perf_counter() - start
        if result.returncode:
            stderr = result.stderr.decode(errors="replace")
            raise RuntimeError(f"{command} exited with status {result.returncode}:\n{stderr}")
        user_seconds, system_seconds, peak_kb, block_count = map(float, usage_file.read().split())
    temporary_bytes = max(disk_samples) - max(disk_samples[0], disk_samples[-1])
    return Timing(
        seconds, user_seconds + system_seconds, peak_kb / 1024, temporary_bytes / 1e6, block_count * 512 / 1e6
    )


@contextmanager
def _sample_disk_usage() -> Iterator[list[int]]:
    """Yield samples of the used bytes of the entire file system, which include unlinked temporary files."""
    samples: list[int] = []
    stop_event = threading.Event()

    def record_sample() -> None:
        samples.append(shutil.disk_usage(tempfile.gettempdir()).used)

    def sample_until_stopped() -> None:
        while not stop_event.wait(DISK_SAMPLE_INTERVAL_SECONDS):
            record_sample()

    record_sample()
    sampler = threading.Thread(target=sample_until_stopped)
    sampler.start()
    try:
        yield samples
    finally:
        stop_event.set()
        sampler.join()
    record_sample()
