import io
import json
from pathlib import Path

import pytest

from merges.engine.exceptions import MergeError
from merges.engine.inputs import local_shards
from merges.engine.merge import merge
from merges.engine.options import MergeOptions
from tests.support.searches import build_command, run_plain_blast


@pytest.fixture
def shard_paths(store_root, run_cli, tmp_path, monkeypatch):
    """Two archives of the database `ordinals`. Their shards grouped the queries differently."""
    monkeypatch.chdir(tmp_path)
    paths = [Path(f"shard_{index}.asn") for index in range(2)]
    for path, db in zip(paths, run_cli("shards", "ordinals", 2).stdout.split(), strict=True):
        run_plain_blast(store_root, *build_command("blastp", "-outfmt", 11, "-out", path, db=db))
        monkeypatch.setenv("BATCH_SIZE", "300")
    monkeypatch.delenv("BATCH_SIZE")
    return paths


def merge_text(paths, **options):
    merge(local_shards(paths), output := io.BytesIO(), MergeOptions(**options))
    return output.getvalue().decode()


def test_merged_archive_equals_the_unsharded_one(store_root, shard_paths, run_cli):
    expected = run_plain_blast(store_root, *build_command("blastp", "-outfmt", 11, db="ordinals"))
    shard_paths[1].write_bytes(shard_paths[1].read_bytes().replace(b"\n", b"\r\n"))
    assert run_cli("merge", *shard_paths, "--db", "ordinals", "--query", "blastp.fa").stdout == expected
    run_cli("merge", *shard_paths, "--max-target-seqs", 2, "--report", "report.json")
    report = json.loads(Path("report.json").read_text())
    assert (report["format"], report["queries"], report["subjects_out"]) == (
        11,
        8,
        2 * report["queries_with_hits"],
    )


def test_invalid_archives_are_rejected(shard_paths):
    text = shard_paths[1].read_text()
    first_archive = text[: text.index("Blast4-archive", 1)]
    for invalid_text, message in [
        (text[: len(text) // 2], "truncated"),
        ("", "is empty"),
        (first_archive, "differs between"),
        (text + text, "several searches"),
        (text.replace('title "last"', 'title "other"'), "query 8 differs"),
        (text.replace("big-integer ", "big-integer 1", 1), "their own statistics"),
        (text.replace("value integer 11\n", "value integer 12\n", 1), "different options: WordThreshold"),
        (text.replace("        dim 2,\n        score {\n", "", 1), "corrupt"),
        ("q\ts\t1\n", "where a BLAST archive should start"),
    ]:
        shard_paths[1].write_text(invalid_text)
        with pytest.raises(MergeError, match=message):
            merge_text(shard_paths)
