import json
from argparse import ArgumentParser
from typing import Any

from django.db.models import Q

from core.formatting import format_size
from core.management.base import DepotCommand
from databases.management.base import read_catalog
from databases.models import Database
from databases.selectors import serialize_catalog_entry
from databases.services.lookup import find_source, get_catalog


class Command(DepotCommand):
    help = "List the databases in a source's catalog. Sizes are the source's own estimates."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "word", nargs="?", default="", help="list only databases whose name or title contains this"
        )
        parser.add_argument("--source", metavar="NAME", help="(default: the default source)")
        parser.add_argument("--json", action="store_true")

    def handle(self, **options: Any) -> None:
        source = read_catalog(find_source(options["source"]), names_only=False)
        entries = get_catalog(source).filter(
            Q(name__icontains=options["word"]) | Q(title__icontains=options["word"])
        )
        if options["json"]:
            return self.stdout.write(
                json.dumps([serialize_catalog_entry(entry) for entry in entries], indent=2)
            )
        tracked_names = set(Database.objects.tracked().values_list("name", flat=True))
        rows = [
            (
                entry.name,
                entry.dbtype,
                format_size(entry.size) if entry.size else "",
                entry.upstream_date,
                "yes" if entry.name in tracked_names else "",
                entry.title,
            )
            for entry in entries
        ]
        return self.print_table(("NAME", "TYPE", "SIZE", "UPDATED", "TRACKED", "TITLE"), rows)
