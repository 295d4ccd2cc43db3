"""Runs the installed `blastdepot` command in subprocesses."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.services import find_free_port, is_listening, wait_until

BLASTDEPOT = Path(sys.executable).parent / "blastdepot"
SUBMIT_SYNC_SCRIPT = """
from databases.jobs.updates import SyncJob
from databases.services.lookup import find_database
SyncJob().submit(find_database("nt"), "test")
"""


class Depot:
    """An installation in the directory `home`. Every subprocess gets the variables in `env`."""

    def __init__(self, home, executable=BLASTDEPOT):
        self.executable = executable
        self.home = home
        self.store_root = home / "blastdb"
        self.env = {"BLASTDEPOT_HOME": str(home)}
        self._processes = []

    def __call__(self, *arguments, expected_status=0, env=None, **options):
        """Run a command to completion. Check its exit status unless `expected_status` is None."""
        popen_options = self._get_popen_options(arguments, env)
        result = subprocess.run(**popen_options, capture_output=True, timeout=240, **options)
        assert expected_status in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def start(self, *arguments, env=None, **options):
        """Start a command and return its process, which `close` kills."""
        self._processes.append(subprocess.Popen(**self._get_popen_options(arguments, env), **options))
        return self._processes[-1]

    def run_python(self, code):
        """Run `code` with Django set up for `home`, and return its stdout."""
        script = f"from portal.cli.main import start_django; start_django(with_web_apps=True)\n{code}"
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | self.env, text=True)

    def execute_sql(self, statement, *parameters):
        """Execute `statement` on the SQLite file, which is faster than a command, and return the rows."""
        path = self.home / "private/depot.sqlite3"
        with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    @contextmanager
    def run_server(self, *arguments, **options):
        """Run `blastdepot serve` with `arguments`, and yield the portal's URL."""
        port = find_free_port()
        server = self.start("serve", "--bind", f"127.0.0.1:{port}", *arguments, **options)
        wait_until(lambda: is_listening(port) or server.poll() is not None, "the portal")
        assert server.poll() is None
        yield f"http://127.0.0.1:{port}"
        server.terminate()
        assert server.wait(60) == 0

    def wait_for_workers(self):
        wait_until(lambda: self("alive", expected_status=None).returncode == 0, "the workers")

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _get_popen_options(self, arguments, env):
        command = [self.executable, *map(str, arguments)]
        return {"args": command, "env": os.environ | self.env | (env or {}), "text": True}


def list_leases(depot):
    return depot.execute_sql("SELECT holder, expires_at FROM databases_lease")


def restore_sigint():
    """A `preexec_fn`. If the tests were started in the background, their children would ignore SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
