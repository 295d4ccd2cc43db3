"""Install the package from a wheel and from a git URL, and smoke-test it outside the checkout.

The git URL installs HEAD. If this script runs as root, the installation and the tests run as `nobody`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin

import requests

from databases.blastdb.process import OFFLINE_VARIABLES
from tests.released.client import PortalClient
from tests.support.oidc import CLIENT_ID, CLIENT_SECRET, OidcProvider
from tests.support.services import (
    create_redis_server,
    find_free_port,
    is_listening,
    run_azurite,
    run_postgres,
    wait_until,
)

ROOT = Path(__file__).resolve().parent.parent
IS_ROOT = os.geteuid() == 0


class UnprivilegedUser:
    """Runs commands in the directory `home` with a minimal environment."""

    def __init__(self, home: Path, uid: int = 65534) -> None:
        self.home = home
        self.popen_options: dict[str, Any] = {
            "cwd": home,
            "env": {
                "HOME": str(home),
                "PATH": "/usr/local/bin:/usr/bin:/bin",
                **OFFLINE_VARIABLES,
            },
            "text": True,
        }
        if IS_ROOT:
            subprocess.run(["chown", "-R", str(uid), home], check=True)
            self.popen_options |= {"user": uid, "group": uid, "extra_groups": []}

    def run_command(self, *command: str | Path) -> str:
        return subprocess.check_output(command, timeout=600, **self.popen_options)

    @contextmanager
    def use_settings(self, **settings: str) -> Iterator[None]:
        previous_env = self.popen_options["env"]
        self.popen_options["env"] = previous_env | settings
        try:
            yield
        finally:
            self.popen_options["env"] = previous_env

    @contextmanager
    def run_server(self, executable: Path, *arguments: str) -> Iterator[str]:
        """Run `blastdepot serve` with `arguments`, and yield the portal's URL."""
        port = find_free_port()
        with subprocess.Popen(
            [executable, "serve", f"--bind=127.0.0.1:{port}", *arguments], **self.popen_options
        ) as server:
            try:
                wait_until(lambda: is_listening(port) or server.poll() is not None, "the portal")
                yield f"http://127.0.0.1:{port}"
            finally:
                server.terminate()
        exit_unless(server.returncode == 0, f"`serve` exited with status {server.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # Resolve symlinks, because `nobody` cannot access a symlink in root's home directory.
    parser.add_argument("--python", default=os.path.realpath(sys.executable))
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory(prefix="blastdepot-install-") as name:
        directory = Path(name)
        directory.chmod(0o755)  # A second user runs the installed command too.
        build_distributions(python, directory)
        user = UnprivilegedUser(directory)
        for origin in (next(directory.glob("blastdepot-*.whl")), f"git+file://{directory}/repository.git"):
            user.run_command(python, "-m", "venv", "venv")
            user.run_command(
                "venv/bin/pip", "install", "-q", "--no-compile", "--no-index", "--find-links=wheels", origin
            )
            is_wheel = isinstance(origin, Path)
            run_smoke_tests(user, with_services=is_wheel)
            print(f"Smoke tests passed for the installation from {origin}", flush=True)
            for subdirectory in ("venv", ".blastdepot", ".blastdepot-demo"):
                shutil.rmtree(directory / subdirectory)


def build_distributions(python: str, directory: Path) -> None:
    """Write the project's wheel, its dependencies' wheels and a bare clone to `directory`.

    pip uses the caller's registry configuration and no constraints, so it resolves the latest versions.
    """
    pip = [sys.executable, "-m", "pip", "--python", python, "wheel", "--quiet"]
    subprocess.run([*pip, "--wheel-dir", directory / "wheels", f"{ROOT}[sso]", "hatchling"], check=True)
    wheel = next(directory.glob("wheels/blastdepot-*.whl"))
    wheel.rename(directory / wheel.name)
    subprocess.run(
        ["git", "clone", "-q", "--bare", "--no-local", ROOT, directory / "repository.git"], check=True
    )


def run_smoke_tests(user: UnprivilegedUser, with_services: bool) -> None:
    executable = user.home / "venv/bin/blastdepot"
    with subprocess.Popen(
        [executable, "demo", "--bind=127.0.0.1:0"], stdout=subprocess.PIPE, **user.popen_options
    ) as demo:
        try:
            banner = read_demo_banner(demo)
            check_portal(banner["Portal"], banner["User"], banner["Password"])
            sample_directory = next(user.home.glob("venv/lib/*/site-packages/portal/demo/sample"))
            check_sync(user, executable, banner["Mirror"], sample_directory)
            check_merge(user, executable, sample_directory)
            if with_services:
                check_services(user, executable, banner["Mirror"])
                check_single_sign_on(user, executable)
        finally:
            demo.terminate()
    exit_unless(demo.returncode == 0, f"`demo` exited with status {demo.returncode}")


def read_demo_banner(demo: subprocess.Popen[str]) -> dict[str, str]:
    banner = {}
    for line in demo.stdout or []:
        label, _, value = line.partition(":")
        banner[label] = value.strip()
        if label == "Password":
            return banner
    sys.exit("`demo` exited before it printed the login credentials.")


def check_portal(url: str, username: str, password: str) -> None:
    opener = urllib.request.build_opener(
        urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({})
    )
    form = opener.open(url, timeout=120)
    token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', form.read().decode())[0]
    fields = {"username": username, "password": password, "csrfmiddlewaretoken": token}
    page = opener.open(form.url, urlencode(fields).encode()).read().decode()
    exit_unless("Log out" in page, f"login as {username} with the printed password failed")
    assets = re.findall(r'"(/static/[^"]+)"', page)
    exit_unless(any(asset.endswith(".css") for asset in assets), f"{url} references no stylesheet")
    for asset in assets:
        opener.open(urljoin(url, asset)).close()


def check_sync(user: UnprivilegedUser, executable: Path, mirror_url: str, sample_directory: Path) -> None:
    user.run_command(executable, "source", "add", "local", "--kind", "archives", "--url", mirror_url)
    user.run_command(executable, "add", "demo_prot", "--source", "local")
    user.run_command(executable, "sync", "demo_prot")
    search_script = 'eval "$("$0" env)"; blastp -db demo_prot -query "$1" -outfmt "6 ssciname"'
    output = user.run_command(
        "sh", "-ec", search_script, executable, sample_directory / "queries/demo_prot.fa"
    )
    exit_unless(
        bool(output) and "N/A" not in output, f"expected taxonomy names from blastp, actual {output!r}"
    )


def check_merge(user: UnprivilegedUser, executable: Path, sample_directory: Path) -> None:
    actual = user.run_command(executable, "merge", *sorted(sample_directory.glob("results/*_shard_*.tsv")))
    expected = (sample_directory / "results/demo_nucl_whole.tsv").read_text()
    exit_unless(
        get_data_rows(actual) == get_data_rows(expected),
        "the merged rows differ from those of the unsharded search",
    )


def check_services(user: UnprivilegedUser, executable: Path, mirror_url: str) -> None:
    """Sync one database to a file store and one to Azurite, through workers on Redis and PostgreSQL."""
    with (
        create_redis_server() as redis,
        run_postgres() as postgres_url,
        tempfile.TemporaryDirectory() as azurite_directory,
        run_azurite(azurite_directory) as connection_string,
        user.use_settings(
            BLASTDEPOT_HOME=str(user.home / "services"),
            DATABASE_URL=f"{postgres_url}/postgres",
            CELERY_BROKER_URL=f"redis://127.0.0.1:{redis.port}/0",
            AZURE_STORAGE_CONNECTION_STRING=connection_string,
        ),
    ):
        user.run_command(
            executable, "source", "add", "local", "--kind", "archives", "--url", mirror_url, "--default"
        )
        user.run_command(executable, "store", "add", "cloud", "--kind", "azure")
        token = user.run_command(executable, "token", "create", "check", "--scope", "operate").strip()
        with user.run_server(executable) as url:
            client = PortalClient(url, token)
            for name, store in {"demo_nucl": "local", "demo_prot": "cloud"}.items():
                client.call("POST", "databases", json={"name": name, "store": store})
                job_id = client.call("POST", f"databases/{name}/sync").json()["id"]
                job = client.wait_until_inactive(f"jobs/{job_id}")
                exit_unless(
                    job["outcome"] == "updated",
                    f"the sync to store {store} has outcome {job['outcome']!r}: {job['message']}",
                )
            check_researcher(user, executable, url)


def check_researcher(service_user: UnprivilegedUser, executable: Path, url: str) -> None:
    """Search as a second user, who has only BLASTDB and then also a token."""
    token = service_user.run_command(executable, "token", "create", "researcher", "--scope", "search").strip()
    sample_directory = next(service_user.home.glob("venv/lib/*/site-packages/portal/demo/sample"))
    with tempfile.TemporaryDirectory(prefix="blastdepot-researcher-") as home:
        user = UnprivilegedUser(Path(home), uid=65533)

        def check_search(program: str, name: str, *options: str) -> None:
            command = [
                program,
                "-db",
                name,
                "-query",
                str(sample_directory / f"queries/{name}.fa"),
                "-outfmt",
                "7 std ssciname",
            ]
            user.run_command(executable, "search", *options, "--", *command, "-out", "hits")
            with user.use_settings(BLASTDB=str(sample_directory / "databases")):
                expected = user.run_command(*command)
            exit_unless(
                Path(home, "hits").read_text() == expected,
                f"`search {' '.join(options)}` differs from {program}",
            )

        with user.use_settings(BLASTDB=str(service_user.home / "services/blastdb")):
            check_search("blastn", "demo_nucl", "--shards", "2")
            for arguments in (
                "status",
                "path demo_nucl",
                "shards demo_nucl 2",
                "pull demo_nucl copy",
                "cite hits",
            ):
                exit_unless(
                    "demo_nucl" in user.run_command(executable, *arguments.split()),
                    f"`{arguments}` printed no database",
                )
            with user.use_settings(BLASTDEPOT_URL=url, BLASTDEPOT_TOKEN=token):
                check_search("blastn", "demo_nucl")
                check_search("blastp", "demo_prot", "--executor", "celery")
        exit_unless(not Path(home, ".blastdepot").exists(), "a researcher's command created a home")


def check_single_sign_on(user: UnprivilegedUser, executable: Path) -> None:
    """Must run last, because the packages of the `sso` extra could mask an undeclared dependency."""
    wheel = next(user.home.glob("blastdepot-*.whl"))
    user.run_command("venv/bin/pip", "install", "-q", "--no-index", "--find-links=wheels", f"{wheel}[sso]")
    email = "admin@example.org"
    with (
        OidcProvider() as provider,
        requests.Session() as session,
        user.use_settings(
            BLASTDEPOT_OIDC_ISSUER=provider.url,
            BLASTDEPOT_OIDC_CLIENT_ID=CLIENT_ID,
            BLASTDEPOT_OIDC_CLIENT_SECRET=CLIENT_SECRET,
        ),
    ):
        provider.claims = {"sub": "1", "email": email, "email_verified": True}
        user.run_command(executable, "createsuperuser", "--no-input", "--username", email, "--email", email)
        with user.run_server(executable, "--only", "web") as url:
            session.trust_env = False
            session.get(f"{url}/admin/login/")
            page = session.post(
                f"{url}/oidc/sso/login/", {"csrfmiddlewaretoken": session.cookies["csrftoken"]}
            )
            exit_unless("Log out" in page.text, f"single sign-on as {email} failed")


def get_data_rows(table: str) -> list[str]:
    return [line for line in table.splitlines() if not line.startswith("#")]


def exit_unless(condition: bool, failure_message: str) -> None:
    if not condition:
        sys.exit(f"Smoke test failed: {failure_message}.")


if __name__ == "__main__":
    main()
