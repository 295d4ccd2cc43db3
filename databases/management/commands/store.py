import os
from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from core.cli import parse_positive_integer
from databases.management.configuration import ConfigurationCommand
from databases.models import Store
from databases.services.configuration import write_store_index


class Command(ConfigurationCommand):
    help = "Add, list or remove the stores that hold database versions. Built in: local, in BLASTDEPOT_HOME."
    model = Store

    def add_field_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--kind", choices=Store.Kind.values, required=True)
        filesystem_group = parser.add_argument_group("file system")
        filesystem_group.add_argument(
            "--path",
            metavar="DIR",
            type=lambda path: path and os.path.abspath(path),  # noqa: PTH100
        )
        filesystem_group.add_argument("--owner")
        filesystem_group.add_argument("--group")
        filesystem_group.add_argument(
            "--folder-mode", dest="directory_mode", metavar="MODE", help="(default: 0755)"
        )
        filesystem_group.add_argument("--file-mode", metavar="MODE", help="(default: 0644)")
        azure_group = parser.add_argument_group("Azure")
        azure_group.add_argument("--container", help="(default: blast-db)")
        azure_group.add_argument(
            "--account-url", metavar="URL", help="authenticate with a SAS or DefaultAzureCredential"
        )
        azure_group.add_argument(
            "--secret-variable",
            metavar="NAME",
            help="the environment variable with the connection string or SAS "
            "(default: AZURE_STORAGE_CONNECTION_STRING)",
        )
        azure_group.add_argument(
            "--flat-folder",
            dest="flat_copy_enabled",
            action=BooleanOptionalAction,
            help="maintain the flat copy <db>/ for ElasticBLAST (default: on)",
        )
        azure_group.add_argument(
            "--window-start", metavar="HH:MM", help="the start of the window for unattended flat copy updates"
        )
        azure_group.add_argument(
            "--window-hours", metavar="N", type=parse_positive_integer, help="(default: 2)"
        )
        azure_group.add_argument(
            "--server-side-copy",
            action=BooleanOptionalAction,
            help="let Azure copy directly from S3 or GCS (default: off)",
        )

    def handle(self, **options: Any) -> None:
        super().handle(**options)
        write_store_index()

    def get_columns(self, store: Store) -> dict[str, Any]:
        return {"LOCATION": store.location}
