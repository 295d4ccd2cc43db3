"""One process of the service: `python -m portal.server.components NAME [SOCKET]`."""

import os
import signal
import sys
import threading

from core.cli import run_and_exit
from jobs.queue_names import COMPUTE_QUEUE, QUICK_QUEUE, SEARCH_QUEUE, SWEEP_QUEUE, TRANSFER_QUEUE
from portal.startup import load_django

WORKER_QUEUES = {
    TRANSFER_QUEUE: [TRANSFER_QUEUE],
    COMPUTE_QUEUE: [COMPUTE_QUEUE],
    QUICK_QUEUE: [QUICK_QUEUE, SWEEP_QUEUE],
    SEARCH_QUEUE: [SEARCH_QUEUE],
}
COMPONENTS = ("web", *WORKER_QUEUES, "beat")


def run_component(name: str, *arguments: str) -> int:
    threading.Thread(target=_watch_supervisor, args=[os.dup(0)], daemon=True).start()
    os.dup2(
        os.open(os.devnull, os.O_RDONLY), 0
    )  # Keeps job subprocesses from blocking on the supervisor's pipe.
    load_django(with_web_apps=name not in WORKER_QUEUES)
    if name == "web":
        from portal.server.web import WebApplication

        WebApplication(int(arguments[0])).run()
    else:
        from portal.server import workers

        workers.run_beat() if name == "beat" else workers.run_worker(name, WORKER_QUEUES[name])
    return 0


def _watch_supervisor(pipe_descriptor: int) -> None:
    os.read(pipe_descriptor, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    run_and_exit(lambda: run_component(*sys.argv[1:]))
