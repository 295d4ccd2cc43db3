"""A suspended process that holds an SQL lock does not block the portal."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil

from tests.support.services import wait_until

HOLD_TRANSACTION_SCRIPT = """
import sys
from portal.cli.main import start_django
start_django()
from django.db import transaction
from databases.models import Source
with transaction.atomic():
    Source.objects.update(failure_count=1)
    print("locked", flush=True)
    sys.stdin.readline()
print("committed", flush=True)
sys.stdin.readline()
"""


@contextmanager
def hold_transaction(depot):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_TRANSACTION_SCRIPT], env=os.environ | depot.env, **options
    ) as holder:
        try:
            assert holder.stdout.readline() == "locked\n"
            yield holder
        finally:
            holder.kill()


def wait_until_stopped(process):
    wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, "the process to stop")


def test_ctrl_z_is_deferred_until_an_sqlite_transaction_ends(depot):
    with hold_transaction(depot) as holder:
        holder.send_signal(signal.SIGTSTP)
        holder.stdin.write("\n")
        holder.stdin.flush()
        wait_until_stopped(holder)
        depot("source", "default", "aws", env={"BLASTDEPOT_SQL_LOCK_SECONDS": "1"})
        holder.send_signal(signal.SIGCONT)
        assert holder.stdout.readline() == "committed\n"


def test_error_names_the_process_that_locks_sqlite(depot):
    with hold_transaction(depot) as holder:
        holder.send_signal(signal.SIGSTOP)
        wait_until_stopped(holder)
        error = depot(
            "source", "default", "aws", env={"BLASTDEPOT_SQL_LOCK_SECONDS": "1"}, expected_status=1
        ).stderr
    assert f"is suspended. Resume it with `kill -CONT {holder.pid}`" in error


def test_postgresql_ends_the_transaction_of_a_suspended_process(depot, postgres_url):
    depot.env |= {"DATABASE_URL": postgres_url, "BLASTDEPOT_SQL_LOCK_SECONDS": "3"}
    depot("migrate", env={"BLASTDEPOT_SQL_LOCK_SECONDS": "30"})
    with hold_transaction(depot) as holder:
        holder.send_signal(signal.SIGSTOP)
        wait_until_stopped(holder)
        assert "the default" in depot("source", "default", "aws").stdout
