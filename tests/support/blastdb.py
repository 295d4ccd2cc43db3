"""Builds, inspects and dumps BLAST databases for the tests of `databases.blastdb`."""

import random
import subprocess

from databases.blastdb.index import create_directory_reader
from databases.blastdb.makeblastdb import BuildOptions, build_database
from databases.blastdb.volumes import inspect_volumes
from tests.support.mirror.builders import ALPHABETS


def generate_dna(seed, length=120):
    return "".join(random.Random(seed).choices(ALPHABETS["nucl"], k=length))


def generate_protein(seed, length=120):
    return "".join(random.Random(seed).choices(ALPHABETS["prot"], k=length))


def get_file_sizes(directory):
    return {path.name: path.stat().st_size for path in directory.iterdir()}


def inspect_directory(directory, db="nt", expected=None):
    return inspect_volumes(db, get_file_sizes(directory), create_directory_reader(directory), expected)


def create_memory_reader(contents):
    """Return the `sizes` and `read` arguments for `contents`, which maps file names to bytes."""
    sizes = {name: len(data) for name, data in contents.items()}
    return sizes, lambda name, offset, length: contents[name][offset : offset + length]


def run_blast_tool(*command, cwd=None, stdin_text=None):
    result = subprocess.run(command, cwd=cwd, input=stdin_text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def build_from_fasta(
    directory, data, taxids=None, check_interrupt=lambda: None, file_name="in.fa", **options
):
    """Build `directory/out/db` from the FASTA in `data`. `taxids` is the text of a taxid map."""
    directory.mkdir(exist_ok=True)
    (directory / file_name).write_bytes(data.encode() if isinstance(data, str) else data)
    if taxids is not None:
        (directory / "map.txt").write_bytes(taxids.encode())
    defaults = {
        "dbtype": None,
        "title": "",
        "parse_seqids": False,
        "taxid_map": taxids and directory / "map.txt",
    }
    build_options = BuildOptions(**defaults | options)
    return build_database(directory / file_name, directory / "out", "db", build_options, check_interrupt)


def dump_entries(directory, outfmt):
    """Return the lines that `blastdbcmd` prints for all entries of `directory/out/db`."""
    command = ["blastdbcmd", "-db", "db", "-entry", "all", "-outfmt", outfmt]
    return run_blast_tool(*command, cwd=directory / "out").splitlines()


def read_stored_letters(directory):
    return "".join(line for line in dump_entries(directory, "%f") if not line.startswith(">"))
