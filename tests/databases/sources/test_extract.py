import gzip
import random
import tarfile

import pytest

from databases.sources.exceptions import ContentValidationError, SourceError, UnsafeArchiveError
from databases.sources.extract import MAX_MEMBERS, get_extraction_limit, iterate_members
from tests.support.mirror.archives import UNSAFE_ARCHIVES, create_archive, create_member

FILES = {"nt.nsq": random.Random(0).randbytes(3000), "empty": b"", "n" * 150: b"x" * 512}
VALID_ARCHIVE = create_archive(*(create_member(*item) for item in FILES.items()))


def extract_archive(data, chunk_size=1000):
    chunks = (data[start : start + chunk_size] for start in range(0, len(data), chunk_size))
    members = {
        name: b"".join(body)
        for name, body in iterate_members("nt.tar.gz", chunks, get_extraction_limit(len(data)))
    }
    assert next(chunks, None) is None
    return members


@pytest.mark.parametrize("chunk_size", [1, 511, 1 << 20])
@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_are_extracted_intact_for_any_chunk_size(chunk_size, tar_format):
    assert (
        extract_archive(
            create_archive(*(create_member(*item) for item in FILES.items()), format=tar_format), chunk_size
        )
        == FILES
    )


def test_current_directory_entry_and_prefix_are_accepted():
    assert extract_archive(
        create_archive(create_member(".", type=tarfile.DIRTYPE), create_member("./a", b"1"))
    ) == {"a": b"1"}


def test_members_can_be_skipped_without_reading():
    assert [name for name, _ in iterate_members("nt.tar.gz", iter([VALID_ARCHIVE]), 1 << 20)] == list(FILES)


@pytest.mark.parametrize("archive_kind", UNSAFE_ARCHIVES)
def test_unsafe_member_error_names_archive_and_member(archive_kind):
    with pytest.raises(UnsafeArchiveError, match=r"nt\.tar\.gz.*escaped"):
        extract_archive(UNSAFE_ARCHIVES[archive_kind])


def test_archive_exceeding_member_limit_is_rejected():
    with pytest.raises(UnsafeArchiveError, match="members"):
        extract_archive(create_archive(*(create_member(f"f{index}") for index in range(MAX_MEMBERS + 1))))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"plain text",
        gzip.compress(b"no tar" * 200),
        VALID_ARCHIVE[:-3],
        VALID_ARCHIVE[:2000],
        VALID_ARCHIVE + b"junk",
        VALID_ARCHIVE + VALID_ARCHIVE,
        create_archive(create_member("n" * 100_000)),
        gzip.compress(gzip.decompress(VALID_ARCHIVE)[:1500]),
    ],
    ids=[
        "empty",
        "text",
        "gzip without tar",
        "truncated gzip trailer",
        "truncated gzip body",
        "trailing data",
        "concatenated archives",
        "oversized header",
        "truncated tar",
    ],
)
def test_corrupt_archive_error_names_archive(data):
    with pytest.raises(ContentValidationError, match=r"nt\.tar\.gz"):
        extract_archive(data)


def test_bit_flip_raises_error_or_leaves_members_intact():
    rng = random.Random(0)
    for _ in range(300):
        data = bytearray(VALID_ARCHIVE)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            assert extract_archive(bytes(data)) == FILES
        except SourceError as error:
            assert "nt.tar.gz" in str(error)
