"""Benchmark builds from gzipped FASTA against gunzip piped into makeblastdb.

BLAST Depot's times include Python startup, record validation, SHA-256 of input and output, and fsync.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy
from xopen import xopen

from benchmarks.measure import BenchmarkResult, Timing, format_cpu_times, measure_command, measure_fastest
from tests.support.depot import BLASTDEPOT, Depot

BASE_LETTER_COUNT = 3 * 10**8
LINE_LENGTH = 80


@dataclass(frozen=True)
class Workload:
    name: str
    dbtype: str
    alphabet: bytes
    mean_length: int
    size_factor: float  # Multiplies BASE_LETTER_COUNT.
    parse_seqids: bool = False


WORKLOADS = [
    Workload("proteins", "prot", b"ACDEFGHIKLMNPQRSTVWY", mean_length=350, size_factor=0.5),
    Workload("genes with parsed IDs", "nucl", b"ACGT", mean_length=1500, size_factor=1, parse_seqids=True),
    Workload("chromosomes", "nucl", b"ACGT", mean_length=10**7, size_factor=2),
]


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    for workload in WORKLOADS:
        fasta_path = scratch / "input.fa.gz"
        letter_count = int(BASE_LETTER_COUNT * workload.size_factor * scale)
        record_count = write_fasta(fasta_path, workload.alphabet, workload.mean_length, letter_count)
        depot = Depot(scratch / "home")
        timing, baseline = measure_fastest(
            partial(_measure_sync, depot, fasta_path, workload),
            partial(_measure_baseline, fasta_path, workload),
        )
        for sequence_file in (scratch / "baseline").glob("*sq"):
            measure_command(["cmp", sequence_file, depot.store_root / "db" / sequence_file.name])
        size = f"{record_count:,} sequences, {letter_count / 1e6:,.0f} million letters"
        note = f"{size}; {format_cpu_times(timing, baseline)}"
        yield BenchmarkResult(f"FASTA build, {workload.name}", timing, "gunzip, makeblastdb", baseline, note)


def _measure_sync(depot: Depot, fasta_path: Path, workload: Workload) -> Timing:
    shutil.rmtree(depot.home, ignore_errors=True)
    depot("add", "db", "--fasta", fasta_path, *["--parse-seqids"] * workload.parse_seqids)
    os.sync()
    return measure_command([BLASTDEPOT, "sync", "db"], os.environ | depot.env)


def _measure_baseline(fasta_path: Path, workload: Workload) -> Timing:
    shutil.rmtree(fasta_path.parent / "baseline", ignore_errors=True)
    parse_option = "-parse_seqids" if workload.parse_seqids else ""
    build_command = f"makeblastdb -dbtype {workload.dbtype} -title db -out baseline/db {parse_option}"
    os.sync()
    return measure_command(
        f"cd {shlex.quote(str(fasta_path.parent))}; gunzip -c {fasta_path.name} | {build_command}",
        os.environ | {"BLAST_USAGE_REPORT": "false"},
    )


def write_fasta(path: Path, alphabet: bytes, mean_length: int, letter_count: int) -> int:
    """Write random records with at least `letter_count` letters in total, and return the record count."""
    rng = numpy.random.default_rng(0)
    record_count = written_letter_count = 0
    translation_table = bytes(alphabet[byte % len(alphabet)] for byte in range(256))
    with xopen(path, "wb", threads=0) as file:
        while written_letter_count < letter_count:
            length = int(rng.integers(mean_length // 2, mean_length * 3 // 2))
            sequence = rng.bytes(length).translate(translation_table)
            lines = (sequence[offset : offset + LINE_LENGTH] for offset in range(0, length, LINE_LENGTH))
            record_count += 1
            defline = b">XM_%09d.1 made-up sequence %d [Escherichia coli]" % (record_count, record_count)
            file.write(b"%s\n%s\n" % (defline, b"\n".join(lines)))
            written_letter_count += length
    return record_count
