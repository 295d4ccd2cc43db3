"""Generate the demo's sample data in portal/demo/sample. Requires BLAST+.

python -m scripts.make_sample

Each family of sequences is derived from one random ancestor, so that a query has hits in every shard.
"""

import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from databases.blastdb.index import create_directory_reader
from databases.blastdb.shards import split_into_shards
from databases.blastdb.volumes import inspect_volumes
from portal.demo.layout import SAMPLE_DIRECTORY
from tests.support.mirror.builders import ALPHABETS, SPECIES, Record, run_makeblastdb, write_taxonomy

FAMILY_COUNT = 10
SEQUENCES_PER_FAMILY = 8
QUERY_COUNT = 3
SHARD_COUNT = 2
# The arguments of `make_database`: dbtype, accession_prefix, sequence_length, volume_bytes.
DATABASES = {"demo_nucl": ("nucl", "DEMON", 600, 3100), "demo_prot": ("prot", "DEMOP", 200, 1 << 20)}
OUTFMT_BY_EXTENSION = {"tsv": "7", "xml": "5"}


def mutate_sequence(sequence: str, mutation_rate: float, alphabet: str, rng: random.Random) -> str:
    return "".join(rng.choice(alphabet) if rng.random() < mutation_rate else letter for letter in sequence)


def make_database(
    name: str, dbtype: str, accession_prefix: str, sequence_length: int, volume_bytes: int
) -> None:
    rng = random.Random(name)
    alphabet = ALPHABETS[dbtype]
    ancestors = ["".join(rng.choices(alphabet, k=sequence_length)) for _ in range(FAMILY_COUNT)]
    records = [
        Record(
            f"{accession_prefix}_{index + 1:03}",
            SPECIES[index // FAMILY_COUNT % len(SPECIES)],
            mutate_sequence(ancestors[index % FAMILY_COUNT], rng.uniform(0.01, 0.14), alphabet, rng),
        )
        for index in range(FAMILY_COUNT * SEQUENCES_PER_FAMILY)
    ]
    title = f"Made-up {'nucleotide' if dbtype == 'nucl' else 'protein'} sequences for the demo"
    run_makeblastdb(SAMPLE_DIRECTORY / "databases", name, dbtype, records, volume_bytes, title=title)
    queries = (
        f">query_{index + 1}\n{ancestors[index][: sequence_length // 2]}\n" for index in range(QUERY_COUNT)
    )
    (SAMPLE_DIRECTORY / "queries" / f"{name}.fa").write_text("".join(queries))


def search_database_and_shards(db: str, directory: Path) -> None:
    file_sizes = {file.name: file.stat().st_size for file in directory.glob(f"{db}.*")}
    alias_directory = directory / "shards" / str(SHARD_COUNT)
    alias_directory.mkdir(parents=True)
    for shard in split_into_shards(
        db, inspect_volumes(db, file_sizes, create_directory_reader(directory)), file_sizes, SHARD_COUNT
    ):
        (alias_directory / shard.alias_name).write_bytes(shard.render_alias())
        run_search(db, alias_directory / shard.name, shard.name)
    run_search(db, directory / db, f"{db}_whole")


def run_search(db: str, database_path: Path, output_stem: str) -> None:
    query_path = SAMPLE_DIRECTORY / "queries" / f"{db}.fa"
    command = ["blastn", "-db", database_path.name, "-query", str(query_path)]
    for extension, outfmt in OUTFMT_BY_EXTENSION.items():
        output_path = SAMPLE_DIRECTORY / "results" / f"{output_stem}.{extension}"
        subprocess.run(
            [*command, "-outfmt", outfmt, "-out", str(output_path)],
            cwd=database_path.parent,
            env=os.environ | {"BLAST_USAGE_REPORT": "false"},
            check=True,
        )


def main() -> None:
    shutil.rmtree(SAMPLE_DIRECTORY, ignore_errors=True)
    for subdirectory in ("databases", "queries", "results"):
        (SAMPLE_DIRECTORY / subdirectory).mkdir(parents=True)
    for name, arguments in DATABASES.items():
        make_database(name, *arguments)
    write_taxonomy(SAMPLE_DIRECTORY / "databases")
    with tempfile.TemporaryDirectory() as scratch:
        search_database_and_shards(
            "demo_nucl", shutil.copytree(SAMPLE_DIRECTORY / "databases", Path(scratch) / "copy")
        )


if __name__ == "__main__":
    main()
