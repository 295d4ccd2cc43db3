import pytest

from merges.engine.exceptions import MergeError
from tests.merges.engine.tables import SHORT_OUTFMT, build_format_7, build_table, merge_tables

SCORE_OUTFMT = f"{SHORT_OUTFMT} score"


def test_merge_ranks_by_evalue_then_score_then_later_shard():
    result = merge_tables(
        build_table("q a1 1e-90 300", "q a2 1e-9 60.2", "q a3 0.002 40.1", "q a4 10 20.0"),
        build_table("q b1 1e-100 290", "q b2 1e-9 59.8", "q b3 0.002 40.1", "q b4 9.5 20.0"),
    )
    assert result.get_column(1) == "b1 a1 a2 b2 b3 a3 b4 a4"


def test_evalues_below_1e_180_are_equal():
    assert merge_tables(build_table("q a 1e-190 700"), build_table("q b 0.0 690")).get_column(1) == "a b"


def test_raw_score_breaks_bit_score_tie():
    assert (
        merge_tables(
            build_table("q a 0.0 700 380"), build_table("q b 0.0 700 379"), outfmt=SCORE_OUTFMT
        ).get_column(1)
        == "a b"
    )


def test_scientific_bit_scores_rank_as_numbers():
    assert merge_tables(build_table("q a 0.0 1.234e+05"), build_table("q b 0.0 99999")).get_column(1) == "a b"


def test_merge_preserves_shard_order_for_equal_printed_evalues():
    result = merge_tables(build_table("q a1 0.003 35.0", "q a2 0.003 36.2"), build_table("q b 0.003 35.4"))
    assert result.get_column(1) == "b a1 a2"
    assert not result.warnings


def test_limit_counts_subjects_and_keeps_their_rows_adjacent():
    first = build_table("q a1 1e-50 200", "q a1 1.0 20.1", "q a2 1e-30 120")
    result = merge_tables(first, build_table("q b 1e-40 160", "q b 1e-3 40.0"), max_target_seqs=2)
    assert result.text == build_table("q a1 1e-50 200", "q a1 1.0 20.1", "q b 1e-40 160", "q b 1e-3 40.0")
    assert result.report["shards"] == [
        {"name": "a", "subjects_in": 2, "rows_in": 3, "subjects_out": 1, "rows_out": 2},
        {"name": "b", "subjects_in": 1, "rows_in": 2, "subjects_out": 1, "rows_out": 2},
    ]


def test_limit_defaults_to_blast_options_or_500():
    rows = build_table(*(f"q s{number} 0.0 {2000 - number}" for number in range(600)))
    assert merge_tables(rows).report["rows_out"] == 500
    options = f"-task blastn -outfmt '{SHORT_OUTFMT}' -max_target_seqs 7"
    assert merge_tables(rows, outfmt=None, blast_options=options).report["rows_out"] == 7


def test_merge_groups_non_adjacent_rows_of_subject():
    result = merge_tables(
        build_table("q s1 1e-50 200", "q s2 1e-40 160", "q s1 1e-9 50.0"), b"", max_target_seqs=1
    )
    assert result.get_column(1) == "s1 s1"
    assert "a, line 3: this subject also has earlier, non-adjacent rows" in result.warnings


def test_merge_sorts_unsorted_shard_with_warning():
    result = merge_tables(build_table("q s1 1e-9 50.0", "q s2 1e-40 160"), build_table("q s3 1e-20 90.0"))
    assert result.get_column(1) == "s2 s3 s1"
    assert "a, line 2" in result.warnings


def test_equal_ordinal_ids_in_different_shards_are_distinct_subjects():
    shards = build_table("q gnl|BL_ORD_ID|0 1e-9 50.0"), build_table("q gnl|BL_ORD_ID|0 1e-40 160")
    result = merge_tables(*shards, max_target_seqs=1)
    assert result.text == shards[1]
    assert ["-parse_seqids" in warning for warning in result.report["warnings"]] == [True]
    assert not merge_tables(shards[0]).warnings


ASCENDING_SCORES = build_table("q a1 1e-10 50.0", "q a2 1e-10 80.0", "q a3 1e-9 90.0")


@pytest.mark.parametrize(
    ("other_row", "limit", "expects_warning"),
    [
        ("q b 1e-10 60.0", 1, True),
        ("q b 1e-10 60.0", 2, True),
        ("q b 1e-10 60.0", 3, False),
        ("q b 1e-20 99.0", 2, False),  # One shard ranked both sides of the cutoff.
        (None, 1, True),  # A single table can be two concatenated shards.
    ],
)
def test_merge_warns_if_cutoff_drops_higher_score_at_equal_evalue(other_row, limit, expects_warning):
    result = merge_tables(
        ASCENDING_SCORES, *([build_table(other_row)] if other_row else []), max_target_seqs=limit
    )
    assert ("drops a higher score" in result.warnings) == expects_warning


def test_score_determines_cutoff_at_zero_evalue_in_concatenated_table():
    result = merge_tables(
        build_table("q a 0.0 700 380", "q b 0.0 700 381"), outfmt=SCORE_OUTFMT, max_target_seqs=1
    )
    assert (result.get_column(1), result.warnings) == ("b", "")


def test_merge_warns_about_overlapping_shards():
    assert (
        "overlap"
        in merge_tables(build_table("q s 1e-9 50.0"), build_table("q t 1e-40 160", "q s 1e-9 50.0")).warnings
    )


def test_ids_that_differ_in_one_byte_are_distinct_subjects():
    names = [
        f"{'x' * prefix_length}{letter}{'x' * (139 - prefix_length)}"
        for prefix_length in range(140)
        for letter in "ab"
    ]
    names += [
        f"1234567{first_digit}1234567{second_digit}"
        for first_digit in "0123456789"
        for second_digit in "0123456789"
    ]
    result = merge_tables(build_table(*(f"q {name} 0.0 900" for name in names)))
    assert result.report["subjects_in"] == len(names)


def test_rank_by_score_ignores_evalues():
    shards = build_table("q big 1e-40 180"), build_table("q small 1e-45 170")
    result = merge_tables(*shards, rank_by="score")
    assert (result.get_column(1), result.report["ranked_by"]) == ("big small", "score")


def test_report_counts_ties_split_by_cutoff():
    first, second = build_table("q1 a 0.0 700", "q2 a 0.0 700"), build_table("q1 b 0.0 700", "q2 b 0.0 701")
    assert merge_tables(first, second, max_target_seqs=1).report["ties_split_by_cut"] == 1


@pytest.mark.parametrize(
    ("outfmt", "first", "second", "expected_count"),
    [
        (SHORT_OUTFMT, "0.0 700", "0.0 700", 1),
        (SHORT_OUTFMT, "0.0 700", "0.0 701", 0),
        (SHORT_OUTFMT, "0.003 35.0", "0.003 35.4", 1),
        (SHORT_OUTFMT, "0.003 35.0", "0.004 35.0", 0),
        (SCORE_OUTFMT, "0.0 700 380", "0.0 700 380", 0),
        (SCORE_OUTFMT, "0.003 35.0 79", "0.003 35.4 80", 1),
    ],
)
def test_report_counts_ties_unresolved_by_rounding(outfmt, first, second, expected_count):
    result = merge_tables(build_table(f"q a {first}"), build_table(f"q b {second}"), outfmt=outfmt)
    assert result.report["ties_left_open"] == expected_count


TIED_SHARDS = (
    build_table("q top 0.0 900", "q B.1 1e-9 50.0", "q ref|D.2| 1e-9 50.0"),
    build_table("q C.1 1e-9 50.0", "q A.3 1e-9 50.0"),
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "top C.1 A.3 B.1 ref|D.2|"),
        ({"ties": "accession"}, "top A.3 B.1 C.1 ref|D.2|"),
        ({"tie_order": b"D\nB.1\ntop\n"}, "top ref|D.2| B.1 C.1 A.3"),
        ({"tie_order": b"\xef\xbb\xbfD.2\r\n\r\n# note\r\nB.9\r\n"}, "top ref|D.2| C.1 A.3 B.1"),
        ({"tie_order": b"D\n", "ties": "accession"}, "top ref|D.2| A.3 B.1 C.1"),
        ({"tie_order": b"D\n", "max_target_seqs": 2}, "top ref|D.2|"),
        ({"tie_order": b"D\nA\nB\n", "strict": True, "max_target_seqs": 2}, "ref|D.2| A.3"),
    ],
)
def test_tie_options_order_equal_subjects(options, expected):
    assert merge_tables(*TIED_SHARDS, **options).get_column(1) == expected


def test_strict_counts_dropped_subjects_and_warns_if_none_is_listed():
    result = merge_tables(*TIED_SHARDS, tie_order=b"Z\n", strict=True)
    assert (result.text, result.report["unlisted_subjects_dropped"]) == (b"", 5)
    assert "no subject is listed" in result.warnings


def test_merge_without_subject_column_counts_rows_and_ignores_tie_options():
    first, second = build_table("q 1e-50 200", "q 1.0 20.0", "q 1e-30 120"), build_table("q 1e-40 160")
    options = {"max_target_seqs": 3, "tie_order": b"A\n", "strict": True}
    result = merge_tables(first, second, outfmt="6 qseqid evalue bitscore", **options)
    assert result.get_column(1) == "1e-50 1e-40 1e-30"
    assert (result.report["counted"], result.report["resolved_columns"]["subject"]) == ("rows", None)
    assert result.warnings.endswith("The tie-order options are ignored.")


def test_merge_without_query_column_treats_rows_as_one_query():
    result = merge_tables(
        build_table("a 1e-9 50.0"), build_table("b 1e-40 160"), outfmt="6 sseqid evalue bitscore"
    )
    assert result.get_column(0) == "b a"
    assert "no query column" in result.warnings


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("sseqid", ["a 1e-40 160", "b 1e-9 50.0", "c 1e-30 120"]),
        ("sseqid", ["a 1e-40 160", "b 1e-30 120", "a 1e-9 50.0"]),
        ("sseqid qlen", ["a 500 1e-40 160", "b 500 1e-30 120", "c 320 1e-9 50.0"]),
        ("pident", ["99 1e-40 160", "90 1e-9 50.0", "100 1e-50 200"]),
    ],
)
def test_merge_without_query_column_rejects_multiple_queries(columns, rows):
    with pytest.raises(MergeError, match=r"a, line 3: .* more than one query"):
        merge_tables(build_table(*rows), b"", outfmt=f"6 {columns} evalue bitscore")


def test_format_7_merges_per_query_without_query_column():
    outfmt = "7 sseqid staxids sstrand pident evalue bitscore qstart qend sstart send qseq sseq"
    fields = (
        "subject id, subject tax ids, subject strand, % identity, evalue, bit score, "
        "q. start, q. end, s. start, s. end, query seq, subject seq"
    )
    better, worse = (
        build_table(f"{hit} 1 4 4 1 AC-T ACGT")
        for hit in ("g 9606;9598 minus 99.0 1e-9 50.0", "p N/A plus 75.0 2.0 9.0")
    )
    first = build_format_7([("q1 one", worse), ("q2", better), ("q3", b"")], fields)
    second = build_format_7([("q1 one", better), ("q2", b""), ("q3", b"")], fields, database="other")
    for declared_outfmt in (outfmt, None):
        result = merge_tables(first, second, outfmt=declared_outfmt)
        assert result.text == build_format_7(
            [("q1 one", better + worse), ("q2", better), ("q3", b"")], fields
        )
        assert result.report["resolved_columns"] == {"qseqid": None, "subject": 0, "evalue": 4, "bitscore": 5}
        assert (result.report["queries"], result.report["queries_with_hits"], result.warnings) == (3, 2, "")
