"""`blastdepot use DB -- COMMAND...`"""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from core.environment import get_string
from core.exceptions import DepotError
from databases.cli import child_process
from databases.cli.lease_grant import LeaseGrant
from databases.cli.leasing import describe_holder, hold_grant
from databases.services.leased_versions import export_leased_label, get_leased_label
from databases.storage.paths import get_version_directory
lazy from databases.cli import local_lease, remote_lease
lazy from databases.cli.portal_client import PortalClient


def run_use(argv: list[str], start_django: Callable[[], None]) -> int:
    options, command = _parse_arguments(argv)
    # Copy it before Django starts and adds the portal's settings, which include secrets.
    environment = dict(os.environ)
    label = options.version or get_leased_label(options.database)
    holder = options.holder or describe_holder(Path(command[0]).name)
    grant = _acquire_lease(options.database, holder, label, start_django)
    lease_lost_event = threading.Event()
    with child_process.block_relayed_signals(), hold_grant(grant, lambda: _stop_command(lease_lost_event)):
        environment |= _build_lease_variables(grant, options.root, environment)
        return child_process.run_child(command, environment, lease_lost_event)


def _stop_command(lease_lost_event: threading.Event) -> None:
    lease_lost_event.set()
    os.kill(os.getpid(), signal.SIGCHLD)  # Wakes `child_process.run_child`.


def _parse_arguments(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="blastdepot use",
        usage="%(prog)s [options] DB -- COMMAND...",
        description="Run COMMAND under a lease, with BLASTDB set to the leased version. "
        "The exit status is COMMAND's.",
        epilog="On another host or as another user, set BLASTDEPOT_URL and BLASTDEPOT_TOKEN.",
    )
    parser.add_argument("database", metavar="DB")
    parser.add_argument(
        "--version", default="", metavar="LABEL", help="a stored version (default: the live one)"
    )
    parser.add_argument(
        "--holder", metavar="TEXT", help="the holder that `status` shows (default: user, host and command)"
    )
    parser.add_argument(
        "--root", type=Path, metavar="DIR", help="the store's mount point on this host, if it differs"
    )
    separator_index = argv.index("--") if "--" in argv else len(argv)
    options, unknown_arguments = parser.parse_known_args(argv[:separator_index])
    command = argv[separator_index + 1 :]
    if unknown_arguments and command:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    if not command or not command[0]:
        parser.error("give the command after --, as in: blastdepot use nt -- blastn -db nt -query q.fa")
    return options, command


def _acquire_lease(name: str, holder: str, label: str, start_django: Callable[[], None]) -> LeaseGrant:
    if get_string("BLASTDEPOT_URL"):
        return remote_lease.acquire_remote_lease(PortalClient.from_environment(), name, holder, label)
    return local_lease.acquire_local_lease(name, holder, label, start_django)


def _build_lease_variables(
    grant: LeaseGrant, root: Path | None, environment: dict[str, str]
) -> dict[str, str]:
    db_path = (
        str(root.absolute() / get_version_directory(grant.database, grant.version) / grant.database)
        if root
        else grant.db_path
    )
    variables = {
        "BLASTDEPOT_DATABASE": grant.database,
        "BLASTDEPOT_VERSION": grant.version,
        "BLASTDEPOT_DB": db_path,
    }
    variables |= export_leased_label(grant.database, grant.version)
    if "://" in db_path:
        print(
            f"{grant.database} is on Azure: BLASTDEPOT_DB is its URL, and BLASTDB is not set.",
            file=sys.stderr,
        )
        return variables
    if not (version_directory := Path(db_path).parent).is_dir():
        raise DepotError(
            f"{version_directory} is not a directory on this host. "
            "Mount the store there, or give its mount point with --root DIR."
        )
    # Keep only the directories of an outer `use`. BLAST could fall back on an unleased copy in any other.
    search_path = ":".join(filter(None, [str(version_directory), environment.get("BLASTDEPOT_LEASED")]))
    return variables | {"BLASTDB": search_path, "BLASTDEPOT_LEASED": search_path}
