"""The `blastdepot` command. Results go to stdout. It exits with 0, 1 (failure) or 2 (usage error)."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from core.cli import run_and_exit
from core.home import get_home_path, has_own_home
lazy from databases.cli.locate import run_env as run_env
lazy from databases.cli.locate import run_path as run_path
lazy from databases.cli.pull import run_pull
lazy from databases.cli.status import run_status
lazy from databases.cli.use import run_use as run_use
lazy from databases.storage.discovery import list_blastdb_stores
lazy from merges.cli import main as run_merge
lazy from portal.cli.commands import run_command
lazy from portal.demo.run import main as run_demo
lazy from portal.startup import start_application
lazy from searches.cli.cite import run_cite
lazy from searches.cli.search import run_search
lazy from searches.cli.shards import run_shards

# These start without Django: job scripts call them often, and as any user.
STANDALONE_COMMANDS: dict[str, tuple[Callable[[list[str]], int], str]] = {
    "cite": (lambda argv: run_cite(argv), "Print a methods sentence for a database or a search."),
    "demo": (lambda argv: run_demo(argv), "Run a demo on sample data, with no network."),
    "env": (lambda argv: run_env(argv), "Print the `export BLASTDB=...` line."),
    "merge": (lambda argv: run_merge(argv), "Merge the results of a sharded search."),
    "path": (lambda argv: run_path(argv), "Print the -db value of a database's live version."),
    "search": (
        lambda argv: run_search(argv, start_django),
        "Run a BLAST command in parallel, here or on a cluster.",
    ),
    "use": (lambda argv: run_use(argv, start_django), "Run a command while holding a lease on a database."),
}

# Replacements that read only the store, for users without a home directory.
READER_COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "pull": lambda argv: run_pull(argv),
    "shards": lambda argv: run_shards(argv),
    "status": lambda argv: run_status(argv),
}


def start_django(with_web_apps: bool = False) -> None:
    """Start Django so that models are usable, creating the home directory on first use."""
    start_application(with_web_apps)


def main() -> NoReturn:
    gc.set_threshold(50_000)  # Imports create no garbage, yet collection takes a fifth of their time.
    run_and_exit(lambda: dispatch(sys.argv[1:]))


def dispatch(argv: list[str]) -> int:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if argv and argv[0] in STANDALONE_COMMANDS:
        return STANDALONE_COMMANDS[argv[0]][0](argv[1:])
    if argv and argv[0] in READER_COMMANDS and _is_store_reader(argv):
        return READER_COMMANDS[argv[0]](argv[1:])
    return run_command(argv, {name: summary for name, (_, summary) in STANDALONE_COMMANDS.items()})


def _is_store_reader(argv: list[str]) -> bool:
    """Return whether the command must read a store directly, because the caller has no home of their own."""
    if any(argument.partition("=")[0] == "--store" for argument in argv):
        return True
    if has_own_home() or os.environ.get("DATABASE_URL"):
        return False
    # A BLASTDEPOT_HOME that does not exist yet is a request to create it.
    is_new_home = os.environ.get("BLASTDEPOT_HOME") and not os.path.exists(get_home_path() / "private")  # noqa: PTH110
    return not is_new_home or bool(list_blastdb_stores())
