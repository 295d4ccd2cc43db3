from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from core.management.base import DepotCommand
from core.processes import get_host_id
from databases.cli import pull
from databases.cli.locate import add_store_option
from databases.services.leased_versions import get_leased_label
from databases.services.leases import hold_lease
from databases.services.lookup import find_database
from databases.services.manifest import describe_version


class Command(DepotCommand):
    help = pull.DESCRIPTION

    def add_arguments(self, parser: ArgumentParser) -> None:
        pull.add_pull_arguments(parser)
        add_store_option(parser)

    def handle(
        self, database: str, output_directory: Path, shard: tuple[int, int] | None, version: str, **_: Any
    ) -> None:
        holder = f"pull to {get_host_id()}:{output_directory.absolute()}"
        with hold_lease(find_database(database), holder, version or get_leased_label(database)) as lease:
            self.stdout.write(
                pull.pull_with_progress(describe_version(lease.version), output_directory, shard)
            )
