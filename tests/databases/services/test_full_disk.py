import os
import subprocess

from tests.support.mirror import make_database


def run_on_small_disk(depot, mount_point, script):
    """Run `script` in a new mount namespace, where `mount_point` is a 24 MB file system."""
    prelude = """
    mount -t tmpfs -o size=24m none "$1"
    blastdepot="$0"
    fill_disk() { cat /dev/zero >> "$1/filler" 2>/dev/null || true; }
    get_first_accession() { BLASTDB="$1" blastdbcmd -db "$2" -entry all -outfmt %a | sed -n 1p; }
    """
    mount_point.mkdir()
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        prelude + script,
        depot.executable,
        mount_point,
    ]
    result = subprocess.run(command, env=os.environ | depot.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install_two_versions(depot, mirror):
    depot("source", "add", "mirror", "--kind", "archives", "--url", mirror.url, "--default")
    depot("add", "nt", "--keep", 1)
    depot("sync", "nt")
    mirror.publish_release(make_database(seed=1))
    depot("sync", "nt")
    depot.env["BLASTDEPOT_GRACE_DAYS"] = "0"


def test_rollback_prune_and_remove_succeed_when_store_is_full(depot, mirror, nt, tmp_path):
    install_two_versions(depot, mirror)
    script = """
    cp -a "$BLASTDEPOT_HOME/blastdb" "$1/store"
    $blastdepot store add local --kind filesystem --path "$1/store" >&2
    fill_disk "$1"; $blastdepot rollback nt >&2
    get_first_accession "$1/store" nt; get_first_accession "$1/store" nt/nt
    fill_disk "$1"; $blastdepot prune nt >&2
    ls "$1/store/.versions/nt" | wc -l
    fill_disk "$1"; $blastdepot remove nt --yes >&2
    ls "$1/store/.versions" | wc -l
    """
    accession = nt.records[0].accession
    assert run_on_small_disk(depot, tmp_path / "disk", script).split() == [accession, accession, "1", "0"]


def test_prune_succeeds_when_home_file_system_is_full(depot, mirror, tmp_path):
    install_two_versions(depot, mirror)
    script = """
    cp -a "$BLASTDEPOT_HOME" "$1/home"
    export BLASTDEPOT_HOME="$1/home"
    fill_disk "$1"; $blastdepot prune nt
    """
    assert "nt: pruned" in run_on_small_disk(depot, tmp_path / "disk", script)
