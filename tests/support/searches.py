"""Databases with homologous sequences, and helpers that compare `blastdepot search` with plain BLAST."""

import os
import random
import shutil
import subprocess
from functools import cache
from pathlib import Path

import psutil
from Bio.Data.CodonTable import standard_dna_table

from tests.support.mirror.builders import ALPHABETS, BuiltDatabase, create_build_directory, make_taxonomy
from tests.support.services import wait_until

FAMILY_COUNT, SEQUENCE_COUNT, VOLUME_COUNT = 6, 120, 4
CODONS = {letter: codon for codon, letter in standard_dna_table.forward_table.items()}
# The last quarter has only taxid 1423, so some shards lack each taxon.
TAXIDS = [(9606, 562, 10090)[index % 3] if index < 90 else 1423 for index in range(SEQUENCE_COUNT)]
WRAPPER_SCRIPT = """#!/bin/sh
case "$*" in *"-db .empty"*) ;; *)
    for argument; do
        case $argument in batch-*.fa)
            echo "$argument" >> {directory}/log
            [ ! -e "{directory}/$argument.sh" ] || . "{directory}/$argument.sh"
        esac
    done
esac
exec {blastn} "$@"
"""


def _generate_ancestors():
    generator = random.Random(12)
    return ["".join(generator.choices(ALPHABETS["prot"], k=220)) for _ in range(FAMILY_COUNT)]


def _encode(protein, dbtype):
    return protein if dbtype == "prot" else "".join(map(CODONS.get, protein))


def _generate_homolog(generator, ancestor):
    """Some homologs are exact copies, which tie, and some repeat a domain, which gives several HSPs."""
    rate = generator.choice([0, 0, 0.02, 0.05, 0.1, 0.3])
    protein = ancestor[: generator.choice([220, 220, 150, 90])]
    protein = "".join(
        generator.choice(ALPHABETS["prot"]) if generator.random() < rate else letter for letter in protein
    )
    return protein + generator.choice(["", "", "", "W" * 9 + ancestor[20:80]])


def get_accession(dbtype, index):
    return f"{'XM' if dbtype == 'nucl' else 'XP'}_{100000 + index}.1"


@cache
def make_family_database(name, dbtype, parse_seqids=True):
    """With `parse_seqids`, every fifth sequence has a second id and taxid, as in nr. Otherwise ids repeat."""
    generator, ancestors = random.Random(name), _generate_ancestors()
    records, taxid_lines, letter_count = [], [], 0
    for index, taxid in enumerate(TAXIDS):
        sequence = _encode(_generate_homolog(generator, ancestors[index % 7 % FAMILY_COUNT]), dbtype)
        title = (
            f"ref|{get_accession(dbtype, index)}| homolog {index}, <b>"
            if parse_seqids
            else f"id{index % 9} homolog"
        )
        taxid_lines.append(f"{get_accession(dbtype, index)} {taxid}\n")
        if parse_seqids and index % 5 == 0 and taxid != 1423:
            title += f"\x01ref|{get_accession(dbtype, index + 1000)}| identical {index}"
            taxid_lines.append(f"{get_accession(dbtype, index + 1000)} 562\n")
        records.append(f">{title}\n{sequence}\n")
        letter_count += len(sequence)
    directory = create_build_directory()
    (taxid_map := create_build_directory() / "taxids").write_text("".join(taxid_lines))
    volume_bytes = int(
        (letter_count / (4 if dbtype == "nucl" else 1) + SEQUENCE_COUNT) / (VOLUME_COUNT - 0.5)
    )
    command = [
        "makeblastdb",
        "-dbtype",
        dbtype,
        "-out",
        name,
        "-title",
        f"Families {name}",
        "-max_file_sz",
        f"{volume_bytes}B",
    ]
    command += ["-parse_seqids", "-taxid_map", taxid_map] if parse_seqids else []
    subprocess.run(
        command, input="".join(records), text=True, cwd=directory, stdout=subprocess.DEVNULL, check=True
    )
    assert len(list(directory.glob("*.?in"))) >= VOLUME_COUNT
    return BuiltDatabase(directory, name, dbtype, ())


def make_queries(program):
    """Return queries with and without hits, a repeated name, masks, an odd title and no valid letters."""
    dbtype = "nucl" if program in ("blastn", "blastx", "tblastx") else "prot"
    generator, ancestors = random.Random(3), _generate_ancestors()
    sequences = [
        _encode(ancestor[index * 7 : 200 - index * 11], dbtype) for index, ancestor in enumerate(ancestors)
    ]
    unrelated = _encode("".join(generator.choices(ALPHABETS["prot"], k=30)), dbtype)
    records = [
        ("first query", sequences[0]),
        ("pair 1", sequences[1]),
        ("pair 2", sequences[2][:40].lower() + sequences[2][40:]),
        ("unrelated", unrelated),
        ('Query_1 it\'s "quoted" & <long> ' + "word " * 30, sequences[3]),
        ("invalid", ("N" if dbtype == "nucl" else "X") * 40),
        ("low complexity", sequences[4][:60] + "A" * 30 + sequences[4][60:]),
        ("last", sequences[5]),
    ]
    return "".join(f">{title}\n{sequence}\n" for title, sequence in records)


def run_plain_blast(store_root, *arguments):
    """Return the output of BLAST itself, run in the working directory."""
    environment = os.environ | {"BLASTDB": str(store_root)}
    result = subprocess.run(list(map(str, arguments)), env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def publish_families(mirror):
    """nt and nr have parsed ids and taxids. The ids of `ordinals` are ordinals, and its titles repeat."""
    databases = [
        make_family_database("nt", "nucl"),
        make_family_database("nr", "prot"),
        make_family_database("ordinals", "prot", False),
    ]
    mirror.publish_release(*databases, make_taxonomy())
    return [database.name for database in databases]


def build_command(program, *options, db=None):
    """Write the queries of `program` to the working directory, and return its command."""
    Path(f"{program}.fa").write_text(make_queries(program))
    db = db or ("nt" if program in ("blastn", "tblastn", "tblastx") else "nr")
    return [program, "-db", db, "-query", f"{program}.fa", *map(str, options)]


class BlastWrapper:
    """A `blastn` on PATH that logs each search and can fail or block it. Control files are in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        (directory / "blastn").write_text(
            WRAPPER_SCRIPT.format(directory=directory, blastn=shutil.which("blastn"))
        )
        (directory / "blastn").chmod(0o755)
        (directory / "log").touch()
        self.env = {"PATH": f"{directory}:{os.environ['PATH']}"}

    def set_action(self, batch, shell_code):
        """Run `shell_code` before each search of the zero-based `batch`. None removes the action."""
        (self.directory / f"batch-{batch}.fa.sh").write_text(shell_code or "")

    def block_batch(self, batch):
        self.set_action(batch, f"echo $$ >> {self.directory}/blocked; exec sleep 120")

    def wait_for_blocked_process(self):
        path = self.directory / "blocked"
        process = psutil.Process(
            int(wait_until(lambda: path.exists() and path.read_text(), "a blocked search").split()[0])
        )
        path.unlink()
        return process

    def pop_searched_batches(self):
        """Return the batch of each search that has started since the previous call, in order."""
        names = (self.directory / "log").read_text().split()
        (self.directory / "log").write_text("")
        return [int(name.removeprefix("batch-").removesuffix(".fa")) for name in names]


def wait_for_exit(process):
    def has_exited():
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_exited, f"the exit of process {process.pid}", timeout=30)
