from argparse import ArgumentParser
from typing import Any

from core.exceptions import DepotError
from core.management.base import DepotCommand
from jobs.health import get_running_services, get_unresponsive_local_processes
from jobs.queue_names import QUEUES, SEARCH_QUEUE

SERVICE_NAMES = ("beat", *QUEUES)


class Command(DepotCommand):
    help = "Exit 0 if the scheduler and each queue's workers sent a heartbeat in the last two minutes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "names",
            nargs="*",
            metavar="NAME",
            help=f"any of {', '.join(SERVICE_NAMES)} (the default), or {SEARCH_QUEUE}",
        )

    def handle(self, *args: Any, names: list[str], **options: Any) -> None:
        services = set(names or SERVICE_NAMES)
        if missing_services := sorted(services - get_running_services()):
            raise DepotError(
                f"No recent heartbeat from {', '.join(missing_services)}. "
                "Check that `blastdepot serve` is running."
            )
        for heartbeat in get_unresponsive_local_processes():
            if heartbeat.service in services:
                pid = heartbeat.process.partition("+")[0]
                raise DepotError(f"Process {pid} ({heartbeat.service}) on this host sends no heartbeat.")
