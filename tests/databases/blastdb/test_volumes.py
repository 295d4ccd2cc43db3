import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from databases.blastdb import tools
from databases.blastdb.consistency import Counts
from databases.blastdb.discovery import find_databases
from databases.blastdb.exceptions import BlastError, CorruptDatabaseError, MixedBuildError
from databases.blastdb.index import create_directory_reader
from databases.blastdb.metadata import render_metadata
from databases.blastdb.taxonomy import TAXDB_NAMES_FILE
from databases.blastdb.volumes import inspect_volumes
from tests.support.blastdb import create_memory_reader, get_file_sizes, inspect_directory, run_blast_tool
from tests.support.mirror import make_database, make_taxonomy

RRNA_DIRECTORY = Path("/usr/share/ncbi/data")


@pytest.mark.parametrize("db", ["Combined16SrRNA", "LSURef_93.fasta"])
def test_debian_format_4_headers_match_blastdbcmd_info(db):
    sizes = {name: (RRNA_DIRECTORY / name).stat().st_size for name in find_databases(RRNA_DIRECTORY)[db]}
    volumes = inspect_volumes(db, sizes, create_directory_reader(RRNA_DIRECTORY))
    info = run_blast_tool("blastdbcmd", "-db", RRNA_DIRECTORY / db, "-info")
    assert f"{volumes.sequence_count:,} sequences; {volumes.letter_count:,} total bases" in info
    assert volumes.title in info
    assert volumes.volumes[0].build_time in info
    tools.run_self_search(RRNA_DIRECTORY, db, volumes)


def test_alias_over_other_databases_is_rejected():
    with pytest.raises(CorruptDatabaseError, match="An alias over other databases"):
        inspect_directory(RRNA_DIRECTORY, "rRNAstrand")


@pytest.mark.parametrize(("dbtype", "volume_count"), [("nucl", 3), ("prot", 1), ("prot", 3)])
def test_format_5_headers_match_build(dbtype, volume_count):
    build = make_database("nt", dbtype, volume_count)
    volumes = inspect_directory(build.directory)
    assert (volumes.dbtype, volumes.title, len(volumes.volumes)) == (dbtype, "Made-up nt", volume_count)
    assert (volumes.sequence_count, volumes.letter_count) == (10 * volume_count, 8000 * volume_count)
    tools.fetch_boundary_sequences(build.directory, "nt", volumes)
    tools.run_self_search(build.directory, "nt", volumes)


@pytest.mark.parametrize("name", ["nt.01.nin", "nt.02.nhr", "nt.00.nsq", "nt.nal", "nt.ndb", "nt.not"])
@pytest.mark.parametrize("corruption", ["missing", "empty", "HTML error page"])
def test_missing_or_corrupt_file_error_names_file(nt, name, corruption):
    files = nt.contents | {name: b"<html>Not found</html>" if corruption == "HTML error page" else b""}
    if corruption == "missing":
        del files[name]
    with pytest.raises(CorruptDatabaseError, match=name):
        inspect_volumes("nt", *create_memory_reader(files))


@pytest.mark.parametrize("name", ["nt.01.nin", "nt.02.nhr", "nt.00.nsq", "nt.nos", "nt.not"])
def test_one_byte_truncation_is_detected(nt, name):
    with pytest.raises(CorruptDatabaseError, match=name):
        inspect_volumes("nt", *create_memory_reader(nt.contents | {name: nt.contents[name][:-1]}))


def get_volume_files(build, volume_number, new_number=None):
    volume_files = {name: data for name, data in build.contents.items() if f".{volume_number}." in name}
    return {
        name.replace(volume_number, new_number or volume_number): data for name, data in volume_files.items()
    }


@pytest.mark.parametrize("expected", [None, Counts(30, 24000)])
def test_volume_from_another_build_raises_mixed_build_error(nt, expected):
    other_build = make_database(seed=5, sequence_length=900)
    with pytest.raises(MixedBuildError, match="was built on"):
        inspect_volumes(
            "nt", *create_memory_reader(nt.contents | get_volume_files(other_build, "01")), expected
        )


def test_outdated_expected_counts_are_not_reported_as_mixed_build(nt):
    assert inspect_directory(nt.directory, expected=Counts(29, 23000)).sequence_count == 30


def test_lookup_file_from_another_build_raises_mixed_build_error(nt):
    files = nt.contents | {"nt.nos": make_database(volume_count=4).contents["nt.nos"]}
    with pytest.raises(MixedBuildError, match=r"nt\.nos has 40 sequences"):
        inspect_volumes("nt", *create_memory_reader(files))


@pytest.mark.parametrize(
    ("alias", "expected_message"),
    [
        (b"DBLIST nt.00 nt.01", "does not list nt.02"),
        (b"DBLIST nt.00 nt.02", "a volume is missing"),
        (b"DBLIST nt.00 ../other", "not one of its own volumes"),
        (b"DBLIST nt.00 nt.01 nt.02\nOIDLIST /etc/x", "needs the OIDLIST file"),
        (b"DBLIST nt.00 nt.01 nt.02\nNSEQ many", "not a count"),
    ],
)
def test_invalid_alias_error_states_cause(nt, alias, expected_message):
    with pytest.raises((CorruptDatabaseError, MixedBuildError), match=expected_message):
        inspect_volumes("nt", *create_memory_reader(nt.contents | {"nt.nal": alias}))


def test_misnumbered_volume_is_detected(nt):
    with pytest.raises(CorruptDatabaseError, match="is the index of volume 1"):
        inspect_volumes(
            "nt", *create_memory_reader(nt.contents | get_volume_files(nt, "01", new_number="02"))
        )


def test_blastdbcmd_detects_zeroed_header_file(nt, tmp_path):
    directory = nt.copy_to(tmp_path / "with a space")
    tools.fetch_boundary_sequences(directory, "nt", inspect_directory(directory))
    (directory / "nt.02.nhr").write_bytes(bytes(len(nt.contents["nt.02.nhr"])))
    with pytest.raises(BlastError, match="blastdbcmd failed on nt"):
        tools.fetch_boundary_sequences(directory, "nt", inspect_directory(directory))


def test_find_databases_separates_databases_in_one_directory(nt, tmp_path):
    other_builds = [
        make_database("nt_euk", volume_count=1),
        make_database("silva.138", "prot", volume_count=1),
    ]
    for build in (nt, *other_builds, make_taxonomy()):
        build.copy_to(tmp_path)
    for unrelated_name in ("nt.notes.pdf", "nt.00.tar.gz", "notes.txt"):
        (tmp_path / unrelated_name).touch()
    shutil.copy(tmp_path / "nt.02.nin", tmp_path / "nt.03.nin")
    assert find_databases(tmp_path) == {build.name: sorted(build.contents) for build in (nt, *other_builds)}


def test_metadata_lists_database_files_and_totals(nt):
    sizes = get_file_sizes(nt.directory)
    metadata = json.loads(
        render_metadata(
            "nt", inspect_directory(nt.directory), sizes | {TAXDB_NAMES_FILE: 9}, datetime(2026, 1, 2)
        )
    )
    assert metadata["files"] == sorted(sizes)
    assert (metadata["bytes-total"], metadata["number-of-volumes"]) == (sum(sizes.values()), 3)
