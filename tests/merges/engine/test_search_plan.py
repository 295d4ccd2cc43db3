import pytest

from merges.engine.exceptions import MergeError
from merges.engine.outfmt import parse_outfmt
from merges.engine.search_plan import get_results_directory, plan_search


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("6", "6 std"),
        ("'7 std score'", "7 std score"),
        ("6 qseqid nonsense evalue qseqid", "6 qseqid evalue"),
        ("10 delim=@@ sacc evalue -sacc", "10 delim=@@ evalue"),
        ("6 evalue delim=;", "6 evalue"),
    ],
)
def test_parse_outfmt_matches_blast(spec, expected):
    assert str(parse_outfmt(spec)) == expected


def test_repeated_column_keeps_first_index():
    outfmt = parse_outfmt("6 evalue std")
    assert (len(outfmt.columns), outfmt.find_column("evalue")) == (12, 0)


@pytest.mark.parametrize("outfmt", ["'7 sseqid staxids'", "7 sseqid staxids"])
def test_plan_adds_and_drops_required_columns(outfmt):
    plan = plan_search(f"blastn -outfmt {outfmt} -query q.fa -db nt -out all.tsv", ["one", "two"], "r")
    search_outfmt = "7 qseqid sseqid staxids evalue bitscore score"
    assert plan.shards[1].steps[-3:] == [
        ["blastn", "-query", "q.fa", "-outfmt", search_outfmt, "-db", "two", "-out", "r/shard_01.out.part"],
        ["sync", "r/shard_01.out.part"],
        ["mv", "r/shard_01.out.part", "r/shard_01.out"],
    ]
    assert plan.merge_command == [
        "blastdepot", "merge", "r/shard_00.out", "r/shard_01.out", "--expect-shards", "2",
        "--outfmt", search_outfmt, "--drop-columns", "qseqid,evalue,bitscore,score", "-o", "all.tsv",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("blastn -query q.fa", "pairwise"),
        ("blastn -outfmt 6", "-query"),
        ("-query q.fa -outfmt 6", "its program"),
        ("blastn -query q.fa -outfmt 6 -remote", "-remote"),
        ("blastn -query q.fa -outfmt 6 > out", "one command"),
        ("blastn -query q.fa -outfmt '6", "quotation"),
        ("blastn -query $DATA/q.fa -outfmt 6", r"'\$DATA', which no shell will expand"),
        ("blastn -query q.fa -outfmt 6 -out ${HOME}/x", "no shell will expand"),
        ("blastn -query q.fa -outfmt '6 delim=| qseqid sseqid pident'", "use saccver"),
        ("blastn -query q.fa -outfmt '6 delim=. std'", "numbers and ids can contain"),
        ("psiblast -query q.fa -outfmt 6 -num_iterations 3", "-num_iterations"),
    ],
)
def test_plan_rejects_unshardable_search(command, message):
    with pytest.raises(MergeError, match=message):
        plan_search(command, ["one"])


@pytest.mark.parametrize(
    ("columns", "expected_added_columns"),
    [
        ("qseqid sacc", ["sseqid"]),
        ("qacc sallacc", ["qseqid", "sseqid"]),
        ("qaccver sacc saccver", []),
        ("delim=| pident", ["qaccver", "saccver"]),
    ],
)
def test_plan_adds_versioned_id_columns(columns, expected_added_columns):
    plan = plan_search(f"blastn -query q.fa -outfmt 6 '{columns}' evalue bitscore score", ["one"])
    assert plan.added_columns == expected_added_columns


def test_plan_expands_home_directory_and_allows_variable_in_db(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    plan = plan_search("~/blastn -query ~/q.fa -db $DB -outfmt 6 -out ~/hits", ["one"], "~/r")
    assert plan.shards[0].search_command[:3] == ["/home/me/blastn", "-query", "/home/me/q.fa"]
    assert plan.merge_command[2] == "/home/me/r/shard_00.out"
    assert plan.merge_command[-4:] == ["--query", "/home/me/q.fa", "-o", "/home/me/hits"]


def test_results_directory_is_unique_per_search():
    searches = [("nt", "v1", 2, "a"), ("nr", "v1", 2, "a"), ("nt", "v2", 2, "a"), ("nt", "v1", 3, "a")]
    directories = {get_results_directory(*search) for search in [*searches, *searches, ("nt", "v1", 2, "b")]}
    assert len(directories) == 5


@pytest.mark.parametrize(
    ("arguments", "results_directory"),
    [("-query 'q.fa\ntouch injected'", "r"), ("-query q -out 'a\rb'", "r"), ("-query q", "a\nb")],
)
def test_plan_rejects_line_break_in_argument(arguments, results_directory):
    with pytest.raises(MergeError, match="contains a line break"):
        plan_search(f"blastn -outfmt 6 {arguments}", ["one"], results_directory)


def test_plan_treats_line_break_between_arguments_as_whitespace():
    assert (
        len(plan_search("blastn\n-outfmt 6\n-query q.fa", ["one"], "r").to_shell_script().splitlines()) == 2
    )
