import bz2
import gzip
import lzma
import os
import shutil
from pathlib import Path

import psutil
import pytest

from databases.blastdb.exceptions import BlastError, BuildError
from jobs.exceptions import JobInterrupted
from tests.support.blastdb import (
    build_from_fasta,
    dump_entries,
    generate_dna,
    generate_protein,
    inspect_directory,
    read_stored_letters,
)

SEQUENCE_A, SEQUENCE_B = generate_dna(1), generate_dna(2)
FASTA = f">a first\n{SEQUENCE_A[:60]}\n{SEQUENCE_A[60:]}\n>b second\n{SEQUENCE_B}\n"
FASTA_BYTES = FASTA.encode()
FASTA_VARIANTS = {
    "canonical": FASTA,
    "CRLF": FASTA.replace("\n", "\r\n"),
    "CR": FASTA.replace("\n", "\r"),
    "byte-order marks": FASTA.replace(">", "\ufeff>"),
    "blank lines": "\n \n" + FASTA.replace("\n", "\n\n"),
    "lower case": FASTA.lower(),
    "no final newline": FASTA.rstrip(),
    "trailing whitespace": FASTA.replace("\n", " \t\n"),
    "indented": " " + FASTA.replace("\n", "\n "),
    "space after header marker": FASTA.replace(">", "> "),
    "comments": "; comment\n" + FASTA.replace(">b", "# next\n>b"),
    "gzip": gzip.compress(FASTA_BYTES),
    "gzip in two members": gzip.compress(FASTA_BYTES[:50]) + gzip.compress(FASTA_BYTES[50:]),
    "bzip2": bz2.compress(FASTA_BYTES),
    "xz": lzma.compress(FASTA_BYTES),
}
INVALID_INPUTS = {
    "empty": ("", {}, "line 1: the file is empty"),
    "only blank lines": ("\n\n", {}, "line 1: the file is empty"),
    "HTML error page": ("\n<html>404</html>\n", {}, "line 2: this is not FASTA"),
    "FASTQ": ("@r\nACGT\n+\nIIII\n", {}, "line 1: this is not FASTA"),
    "first record empty": (f">x\n{FASTA}", {}, "line 1: empty record"),
    "middle record empty": (f"{FASTA}>x\n\n>y\n{SEQUENCE_A}\n", {}, "line 6: empty record"),
    "last record empty": (f"{FASTA}>x", {}, "line 6: empty record"),
    "no id": (f"{FASTA}>\n{SEQUENCE_A}\n", {}, "line 6: the record has no id"),
    "duplicate": (f"{FASTA}>a again\n{SEQUENCE_A}\n", {}, "line 6: duplicate id 'a', first used on line 1"),
    "case-insensitive duplicate": (
        f"{FASTA}>A\n{SEQUENCE_A}\n",
        {"parse_seqids": True},
        "line 6: duplicate id 'A'",
    ),
    "duplicate in another id format": (
        f">NM_000001.1\n{SEQUENCE_A}\n>ref|NM_000001.1|\n{SEQUENCE_B}\n",
        {"parse_seqids": True},
        "line 3: .*[Dd]uplicate",
    ),
    "overlong id": (f"{FASTA}>{'x1' * 26}\n{SEQUENCE_A}\n", {"parse_seqids": True}, "line 6: .*too long"),
    "overlong local id": (
        f"{FASTA}>lcl|{'x1' * 26}\n{SEQUENCE_A}\n",
        {"parse_seqids": True},
        "line 6: .*too long",
    ),
    "non-ASCII id": (f"{FASTA}>Müller\n{SEQUENCE_A}\n", {}, "line 6: .*Use only printable ASCII"),
    "invalid character in id": (
        f"{FASTA}>c>d\n{SEQUENCE_A}\n",
        {"parse_seqids": True},
        "line 6: .*Malformatted",
    ),
    "GI-only id after other ids": (
        f"{FASTA}>gi|12\n{SEQUENCE_A}\n",
        {"parse_seqids": True},
        "line 6: .*only a GI",
    ),
    "other ids after GI-only id": (
        f">gi|12\n{SEQUENCE_A}\n{FASTA}",
        {"parse_seqids": True},
        "line 3: .*only a GI",
    ),
    "modifier instead of id": (f"{FASTA}>[x=y] z\n{SEQUENCE_A}\n", {"parse_seqids": True}, "line 6: "),
    "malformed pipe-delimited id": (f"{FASTA}>gi|abc|x\n{SEQUENCE_A}\n", {"parse_seqids": True}, "line 6: "),
    "protein as nucl": (f">p\n{generate_protein(1)}\n", {"dbtype": "nucl"}, "line 2: wrong type"),
    "DNA as prot": (FASTA, {"dbtype": "prot"}, "line 1: wrong type"),
    "protein after DNA": (f"{FASTA}>p\n{generate_protein(1, 30)}\n", {}, "line 7: wrong type"),
    "DNA after protein": (f">p\n{generate_protein(1, 900)}\n>n\n{SEQUENCE_A}\n", {}, "line 3: wrong type"),
    "alignment": (f"{FASTA}>c\nAC-GT\n", {}, "line 7: '-' is a gap"),
    "digits": (f"{FASTA}>c\n1 ACGT\n", {}, "line 7: '1' is invalid in a sequence"),
    "concatenated without newline": (
        FASTA.rstrip() + ">c\nACGT\n",
        {},
        "line 5: '>' is invalid in a sequence",
    ),
    "gap record": (f"{FASTA}>?100\n{SEQUENCE_A}\n", {}, "line 6: .*as a gap"),
    "NUL bytes": (FASTA + "\0" * 9, {}, "line 6: a NUL byte"),
    "UTF-16": (FASTA.encode("utf-16"), {}, "UTF-16"),
    "truncated gzip": (gzip.compress(FASTA_BYTES)[:-6], {}, "corrupt or truncated"),
    "gzip CRC mismatch": (gzip.compress(FASTA_BYTES)[:-8] + bytes(8), {}, "corrupt or truncated"),
    "truncated bzip2": (bz2.compress(FASTA_BYTES)[:-6], {}, "corrupt or truncated"),
    "truncated xz": (lzma.compress(FASTA_BYTES)[:-6], {}, "corrupt or truncated"),
}


@pytest.mark.parametrize("variant", FASTA_VARIANTS)
def test_fasta_variants_build_same_database(tmp_path, variant):
    result = build_from_fasta(tmp_path, FASTA_VARIANTS[variant], parse_seqids=True)
    assert (result.dbtype, result.sequence_count, result.letter_count) == ("nucl", 2, 240)
    rows = [row.split() for row in dump_entries(tmp_path, "%a %t %s")]
    assert rows == [["a", "first", SEQUENCE_A], ["b", "second", SEQUENCE_B]]


@pytest.mark.parametrize("case", INVALID_INPUTS)
def test_invalid_fasta_error_names_file_and_line(tmp_path, case):
    data, options, expected_message = INVALID_INPUTS[case]
    with pytest.raises(BuildError, match=f"in.fa.*{expected_message}"):
        build_from_fasta(tmp_path, data, **options)


def test_compression_is_detected_from_content_not_file_name(tmp_path):
    assert build_from_fasta(tmp_path, FASTA, file_name="in.fa.gz").sequence_count == 2


def test_protein_type_is_detected_and_rare_letters_are_preserved(tmp_path):
    sequence = generate_protein(1) + "BZXUOJ*"
    assert build_from_fasta(tmp_path, f">p title\n{sequence}\n").dbtype == "prot"
    assert read_stored_letters(tmp_path) == sequence


def test_harmless_makeblastdb_warnings_do_not_fail_build(tmp_path):
    titles = [f"a ends in {generate_dna(3)}", "b [organism=Homo sapiens]", "c " + "long " * 400, "d Müller"]
    result = build_from_fasta(
        tmp_path, "".join(f">{title}\n{'N' * 80}\n{SEQUENCE_A}RYKM\n" for title in titles)
    )
    assert dump_entries(tmp_path, "%s") == [f"{'N' * 80}{SEQUENCE_A}RYKM"] * 4
    assert "added 4 sequences" in result.log


def test_fasta_with_only_gi_ids_builds(tmp_path):
    build_from_fasta(tmp_path, f">gi|12\n{SEQUENCE_A}\n>gi|13\n{SEQUENCE_B}\n", parse_seqids=True)
    assert dump_entries(tmp_path, "%g") == ["12", "13"]


def test_title_and_directory_are_passed_literally(tmp_path):
    build_from_fasta(tmp_path / "a directory", FASTA, title="-help\nDBLIST $(x)")
    assert inspect_directory(tmp_path / "a directory/out", "db").title == "-help DBLIST $(x)"


def test_taxids_are_stored_in_database(tmp_path):
    assert not build_from_fasta(tmp_path, FASTA, taxids="\ufeffid,taxid\r\na,9606\r\nb,562\r\n").warning
    assert dump_entries(tmp_path, "%a %T") == ["a 9606", "b 562"]


def test_warning_counts_sequences_without_taxid(tmp_path):
    result = build_from_fasta(tmp_path, f"{FASTA}>c\n{SEQUENCE_A}\n", taxids="a 9606\nx 562\n")
    assert "no taxid for 2 of 3 sequences" in result.warning


def test_taxid_map_without_matching_id_is_rejected(tmp_path):
    with pytest.raises(BuildError, match=r"No id in map\.txt"):
        build_from_fasta(tmp_path, FASTA, taxids="x 9606\n")


def test_duplicate_id_is_detected_across_volumes(tmp_path):
    records = "".join(f">s{index}\n{generate_dna(index, 2000)}\n" for index in range(30))
    build_from_fasta(tmp_path / "valid", records, parse_seqids=True, max_file_size="6KB")
    assert len(inspect_directory(tmp_path / "valid/out", "db").volumes) == 3
    with pytest.raises(BuildError, match="line 61: duplicate id 's0'"):
        build_from_fasta(tmp_path, f"{records}>s0\n{SEQUENCE_A}\n", parse_seqids=True, max_file_size="6KB")


def test_real_protein_fasta_builds_with_all_letters(tmp_path):
    data = Path("/usr/share/doc/mmseqs2/example-data/QUERY.fasta.gz").read_bytes()
    lines = gzip.decompress(data).decode().splitlines()
    assert build_from_fasta(tmp_path, data, parse_seqids=True).dbtype == "prot"
    assert read_stored_letters(tmp_path) == "".join(line for line in lines if line[0] != ">")


@pytest.fixture
def wrap_makeblastdb(tmp_path, monkeypatch):
    """A function that replaces makeblastdb with the shell `script`, in which `$real` is the original."""
    original_path = shutil.which("makeblastdb")

    def install_wrapper(script):
        (tmp_path / "makeblastdb").write_text(f"#!/bin/sh\nreal={original_path}\n{script}\n")
        (tmp_path / "makeblastdb").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return install_wrapper


@pytest.mark.parametrize(
    ("script", "expected_message"),
    [
        ('$real "$@"; exit 3', "exit code 3"),
        ('$real "$@"; echo Unrecognized output', "Unrecognized output"),
        ('$real "$@"; printf "Keep MBits: T"; echo Error: interleaved >&2', "Error: interleaved"),
        ('head -3 | $real "$@"', "has 2 sequences and 240 letters, but makeblastdb stored 1 "),
        ('$real "$@"; rm db/db.nsq', "wrote an invalid database"),
    ],
)
def test_build_checks_exit_code_log_and_counts(tmp_path, wrap_makeblastdb, script, expected_message):
    wrap_makeblastdb(script)
    with pytest.raises(BuildError, match=expected_message) as raised:
        build_from_fasta(tmp_path, FASTA)
    assert "Building a new DB" in raised.value.log


def test_interrupt_terminates_makeblastdb_that_does_not_read_stdin(tmp_path, wrap_makeblastdb):
    wrap_makeblastdb(f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600")

    def raise_if_started():
        if (tmp_path / "pid").exists():
            raise JobInterrupted

    with pytest.raises(JobInterrupted):
        build_from_fasta(tmp_path, ">a\n" + f"{SEQUENCE_A}\n" * 30_000, check_interrupt=raise_if_started)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_missing_makeblastdb_error_gives_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BlastError, match="apt install ncbi-blast"):
        build_from_fasta(tmp_path, FASTA)
