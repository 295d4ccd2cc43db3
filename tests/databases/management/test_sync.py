"""Tests that run the installed `blastdepot sync` command in subprocesses."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from benchmarks.measure import measure_command
from tests.support.depot import BLASTDEPOT
from tests.support.inspectors import FilesystemInspector
from tests.support.marks import archives_and_s3_mirrors
from tests.support.mirror import archives, faults
from tests.support.services import wait_until


@pytest.fixture
def depot(depot, mirror):
    depot("source", "add", "mirror", "--kind", mirror.kind, "--url", mirror.url, "--default")
    return depot


def test_blast_finds_database_after_sync_and_env(depot, swissprot):
    depot("sync", "swissprot", umask=0o077)
    script = (
        f'eval "$({BLASTDEPOT} env)"; blastp -db swissprot -evalue 1e-50 -outfmt "6 sacc staxid ssciname"'
    )
    output = subprocess.check_output(
        ["bash", "-c", script], input=swissprot.get_query(), env=os.environ | depot.env, text=True
    )
    assert output == "XP_100000000\t9606\tHomo sapiens\n"
    assert {path.stat().st_mode & 0o777 for path in depot.store_root.rglob("*")} == {0o644, 0o755}


@archives_and_s3_mirrors
def test_sync_after_kill_downloads_only_unfinished_files(depot, mirror, nt):
    stall = mirror.stall_download(name := mirror.get_volume_file_name("nt", 1), after_bytes=1000)
    sync_process = depot.start("sync", "nt")
    stall.wait_until_stalled()
    unfinished_files_query = "SELECT name FROM databases_stagedfile WHERE url != '' AND status != 'done'"
    with closing(sqlite3.connect(depot.home / "private/depot.sqlite3")) as connection:
        wait_until(
            lambda: connection.execute(unfinished_files_query).fetchall() == [(name,)], "the other files"
        )
    sync_process.kill()
    sync_process.wait()
    assert not (depot.store_root / "nt").exists()
    mirror.clear_faults()
    mirror.clear_request_log()
    depot("sync", "nt")
    FilesystemInspector(depot.store_root).assert_serves(nt)
    assert mirror.get_fetched_volumes() == [name]
    assert list(depot.store_root.rglob(".partial")) == []


def test_failed_sync_exits_with_1_and_writes_error_to_stderr(depot, mirror):
    mirror.inject_fault("nt.01.tar.gz", faults.ErrorPage())
    result = depot("sync", "nt", "swissprot", expected_status=1)
    assert "nt.01.tar.gz" in result.stderr and "nt.01.tar.gz" not in result.stdout
    FilesystemInspector(depot.store_root).assert_serves(mirror.databases["swissprot"])


def test_peak_memory_is_bounded_for_large_file(depot, mirror, swissprot):
    members = [archives.create_member(*item) for item in swissprot.contents.items()]
    mirror.put_file(
        "swissprot.tar.gz", archives.create_padded_archive(members, "swissprot.pxm", mebibytes=400)
    )
    timing = measure_command([BLASTDEPOT, "sync", "swissprot"], os.environ | depot.env)
    large_file_path = depot.store_root / "swissprot/swissprot.pxm"
    assert large_file_path.stat().st_size == 400 << 20
    large_file_path.unlink()
    assert timing.peak_mb < 300
