import gzip

import pytest

from merges.engine.exceptions import MergeError
from tests.merges.engine.tables import build_format_7, build_std_row, build_table, merge_tables

ROW = build_table(build_std_row("q", "s"))
HIT = build_table("q1 s 1e-9 50.0")
COMPLETE_FORMAT_7 = build_format_7([("q1", HIT + build_table("q1 t 1.0 20.0")), ("q2", b"")])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW[:20] + b"\n", "has 7 of the 12 columns"),
        (ROW[:-1] + ROW, "has 23 columns"),
        (ROW[:-2], "truncated"),
        (ROW.replace(b"1e-50", b"nan"), "is evalue, but 'nan' is not a number"),
        (ROW.replace(b"1e-50", b"1,5e-50"), "is evalue"),
        (ROW.replace(b"1e-50", b"-1"), "negative"),
        (ROW.replace(b"200\n", b"inf\n"), "is bitscore"),
        (ROW.replace(b"200\n", b"\n"), "is bitscore"),
        (ROW.replace(b"98.500", b"high"), "is pident"),
        (ROW.replace(b"\t210", b"\t"), "is send"),
        (ROW.replace(b"\t210", b"\t" + b"1" * 70 + b"x"), "is send"),
        (ROW[1:], r"column 1 \(qaccver\) is empty"),
        (ROW.replace(b"s", b"s "), "an id cannot start or end with a space"),
        (b"\0" * 30 + ROW, "binary data"),
        (b"Warning: [blastn] lookup failed\n", "has 1 of the 12 columns"),
        (b"# BLASTN 2.16.0+\n", "format 7"),
    ],
)
def test_merge_reports_file_and_line_of_malformed_row(row, message):
    valid_rows = b"\n" + build_table(build_std_row("q", "t")) * 2000
    with pytest.raises(MergeError, match=f"^b, line 2002: .*{message}"):
        merge_tables(ROW, valid_rows + row, outfmt="6")


def test_merge_rejects_short_row_followed_by_long_row():
    with pytest.raises(MergeError, match="a, line 1"):
        merge_tables(build_table("q s 1e-9", "50.0 q t 1e-9 50.0"))


def test_merge_rejects_format_7_truncated_at_any_byte():
    for size in range(len(COMPLETE_FORMAT_7) - 1):
        with pytest.raises(MergeError, match=r"^b, line \d"):
            merge_tables(build_format_7([("q1", b""), ("q2", b"")]), COMPLETE_FORMAT_7[:size], outfmt=None)


def test_merge_rejects_format_7_with_missing_line():
    lines = COMPLETE_FORMAT_7.splitlines(keepends=True)
    for index in (1, 4, 5, 6, 8):
        with pytest.raises(MergeError, match=r"^a, line \d"):
            merge_tables(b"".join(lines[:index] + lines[index + 1 :]), outfmt=None)


@pytest.mark.parametrize(
    ("other_shard", "message"),
    [
        (
            build_format_7([("q1", b""), ("q9", b"")]),
            "b, line 5: found query 'q9', but a, line 8 has query 'q2'",
        ),
        (build_format_7([("q1", b"")]), "a, line 8: query 'q2' is missing at the end of b"),
        (build_format_7([("q1", b""), ("q2", b""), ("q3", b"")]), "b, line 9: query 'q3' is missing"),
        (build_format_7([("q1", b""), ("q2", b"")], program="TBLASTX 2.16.0+"), "b, line 1: .* same program"),
        (COMPLETE_FORMAT_7.replace(b"# Query: q2", b"# Iteration: 2\n# Query: q2"), "PSI-BLAST"),
        (COMPLETE_FORMAT_7 + HIT, "b, line 13: the file is truncated"),
        (COMPLETE_FORMAT_7, "b, line 6: .* given twice"),
        (HIT, "b, line 1: this file lacks the comment lines of format 7"),
        (b'<?xml version="1.0"?>\n<BlastOutput>', "b, line 1: this is XML"),
    ],
)
def test_merge_rejects_shards_of_different_searches(other_shard, message):
    with pytest.raises(MergeError, match=message):
        merge_tables(COMPLETE_FORMAT_7, other_shard, outfmt=None)


def test_merge_warns_about_different_blast_versions():
    other_shard = build_format_7([("q1", b""), ("q2", b"")], program="BLASTN 2.12.0+")
    assert "2.12.0+" in merge_tables(COMPLETE_FORMAT_7, other_shard, outfmt=None).warnings


def test_merge_rejects_truncated_shard_in_concatenated_file():
    with pytest.raises(MergeError, match="processed 2 queries, but 4 are listed"):
        merge_tables(COMPLETE_FORMAT_7.rpartition(b"# BLAST processed")[0] + COMPLETE_FORMAT_7, outfmt=None)


def test_merge_checks_shard_count_of_concatenated_format_7():
    with pytest.raises(MergeError, match="expected 3 shards but found 2"):
        merge_tables(
            COMPLETE_FORMAT_7 + build_format_7([("q1", b""), ("q2", b"")]), outfmt=None, expect_shards=3
        )


def test_merge_rejects_duplicate_shard_with_different_name():
    with pytest.raises(MergeError, match=r"c, line 1: .* a, line 1 .* given twice"):
        merge_tables(ROW, ROW.replace(b"s", b"t"), gzip.compress(ROW), outfmt="6")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(ROW)[:-3], "truncated"),
        (gzip.compress(ROW)[:-8] + bytes(8), "corrupt"),
        (ROW.decode().encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "spreadsheet"),
        (b"BLASTN 2.16.0+\n\n\nReference:", "pairwise or query-anchored text"),
        (b"\n      Tax BLAST report   \n\nQuery= q\n", "organism report"),
        (b'{\n"BlastOutput2": [', "JSON"),
        (b'<?xml version="1.0"?>\n<BlastXML2\n', "XML2"),
        (b"@HD\tVN:1.2\n", "SAM"),
        (b"x" * (33 << 20), "a line of more than 32 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_merge_rejects_unsupported_file_and_names_its_type(content, message):
    with pytest.raises(MergeError, match=f"^b .*{message}"):
        merge_tables(ROW, content, outfmt="6")
