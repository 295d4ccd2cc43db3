import gzip

import pytest

from merges.engine.exceptions import MergeError
from tests.merges.engine.tables import SHORT_OUTFMT, build_format_7, build_std_row, build_table, merge_tables

STD_NAMES = "qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore"
WORSE_ROW = build_table(build_std_row("q", "poor", "1e-9", "50.0"))
BETTER_ROW = build_table(build_std_row("q", "good"))


def test_merge_detects_6_std_from_column_types():
    result = merge_tables(WORSE_ROW, BETTER_ROW, outfmt=None)
    assert (result.text, result.report["outfmt"]) == (BETTER_ROW + WORSE_ROW, "6 std")
    assert result.report["resolved_columns"] == {"qseqid": 0, "subject": 1, "evalue": 10, "bitscore": 11}


@pytest.mark.parametrize(
    "text",
    [
        BETTER_ROW.replace(b"\n", b"\t9\n"),
        BETTER_ROW.replace(b"\t", b","),
        build_table(build_std_row("q", "s", "200", "1e-50")),
        b"q\ts\n",
    ],
)
def test_merge_requires_outfmt_for_nonstandard_table(text):
    with pytest.raises(MergeError, match=r"a, line 1: .*evalue and bitscore.*--outfmt"):
        merge_tables(text, outfmt=None)


@pytest.mark.parametrize("outfmt", ["6 qseqid sseqid evalue", "6 std -evalue", "10 qseqid score"])
def test_merge_rejects_outfmt_without_rank_columns(outfmt):
    with pytest.raises(MergeError, match="evalue and bitscore"):
        merge_tables(b"", outfmt=outfmt)


@pytest.mark.parametrize("outfmt", [None, "7 std"])
def test_merge_rejects_fields_line_without_rank_columns(outfmt):
    with pytest.raises(MergeError, match=r"a, line 4: .*evalue and bitscore"):
        merge_tables(build_format_7([("q", build_table("q 1e-9"))], "query id, evalue"), outfmt=outfmt)


def test_merge_resolves_columns_by_name_in_any_order():
    result = merge_tables(
        build_table("50.0 s 1e-9 q"), build_table("160 t 1e-40 q"), outfmt="6 bitscore sacc evalue qacc"
    )
    assert result.get_column(1) == "t s"


def test_merge_treats_qseqid_and_qaccver_as_compatible():
    text = build_format_7(
        [("q", build_table("q s 1e-9 50.0"))], "query acc.ver, subject acc.ver, evalue, bit score"
    )
    assert merge_tables(text, outfmt="7 qseqid sseqid evalue bitscore").text == text


def test_merge_rejects_header_that_differs_from_outfmt_or_other_shard():
    standard = build_format_7([("q", build_table("q s 1e-9 50.0"))])
    swapped = build_format_7([("q", build_table("q t 50.0 1e-9"))], "query id, subject id, bit score, evalue")
    with pytest.raises(MergeError, match=r"a, line 4: .* disagrees with .* in --outfmt"):
        merge_tables(swapped, outfmt="7 qseqid sseqid evalue bitscore")
    with pytest.raises(MergeError, match=r"b, line 4: .* disagrees with .* in a, line 4"):
        merge_tables(standard, swapped, outfmt=None)


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n" + text.replace(b"\n", b"\n\n \t\n") + b"  ",
        lambda text: text + b"\t" * 11 + b"\n",
        lambda text: build_table(STD_NAMES) + text,
        lambda text: build_table(STD_NAMES.upper()) + text,
        lambda text: b"#" + build_table(STD_NAMES) + text,
        lambda text: b"# " + build_table(STD_NAMES) + text,
        lambda text: gzip.compress(text[:20]) + gzip.compress(text[20:]),
    ],
)
@pytest.mark.parametrize("outfmt", [None, "6"])
def test_merge_normalizes_encoding_blank_lines_and_headers(encode, outfmt):
    second = BETTER_ROW + build_table(build_std_row("q", "good", "1.0", "20.0"))
    result = merge_tables(b"", encode(WORSE_ROW), encode(second), encode(b""), outfmt=outfmt)
    assert (result.text, result.warnings) == (second + WORSE_ROW, "")


@pytest.mark.parametrize("line_end", [b"\r\n", b"\n\n", b"\n \n"])
def test_merge_normalizes_format_7_line_endings(line_end):
    text = build_format_7([("q0", b""), ("q1 caf\xe9 # 1", build_table("q1 s 1e-9 50.0", "q1 s 1.0 20.0"))])
    assert merge_tables(b"\xef\xbb\xbf" + text.replace(b"\n", line_end).rstrip(), outfmt=None).text == text


def test_merge_treats_fields_line_without_other_comments_as_header():
    text = b"# Fields: subject id, query id, evalue, bit score\n" + build_table("s q 1e-9 50.0")
    assert merge_tables(text, outfmt=None).text == build_table("s q 1e-9 50.0")


def test_merge_omits_unknown_comments_with_warning():
    result = merge_tables(b"# my search\n" + BETTER_ROW, outfmt=None)
    assert (result.text, result.warnings) == (
        BETTER_ROW,
        "a, line 1: comments such as '# my search' are not hits.",
    )


def test_merge_preserves_padded_numbers_and_special_characters():
    worse, better = b'#q\ts\t1e-9\t50.0\t 7\t# a, \xe9 "b\n', b"#q\tt\t 1e-40 \t 160\t-1\t\n"
    assert merge_tables(worse, better, outfmt=f"{SHORT_OUTFMT} qframe stitle").text == better + worse


@pytest.mark.parametrize(
    ("outfmt", "row"),
    [
        ("10 qseqid sseqid stitle evalue bitscore", "q,{},gene, partial, 3,1,{},50.0"),
        ("10 stitle qseqid sseqid evalue bitscore", "a, b,q,{},{},50.0"),
        ("10 qseqid sseqid sscinames stitle evalue bitscore", 'q,{},"E. coli, K",a, b,{},50.0'),
        ("10 qseqid sscinames sseqid stitle evalue bitscore", 'q,"E. coli,K",{},gene,{},50.0'),
        ("10 qseqid sseqid stitle evalue bitscore salltitles", "q,{},a, b,{},50.0,a, b<>c, d"),
        ("6 delim=; qseqid sseqid staxids evalue bitscore", "q;{};9606;9598;{};50.0"),
        ("6 delim=| qseqid evalue bitscore stitle", "q|{1}|50.0|{0}|x"),
        ("10 delim=@@ qseqid sseqid length stitle evalue bitscore", "q@@{}@@12@@a@b@@c@@{}@@50.0"),
        ("6 delim=\xa7 qseqid sseqid length evalue bitscore", "q\xa7{}\xa712\xa7{}\xa750.0"),
    ],
)
def test_merge_accepts_delimiter_in_text_columns(outfmt, row):
    worse, better = (f"{row}\n".format(*hit).encode() for hit in (("s", "1e-9"), ("t", "1e-40")))
    assert merge_tables(worse, better, outfmt=outfmt).text == better + worse


def test_merge_rejects_ambiguous_row():
    with pytest.raises(MergeError, match=r"a, line 1: .* the columns are ambiguous"):
        merge_tables(b"q,a,1,2,3,b\n", outfmt="10 qseqid stitle evalue bitscore salltitles")


@pytest.mark.parametrize("delimiter", [b",", b";", b"@@"])
def test_merge_detects_format_7_delimiter(delimiter):
    text = build_format_7(
        [("q", build_table("q ref|s| 1e-9 50.0").replace(b"|", b"_").replace(b"\t", delimiter))]
    )
    assert merge_tables(text, outfmt=None).text == text


@pytest.mark.parametrize("outfmt", [None, "20 qaccver saccver evalue bitscore"])
def test_merge_writes_one_format_20_header(outfmt):
    header, worse, better = b"qaccver,saccver,evalue,bitscore\n", b"q,s,1e-9,50.0\n", b"q,t,1e-40,160\n"
    assert (
        merge_tables(header + worse, header, header + better, outfmt=outfmt).text == header + better + worse
    )
    assert merge_tables(header + worse + header + better, outfmt=outfmt).text == header + better + worse
    assert merge_tables(header, header, outfmt=outfmt).text == header


@pytest.mark.parametrize(
    ("dropped_columns", "row", "fields"),
    [
        (("bitscore",), "q s 1e-9", "query id, subject id, evalue"),
        (("qaccver", "evalue"), "s 50.0", "subject id, bit score"),
        (("sseqid",), "q 1e-9 50.0", "query id, evalue, bit score"),
    ],
)
def test_drop_columns_applies_to_rows_and_header(dropped_columns, row, fields):
    result = merge_tables(
        build_format_7([("q", build_table("q s 1e-9 50.0") * 2)]), outfmt=None, drop_columns=dropped_columns
    )
    assert result.text == build_format_7([("q", build_table(row) * 2)], fields)


@pytest.mark.parametrize("dropped_columns", [("score",), ("qseqid", "sseqid", "evalue", "bitscore")])
def test_drop_columns_rejects_absent_column_or_all_columns(dropped_columns):
    with pytest.raises(MergeError, match="--drop-columns"):
        merge_tables(b"", drop_columns=dropped_columns)


@pytest.mark.parametrize(
    "header", ["query subject evalue bitscore", "Query_ID Target E-value bit_score", "qid sid e.value Bits"]
)
def test_merge_resolves_header_aliases(header):
    first = build_table(header, "q1 a 1e-50 200", "q2 b 1e-10 50.0")
    second = build_table("q1 c 1e-40 150", "q2 d 1e-20 80")
    assert merge_tables(first, second, outfmt=None, max_target_seqs=1).get_column(1) == "a d"


def test_merge_rejects_unknown_column_without_query_column():
    with pytest.raises(MergeError, match=r"a, line 1: .* 'contig' may be one"):
        merge_tables(
            build_table("contig sseqid evalue bitscore", "q1 a 1e-50 200", "q2 b 1e-10 50.0"), outfmt=None
        )


def test_column_count_error_names_ignored_outfmt_words():
    with pytest.raises(MergeError, match="ignores 'STD SCORE': column names are lower case"):
        merge_tables(build_table(build_std_row("q", "s") + " 108"), outfmt="6 STD SCORE")
