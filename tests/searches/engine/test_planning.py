import gzip
import subprocess
from pathlib import Path

import pytest

from databases.blastdb.process import OFFLINE_VARIABLES
from searches.engine import resources, validation
from searches.engine.command import BlastCommand
from searches.engine.exceptions import SearchError, TaskError
from searches.engine.executors.slurm import group_tasks
from searches.engine.id_lists import write_id_list
from searches.engine.plan import Task
from searches.engine.programs import ProgramRunner
from searches.engine.queries import QueryFile
from tests.support.searches import build_command


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ([], "Shards:   1\n"),
        (["--memory", "1M"], "Shards:   1\n"),
        (["--memory", "24K"], "Shards:   2\n"),
        (["--memory", "1K"], "Shards:   4\n"),
        (["--shards", "3", "--batch-size", "1000"], "Tasks:    9 search, then 3 merge\n"),
    ],
)
def test_dry_run_shards_only_what_exceeds_memory(store_root, run_cli, options, expected_text):
    assert (
        expected_text
        in run_cli("search", "--dry-run", *options, "--", *build_command("blastn", "-out", "hits")).stdout
    )
    assert [path.name for path in Path().iterdir()] == ["blastn.fa"]


@pytest.mark.parametrize(
    ("program", "options", "reason"),
    [
        ("tblastx", [], "tblastx"),
        ("blastn", ["-culling_limit", 1], "-culling_limit"),
        ("blastn", ["-ungapped"], "-ungapped"),
        ("blastn", ["-parse_deflines"], "-parse_deflines"),
        ("psiblast", ["-num_iterations", 3], "-num_iterations"),
        ("blastp", ["-outfmt", 9], "format 9"),
    ],
)
def test_inexact_search_is_never_sharded(store_root, run_cli, program, options, reason):
    command = build_command(program, *options)
    run_cli("search", "--shards", 2, "--", *command, error=reason)
    assert "Shards:   1, because" in run_cli("search", "--dry-run", "--memory", "1K", "--", *command).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("blastn -query blastn.fa", "exactly one database"),
        ("blastn -query blastn.fa -db ntt", "Did you mean nt?"),
        ("blastn -query blastn.fa -db /usr/nt", "not in a BLAST Depot store"),
        ("blastn -query blastn.fa -db nr", "nr is a protein database"),
        ("blastn -query absent.fa -db nt", "Cannot read absent.fa"),
        ("blastn -query blastn.fa -db nt -remote", "-remote cannot be used"),
        ("blastn -query blastn.fa -db nt -out blastn.fa", "same file"),
        ("blastn -query blastn.fa -db nt -out absent/hits", "directory does not exist"),
        ("blastn -query blastn.fa -db nt -outfmt xml", "format number"),
        ("blastn -query blastn.fa -db nt -taxids 1 -negative_taxids 2", "cannot be used together"),
        (
            "blastn -query blastn.fa -db nt -taxids 77",
            "No sequence of the database has an id that -taxids lists",
        ),
        ("blastn -query blastn.fa -db nt -word_size x", 'Argument "word_size"'),
        ("diamond -query blastn.fa -db nt", "not a BLAST+ search program"),
    ],
)
def test_invalid_search_is_rejected(store_root, run_cli, arguments, message):
    build_command("blastn")
    assert run_cli("search", "--shards", 2, "--", *arguments.split(), error=message).stdout == ""


def test_missing_taxonomy_fails_the_search(site, run_cli, tmp_path, monkeypatch):
    from constance import config

    config.PREPARE_DB_INCLUDE_TAXONOMY = False
    site.install_database()
    monkeypatch.chdir(tmp_path)
    run_cli(
        "search", "--dry-run", "--", *build_command("blastn", "-outfmt", "6 sscinames"), error="taxdb.btd"
    )
    command = build_command("blastn", "-taxids", 9606)
    monkeypatch.setattr(validation, "TAXID_EXPANSION_VERSION", (2, 0))
    run_cli("search", "--dry-run", "--", *command, error="taxonomy4blast.sqlite3")
    monkeypatch.setattr(validation, "TAXID_EXPANSION_VERSION", (99, 0))
    assert "Tasks:" in run_cli("search", "--dry-run", "--", *command).stdout
    assert "backfill nt" in site(
        "shards", "nt", "2", "--search", " ".join([*command, "-outfmt", "6"]), expected_status=1
    )


@pytest.mark.parametrize(
    "message", ["Error: [blastn] Failed", "The -taxids option requires additional data files"]
)
def test_error_with_exit_code_zero_fails_the_task(tmp_path, message):
    with pytest.raises(TaskError, match="exit code 0"):
        ProgramRunner("blastn", tmp_path).run_program(["sh", "-c", f"echo '{message}' >&2"])


def test_programs_get_the_offline_variables(tmp_path, monkeypatch):
    for name in OFFLINE_VARIABLES:
        monkeypatch.delenv(name)
    assert "CONN_DISPD_DISABLE=1" in ProgramRunner("blastn", tmp_path).run_program(
        ["sh", "-c", "env | grep CONN >&2"]
    )


def test_memory_limit_is_the_lowest_of_the_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text("4096\n")
    assert resources.get_memory_limit() == 4096


@pytest.mark.parametrize(("job_count", "expected_count"), [(1, 3), (7, 6), (100, 15)])
def test_array_element_has_one_shard(job_count, expected_count):
    tasks = [Task("search", shard, batch) for shard in range(3) for batch in range(5)]
    groups = group_tasks(tasks, job_count)
    assert sorted(task for group in groups for task in group) == tasks
    assert [len({task.shard for task in group}) for group in groups] == [1] * expected_count


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: gzip.compress(text[:9]) + gzip.compress(text[9:]),
    ],
)
def test_batches_end_with_internal_batches(tmp_path, convert):
    text = b">a\nACGT\nAC\n>b\nAC\n>c\nACGTAC\n>d\nACGTACGTAC\n>empty\n"
    (tmp_path / "q").write_bytes(convert(text))
    batches = QueryFile.from_path(tmp_path / "q").split_into_batches(
        1, 7, lambda index: (tmp_path / str(index)).open("wb")
    )
    assert batches == [(2, 8), (3, 16)]
    assert (tmp_path / "0").read_bytes() + (tmp_path / "1").read_bytes() == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no query"),
        (b">a\n", "no query"),
        (b"@a\nACGT\n+\nIIII\n", "FASTQ"),
        (b">a\n" + b"A" * 200, "limit"),
    ],
)
def test_invalid_queries_are_rejected(tmp_path, data, message):
    (tmp_path / "q").write_bytes(data)
    with pytest.raises(SearchError, match=message):
        QueryFile.from_path(tmp_path / "q", max_bytes=100)


def read_ids(option, path):
    with path.with_name("output").open("w+b") as output:
        write_id_list(option, path, output)
        output.seek(0)
        return output.read().decode().split()


def test_id_lists_are_normalized(tmp_path):
    (path := tmp_path / "list").write_bytes(b'\xef\xbb\xbftaxid\r\n"9606"\r\n\r\n562, 2\r\n')
    assert read_ids("taxidlist", path) == ["9606", "562", "2"]
    path.write_text("9606\nhuman\n")
    with pytest.raises(SearchError, match="line 2"):
        read_ids("taxidlist", path)
    path.write_text("XM_000002.1\nXM_000001.1\n")
    subprocess.run(
        ["blastdb_aliastool", "-seqid_file_in", path, "-seqid_file_out", tmp_path / "binary"], check=True
    )
    assert read_ids("seqidlist", tmp_path / "binary") == ["XM_000001.1", "XM_000002.1"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [("", 500), ("-num_alignments 900", 900), ("-outfmt 6 -num_alignments 9", 9), ("-max_target_seqs 7", 7)],
)
def test_subject_limit_follows_blast(options, expected):
    assert BlastCommand.from_words(["blastn", *options.split()]).subject_limit == expected
