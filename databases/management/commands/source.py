from argparse import ArgumentParser
from typing import Any

from core.cli import parse_positive_integer
from databases.management.configuration import ConfigurationCommand
from databases.models import Source


class Command(ConfigurationCommand):
    help = "Add, list or remove the upstream sources of databases. Built in: ncbi (the default), aws, gcp."
    model = Source

    def add_field_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--kind", choices=Source.Kind.values, required=True)
        parser.add_argument(
            "--url", required=True, help="the directory that contains latest-dir or the manifest"
        )
        parser.add_argument(
            "--connections",
            dest="max_connections",
            metavar="N",
            type=parse_positive_integer,
            help="the connection limit across all workers (default: 8)",
        )

    def get_columns(self, source: Source) -> dict[str, Any]:
        health = (
            "paused"
            if source.is_paused
            else "failing"
            if source.error
            else "ok"
            if source.reached_at
            else "not contacted"
        )
        return {"CONNECTIONS": source.max_connections, "HEALTH": health, "URL": source.url}
