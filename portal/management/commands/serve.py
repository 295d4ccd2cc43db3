import sys
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import nullcontext
from typing import Any

from django.contrib.auth.models import User

from core.management.base import DepotCommand
from portal.checks import CHECK_TAG
from portal.server.address import Address, add_bind_option, open_listener
from portal.server.components import COMPONENTS, WORKER_QUEUES
from portal.server.service import lock_scheduler, run_service

COMPONENT_CHOICES = {"workers": list(WORKER_QUEUES)} | {name: [name] for name in COMPONENTS}


class Command(DepotCommand):
    help = "Run the portal, its workers and the scheduler. Stopping it returns running jobs to the queue."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_bind_option(parser)
        parser.add_argument(
            "--only",
            type=_parse_components,
            default=COMPONENTS,
            metavar="COMPONENT,...",
            help=f"run only these components: {', '.join(COMPONENT_CHOICES)} (default: all)",
        )

    def handle(self, *args: Any, bind: Address, only: list[str], **options: Any) -> None:
        self.check(tags=[CHECK_TAG])
        listener = open_listener(bind) if "web" in only else None
        if listener and not User.objects.exists():
            print("No user account exists yet. Run `blastdepot createsuperuser`.", file=sys.stderr)
        with lock_scheduler() if "beat" in only else nullcontext():
            run_service(only, listener)


def _parse_components(text: str) -> list[str]:
    try:
        selected_components = {
            component for name in text.split(",") for component in COMPONENT_CHOICES[name.strip()]
        }
    except KeyError as error:
        raise ArgumentTypeError(f"{error} is not one of {', '.join(COMPONENT_CHOICES)}") from None
    return [component for component in COMPONENTS if component in selected_components]
