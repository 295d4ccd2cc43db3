"""Files mixed from two builds with equal counts are rejected, and valid databases are accepted."""

import random
import shutil
import subprocess

import pytest

from databases.blastdb.consistency import Counts
from databases.blastdb.exceptions import CorruptDatabaseError, MixedBuildError
from databases.blastdb.identifiers import check_identifiers
from databases.blastdb.index import create_directory_reader
from databases.blastdb.volumes import inspect_volumes
from tests.support.blastdb import create_memory_reader
from tests.support.fuzz import ROUNDS
from tests.support.mirror.builders import run_makeblastdb

ID_FORMATS = [
    "XM_{n}.1",
    "plain_name-{n}",
    "MixedCase.{n}",
    "{n}",
    "lcl|{n}",
    "lcl|00{n}",
    "gi|{n}",
    "gi|{n}|gb|AB{n}.2|LOCUS{n}",
    "ref|NP_{n}|",
    "gb||NAME{n}",
    "sp|P{n}|NAME{n}_HUMAN",
    "tr|Q{n}.3|Q{n}_MOUSE",
    "gnl|lab|contig{n}",
    "gnl|lab|{n}",
    "pdb|1A{last}C|A",
    "pdb|1A{last}C|bb",
    "1X{last}Z_A",
    "pat|US|{n}|7",
    "pir||S{n}",
    "prf||{n}A",
    "bbs|{n}",
    "tpg|BK{n}.1|",
    "UniRef90_A0A{n}",
    "chr1:{n}-200(+)",
    "XP_{n}.1 first\x01XP_9{n}.1 second",
]


def check_directory(directory, db="nt", expected=None):
    sizes = {path.name: path.stat().st_size for path in directory.iterdir()}
    volumes = inspect_volumes(db, sizes, create_directory_reader(directory), expected)
    check_identifiers(db, volumes, sizes, create_directory_reader(directory))
    return volumes


def build_from_headers(directory, headers, *options):
    fasta = "".join(f">{header} title\n{'MKVLAAGIVW' * 60}\n" for header in headers)
    subprocess.run(
        ["makeblastdb", "-dbtype", "prot", "-out", "nt", "-title", "t", *options],
        input=fasta.encode(),
        cwd=directory,
        capture_output=True,
        check=True,
    )


@pytest.mark.parametrize("id_format", ID_FORMATS)
def test_valid_database_is_accepted_with_any_id_format(id_format, tmp_path):
    headers = [id_format.format(n=10_000 + index, last=index) for index in range(6)]
    build_from_headers(tmp_path, headers, "-parse_seqids", "-max_file_sz", "1500B")
    assert len(check_directory(tmp_path).volumes) == 3


@pytest.mark.parametrize(
    ("options", "sequence_count"),
    [(["-parse_seqids", "-max_file_sz", "3MB"], 20_000), (["-parse_seqids", "-max_file_sz", "700B"], 105)]
    + [(options, 3) for options in ([], ["-blastdb_version", "4", "-parse_seqids"], ["-hash_index"])],
)
def test_valid_database_is_accepted_at_any_size_and_format_version(options, sequence_count, tmp_path):
    build_from_headers(
        tmp_path, [f"WP_{index * 7919 % 10**6:06}.1" for index in range(sequence_count)], *options
    )
    assert check_directory(tmp_path).sequence_count == sequence_count


@pytest.mark.parametrize("pattern", ["nt.01.*", "nt.ndb", "nt.nos", "nt.n[do][bs]"])
def test_files_from_reordered_release_are_rejected(nt, tmp_path, pattern):
    mixed_directory, reordered_directory = nt.copy_to(tmp_path / "mixed"), tmp_path / "reordered"
    reordered_directory.mkdir()
    run_makeblastdb(reordered_directory, "nt", "nucl", nt.records[::-1], 2110)
    for path in reordered_directory.glob(pattern):
        shutil.copy(path, mixed_directory)
    with pytest.raises(MixedBuildError, match=r"sequence 1 of nt\.0"):
        check_directory(mixed_directory, expected=Counts(30, 24_000))


@pytest.mark.parametrize(("offset_days", "is_mixed"), [(1, False), (9, True), (-1, True)])
def test_build_times_detect_mixed_build_despite_equal_counts(nt, tmp_path, offset_days, is_mixed):
    directory = nt.copy_to(tmp_path / "copy")
    for volume, build_day in zip(check_directory(directory).volumes, (10, 10, 10 + offset_days), strict=True):
        index_path = directory / f"{volume.name}.nin"
        build_time = f"Jul {build_day}, 2026  3:10 AM".encode().ljust(len(volume.build_time), b"\0")
        data = index_path.read_bytes()
        offset = data.index(volume.build_time.encode())
        index_path.write_bytes(data[:offset] + build_time + data[offset + len(build_time) :])
    if is_mixed:
        with pytest.raises(MixedBuildError, match="was built on"):
            check_directory(directory, expected=Counts(30, 24_000))
    else:
        assert check_directory(directory, expected=Counts(30, 24_000)).sequence_count == 30


@pytest.mark.parametrize("name", ["nt.ndb", "nt.nos", "nt.00.nhr", "nt.00.nin"])
def test_random_corruption_raises_only_validation_errors(nt, name):
    rng, contents, outcomes = random.Random(name), nt.contents, set()
    sizes = {file_name: len(data) for file_name, data in contents.items()}
    volumes = inspect_volumes("nt", sizes, create_directory_reader(nt.directory))
    offsets = [offset for offset, byte in enumerate(contents[name]) if byte]
    for _ in range(ROUNDS):
        data = bytearray(contents[name])
        data[rng.choice(offsets)] = rng.randrange(256)
        _, read_range = create_memory_reader(contents | {name: bytes(data)})
        try:
            check_identifiers("nt", volumes, sizes, read_range)
            outcomes.add("accepted")
        except CorruptDatabaseError, MixedBuildError:
            outcomes.add("rejected")
    assert outcomes == {"accepted", "rejected"}
