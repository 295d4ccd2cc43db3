"""`blastdepot use`, run as a subprocess."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.depot import BLASTDEPOT, list_leases
from tests.support.services import wait_until

WAIT_FOR_SIGNAL_SCRIPT = (
    "import signal, sys, time; signal.signal({}, lambda *_: sys.exit(7)); print(flush=True); time.sleep(99)"
)


def test_blast_searches_leased_version_with_taxonomy(shared_depot, nt):
    command = ["blastn", "-db", "nt", "-outfmt", "6 saccver ssciname"]
    result = shared_depot("use", "nt", "--", *command, input=nt.get_query(1), env={"BLASTDB": "/unrelated"})
    assert result.stdout == f"{nt.records[1].accession}\t{nt.records[1].species}\n"
    assert (result.stderr, list_leases(shared_depot)) == ("", [])


def test_nested_use_extends_blastdb_and_does_not_leak_secrets(shared_depot):
    (shared_depot.home / "private/settings.env").write_text("SITE_SECRET=secret-value\n")
    print_environment_script = "import json, os; print(json.dumps(dict(os.environ)))"
    inner_command = [BLASTDEPOT, "use", "swissprot", "--", sys.executable, "-c", print_environment_script]
    child_environment = json.loads(
        shared_depot("use", "nt", "--", *inner_command, env={"BLASTDB": "/unrelated"}).stdout
    )
    assert (
        child_environment["BLASTDB"]
        == f"{(shared_depot.store_root / 'swissprot').resolve()}:{(shared_depot.store_root / 'nt').resolve()}"
    )
    assert "SITE_SECRET" not in child_environment


@pytest.mark.parametrize(
    ("command", "expected_status"),
    [(["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -PIPE $$"], 141), (["no-such-program"], 127)],
)
def test_use_propagates_command_exit_status(shared_depot, command, expected_status):
    shared_depot("use", "nt", "--", *command, expected_status=expected_status)
    assert list_leases(shared_depot) == []


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_use_forwards_signals_to_command(shared_depot, signal_number):
    command = [sys.executable, "-c", WAIT_FOR_SIGNAL_SCRIPT.format(int(signal_number))]
    process = shared_depot.start("use", "nt", "--holder", "run 12", "--", *command, stdout=subprocess.PIPE)
    process.stdout.readline()
    assert "run 12" in shared_depot("status", "nt").stdout
    process.send_signal(signal_number)
    assert (process.wait(), list_leases(shared_depot)) == (7, [])


def test_ctrl_c_delivers_one_sigint_to_command(shared_depot):
    count_sigints_script = (
        "import signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', flush=True);"
        "signal.sigwait([2]); sys.exit(9 if signal.sigtimedwait([2], 0.5) else 5)"
    )
    master_fd, slave_fd = pty.openpty()
    process = shared_depot.start(
        "use",
        "nt",
        "--",
        sys.executable,
        "-c",
        count_sigints_script,
        preexec_fn=lambda: os.login_tty(slave_fd),
    )
    os.read(master_fd, 100)
    os.write(master_fd, b"\x03")
    assert process.wait() == 5
    os.close(master_fd)
    os.close(slave_fd)


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_error"),
    [
        (["nt", "blastn", "-db", "nt"], 2, "give the command after --"),
        (["ntt", "--", "echo", "ran"], 1, "ntt is not tracked"),
        (["nt", "--root", "/not-mounted", "--", "echo", "ran"], 1, "is not a directory on this host"),
    ],
)
def test_use_does_not_run_command_without_lease(shared_depot, arguments, expected_status, expected_error):
    result = shared_depot("use", *arguments, expected_status=expected_status)
    assert (result.stdout, expected_error in result.stderr, list_leases(shared_depot)) == ("", True, [])


def test_use_fails_if_lease_is_lost_before_command_exits(shared_depot):
    process = shared_depot.start(
        "use",
        "nt",
        "--",
        "cat",
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={"BLASTDEPOT_LEASE_SECONDS": "300"},
    )
    wait_until(lambda: list_leases(shared_depot), "the lease")
    shared_depot.execute_sql("DELETE FROM databases_lease")
    assert "was lost while the command ran" in process.communicate("")[1]
    assert process.returncode == 1
