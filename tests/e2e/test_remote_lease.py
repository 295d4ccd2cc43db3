import subprocess

import psutil
import pytest

from tests.support.depot import Depot, list_leases
from tests.support.services import wait_until


@pytest.fixture(scope="module")
def node(shared_depot, tmp_path_factory):
    """A remote client with BLASTDEPOT_URL and BLASTDEPOT_TOKEN, and no home directory."""
    token = shared_depot("token", "create", "cluster", "--scope", "lease").stdout.strip()
    node = Depot(tmp_path_factory.mktemp("node") / "missing-home")
    with shared_depot.run_server("--only", "web", env={"BLASTDEPOT_LEASE_SECONDS": "1"}) as url:
        node.env |= {"BLASTDEPOT_URL": url, "BLASTDEPOT_TOKEN": token}
        yield node
        node.close()
    assert not node.home.exists()


def test_node_acquires_renews_and_releases_lease_over_http(shared_depot, node):
    script = "blastdbcmd -db nt -info > /dev/null && read line; exit 3"
    use_process = node.start(
        "use", "nt", "--", "sh", "-c", script, stdin=subprocess.PIPE, env={"SLURM_JOB_ID": "88"}
    )
    [(holder, expiry)] = wait_until(lambda: list_leases(shared_depot), "the lease")
    assert ", job 88)" in holder
    wait_until(lambda: list_leases(shared_depot)[0][1] > expiry, "a renewal")
    use_process.communicate("\n")
    assert (use_process.returncode, list_leases(shared_depot)) == (3, [])


def test_command_and_its_children_stop_when_lease_is_lost(shared_depot, node):
    script = "sleep 600 & echo $!; wait"
    use_process = node.start(
        "use", "nt", "--", "sh", "-c", script, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    grandchild = psutil.Process(int(use_process.stdout.readline()))
    shared_depot.execute_sql("DELETE FROM databases_lease")
    assert "was lost while the command ran" in use_process.communicate()[1]
    assert use_process.returncode == 1
    assert not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("env", "expected_error"),
    [
        ({"BLASTDEPOT_TOKEN": "wrong"}, "returned HTTP 401"),
        ({"BLASTDEPOT_TOKEN": ""}, "BLASTDEPOT_TOKEN must be an API token"),
        ({"BLASTDEPOT_URL": "depot:8000"}, "must be the portal's URL"),
    ],
)
def test_misconfigured_node_reports_error_and_does_not_run_command(node, env, expected_error):
    result = node("use", "nt", "--", "echo", "ran", expected_status=1, env=env)
    assert (result.stdout, expected_error in result.stderr) == ("", True)
