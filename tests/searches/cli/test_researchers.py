"""Commands for users who can only read a store."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.depot import BLASTDEPOT
from tests.support.searches import build_command, get_accession, run_plain_blast


def describe_tree(root):
    return {path: path.lstat().st_mtime_ns for path in root.rglob("*")}


def test_reading_commands_create_no_home_and_leave_the_store_unchanged(
    store_root, family_depot, run_cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tree, label = describe_tree(store_root), (store_root / "nt").readlink().name
    live = json.loads(run_cli("status", "nt", "--json").stdout)["databases"][0]["live"]
    expected_live = json.loads(family_depot("status", "nt", "--json").stdout)["databases"][0]["live"]
    assert {key: live[key] for key in live.keys() - {"live_periods"}}.items() <= expected_live.items()
    assert f"nt        installed  {label}" in run_cli("status").stdout
    assert label in run_cli("status", "nt", "--at", live["live_at"][:10]).stdout
    assert label not in run_cli("status", "nt", "--at", "2001-01-01").stdout
    command = build_command("blastn", "-outfmt", "6 std ssciname")
    expected_rows = set(run_plain_blast(store_root, *command).splitlines())
    for db_paths in (run_cli("shards", "nt", 2).stdout.split(), run_cli("pull", "nt", "copy").stdout.split()):
        outputs = (run_plain_blast(store_root, "blastn", "-db", path, *command[3:]) for path in db_paths)
        assert set("".join(outputs).splitlines()) == expected_rows
    monkeypatch.delenv("BLASTDB")
    assert "set BLASTDB" in run_cli("status").stderr
    assert "Homo sapiens" in run_cli("search", "--store", store_root, "--", *command).stdout
    run_cli("search", "--store", store_root, "--pin", "--", *command, error="--pin needs the portal")
    assert describe_tree(store_root) == tree
    assert not (tmp_path / ".blastdepot").exists()


def test_env_can_keep_other_entries(store_root, run_cli, monkeypatch):
    monkeypatch.setenv("BLASTDB", f"/my dbs:{store_root}")
    assert run_cli("env", "--store", store_root).stdout == f"export BLASTDB={store_root}\n"
    assert (
        run_cli("env", "--store", store_root, "--prepend").stdout
        == f"export BLASTDB='{store_root}:/my dbs'\n"
    )


@pytest.mark.parametrize(
    ("program", "options"),
    [
        ("blastn", ["-outfmt", "6 std ssciname", "-taxids", "9606"]),
        ("blastn", ["-outfmt", "5", "-negative_taxids", "1423"]),
        ("blastp", ["-outfmt", "6 qseqid sallseqid evalue", "-negative_seqidlist", "ids"]),
        ("blastp", ["-outfmt", "11"]),
    ],
)
def test_shards_script_matches_filtered_search(store_root, run_cli, tmp_path, monkeypatch, program, options):
    monkeypatch.chdir(tmp_path)
    command = build_command(program, *options, "-evalue", "1e-5")
    Path(command[4]).write_text(Path(command[4]).read_text().replace(">pair 2", ">mate"))
    Path("ids").write_text("\n".join(get_accession("prot", index) for index in (0, 1, 50)))
    script = run_cli(
        "shards", "nt" if program == "blastn" else "nr", 4, "--search", shlex.join(command)
    ).stdout
    environment = os.environ | {"BLASTDB": "", "PATH": f"{BLASTDEPOT.parent}:{os.environ['PATH']}"}
    output = subprocess.check_output(["sh", "-ec", script], env=environment, text=True)
    full_db = run_cli("path", command[2]).stdout.strip()
    expected = run_plain_blast(store_root, program, "-db", full_db, *command[3:])
    if "5" in options:  # The merge keeps the first shard's database name.
        output, expected = (text.partition("</BlastOutput_db>")[2] for text in (output, expected))
    # Protein tables lose the order of equal rounded e-values.
    arrange = sorted if "ids" in options else list
    assert arrange(output.splitlines()) == arrange(expected.splitlines())


def test_shards_script_refuses_inexact_search(store_root, run_cli):
    run_cli(
        "shards", "nt", 2, "--search", "srun tblastx -query q.fa -outfmt 6", error="cannot be sharded exactly"
    )
