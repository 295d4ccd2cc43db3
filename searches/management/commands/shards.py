from argparse import ArgumentParser, Namespace
from typing import Any

from core.management.base import DepotCommand
from databases.cli.locate import add_store_option
from databases.jobs.maintenance import ShardsJob
from databases.management.base import run_job_or_raise, submit_command_job
from databases.services.leased_versions import get_leased_label
from databases.services.lookup import find_database
from databases.services.manifest import describe_version
from databases.services.shards import plan_shards
from searches.cli.shards import DESCRIPTION, add_shards_arguments, format_shards


class Command(DepotCommand):
    help = DESCRIPTION

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_shards_arguments(parser)
        add_store_option(parser)

    def handle(self, **options: Any) -> None:
        database, shard_count = find_database(options["name"]), options["count"]
        version = database.get_version(options["version"] or get_leased_label(database.name))
        stored_shards = plan_shards(version, shard_count)

        def write_aliases() -> None:
            is_outdated = any(shard.find_outdated_files(database.storage) for shard in stored_shards)
            if shard_count not in version.shard_counts or is_outdated:
                run_job_or_raise(
                    submit_command_job(ShardsJob(count=shard_count, version=version.label), database)
                )

        shards = [stored_shard.shard for stored_shard in stored_shards]
        directory = database.storage.get_location(stored_shards[0].directory)
        self.stdout.write(
            format_shards(describe_version(version), shards, directory, Namespace(**options), write_aliases)
        )
