"""Fuzz tests: the parsers must accept a mutated input or raise a `DepotError`."""

import random
import re
import tempfile
from itertools import product

import pytest

from core.exceptions import DepotError
from databases.blastdb import textfile
from databases.blastdb.alias import parse_alias, render_alias
from databases.blastdb.exceptions import BuildError
from databases.blastdb.fasta import FastaReader
from databases.blastdb.key_conflicts import KeyConflictDetector
from databases.blastdb.taxidmap import rewrite_taxid_map
from databases.blastdb.taxonomy import check_taxdb_files, check_taxonomy_tree
from databases.blastdb.volumes import inspect_volumes
from tests.support.blastdb import (
    build_from_fasta,
    create_memory_reader,
    generate_dna,
    generate_protein,
    read_stored_letters,
)
from tests.support.fuzz import ROUNDS

MUTATION_TOKENS = [
    *(bytes([byte]) for byte in b'\n\n\r \t>;#!|,"-*0\x00\x01\x0b\x0c\x1c\x85\xff'),
    *(
        b"\n>",
        b"\n>a\n",
        b"\n>?",
        b"\xef\xbb\xbf",
        b"\xff" * 4,
        bytes(4),
        b"9" * 30,
        b"lcl|",
        b"gi|",
        b"[x=y]",
    ),
    *(b"\nDBLIST ", b"\nNSEQ ", b"\nOIDLIST ", b"\nLENGTH 1", "\u00b2".encode()),
]
FASTA_SAMPLES = [
    "".join(
        f">{name} title\n{generate_sequence(name, 40)}\n{generate_sequence(name * 2, 9)}\n" for name in "abc"
    ).encode()
    for generate_sequence in (generate_dna, generate_protein)
]


def mutate_bytes(rng, data, max_offset=None):
    """Return `data` with 1, 2 or 4 random insertions, replacements or deletions, up to `max_offset`."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        offset = rng.randint(0, min(len(data), max_offset or len(data)))
        token = rng.choice([rng.choice(MUTATION_TOKENS), rng.choice(MUTATION_TOKENS), rng.randbytes(1), b""])
        data = data[:offset] + token + data[offset + rng.choice([0, len(token), len(token), 7, 50]) :]
    return data


def create_rngs(round_fraction=1):
    """Return one seeded generator per round, for `round_fraction` of `ROUNDS`."""
    return map(random.Random, range(int(ROUNDS * round_fraction)))


@pytest.mark.parametrize(
    "file_names", [["nt.00.nin", "nt.02.nin"], ["nt.nal"], ["nt.nos", "nt.not", "nt.ndb"]]
)
def test_mutated_index_alias_and_lookup_files_raise_only_depot_error(nt, file_names):
    valid_contents, outcomes = nt.contents, set()
    for rng in create_rngs():
        name = rng.choice(file_names)
        try:
            inspect_volumes(
                "nt",
                *create_memory_reader(valid_contents | {name: mutate_bytes(rng, valid_contents[name], 200)}),
            )
            outcomes.add("accepted")
        except DepotError:
            outcomes.add("rejected")
    assert outcomes == {"accepted", "rejected"}


def test_mutated_taxonomy_files_raise_only_depot_error(taxonomy):
    valid_contents, accepted_names, rejected_names = taxonomy.contents, set(), set()
    for rng in create_rngs():
        name = rng.choice(list(valid_contents))
        reader_arguments = create_memory_reader(
            valid_contents | {name: mutate_bytes(rng, valid_contents[name], 100)}
        )
        try:
            check_taxdb_files(*reader_arguments)
            check_taxonomy_tree(*reader_arguments)
            accepted_names.add(name)
        except DepotError:
            rejected_names.add(name)
    assert accepted_names == rejected_names == set(valid_contents)


def test_mutated_title_cannot_add_line_to_alias():
    for rng in create_rngs():
        title = mutate_bytes(rng, b"A title").decode("latin-1")
        alias = parse_alias("x.nal", render_alias(title, ["a b", "c"], NSEQ=1))
        assert (alias.dblist, alias.keys) == (("a b", "c"), {"NSEQ": "1"})


def test_mutated_taxid_map_is_normalized_or_rejected(tmp_path):
    outcomes = set()
    for rng in create_rngs():
        (tmp_path / "map").write_bytes(mutate_bytes(rng, b"id,taxid\na.1,9606\nb,562\nc,2\n"))
        try:
            with tempfile.TemporaryFile() as spill_file:
                rewrite_taxid_map(
                    tmp_path / "map", tmp_path / "normalized", KeyConflictDetector(spill_file), lambda: None
                )
        except BuildError:
            outcomes.add("rejected")
            continue
        outcomes.add("accepted")
        assert re.fullmatch(r"([!-~]+ [0-9]+\n)+", (tmp_path / "normalized").read_text())
    assert outcomes == {"accepted", "rejected"}


def read_fasta(path, dbtype):
    with tempfile.TemporaryFile() as spill_file:
        reader = FastaReader(path, dbtype, True, KeyConflictDetector(spill_file))
        try:
            line_count = b"".join(reader.iterate_blocks(lambda: None)).count(b"\n")
            reader.check_duplicates(lambda: None)
        except BuildError:
            return None
    return reader.sequence_count, reader.letter_count, line_count


def test_fasta_result_is_independent_of_block_size(tmp_path, monkeypatch):
    outcomes = set()
    for rng in create_rngs():
        dbtype, data = rng.choice(list(zip(["nucl", "prot"], FASTA_SAMPLES, strict=True)))
        (tmp_path / "in.fa").write_bytes(data := mutate_bytes(rng, data))
        results = set()
        for block_bytes in (1000, rng.randint(1, 60)):
            monkeypatch.setattr(textfile, "BLOCK_BYTES", block_bytes)
            results.add(read_fasta(tmp_path / "in.fa", dbtype))
        assert len(results) == 1, data
        outcomes.add((dbtype, "rejected" if None in results else "accepted"))
    assert outcomes == set(product(["nucl", "prot"], ["accepted", "rejected"]))


def test_mutated_fasta_builds_with_all_letters_or_is_rejected_with_line_number(tmp_path_factory):
    outcomes = set()
    for rng in create_rngs(0.03):
        directory, data = tmp_path_factory.mktemp("fuzz"), mutate_bytes(rng, rng.choice(FASTA_SAMPLES))
        try:
            result = build_from_fasta(directory, data, parse_seqids=rng.random() < 0.5)
        except BuildError as error:
            assert re.match(r"in\.fa, line \d+: ", str(error)), (data, error.log)
            outcomes.add("rejected")
            continue
        outcomes.add(result.dbtype)
        lines = (b"".join(line.split()) for line in data.replace(b"\xef\xbb\xbf", b"").splitlines())
        input_letters = b"".join(line for line in lines if line[:1] not in b">;#!").upper().decode()
        assert read_stored_letters(directory) == (
            input_letters.replace("U", "T") if result.dbtype == "nucl" else input_letters
        )
    assert outcomes == {"nucl", "prot", "rejected"}
