from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from core.management.base import DepotCommand
from databases.services import galaxy


class Command(DepotCommand):
    help = "Export Galaxy's blastdb.loc and blastdb_p.loc."

    def add_arguments(self, parser: CommandParser) -> None:
        output_group = parser.add_mutually_exclusive_group(required=True)
        output_group.add_argument(
            "directory", nargs="?", type=Path, metavar="DIR", help="the output directory for both files"
        )
        output_group.add_argument(
            "--dbtype", choices=list(galaxy.TABLE_FILE_NAMES), help="print this table instead"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["dbtype"]:
            self.stdout.write(galaxy.render_table(options["dbtype"]))
        else:
            self.stdout.write("\n".join(map(str, galaxy.export_tables(options["directory"]))))
