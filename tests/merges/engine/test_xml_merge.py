"""The XML merge on small synthetic documents in the layout of BLAST+."""

import gzip
import re
import tracemalloc
from dataclasses import replace
from io import BytesIO
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from benchmarks.blast_xml import Hit, Query, render_document
from merges.cli import main
from merges.engine.exceptions import MergeError
from merges.engine.inputs import InputFile, Shard, create_shard_per_file
from merges.engine.merge import merge
from merges.engine.options import MergeOptions
from merges.engine.xml import hits as xml_hits
from merges.engine.xml import reader, shards

SHARD_A = render_document(
    [Query("q1", [Hit("A.1", 1e-50, 90), Hit("B.1", 1e-9, 30, hsps=2)]), Query("q2", [])], db="a"
)
SHARD_B = render_document(
    [Query("q1", [Hit("C.1", 1e-50, 90), Hit("D.1", 0.5, 12)]), Query("q2", [])], db="b"
)


def create_input(name, data):
    return InputFile(name, len(data), lambda: BytesIO(data))


def merge_documents(*documents, **options):
    output = BytesIO()
    shards = create_shard_per_file(create_input(f"{index}.xml", data) for index, data in enumerate(documents))
    report = merge(shards, output, MergeOptions(**options))
    return output.getvalue(), report


def get_element_texts(result, tag):
    return [element.text for element in etree.fromstring(result).iter(tag)]


def test_merge_ranks_limits_and_renumbers_hits():
    result, report = merge_documents(SHARD_A, SHARD_B, max_target_seqs=3)
    assert get_element_texts(result, "Hit_id") == ["C.1", "A.1", "B.1"]
    assert get_element_texts(result, "Hit_num") == ["1", "2", "3"]
    assert get_element_texts(result, "Statistics_db-num") == ["200", "200"]
    assert get_element_texts(result, "Iteration_message") == ["No hits found"]
    assert [
        (shard.input_subject_count, shard.input_row_count, shard.output_subject_count, shard.output_row_count)
        for shard in report.shards
    ] == [
        (2, 3, 2, 3),
        (2, 2, 1, 1),
    ]
    assert (report.query_count, report.matched_query_count, report.split_tie_count) == (2, 1, 0)
    assert merge_documents(SHARD_A, SHARD_B, max_target_seqs=1)[1].split_tie_count == 1


def test_merge_omits_no_hits_message_if_another_shard_has_hits():
    result, _ = merge_documents(render_document([Query("q1", []), Query("q2", [])], db="none"), SHARD_A)
    assert get_element_texts(result, "Iteration_message") == ["No hits found"]


def test_evalues_below_zero_threshold_rank_equal():
    first, second = (
        render_document([Query("q", [hit])]) for hit in (Hit("A", 1e-181, 900), Hit("B", 1e-200, 800))
    )
    assert get_element_texts(merge_documents(first, second)[0], "Hit_id") == ["A", "B"]


def test_merge_preserves_shard_order_for_equal_printed_evalues():
    shard = render_document([Query("q", [Hit("A", 1e-9, 30), Hit("B", 1e-9, 31)])])
    assert merge_documents(shard)[0] == shard


def test_rank_by_score_ignores_evalues():
    first, second = (render_document([Query("q", [hit])]) for hit in (Hit("A", 1e-9, 30), Hit("B", 1e-8, 31)))
    assert get_element_texts(merge_documents(first, second, rank_by="score")[0], "Hit_id") == ["B", "A"]


def test_merge_does_not_sum_totals_set_by_alias():
    shards = [render_document([Query("q", [Hit(name, 1e-9, 30)])], shard_count=1) for name in "AB"]
    result, report = merge_documents(*shards)
    assert get_element_texts(result, "Statistics_db-num") == ["100"]
    assert ["their own statistics" in warning for warning in report.warnings] == [True]


@pytest.mark.parametrize(
    ("dbs", "shard_count", "ordinal", "expected"),
    [
        ("ab", 2, 7, "107"),
        ("ab", 1, 7, "7"),  # Each prints the totals.
        ("ab", 3, 7, "7"),  # A shard is missing.
        ("aa", 2, 7, "7"),  # Perhaps two filters of one database.
        ("ab", 2, 150, "150"),  # Too high for its shard.
    ],
)
def test_merge_maps_ordinal_ids_to_full_database_or_warns(dbs, shard_count, ordinal, expected):
    hits = Hit("gnl|BL_ORD_ID|7", 1e-8, 29), Hit(f"gnl|BL_ORD_ID|{ordinal}", 1e-9, 30)
    shards = (
        render_document([Query("q", [hit])], db, shard_count) for hit, db in zip(hits, dbs, strict=True)
    )
    result, report = merge_documents(*shards)
    assert get_element_texts(result, "Hit_id") == [f"gnl|BL_ORD_ID|{expected}", "gnl|BL_ORD_ID|7"]
    assert any("-parse_seqids" in warning for warning in report.warnings) == (expected != "107")


def test_merge_checks_query_count_against_query_file():
    assert (
        merge_documents(SHARD_A, SHARD_B, query=create_input("q.fa", b">q1\r\nAC\r\n>empty\r\n>q2\r\nAC"))[0]
        == merge_documents(SHARD_A, SHARD_B)[0]
    )
    with pytest.raises(
        MergeError, match=r"q\.fa contains 1 sequence, but the query count of the results is 2"
    ):
        merge_documents(SHARD_A, SHARD_B, query=create_input("q.fa", b">q1\nAC\n"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ties": "accession"}, ["A.1", "C.1", "B.1", "D.1"]),
        ({"tie_order": create_input("order", b"D\nA\nC.1\n")}, ["A.1", "C.1", "B.1", "D.1"]),
        ({"tie_order": create_input("order", b"D\nA\n"), "strict": True}, ["A.1", "D.1"]),
    ],
)
def test_tie_options_order_equal_hits(options, expected):
    assert get_element_texts(merge_documents(SHARD_A, SHARD_B, **options)[0], "Hit_id") == expected


def test_tie_order_finds_names_in_titles_when_ids_are_ordinals():
    shards = [
        re.sub(
            rb"<Hit_id>(.*)</Hit_id>\n  <Hit_def>", rb"<Hit_id>gnl|BL_ORD_ID|0</Hit_id><Hit_def>\1 ", shard
        )
        for shard in (SHARD_A, SHARD_B)
    ]
    result, _ = merge_documents(*shards, ties="accession", max_target_seqs=2)
    assert [title.split()[0] for title in get_element_texts(result, "Hit_def")] == ["A.1", "C.1"]


def test_strict_writes_no_hits_message_if_all_hits_are_unlisted():
    result, report = merge_documents(SHARD_A, SHARD_B, tie_order=create_input("order", b"Z\n"), strict=True)
    assert result == render_document([Query("q1", []), Query("q2", [])], db="a", searched_shard_count=2)
    assert report.unlisted_subject_count == 4


def test_merge_warns_about_message_from_one_shard():
    _, report = merge_documents(SHARD_A, SHARD_B.replace(b"No hits found", b"Out of memory  No hits found"))
    assert re.fullmatch(r"1.xml, line \d+: BLAST reported 'Out of memory'.", *report.warnings)


ENCODERS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_merge_normalizes_file_encoding(encoding):
    first, second = ENCODERS[encoding](SHARD_A), ENCODERS[encoding](SHARD_B)
    assert (
        merge_documents(first, second)[0]
        == merge_documents(first + second, expect_shards=2)[0]
        == merge_documents(SHARD_A, SHARD_B)[0]
    )


def test_merge_accepts_reformatted_documents():
    with_empty_element = SHARD_A.replace(
        b"<Iteration_hits>\n</Iteration_hits>", b"<Iteration_hits></Iteration_hits>"
    )
    compact = etree.tostring(etree.fromstring(with_empty_element, etree.XMLParser(remove_blank_text=True)))
    assert b"<Iteration_hits/>" in compact
    assert get_element_texts(merge_documents(compact, SHARD_B)[0], "Hit_id") == ["C.1", "A.1", "B.1", "D.1"]


def test_merge_preserves_titles():
    title = "β-lactamase #1, &lt;Hit&gt; &amp; &#228;".encode()
    assert title in merge_documents(SHARD_A.replace(b"a subject", title), SHARD_B)[0]


def test_merge_splits_concatenated_shards_and_batches():
    second_batches = [render_document([Query("q3", [Hit(db, 1e-5, 20)])], db=db) for db in "ab"]
    shards = [
        Shard(db, (create_input("0", first), create_input("1", second)))
        for db, first, second in zip("ab", (SHARD_A, SHARD_B), second_batches, strict=True)
    ]
    merge(shards, expected := BytesIO())
    assert get_element_texts(expected.getvalue(), "Iteration_query-ID") == ["Query_1", "Query_2", "Query_3"]
    assert (
        merge_documents(SHARD_A + second_batches[0] + SHARD_B + second_batches[1])[0]
        == merge_documents(SHARD_A + second_batches[0], SHARD_B + second_batches[1])[0]
        == expected.getvalue()
    )
    with pytest.raises(MergeError, match="A result is missing"):
        merge_documents(SHARD_A + second_batches[0] + SHARD_B)
    with pytest.raises(MergeError, match="expected 3 shards but found 2"):
        merge_documents(SHARD_A + SHARD_B, expect_shards=3)


def find_line_number(data, text):
    return data[: data.index(text)].count(b"\n") + 1


DOCTYPE = b'<!DOCTYPE BlastOutput [<!ENTITY x SYSTEM "other.txt">]>'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<Hsp_evalue>0.5", b"<Hsp_evalue>nan", "well-formed <Hsp_evalue>"),
        (b"<Hsp_identity>", b"<Hsp_identity>x", "well-formed <Hsp_identity>"),
        (b"</Hit_def>", b"</Hit_deff>", "well-formed <Hit_def>"),
        (b"<Statistics_db-len>", b"<Statistics_db-len>x", "well-formed <Statistics_db-len>"),
        (b"</Hit>\n<Hit>", b"</Hit>Killed\n<Hit>", "found 'Killed'"),
        (b"a subject", b"&x;", "Entities are never resolved"),
        (b"a subject", b"\0\0\0", "corrupt"),
        (re.search(b"<!DOCTYPE.*", SHARD_B)[0], DOCTYPE, "declares entities"),
        (b"program>blastp", b"program>blastx", "program is 'blastx', but that of 0.xml is 'blastp'"),
        (b"<Parameters_matrix>BLOSUM62", b"<Parameters_matrix>PAM30", "matrix is 'PAM30'"),
        (b"<Iteration_query-def>q2", b"<Iteration_query-def>other", "'other' .* but in 0.xml it is 'q2'"),
    ],
)
@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_merge_reports_file_and_line_of_invalid_input(monkeypatch, block_bytes, old, new, message):
    monkeypatch.setattr(shards, "_get_block_bytes", lambda shard_count: block_bytes)
    with pytest.raises(MergeError, match=f"^1.xml, line {find_line_number(SHARD_B, old)}: .*{message}"):
        merge_documents(SHARD_A, SHARD_B.replace(old, new, 1))


def test_line_numbers_span_concatenated_file():
    concatenated = SHARD_A + SHARD_B.replace(b"<Hsp_evalue>0.5", b"<Hsp_evalue>x")
    with pytest.raises(MergeError, match=f"line {find_line_number(concatenated, b'<Hsp_evalue>x')}:"):
        merge_documents(concatenated)


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ((SHARD_A, SHARD_A), "given twice"),
        ((SHARD_A + SHARD_A,), "given twice"),
        ((SHARD_A + SHARD_A, SHARD_B + SHARD_B), "a second result for the same queries"),
        ((SHARD_A, b""), "1.xml, line 1: the file is empty"),
        ((SHARD_A, b"q1\tA.1\t100.0\n"), r"expected BLAST's XML \(-outfmt 5\)"),
        ((SHARD_A, b'<?xml version="1.0"?>\n<BlastXML2>'), "XML2"),
        ((SHARD_A, render_document([Query("q1", [])], db="b")), "1.xml has no result for the query 'q2'"),
        ((SHARD_A.replace(b"Query_2", b"Query_1"),), "PSI-BLAST"),
        ((SHARD_A, SHARD_B + b"Segmentation fault\n"), "Segmentation fault"),
    ],
)
def test_merge_rejects_incompatible_documents(documents, message):
    with pytest.raises(MergeError, match=message):
        merge_documents(*documents)


def test_merge_rejects_truncated_document():
    for size in range(14, len(SHARD_B.rstrip()), 7):
        for documents in ((SHARD_A, SHARD_B[:size]), (SHARD_A + SHARD_B[:size],)):
            with pytest.raises(MergeError, match=r"\.xml, line \d+: .*truncated"):
                merge_documents(*documents)


def test_failed_merge_leaves_no_output(tmp_path, capsys):
    (tmp_path / "a.xml").write_bytes(SHARD_A)
    (tmp_path / "b.xml").write_bytes(SHARD_B[:-40])
    assert main([str(tmp_path / "a.xml"), str(tmp_path / "b.xml"), "-o", str(tmp_path / "out.xml")]) == 1
    assert "b.xml, line" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.xml", "b.xml"]


def test_merge_rejects_oversized_hit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_HIT_BYTES", 1 << 20)
    with pytest.raises(MergeError, match="no hit ends within"):
        merge_documents(SHARD_A, SHARD_B.replace(b"a subject", b"x" * (4 << 20)))


@pytest.mark.parametrize("limit", [10, 10_000])
@pytest.mark.parametrize("rank_by", ["evalue", "score"])
def test_spilling_to_disk_does_not_change_result(monkeypatch, tmp_path, limit, rank_by):
    paths = [tmp_path / "a.xml", tmp_path / "b.xml"]
    for path in paths:
        hits = [
            Hit(f"{path.stem}{index}", 1e-40 * (index + 1), 50 + index * 7 % 900, length=2000)
            for index in range(800)
        ]
        path.write_bytes(render_document([Query("q", hits)]))
    arguments = [*map(str, paths), "--max-target-seqs", str(limit), "--rank-by", rank_by, "-o"]
    assert main([*arguments, str(tmp_path / "in_memory")]) == 0
    monkeypatch.setattr(xml_hits, "MAX_MEMORY_BYTES", 200_000)
    tracemalloc.start()
    assert main([*arguments, str(tmp_path / "spilled")]) == 0
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tmp_path / "spilled").read_bytes() == (tmp_path / "in_memory").read_bytes()
    assert peak_bytes < paths[0].stat().st_size


@st.composite
def generate_searches(draw):
    """Generate queries with hits in BLAST's order. A subject's name is its ordinal in the database."""
    hit_strategy = st.tuples(st.sampled_from([0, 1e-30, 2e-30, 0.5]), st.integers(20, 22), st.integers(1, 2))
    queries = []
    for index, hits in enumerate(
        draw(st.lists(st.dictionaries(st.integers(0, 11), hit_strategy), min_size=1, max_size=3))
    ):
        ranked = sorted(hits.items(), key=lambda hit: (hit[1][0], -hit[1][1], -hit[0]))
        queries.append(Query(f"q{index}", [Hit(str(ordinal), *hit_fields) for ordinal, hit_fields in ranked]))
    return queries


@settings(max_examples=60, derandomize=True, deadline=None)
@given(generate_searches())
def test_merge_returns_single_shard_unchanged(queries):
    unsharded = render_document(queries, shard_count=1)
    assert merge_documents(unsharded)[0] == unsharded


@settings(max_examples=120, derandomize=True, deadline=None)
@given(generate_searches(), st.sets(st.integers(1, 11), max_size=4), st.integers(1, 12))
def test_merge_of_any_split_equals_unsharded_result(queries, boundaries, limit):
    ordinal_ranges = [range(*ends) for ends in pairwise([0, *sorted(boundaries), 12])]
    parts = (
        [
            replace(query, hits=[hit for hit in query.hits if int(hit.name) in ordinal_range])
            for query in queries
        ]
        for ordinal_range in ordinal_ranges
    )
    shards = [render_document(part, shard_count=len(ordinal_ranges)) for part in parts]
    unsharded = render_document(
        [replace(query, hits=query.hits[:limit]) for query in queries],
        shard_count=len(ordinal_ranges),
        searched_shard_count=len(ordinal_ranges),
    )
    assert merge_documents(*shards, max_target_seqs=limit)[0] == unsharded
    assert merge_documents(b"".join(shards), max_target_seqs=limit)[0] == unsharded
