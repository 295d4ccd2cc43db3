"""Builds databases with makeblastdb. Builds are cached per process, so copy one before modifying it."""

import atexit
import os
import random
import shutil
import sqlite3
import struct
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

ALPHABETS = {"nucl": "ACGT", "prot": "ACDEFGHIKLMNPQRSTVWY"}
# Taxid: parent, scientific name, common name, BLAST name, kingdom.
TAXA = {
    2: (1, "Bacteria", "bacteria", "bacteria", "Bacteria"),
    562: (2, "Escherichia coli", "E. coli", "enterobacteria", "Bacteria"),
    1423: (2, "Bacillus subtilis", "hay bacillus", "firmicutes", "Bacteria"),
    2759: (1, "Eukaryota", "eukaryotes", "eukaryotes", "Eukaryota"),
    9606: (2759, "Homo sapiens", "human", "primates", "Eukaryota"),
    10090: (2759, "Mus musculus", "house mouse", "rodents", "Eukaryota"),
}
SPECIES = (9606, 562, 10090, 1423)


class Record(NamedTuple):
    accession: str
    taxid: int
    sequence: str

    @property
    def species(self):
        return TAXA[self.taxid][1]

    @property
    def fasta(self):
        return f">{self.accession} made-up sequence\n{self.sequence}\n"


@dataclass(frozen=True)
class BuiltFiles:
    directory: Path

    @property
    def files(self):
        return sorted(self.directory.iterdir())

    @property
    def contents(self):
        return {file.name: file.read_bytes() for file in self.files}

    def copy_to(self, directory):
        return shutil.copytree(self.directory, directory, dirs_exist_ok=True)


class BuiltTaxonomy(BuiltFiles):
    pass


@dataclass(frozen=True)
class BuiltDatabase(BuiltFiles):
    name: str
    dbtype: str
    records: tuple[Record, ...] = field(repr=False)

    @property
    def path(self):
        """The value for BLAST's -db option."""
        return self.directory / self.name

    @property
    def program(self):
        return f"blast{self.dbtype[0]}"

    def get_query(self, index=0):
        """Return a FASTA query whose only significant hit is `records[index]`."""
        return f">query\n{self.records[index].sequence[:600]}\n"


@cache
def make_database(
    name="nt", dbtype="nucl", volume_count=3, seed=0, sequences_per_volume=10, sequence_length=800
):
    """Build a database. `seed` changes the sequences, accessions and build time, but not the file sizes.

    With the same `seed`, a larger `volume_count` appends sequences to those of a smaller one.
    """
    generator = random.Random(f"{name} {seed}")
    records = tuple(
        Record(
            f"{'XM' if dbtype == 'nucl' else 'XP'}_{seed % 900 + 100}{number:06}.1",
            SPECIES[number % len(SPECIES)],
            "".join(generator.choices(ALPHABETS[dbtype], k=sequence_length)),
        )
        for number in range(volume_count * sequences_per_volume)
    )
    record_bytes = (sequence_length // 4 if dbtype == "nucl" else sequence_length) + 1
    directory = create_build_directory()
    run_makeblastdb(
        directory,
        name,
        dbtype,
        records,
        int((sequences_per_volume + 0.5) * record_bytes),
        utc_offset_hours=seed % 24,
    )
    assert len(list(directory.glob("*.?in"))) == volume_count, (
        f"Expected {volume_count} volumes. Increase sequence_length, so that titles do not fill a volume."
    )
    return BuiltDatabase(directory, name, dbtype, records)


def run_makeblastdb(directory, name, dbtype, records, volume_bytes, utc_offset_hours=0, title=None):
    with tempfile.NamedTemporaryFile("w") as taxids:
        taxids.writelines(f"{record.accession} {record.taxid}\n" for record in records)
        taxids.flush()
        command = ["makeblastdb", "-dbtype", dbtype, "-out", name, "-title", title or f"Made-up {name}"]
        subprocess.run(
            [*command, "-parse_seqids", "-taxid_map", taxids.name, "-max_file_sz", f"{volume_bytes}B"],
            input="".join(record.fasta for record in records).encode(),
            cwd=directory,
            # The build time is local time with minute resolution, so TZ makes it differ between builds.
            env=os.environ | {"TZ": f"UTC+{utc_offset_hours}", "BLAST_USAGE_REPORT": "false"},
            stdout=subprocess.DEVNULL,
            check=True,
        )


@cache
def make_taxonomy(revision=0):
    """Build taxonomy files. A nonzero `revision` changes all three, and the names: `Homo sapiens 2`."""
    directory = create_build_directory()
    write_taxonomy(directory, revision)
    return BuiltTaxonomy(directory)


def write_taxonomy(directory, revision=0):
    index, names = struct.pack(">II16x", 0x8739, len(TAXA)), b""
    for taxid, (_parent, scientific_name, *other_names) in sorted(TAXA.items()):
        index += struct.pack(">II", taxid, len(names))
        names += "\t".join(
            [f"{scientific_name} {revision}" if revision else scientific_name, *other_names]
        ).encode()
    (directory / "taxdb.bti").write_bytes(index)
    (directory / "taxdb.btd").write_bytes(names)
    with closing(sqlite3.connect(directory / "taxonomy4blast.sqlite3")) as connection, connection:
        connection.execute(f"PRAGMA user_version = {revision}")
        connection.execute("CREATE TABLE TaxidInfo (taxid INTEGER PRIMARY KEY, parent INTEGER)")
        connection.executemany(
            "INSERT INTO TaxidInfo VALUES (?, ?)", [(taxid, row[0]) for taxid, row in TAXA.items()]
        )


def create_build_directory():
    directory = tempfile.mkdtemp(prefix="blastdepot-built-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
