import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from databases.sources.catalog import MANIFEST_NAME, NotInCatalogError, Release, parse_manifest
from databases.sources.exceptions import InvalidManifestError


def create_release(*entries):
    return Release("r", parse_manifest(json.dumps(entries).encode()))


def test_get_listing_normalizes_manifest_entry():
    entry = {
        "dbname": "nr",
        "dbtype": "Protein",
        "description": "All\x1b proteins",
        "last-updated": "2026-07-19T00:00:00",
        "number-of-sequences": 7,
        "number-of-letters": "900",
        "bytes-total": -1,
    }
    listing = create_release(entry, {"dbname": "taxdb"}).get_listing("nr")
    assert (listing.dbtype, listing.title, listing.upstream_date) == ("prot", "All proteins", "2026-07-19")
    assert (listing.sequence_count, listing.letter_count, listing.size, listing.volume_count) == (
        7,
        900,
        0,
        0,
    )


def test_taxonomy_is_excluded_from_entries_and_file_names():
    files = ["s3://b/x/nt.nsq", "s3://b/x/taxdb.btd", "s3://b/x/nt.nin", "ftp://h/taxdb.tar.gz"]
    release = create_release({"dbname": "nt", "files": files}, {"dbname": "taxdb"})
    assert list(release.entries) == ["nt"]
    assert release.get_file_names("nt") == ["nt.nin", "nt.nsq"]


@pytest.mark.parametrize(
    ("requested_name", "expected_suggestion"),
    [("SwisProt", "swissprot?"), ("16S", "16S_r"), ("zzz", "catalog")],
)
def test_unknown_name_error_includes_suggestion(requested_name, expected_suggestion):
    with pytest.raises(NotInCatalogError) as error:
        create_release({"dbname": "swissprot"}, {"dbname": "16S_ribosomal_RNA"}).get_listing(requested_name)
    assert expected_suggestion in str(error.value)


def test_parse_manifest_accepts_byte_order_mark():
    assert list(parse_manifest(b'\xef\xbb\xbf[\r\n{"dbname": "nt"}]\r\n')) == ["nt"]


@pytest.mark.parametrize(
    "body",
    [b"", b"[", b"{}", b"[]", b"[1]", b"\xff\xfe\xfd", b"[" * 100_000, b'[{"dbname": "a"}, {"dbname": "a"}]'],
    ids=lambda body: repr(body[:12]),
)
def test_malformed_manifest_error_names_file(body):
    with pytest.raises(InvalidManifestError, match=MANIFEST_NAME):
        parse_manifest(body)


@pytest.mark.parametrize(
    "files", [None, [], "nt.nsq", [1], ["s3://b/../nt.nsq"], ["s3://b/"], ["a\\b"], ["-rf"], ["shards"]]
)
def test_invalid_file_list_affects_only_its_database(files):
    release = create_release({"dbname": "nt", "files": files}, {"dbname": "nr", "files": ["nr.psq"]})
    with pytest.raises(InvalidManifestError, match="nt"):
        release.get_file_names("nt")
    assert release.get_file_names("nr") == ["nr.psq"]


ENTRY_KEYS = st.sampled_from(["dbtype", "description", "last-updated", "number-of-letters", "bytes-total"])
ENTRY_VALUES = st.recursive(st.none() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(ENTRY_KEYS, ENTRY_VALUES))
def test_listing_has_bounded_count_and_printable_text_for_arbitrary_values(fields):
    listing = create_release({"dbname": "nt"} | fields).get_listing("nt")
    assert 0 <= listing.letter_count < 2**63
    assert (listing.title + listing.upstream_date).isprintable()
