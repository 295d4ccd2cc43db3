"""Writes builds through a `Storage`, and searches the result."""

import hashlib
import os
import subprocess

from databases.storage.paths import get_taxonomy_directory, get_version_directory

# The block size of the `azure_storage` fixture.
AZURE_BLOCK_BYTES = 4096


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def write_files(storage, directory, build):
    """Write the files of `build` to `directory`, and return their names."""
    for name, data in build.contents.items():
        storage.write_file(f"{directory}/{name}", data)
    return list(build.contents)


def write_taxonomy_set(storage, name, taxonomy):
    return write_files(storage, get_taxonomy_directory(name), taxonomy)


def publish_version(storage, build, label):
    write_files(storage, get_version_directory(build.name, label), build)
    switch_pointer(storage, build.name, label, build.dbtype)


def switch_pointer(storage, db, label, dbtype):
    with storage.prepare_switch(db, label, dbtype) as move_pointer:
        move_pointer()


def read_directory(storage, directory):
    return {name: storage.read_file(f"{directory}/{name}") for name in storage.list_sizes(directory)}


def run_search(blastdb, db, build, record_index=0, *options):
    """Search `db` for a record of `build`. Return the hits as "accession species", or None if BLAST fails."""
    result = subprocess.run(
        [build.program, "-db", db, "-evalue", "1e-20", "-outfmt", "6 saccver ssciname", *options],
        input=build.get_query(record_index),
        env=os.environ | {"BLASTDB": str(blastdb), "BLAST_USAGE_REPORT": "false"},
        cwd="/",
        capture_output=True,
        text=True,
    )
    return None if result.returncode else result.stdout.replace("\t", " ").splitlines()


def get_expected_hits(build, record_index=0, taxonomy_revision=""):
    """Return the expected result of `run_search`."""
    record = build.records[record_index]
    return [f"{record.accession} {record.species} {taxonomy_revision}".strip()]
