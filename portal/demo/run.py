"""`blastdepot demo`. It selects its home directory before Django starts, so it cannot modify a real one."""

import argparse
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from core.exceptions import DepotError
from core.home import create_home, get_home_path
from databases.blastdb.tools import is_blast_installed
from portal.demo.layout import SAMPLE_DIRECTORY, publish_sample
from portal.demo.server import Server
from portal.server.address import Address, add_bind_option, get_listener_url, open_listener
from portal.server.components import COMPONENTS
from portal.startup import build_module_command, start_application

DEFAULT_HOME = "~/.blastdepot-demo"
DEMO_DATABASES = ("demo_nucl", "demo_prot")
EXTERNAL_SERVICE_VARIABLES = (
    *("DATABASE_URL", "CELERY_BROKER_URL", "BLASTDEPOT_AFTER_PUBLISH"),
    *("BLASTDEPOT_WEBHOOK_URL", "BLASTDEPOT_ALERT_EMAILS", "BLASTDEPOT_MERGE_STORE"),
    *("BLASTDB", "BLASTDEPOT_URL"),
)
DEMO_NAME = "demo"  # The name of the source and of the user.


def main(argv: Sequence[str]) -> int:
    arguments = _create_parser().parse_args(argv)
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    if arguments.mirror_only:
        with _serve_mirror(arguments.bind) as url:
            print(url, flush=True)
            signal.pause()
        return 0
    with open_listener(arguments.bind) as listener:
        _prepare_home(arguments.home)
        start_application(with_web_apps=False)
        _run_demo(listener)
    return 0


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="blastdepot demo",
        description="Sync sample databases from a local mirror, merge a sharded search and start the portal. "
        "It needs no network and no BLAST+. If BLAST+ is installed, it also runs a search.",
    )
    add_bind_option(parser)
    parser.add_argument("--home", metavar="DIR", help=f"(default: BLASTDEPOT_HOME, or else {DEFAULT_HOME})")
    parser.add_argument("--mirror-only", action="store_true", help="only serve the sample mirror, at --bind")
    return parser


def _prepare_home(requested_home: str | None) -> None:
    os.environ["BLASTDEPOT_HOME"] = requested_home or os.environ.get("BLASTDEPOT_HOME") or DEFAULT_HOME
    home = get_home_path()
    os.environ["BLASTDEPOT_HOME"] = str(home)
    marker_path = home / "private" / "demo"
    if os.path.lexists(marker_path.parent) and not os.path.lexists(marker_path):
        raise DepotError(
            f"{home} is not a demo home, and the demo would modify it. Choose another with --home DIR."
        )
    for name in EXTERNAL_SERVICE_VARIABLES:
        os.environ.pop(name, None)
    create_home()
    marker_path.touch(0o600)


@contextmanager
def _serve_mirror(address: Address) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="blastdepot-mirror-") as directory:
        publish_sample(Path(directory))
        with Server(Path(directory), host=address.host, port=address.port) as server:
            yield server.url


def _run_demo(listener: socket.socket) -> None:
    from databases.models import Source
    from portal.server.service import lock_scheduler, run_service

    with lock_scheduler(), _serve_mirror(Address("127.0.0.1", 0)) as url:
        Source.objects.update_or_create(
            name=DEMO_NAME, defaults={"kind": "archives", "url": url, "is_default": True}
        )
        _echo_and_run("sync", *DEMO_DATABASES)
        _echo_and_run("status")
        _merge_sample()
        if is_blast_installed():
            _search_sample()
        run_service(
            COMPONENTS,
            listener,
            _format_welcome_message(url, get_listener_url(listener), _reset_demo_password()),
        )


def _merge_sample() -> None:
    from databases.models import Version
    from merges.services import merge_in_foreground

    shard_paths = sorted((SAMPLE_DIRECTORY / "results").glob("*_shard_*.tsv"))
    file_names = [file.name for file in shard_paths]
    _echo_and_run(
        "merge", *file_names, "-o", str(get_home_path() / "merged.tsv"), cwd=SAMPLE_DIRECTORY / "results"
    )
    searched_version = Version.objects.filter(
        database__name=DEMO_DATABASES[0], state=Version.State.LIVE
    ).first()
    merge_in_foreground(shard_paths, "Sample merge", searched_version)


def _search_sample() -> None:
    from jobs.foreground import run_in_foreground
    from jobs.models import Job
    from searches.cli.local_portal import LocalPortal

    query_path = SAMPLE_DIRECTORY / "queries" / "demo_nucl.fa"
    blast_command = [
        "blastn",
        "-db",
        DEMO_DATABASES[0],
        "-query",
        query_path.name,
        "-outfmt",
        "6 qaccver saccver evalue ssciname",
    ]
    _echo_and_run(
        "search",
        "--shards",
        "2",
        "--work-dir",
        str(get_home_path()),
        "--",
        *blast_command,
        "-evalue",
        "1e-100",
        cwd=query_path.parent,
    )
    fields = {"name": "Sample search", "database": DEMO_DATABASES[0], "program": "blastn", "shards": 2}
    search = LocalPortal().submit_search(fields, {"query_file": query_path}, dispatch=False)
    run_in_foreground(list(Job.objects.filter(search=search["id"])))


def _echo_and_run(*arguments: str, cwd: Path | None = None) -> None:
    print(f"\n$ blastdepot {shlex.join(arguments)}", file=sys.stderr)
    if subprocess.call(build_module_command("portal", *arguments), stdout=sys.stderr, cwd=cwd):
        raise DepotError(
            f"The demo command `{arguments[0]}` failed. Delete {get_home_path()} to reset the demo."
        )


def _reset_demo_password() -> str:
    from django.contrib.auth.models import User

    user, _ = User.objects.get_or_create(
        username=DEMO_NAME, defaults={"is_staff": True, "is_superuser": True}
    )
    user.set_password(password := secrets.token_hex(10))
    user.save()
    return password


def _format_welcome_message(mirror_url: str, portal_url: str, password: str) -> str:
    program = shlex.quote(str(Path(sys.executable).with_name("blastdepot")))
    query = shlex.quote(str(SAMPLE_DIRECTORY / "queries" / "demo_prot.fa"))
    lines = [
        "\nWith BLAST+ installed, try this in another terminal:",
        f"  export BLASTDEPOT_HOME={shlex.quote(str(get_home_path()))}",
        f'  eval "$({program} env)"',
        f'  blastp -db demo_prot -query {query} -outfmt "6 sacc staxid ssciname"',
        f"\nMirror:   {mirror_url}",
        f"Portal:   {portal_url}",
        f"User:     {DEMO_NAME}",
        f"Password: {password}\n",
    ]
    return "\n".join(lines)
