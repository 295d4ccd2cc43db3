"""Find, list and run the commands that need Django: the project's first, then Django's built-in ones."""

import difflib
import sys
from pathlib import Path
from typing import cast
lazy from importlib.metadata import version

from django.core.management import (
    BaseCommand,
    CommandError,
    execute_from_command_line,
    find_commands,
    get_commands,
    load_command_class,
)
from django.db import DatabaseError, InterfaceError

from core.exceptions import DepotError
from core.formatting import format_single_line
from core.management.base import DepotCommand
from portal.startup import PROJECT_APPS, apply_pending_migrations, load_django, start_application

PROGRAM = "blastdepot"
# Built-in commands that must not trigger an automatic migration.
NO_MIGRATION_COMMANDS = {"check", "dbshell", "makemigrations", "migrate", "showmigrations", "sqlmigrate"}
DJANGO_OPTIONS = {
    *("--verbosity", "--settings", "--pythonpath", "--traceback"),
    *("--no-color", "--force-color", "--skip-checks"),
}


def run_command(argv: list[str], standalone_summaries: dict[str, str]) -> int:
    name, *arguments = argv or [""]
    if name in ("", "-h", "--help"):
        print(_format_usage(standalone_summaries), file=sys.stdout if name else sys.stderr)
        return 0 if name else 2
    if name in ("version", "--version"):
        print(PROGRAM, version(PROGRAM))
        return 0
    try:
        if app := _find_project_commands().get(name):
            return _run_project_command(app, name, arguments)
        return _run_django_command(name, arguments, standalone_summaries)
    except (DatabaseError, InterfaceError) as error:
        hint = " Check DATABASE_URL, or the SQLite file and the free space in BLASTDEPOT_HOME."
        message = f"The portal's SQL database failed: {format_single_line(str(error))}."
        raise DepotError(message if "lock" in message else message + hint) from None


def _find_project_commands() -> dict[str, str]:
    root = Path(__file__).parents[2]
    return {name: app for app in PROJECT_APPS for name in find_commands(str(root / app / "management"))}


def _has_help_option(arguments: list[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments))


def _run_project_command(app: str, name: str, arguments: list[str]) -> int:
    (load_django if _has_help_option(arguments) else start_application)(with_web_apps=False)
    command = cast(DepotCommand, load_command_class(app, name))
    command.suppressed_base_arguments = DJANGO_OPTIONS
    command.is_command_line = True
    options = vars(command.create_parser(PROGRAM, name).parse_args(arguments))
    try:
        command.execute(*options.pop("args", ()), **options | {"skip_checks": True})
    except CommandError as error:
        if str(error):
            print(f"error: {error}", file=sys.stderr)
        return error.returncode
    return 0


def _run_django_command(name: str, arguments: list[str], standalone_summaries: dict[str, str]) -> int:
    if _has_help_option(arguments):
        load_django(with_web_apps=True)
    else:
        start_application(with_web_apps=True, migrate=False)
    if name not in get_commands():
        matches = difflib.get_close_matches(name, [*standalone_summaries, *get_commands()], 1)
        hint = f"Did you mean `{matches[0]}`?" if matches else f"`{PROGRAM} --help` lists the commands."
        print(f"error: there is no command {name!r}. {hint}", file=sys.stderr)
        return 2
    if name not in NO_MIGRATION_COMMANDS and not _has_help_option(arguments):
        apply_pending_migrations()
    execute_from_command_line([PROGRAM, name, *arguments])
    return 0


def _format_usage(standalone_summaries: dict[str, str]) -> str:
    load_django(with_web_apps=True)
    project_summaries = {
        name: _get_summary(load_command_class(app, name)) for name, app in _find_project_commands().items()
    }
    lines = [
        f"  {name:<10}{summary}"
        for name, summary in sorted((project_summaries | standalone_summaries).items())
    ]
    return "\n".join(
        [
            f"usage: {PROGRAM} COMMAND [--help]\n",
            *lines,
            "\nDjango's commands also work: createsuperuser, changepassword, check, migrate and others.",
            "Settings and state are stored in BLASTDEPOT_HOME (default: ~/.blastdepot).",
        ]
    )


def _get_summary(command: BaseCommand) -> str:
    return format_single_line(command.help).partition(". ")[0].rstrip(".") + "."
