import os
import stat
import subprocess
from types import SimpleNamespace

import pytest

from core import home
from core.exceptions import DepotError
from tests.support.depot import Depot


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_concurrent_first_runs_create_one_private_home(tmp_path):
    depot = Depot(tmp_path / "new directory" / "home")
    processes = [depot.start("alive", umask=umask, stderr=subprocess.PIPE) for umask in (0, 0o077, 0o077)]
    expected_prefix = "error: No recent heartbeat from "
    assert {process.communicate()[1][: len(expected_prefix)] for process in processes} == {expected_prefix}
    private_directory = depot.home / "private"
    assert [get_mode(path) for path in (depot.home.parent, depot.home, private_directory)] == [
        0o755,
        0o711,
        0o700,
    ]
    assert {get_mode(file) for file in private_directory.iterdir() if file.is_file()} == {0o600}
    assert len((private_directory / "secret_key").read_text()) >= 50
    assert depot.execute_sql("SELECT count(*) FROM auth_user") == [(0,)]


def test_non_empty_home_directory_keeps_its_mode(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o750)
    monkeypatch.setenv("BLASTDEPOT_HOME", str(tmp_path))
    home.create_home()
    assert (get_mode(tmp_path), get_mode(tmp_path / "private")) == (0o750, 0o700)


def test_home_owned_by_another_user_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("BLASTDEPOT_HOME", str(tmp_path))
    home.create_home()
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(DepotError, match="belongs to another user"):
        home.create_home()


def test_sqlite_on_network_filesystem_is_rejected(tmp_path, monkeypatch):
    mounts = {"/": "ext4", tmp_path: "nfs4", tmp_path / "local": "xfs"}
    partitions = [
        SimpleNamespace(mountpoint=str(directory), fstype=filesystem_type)
        for directory, filesystem_type in mounts.items()
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: partitions)
    (tmp_path / "local").mkdir()
    home.create_sqlite_file(tmp_path / "local" / "depot.sqlite3")
    with pytest.raises(DepotError, match=r"network file system \(nfs4\).*PostgreSQL"):
        home.create_sqlite_file(tmp_path / "depot.sqlite3")
    assert list(tmp_path.rglob("*.sqlite3")) == [tmp_path / "local" / "depot.sqlite3"]
