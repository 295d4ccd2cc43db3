from argparse import ArgumentParser
from typing import Any

from databases.management.base import DatabaseCommand, add_version, get_version


class Command(DatabaseCommand):
    help = "Delete a waiting update. No sync fetches its release again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="DB")
        add_version(parser, "the waiting one")

    def handle(self, **options: Any) -> None:
        self.carry_out("reject", self.named([options["name"]]), version=get_version(options))
