import pytest

from core.exceptions import DepotError
from portal.cli import main
from tests.support.mirror import make_database


def run_standalone_command(capsys, *arguments):
    assert main.dispatch(list(arguments)) == 0
    return "".join(capsys.readouterr()).strip()


def test_path_and_env_include_non_default_store(installed_site, tmp_path, capsys):
    installed_site("store", "add", "big", "--kind", "filesystem", "--path", str(tmp_path / "big"))
    installed_site("sync", "swissprot", "--store", "big")
    assert (
        run_standalone_command(capsys, "path", "swissprot")
        == installed_site.get_live_version("swissprot").db_path
    )
    assert run_standalone_command(capsys, "path", "swissprot", "--store", str(tmp_path / "big")).startswith(
        str(tmp_path)
    )
    assert (
        run_standalone_command(capsys, "env")
        == f"export BLASTDB={installed_site.store.root}:{tmp_path / 'big'}"
    )
    with pytest.raises(DepotError, match="Did you mean swissprot"):
        run_standalone_command(capsys, "path", "swisprot")


def test_commands_inside_use_resolve_to_leased_version(depot, mirror, tmp_path):
    depot("source", "add", "mirror", "--kind", "archives", "--url", mirror.url, "--default")
    depot("sync", "nt")
    old_path = depot("path", "nt").stdout
    label = old_path.split("/")[-2]
    mirror.publish_release(make_database(seed=1))
    depot("sync", "nt")

    script = '"$0" path nt; "$0" shards nt 1; "$0" env'
    lines = depot(
        "use", "nt", "--version", label, "--", "sh", "-ec", script, depot.executable
    ).stdout.splitlines()

    assert [label in line for line in lines] == [True] * 3
    assert depot("path", "nt", "--version", label).stdout == old_path != depot("path", "nt").stdout
    assert "has no stored version" in depot("path", "nt", "--version", "absent", expected_status=1).stderr
    assert "unrecognized arguments" in depot("sync", "--version", expected_status=2).stderr
