"""Holds a lease for the duration of a command."""

import getpass
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from core.environment import get_string
from core.exceptions import DepotError
from databases.cli.lease_grant import LeaseGrant
from databases.services.lease_renewal import LeaseLostError, renew_in_background
from databases.storage.stored_version import StoredVersion
lazy from databases.cli.portal_client import PortalClient
lazy from databases.cli.remote_lease import acquire_remote_lease

JOB_ID_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")


def hold_remote_lease(
    version: StoredVersion, program: str, on_lost: Callable[[], object] = lambda: None
) -> AbstractContextManager[None]:
    """Hold a lease on `version` if BLASTDEPOT_URL is set."""
    if not get_string("BLASTDEPOT_URL"):
        return nullcontext()
    client = PortalClient.from_environment()
    return hold_grant(
        acquire_remote_lease(client, version.name, describe_holder(program), version.label), on_lost
    )


@contextmanager
def hold_grant(grant: LeaseGrant, on_lost: Callable[[], object]) -> Iterator[None]:
    """Renew `grant` during the block, then release it. Raise DepotError if it was lost meanwhile."""
    is_lost = threading.Event()

    def handle_loss() -> None:
        is_lost.set()
        on_lost()

    try:
        with renew_in_background(grant.renew, grant.duration_seconds, handle_loss):
            yield
        if is_lost.is_set() or not _is_still_valid(grant):
            raise DepotError(
                f"The lease on version {grant.version} of {grant.database} was lost while the command "
                "ran. Discard its output, and run it again."
            )
    finally:
        _release_lease(grant)


def describe_holder(program: str) -> str:
    """Omit the program's arguments: they may contain secrets, and all staff can see the holder."""
    user = f"uid {os.getuid()}"
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    job_suffix = next((f", job {get_string(name)}" for name in JOB_ID_VARIABLES if get_string(name)), "")
    holder = f"{user}@{socket.gethostname()}: {program} (pid {os.getpid()}{job_suffix})"
    return holder.encode(errors="replace").decode()[:255]


def _is_still_valid(grant: LeaseGrant) -> bool:
    """Renew `grant` to confirm that its version was not pruned or found corrupt since the last renewal."""
    try:
        grant.renew()
    except LeaseLostError as error:
        print(error, file=sys.stderr)
        return False
    except Exception as error:  # An outage of the portal must not fail a finished command.
        print(f"warning: the lease could not be confirmed: {error}", file=sys.stderr)
    return True


def _release_lease(grant: LeaseGrant) -> None:
    try:
        grant.release()
    except LeaseLostError:
        pass
    except Exception as error:  # Must not replace the command's exit status.
        print(f"warning: the lease was not released, and will expire: {error}", file=sys.stderr)
