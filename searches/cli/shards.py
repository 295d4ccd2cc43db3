"""`blastdepot shards`. `run_shards` serves users without a home, and writes nothing to the store."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from core.cli import parse_positive_integer
from databases.blastdb.shards import Shard
from databases.cli.locate import create_parser, find_version
from databases.storage.paths import get_shard_directory
from databases.storage.stored_version import StoredVersion
from searches.cli.arguments import create_alias_directory
from searches.engine.exceptions import SearchError
from searches.engine.planning import list_shards
lazy from searches.cli.shard_script import plan_script

DESCRIPTION = (
    "Split a database into shards, and print one -db value per line. "
    "E-values are computed for the full database."
)


def run_shards(argv: list[str]) -> int:
    parser = create_parser("shards", DESCRIPTION)
    add_shards_arguments(parser)
    options = parser.parse_args(argv)
    version = find_version(options.name, options.version, options.store)
    shards = list_shards(version, options.count)
    directory = get_shard_directory(version.name, version.label, options.count)
    paths = [f"{directory}/{shard.alias_name}" for shard in shards]
    if all(
        version.storage.has_file(path) and version.storage.read_file(path) == shard.render_alias()
        for path, shard in zip(paths, shards, strict=True)
    ):
        print(format_shards(version, shards, version.storage.get_location(directory), options, lambda: None))
        return 0
    local_directory = Path(
        options.results or "shard-results", version.name, version.label, "shards", str(options.count)
    ).absolute()
    print(
        format_shards(
            version,
            shards,
            str(local_directory),
            options,
            lambda: _write_aliases(version, shards, local_directory),
        )
    )
    return 0


def add_shards_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="DB")
    parser.add_argument(
        "count", metavar="N", type=parse_positive_integer, help="at most the number of volumes"
    )
    parser.add_argument(
        "--version",
        "--label",
        metavar="LABEL",
        help="split this version (default: the leased one, or the live one)",
    )
    parser.add_argument(
        "--search", metavar="COMMAND", help="print this BLAST command for each shard, and the merge"
    )
    parser.add_argument(
        "--results",
        metavar="DIR",
        help="output directory of the searches (default: shard-results/DB-DIGEST, one for each search)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with commands as argument lists")


def format_shards(
    version: StoredVersion,
    shards: Sequence[Shard],
    alias_directory: str,
    options: argparse.Namespace,
    write_aliases: Callable[[], None],
) -> str:
    """Return the command's output. `write_aliases` is called only if the request is valid."""
    db_paths = [f"{alias_directory}/{shard.name}" for shard in shards]
    plan = (
        None
        if options.search is None
        else plan_script(version, shards, db_paths, options.search, options.results)
    )
    write_aliases()
    if not options.json:
        return plan.to_shell_script() if plan else "\n".join(db_paths)
    content = plan.to_json() if plan else {"shards": list(map(Shard.to_json, shards, db_paths, strict=True))}
    return json.dumps({"database": version.name, "version": version.label} | content, indent=2)


def _write_aliases(version: StoredVersion, shards: Sequence[Shard], directory: Path) -> None:
    if version.local_directory is None:
        raise SearchError(
            f"{version.name} is on Azure. "
            f"Copy a shard to this host with `blastdepot pull {version.name} DIR --shard K/N`."
        )
    create_alias_directory(directory)
    for shard in shards:
        path, alias = directory / shard.alias_name, shard.render_alias(f"{version.local_directory}/")
        if not path.exists() or path.read_bytes() != alias:  # A running search may be reading it.
            path.write_bytes(alias)
