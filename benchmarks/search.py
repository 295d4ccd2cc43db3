"""Benchmark `blastdepot search` against BLAST's -num_threads, on Debian's real rRNA and protein sequences."""

import filecmp
import gzip
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.measure import BenchmarkResult, Timing, measure_command, measure_fastest
from databases.blastdb.process import OFFLINE_VARIABLES
from tests.support.depot import BLASTDEPOT, Depot

PROTEIN_DIRECTORY = Path("/usr/share/doc/mmseqs2/example-data")
RRNA_DATABASE = "/usr/share/ncbi/data/LSURef_93.fasta"
CORE_COUNT = os.process_cpu_count() or 1
SCANNED_DATABASE_LETTERS = 1_600_000_000
SCANNED_VOLUME_COUNT = 8
# Simulates a page cache that holds one shard: before each search, it evicts the other volumes. A search of
# the full database finds none cached, because a sequential scan evicts what the next one reads first.
EVICTING_WRAPPER = """#!{python}
import os, pathlib, sys
alias = pathlib.Path("scanned.nal")
kept_names = alias.read_text().split() if alias.exists() else []
for path in pathlib.Path({directory!r}).glob("*.nsq") if "scanned" in sys.argv else ():
    if str(path.with_suffix("")) not in kept_names:
        os.posix_fadvise(os.open(path, os.O_RDONLY), 0, 0, os.POSIX_FADV_DONTNEED)
os.execv({blastn!r}, sys.argv)
"""


@dataclass(frozen=True)
class Workload:
    label: str
    command: str
    search_options: str = ""


WORKLOADS = [
    Workload("blastp, format 6", "blastp -db proteins -query proteins.fa -outfmt 6"),
    Workload("blastp, format 5, 4 shards", "blastp -db proteins -query proteins.fa -outfmt 5", "--shards 4"),
    Workload("blastn, rRNA reads, format 6", "blastn -db rrna -query reads.fa -outfmt 6"),
    Workload("blastx, rRNA reads, format 0", "blastx -db proteins -query reads.fa"),
    Workload("blastn, few hits in 1.6 Gbases", "blastn -db scanned -query random.fa -outfmt 6"),
    Workload("blastp, one query", "blastp -db proteins -query one.fa -outfmt 6"),
]


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    os.environ |= OFFLINE_VARIABLES
    depot = Depot(scratch / "home")
    _create_inputs(scratch, scale)
    depot("adopt", scratch / "databases")
    environment = os.environ | {"BLASTDB": str(depot.store_root), "BLASTDEPOT_HOME": str(scratch / "absent")}

    def measure_in_scratch(command: str) -> Timing:
        return measure_command(f"cd {scratch}; {command}", environment)

    for workload in WORKLOADS:
        timing, baseline = measure_fastest(
            partial(
                measure_in_scratch,
                f"{BLASTDEPOT} search {workload.search_options} -- {workload.command} -out actual",
            ),
            partial(measure_in_scratch, f"{workload.command} -num_threads {CORE_COUNT} -out expected"),
        )
        note = (
            "identical output"
            if filecmp.cmp(scratch / "actual", scratch / "expected", shallow=False)
            else "**the outputs differ**"
        )
        yield BenchmarkResult(workload.label, timing, f"-num_threads {CORE_COUNT}", baseline, note)

    wrapper = scratch / "wrapper/blastn"
    wrapper.parent.mkdir()
    directory = (depot.store_root / "scanned").resolve()
    wrapper.write_text(
        EVICTING_WRAPPER.format(
            python=sys.executable, directory=str(directory), blastn=shutil.which("blastn")
        )
    )
    wrapper.chmod(0o755)
    os.sync()
    for shard_count in (4, 1):
        for batch_count in (1, 4, 8):
            subprocess.run(
                [wrapper, "-version", "scanned"], capture_output=True
            )  # Starts with no cached volume.
            options = f"--jobs 1 --shards {shard_count} --batch-size {8000 // batch_count}"
            timing = measure_in_scratch(
                f"{BLASTDEPOT} search {options} -- {wrapper} -db scanned -query few.fa -outfmt 6"
            )
            yield BenchmarkResult(
                f"`--shards {shard_count}`, {batch_count} batches",
                timing,
                note=f"{timing.read_mb:,.0f} MB read from storage",
            )


def _create_inputs(scratch: Path, scale: float) -> None:
    generator, directory = random.Random(1), scratch / "databases"
    directory.mkdir()

    def build_database(name: str, dbtype: str, fasta: bytes, volume_bytes: int) -> None:
        command = [
            "makeblastdb",
            "-dbtype",
            dbtype,
            "-out",
            name,
            "-title",
            name,
            "-max_file_sz",
            f"{volume_bytes}B",
        ]
        subprocess.run(command, input=fasta, cwd=directory, check=True, capture_output=True)

    def write_queries(name: str, sequences: list[bytes]) -> None:
        (scratch / name).write_bytes(b"".join(b">query%d\n%b\n" % item for item in enumerate(sequences)))

    def split_sequences(fasta: bytes) -> list[bytes]:
        return [record.partition(b"\n")[2].replace(b"\n", b"") for record in fasta.split(b"\n>")]

    build_database(
        "proteins", "prot", gzip.decompress((PROTEIN_DIRECTORY / "DB.fasta.gz").read_bytes()), 2_000_000
    )
    proteins = split_sequences(gzip.decompress((PROTEIN_DIRECTORY / "QUERY.fasta.gz").read_bytes()))
    write_queries("proteins.fa", generator.choices(proteins, k=int(150 * scale)))
    write_queries("one.fa", proteins[:1])
    rrna = subprocess.check_output(["blastdbcmd", "-db", RRNA_DATABASE, "-entry", "all"])
    build_database("rrna", "nucl", rrna, 2_000_000)
    write_queries(
        "reads.fa", [gene[200:450] for gene in generator.choices(split_sequences(rrna), k=int(400 * scale))]
    )
    letters = bytes(b"ACGT"[index % 4] for index in range(256))
    chromosomes = [
        generator.randbytes(10**7).translate(letters) for _ in range(SCANNED_DATABASE_LETTERS // 10**7)
    ]
    fasta = b"".join(b">chromosome%d\n%b\n" % item for item in enumerate(chromosomes))
    build_database("scanned", "nucl", fasta, SCANNED_DATABASE_LETTERS // 4 // SCANNED_VOLUME_COUNT + 10**6)
    fragments = [
        generator.choice(chromosomes)[start : start + 1000]
        for start in range(0, int(2 * 10**6 * scale), 1000)
    ]
    write_queries("random.fa", fragments)
    write_queries("few.fa", fragments[:8])
