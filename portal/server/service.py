"""The service that `serve` and `demo` run."""

import fcntl
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.conf import settings
from django.db import connection

from core.exceptions import DepotError
from portal.server.address import get_listener_url
from portal.server.broker import prepare_embedded_broker
from portal.server.supervisor import install_stop_handlers, supervise_components


def run_service(components: Sequence[str], listener: socket.socket | None, welcome_message: str = "") -> None:
    stop_signals = install_stop_handlers()
    prepare_embedded_broker()
    connection.close()
    if os.geteuid() == 0:
        print("warning: running as root. An unprivileged user is sufficient, and safer.", file=sys.stderr)
    url_suffix = f" at {get_listener_url(listener)}" if listener else ""
    print(
        f"Running {', '.join(components)}{url_suffix} (home: {settings.HOME}). Ctrl-C stops it.",
        file=sys.stderr,
    )
    print(welcome_message, end="", flush=True)
    supervise_components(components, listener, stop_signals)


@contextmanager
def lock_scheduler() -> Iterator[None]:
    """Hold the scheduler lock, because two beat processes would start each scheduled job twice."""
    path = settings.PRIVATE / "beat.lock"
    path.touch(0o600)
    with path.open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DepotError(
                f"A scheduler is already running for {settings.HOME}. "
                "To add workers, run `blastdepot serve --only workers`."
            ) from None
        yield
