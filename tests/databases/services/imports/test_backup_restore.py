import shutil
import sqlite3
from contextlib import closing

from tests.support.mirror import make_database


def test_adopt_reconciles_backup_that_predates_last_update(depot, mirror, tmp_path):
    private_directory, backup_directory = depot.home / "private", tmp_path / "private"
    depot("source", "add", "local", "--kind", "archives", "--url", mirror.url, "--default")
    depot("sync", "nt")
    shutil.copytree(
        private_directory, backup_directory, ignore=shutil.ignore_patterns("*.sqlite3*", "scratch")
    )
    with closing(sqlite3.connect(private_directory / "depot.sqlite3")) as connection:
        connection.execute("VACUUM INTO ?", [str(backup_directory / "depot.sqlite3")])
    newer_build = make_database("nt", seed=1)
    mirror.publish_release(newer_build)
    depot("sync", "nt")

    shutil.rmtree(private_directory)
    shutil.copytree(backup_directory, private_directory)
    depot("adopt", "--store", "local")
    depot("verify")
    live_directory = (depot.store_root / "nt").resolve()
    assert live_directory.name in depot("status").stdout
    assert (live_directory / "nt.00.nsq").read_bytes() == (newer_build.directory / "nt.00.nsq").read_bytes()
