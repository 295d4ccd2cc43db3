import itertools

import pytest

from merges.engine.exceptions import MergeError
from merges.engine.tables.query_file import QueryFile
from tests.merges.engine.tables import build_format_7, build_table, create_memory_input, merge_tables

_subject_numbers = itertools.count()


def build_hits(queries):
    return build_table(*(f"{query} s{next(_subject_numbers)} 1e-9 50.0" for query in queries.split()))


def get_query_order(result):
    return " ".join(dict.fromkeys(result.get_column(0).split()))


@pytest.mark.parametrize(
    ("shards", "expected", "expected_source"),
    [
        (["z a", "z m a"], "z m a", "shards"),
        (["z a", "m a", "z m"], "z m a", "shards"),
        (["q10 q11", "q9 q11"], "q9 q10 q11", "inferred"),
        (["x c", "b", "c b a", "y x"], "y x c b a", "shards"),
    ],
)
def test_query_order_is_consistent_with_every_shard(shards, expected, expected_source):
    result = merge_tables(*map(build_hits, shards))
    assert (get_query_order(result), result.report["query_order"]) == (expected, expected_source)


def test_merge_rejects_conflicting_query_orders():
    with pytest.raises(MergeError, match=r"b, line 1: the shards disagree about the order"):
        merge_tables(build_hits("x y"), build_hits("y x"))


def test_merge_warns_about_disjoint_queries():
    assert "different queries" in merge_tables(build_hits("a b"), build_hits("c d")).warnings


def test_merge_rejects_repeated_query_in_shard():
    with pytest.raises(MergeError, match="a, line 3: query 'x' appears again"):
        merge_tables(build_hits("x y x"), build_hits("x"))


def test_merge_rejects_query_name_with_different_lengths():
    with pytest.raises(MergeError, match=r"b, line 1: .* two queries are named 'q'"):
        merge_tables(
            build_table("q s 1e-9 50.0 100"),
            build_table("q t 1e-9 50.0 99"),
            outfmt="6 qseqid sseqid evalue bitscore qlen",
        )


def test_format_7_distinguishes_queries_with_same_name():
    first, second = build_hits("q"), build_hits("q")
    result = merge_tables(
        build_format_7([("q", first), ("q", b"")]), build_format_7([("q", b""), ("q", second)]), outfmt=None
    )
    assert result.text == build_format_7([("q", first), ("q", second)])


def test_query_file_resolves_ambiguous_order():
    result = merge_tables(
        build_hits("a z"),
        build_hits("m z"),
        query=b"\xef\xbb\xbf>m one\r\nACGT\r\n\r\n>none\r\nA\r\n> a\r\nA\r\n>z",
    )
    assert (get_query_order(result), result.report["query_order"]) == ("m a z", "query file")


def test_query_file_matches_ids_rewritten_by_blast():
    fasta = b">sp|P1.2|A_B\nA\n>\nA\n>lcl|z\nA\n>gi|5|ref|NM_1.1| t\nA\n>c,d\nA\n"
    assert (
        get_query_order(merge_tables(build_hits("z c_d"), build_hits("P1 Query_2 NM_1.1"), query=fasta))
        == "P1 Query_2 z NM_1.1 c_d"
    )


@pytest.mark.parametrize(
    ("fasta", "message"),
    [
        (b">x\nA\n", "b, line 2: query 'y' is not in query"),
        (b">x\nA\n>y\nA\n>y\nC\n", "query 'y' could be any of several"),
        (b"", "contains no queries"),
    ],
)
def test_merge_rejects_mismatched_query_file(fasta, message):
    with pytest.raises(MergeError, match=message):
        merge_tables(build_hits("x"), build_hits("x y"), query=fasta)


@pytest.mark.parametrize("shards", [["q1 q3", "q2 q3"], ["z m a", "m", "z a"], ["z m a", "m a", "z m a"]])
def test_concatenated_shards_merge_like_separate_files(shards):
    files = list(map(build_hits, shards))
    assert sorted(merge_tables(b"".join(files)).text.splitlines()) == sorted(b"".join(files).splitlines())
    assert get_query_order(merge_tables(b"".join(files))) == get_query_order(merge_tables(*files))


def test_merge_splits_concatenated_shards_at_rank_inversions():
    files = [build_table(f"q {name}1 1e-40 160", f"q {name}2 1e-9 50.0") for name in "abc"]
    result = merge_tables(b"".join(files), expect_shards=3)
    assert (result.get_column(1), result.warnings) == ("c1 b1 a1 c2 b2 a2", "")
    with pytest.raises(MergeError, match="expected 4 shards but found 3"):
        merge_tables(b"".join(files), expect_shards=4)


def test_concatenated_shards_can_reuse_ordinal_ids():
    shard = ("q gnl|BL_ORD_ID|0 1e-40 160", "q gnl|BL_ORD_ID|1 1e-9 50.0")
    assert merge_tables(build_table(*shard, *shard), max_target_seqs=3).report["subjects_in"] == 4


def build_section(query, db):
    return build_format_7(
        [(query, build_table(f"{query} {db} 0.0 700")), (f"{query} without hits", b"")], database=db
    )


@pytest.mark.parametrize("section_order", ["q1:a q2:a q1:b q2:b", "q1:a q1:b q2:a q2:b"])
def test_concatenated_format_7_batches_merge_like_separate_files(section_order):
    separate_result = merge_tables(
        *(build_section("q1", db) + build_section("q2", db) for db in "ab"), outfmt=None
    )
    concatenated = b"".join(build_section(*part.split(":")) for part in section_order.split())
    result = merge_tables(concatenated, outfmt=None, expect_shards=2)
    assert (result.text, result.get_column(1), result.warnings) == (separate_result.text, "b a b a", "")


@pytest.mark.parametrize(
    "sections",
    [
        [build_section("q1", "a"), build_section("q2", "a"), build_section("q1", "b")],
        [build_section("q1", "a"), build_section("q2", "b")],
        [build_section("q1", "a"), build_format_7([("q1", b"")], database="a")],
    ],
)
def test_merge_rejects_concatenated_format_7_with_missing_result(sections):
    with pytest.raises(MergeError, match=r"a, line \d+: .*same queries"):
        merge_tables(b"".join(sections), outfmt=None)


def test_format_7_checks_query_count_against_query_file():
    with pytest.raises(MergeError, match="contains 3 sequences, but the query count of the results is 2"):
        merge_tables(build_section("q1", "a"), outfmt=None, query=b">x\nA\n>y\nA\n>z\nA\n")


def test_duplicate_paired_read_names_raise_error_with_hint():
    reads = b">r1 1:N\nACGT\n>r1 2:N\nACGT\n"
    with pytest.raises(MergeError, match=r"paired reads .* -outfmt 7"):
        merge_tables(build_table("r1 s 0.0 700"), b"", query=reads)
    with pytest.raises(MergeError, match="several queries named 'r1'"):
        QueryFile(create_memory_input("q.fa", reads)).require_distinct_names()
    QueryFile(create_memory_input("q.fa", b">\nA\n>\nA\n>r1\nA\n")).require_distinct_names()
