"""Runs Azurite, Redis and PostgreSQL on free loopback ports. A missing program fails the test."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, description="the condition", timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {timeout} s waiting for {description}."
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def find_program(name, *directories):
    path = shutil.which(name, path=os.pathsep.join([*map(str, directories), os.environ["PATH"]]))
    return path or pytest.fail(f"{name} is not installed. `make test` installs it.")


class ServiceProcess:
    def __init__(self, command, port, stop_signal=signal.SIGKILL, **options):
        self.command, self.port = [str(argument) for argument in command], port
        self._stop_signal, self._options = stop_signal, options

    def start(self):
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self._options)
            wait_until(lambda: is_listening(self.port) or self.process.poll() is not None, self.command[0])
            if self.process.poll() is not None:
                log.seek(0)
                pytest.fail(f"{self.command[0]} did not start: {log.read().decode()}")

    def stop(self):
        self.process.send_signal(self._stop_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def run_azurite(directory):
    """Yield the connection string."""
    port, key = find_free_port(), b64encode(os.urandom(64)).decode()
    executable = find_program("azurite-blob", PROJECT_ROOT / ".tools/node_modules/.bin")
    command = [executable, "--location", directory, "--blobHost", "127.0.0.1", "--blobPort", port]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    with ServiceProcess(command, port, env=os.environ | {"AZURITE_ACCOUNTS": f"devstoreaccount1:{key}"}):
        yield (
            f"DefaultEndpointsProtocol=http;AccountName=devstoreaccount1;AccountKey={key};"
            f"BlobEndpoint=http://127.0.0.1:{port}/devstoreaccount1;"
        )


def create_redis_server():
    port = find_free_port()
    return ServiceProcess(
        [find_program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], port
    )


@contextmanager
def run_postgres():
    """Yield the server's URL, without a database name."""
    directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    # PostgreSQL does not run as root.
    user_options = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
    port, password = find_free_port(), uuid.uuid4().hex
    with tempfile.TemporaryDirectory(prefix="blastdepot-postgres-") as directory:
        Path(directory, "password").write_text(password)
        if user_options:
            shutil.chown(directory, "nobody")
        initdb = [find_program("initdb", *directories), "-D", f"{directory}/data", "-U", "depot", "-A", "md5"]
        initdb += [f"--pwfile={directory}/password", "--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **user_options)
        command = [find_program("postgres", *directories), "-D", f"{directory}/data", "-F", "-k", ""]
        with ServiceProcess([*command, "-h", "127.0.0.1", "-p", port], port, signal.SIGQUIT, **user_options):
            pg_isready = find_program("pg_isready", *directories)
            readiness_check = [pg_isready, "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.call(readiness_check) == 0, "PostgreSQL")
            yield f"postgres://depot:{password}@127.0.0.1:{port}"
