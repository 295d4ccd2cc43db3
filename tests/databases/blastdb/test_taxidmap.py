import tempfile

import pytest

from databases.blastdb import key_conflicts
from databases.blastdb.exceptions import BuildError
from databases.blastdb.key_conflicts import KeyConflictDetector
from databases.blastdb.taxidmap import rewrite_taxid_map


@pytest.fixture
def normalize_map(tmp_path):
    def normalize_map(text):
        (tmp_path / "map").write_bytes(text.encode())
        with tempfile.TemporaryFile() as spill_file:
            rewrite_taxid_map(
                tmp_path / "map", tmp_path / "normalized", KeyConflictDetector(spill_file), lambda: None
            )
        return (tmp_path / "normalized").read_text()

    return normalize_map


@pytest.mark.parametrize(
    "text",
    [
        "a.1 9606\nb.1 562",
        "\ufeffa.1\t9606\r\n\r\nb.1\t562\r\n",
        "# comment\nid,taxid\na.1,9606\nb.1, 562,,\n",
        '"Sequence";"Tax ID"\n"a.1";"9606"\n"b.1";"562"\n',
        "name organism\n>a.1 9606.0\n>b.1   562.0\n",
        "taxid\tid\n9606\ta.1\n562\tb.1\n",
        "accession\taccession.version\ttaxid\tgi\na\ta.1\t9606\t7\nb\tb.1\t562\t8\n",
    ],
)
def test_taxid_map_variants_normalize_to_same_rows(normalize_map, text):
    assert normalize_map(text) == "a.1 9606\nb.1 562\n"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("id,taxid\n", "has no rows"),
        ("id;taxid\na;9 606\n", "line 2: '9 606' is not a taxid"),
        ("a,1\nb,about 2\n", "line 2: 'about 2' is not a taxid"),
        ("a 96O6\n", "line 1: '96O6' is not a taxid"),
        ("a 1\nb\n", "line 2: expected 2 columns, found 1"),
        ("a\t1\t2\n", "line 1: expected 2 columns, found 3"),
        ("a 1\nb 2147483648\n", "line 2: .* is not a taxid"),
        ("a b,1\n", "line 1: 'a b' is not a sequence id"),
        ("a 1\nb 2\na 3\n", "line 3: this id has taxid 3 here and 1 on line 1"),
    ],
)
def test_invalid_taxid_map_error_names_line(normalize_map, text, expected_message):
    with pytest.raises(BuildError, match=expected_message):
        normalize_map(text)


def test_key_conflicts_are_detected_across_spilled_runs(monkeypatch):
    monkeypatch.setattr(key_conflicts, "MAX_RUN_KEYS", 100)
    with tempfile.TemporaryFile() as spill_file:
        detector = KeyConflictDetector(spill_file)
        for start in range(0, 1000, 50):
            detector.add((b"%d" % number for number in range(start, start + 50)), range(start, start + 50))
        detector.add([b"7", b"8"], [7, 9])
        assert spill_file.tell()
        assert list(detector.find_conflicting_hashes(lambda: None)) == [hash(b"8")]
