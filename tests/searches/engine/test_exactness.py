"""Every way of splitting a search gives the bytes that plain BLAST+ prints."""

import io
import json
import subprocess
from pathlib import Path

import pytest

from databases.storage import discovery
from databases.storage.stored_version import StoredVersion
from searches.engine import results
from searches.engine.command import BlastCommand
from searches.engine.context import SearchContext
from searches.engine.planning import Capacity, SearchRequest, create_plan
from searches.engine.programs import get_blast_version
from searches.engine.queries import QueryFile
from searches.engine.tasks import run_task
from searches.engine.workspace import DirectoryWorkspace
from tests.support.searches import build_command, get_accession, run_plain_blast

WIDE_TABLE = "7 std score sallseqid staxids sscinames salltitles qseq sseq qcovs btop"
FORMATS = ("0", "5", "6", WIDE_TABLE, "10", "11", "15")
PROGRAMS = ("blastn", "blastp", "blastx", "tblastn")


def assert_sharded_formats_match(
    store_root, words, outfmts, shard_count=4, batch_letters=None, variables=None
):
    """Search once, as the portal does, and compare each of `outfmts` with a plain search in that format."""
    command = BlastCommand.from_words(words)
    name, option = command.options["db"], command.filter_option
    store, label = discovery.find_label(discovery.list_stores(), name)
    request = SearchRequest(
        command.without_options("db", "query"),
        outfmts,
        QueryFile.from_path(Path(command.options["query"])),
        {option: Path(command.options[option])} if option and option.endswith("list") else {},
        get_blast_version(command.program),
        variables or {},
        shard_count,
        batch_letters,
    )
    workspace = DirectoryWorkspace(Path.cwd())
    plan = create_plan(
        request,
        "",
        store.entry,
        StoredVersion.from_store(store.storage, name, label),
        Capacity(1, 1),
        workspace,
    )
    context = SearchContext(plan, workspace)
    for task in (task for stage in plan.list_stages() for task in stage):
        run_task(context, task, 1)
    for index, outfmt in enumerate(outfmts):
        arguments, output = [*words, "-outfmt", outfmt], io.BytesIO()
        results.write_output(
            plan, outfmt, results.fetch_parts(plan, workspace, index, Path.cwd()), " ".join(arguments), output
        )
        expected = run_plain_blast(store_root, *arguments)
        assert len(expected) > 500
        assert output.getvalue().decode().splitlines(True) == expected.splitlines(True), outfmt
    return plan


@pytest.mark.parametrize("program", PROGRAMS)
def test_shards_and_batches_match_in_every_format(store_root, monkeypatch, program):
    monkeypatch.setenv("BATCH_SIZE", internal_size := "700" if program in ("blastn", "blastx") else "250")
    outfmts = (*FORMATS, *{"blastn": ("17", "17 SR SQ", "16"), "blastp": ("8", "12", "18")}.get(program, ()))
    words = build_command(program, "-lcase_masking")
    plan = assert_sharded_formats_match(
        store_root, words, outfmts, 3, 2 * int(internal_size), {"BATCH_SIZE": internal_size}
    )
    assert (plan.shard_count, len(plan.batches)) == (3, 2)


@pytest.mark.parametrize(
    ("program", "outfmt"),
    [
        *(("blastn", outfmt) for outfmt in ("0", "17", "17 SR", "11", "16")),
        *(("blastp", outfmt) for outfmt in ("5", "7", "15")),
        ("blastx", "6"),
        ("tblastn", "10"),
        ("tblastx", "7"),
    ],
)
def test_query_batches_match(store_root, run_cli, monkeypatch, program, outfmt):
    monkeypatch.setenv("BATCH_SIZE", "300" if program in ("blastp", "tblastn") else "900")
    command = build_command(program, "-outfmt", outfmt)
    result = run_cli("search", "--batch-size", 1, "--", *command)
    assert "1 shard, 4 batches" in result.stderr or "1 shard, 3 batches" in result.stderr
    assert result.stdout.splitlines(True) == run_plain_blast(store_root, *command).splitlines(True)
    if (program, outfmt) == ("blastp", "7"):
        assert "Query_6 invalid: Could not calculate" in result.stderr


@pytest.mark.parametrize(
    ("program", "option", "value", "outfmts"),
    [
        ("blastn", "-taxids", "9606", ("5", WIDE_TABLE)),
        ("blastn", "-negative_taxids", "562", ("0", "11")),
        ("blastn", "-negative_seqidlist", "ids", (WIDE_TABLE,)),
        ("blastp", "-negative_taxids", "1423", ("15",)),
        ("blastp", "-negative_taxids", "562", (WIDE_TABLE, "11")),
        ("blastp", "-seqidlist", "ids", ("0", "11")),
        ("blastx", "-taxidlist", "taxa", ("5", "11")),
        ("tblastn", "-negative_taxidlist", "taxa", ("15", WIDE_TABLE)),
        ("tblastn", "-seqidlist", "ids", ("5",)),
    ],
)
def test_filtered_shards_match(store_root, program, option, value, outfmts):
    words = build_command(program, option, value, *(["-task", "blastn"] if program == "blastn" else []))
    dbtype = "nucl" if words[2] == "nt" else "prot"
    # They include one and both ids of a sequence with two, other spellings, and an unknown id.
    first, second, *others = (get_accession(dbtype, index) for index in (0, 1, 5, 1005, 50, 1010))
    Path("ids").write_text(
        "\n".join([f"ref|{first}|", second.lower().removesuffix(".1"), *others, "unknown\n"])
    )
    Path("taxa").write_text("9606\n1423\n")
    assert_sharded_formats_match(store_root, words, outfmts)


def test_ordinal_ids_and_repeated_titles_match(store_root):
    assert_sharded_formats_match(
        store_root, build_command("blastp", db="ordinals"), ("5", "6 std sseqid", "11")
    )


@pytest.mark.parametrize(
    "options",
    [
        "-outfmt 3",
        "-task blastn -num_descriptions 30 -num_alignments 2 -line_length 80 -sorthsps 2",
        "-outfmt 7 -max_hsps 1 -dbsize 1000000 -strand plus",
    ],
)
def test_formatting_options_reach_the_formatter(store_root, run_cli, options):
    command = build_command("blastn", *options.split())
    assert run_cli("search", "--shards", 2, "--", *command).stdout == run_plain_blast(store_root, *command)


def test_subject_limit_keeps_the_best_hits_and_is_reported(store_root, run_cli):
    command = build_command("blastp", "-outfmt", "6 qseqid sseqid score", "-max_hsps", 1)
    result = run_cli("search", "--shards", 2, "--", *command, "-max_target_seqs", 5, "-out", "hits")
    rows, plain_rows = (
        Path("hits").read_text().splitlines(),
        run_plain_blast(store_root, *command).splitlines(),
    )
    for query in ("first\t", "last\t"):
        assert [row for row in rows if row.startswith(query)] == [
            row for row in plain_rows if row.startswith(query)
        ][:5]
    assert json.loads(Path("hits.provenance.json").read_text())["report"]["queries_at_limit"] == 7
    assert "A shard reached -max_target_seqs for 7 queries" in result.stderr


def test_psiblast_rounds_are_split_by_queries(store_root, run_cli, monkeypatch):
    monkeypatch.setenv("BATCH_SIZE", "100")
    command = build_command("psiblast", "-num_iterations", 2, "-num_alignments", 1)
    Path("psiblast.fa").write_text("".join(Path("psiblast.fa").read_text().splitlines(True)[:4]))
    result = run_cli("search", "--batch-size", 1, "--", *command)
    assert "2 batches" in result.stderr
    assert result.stdout == run_plain_blast(store_root, *command)


def test_untitled_queries_keep_their_generated_ids(store_root, run_cli):
    command = build_command("blastn", "-outfmt", 6)
    Path("blastn.fa").write_text(Path("blastn.fa").read_text().replace(">last", ">"))
    output = run_cli("search", "--batch-size", 1, "--", *command).stdout
    assert "Query_8\t" in output
    assert output == run_plain_blast(store_root, *command)


def test_invalid_query_is_never_a_batch_of_its_own(store_root, run_cli):
    command = build_command("blastn", "-outfmt", 7)
    Path("blastn.fa").write_text("".join(Path("blastn.fa").read_text().splitlines(True)[8:14]))
    result = run_cli("search", "--batch-size", 1, "--", *command)
    assert "2 batches" in result.stderr
    assert result.stdout == run_plain_blast(store_root, *command)


def test_format_with_a_file_for_each_query(store_root, run_cli):
    command = build_command("blastn", "-outfmt", 13, "-max_target_seqs", 5)
    for directory in ("plain", "ours"):
        Path(directory).mkdir()
    run_plain_blast(store_root, *command, "-out", "plain/hits.json")
    run_cli("search", "--", *command, "-out", "ours/hits.json")
    Path("ours/hits.json.provenance.json").unlink()
    assert len(list(Path("ours").iterdir())) == 9
    assert subprocess.run(["diff", "-r", "plain", "ours"], capture_output=True, text=True).stdout == ""
