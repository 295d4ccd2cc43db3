"""The base class of every BLAST Depot command that needs Django."""

import sys
from collections.abc import Sequence
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from core.formatting import format_table, replace_control_characters


class DepotCommand(BaseCommand):
    """After `report_error`, the command continues with its other items and exits with status 1."""

    # If true, a usage error prints the usage and exits with status 2. Otherwise it raises CommandError.
    is_command_line = False
    _has_failed = False

    def add_base_argument(self, parser: CommandParser, *args: Any, **kwargs: Any) -> None:
        parser.called_from_command_line = self.is_command_line
        if "--version" not in args:  # Django's option would print Django's version and exit 0.
            super().add_base_argument(parser, *args, **kwargs)

    def execute(self, *args: Any, **options: Any) -> None:
        super().execute(*args, **options)
        if self._has_failed:
            raise CommandError("")

    def report_error(self, message: object) -> None:
        self._has_failed = True
        print(f"error: {replace_control_characters(str(message))}", file=sys.stderr)

    def print_table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self.stdout.write(format_table(header, rows))
