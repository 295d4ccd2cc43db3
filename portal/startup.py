"""Start Django. On first use or after an upgrade, create the home directory and apply migrations."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.db import connection, transaction

from core.exceptions import DepotError
from core.home import create_home, create_sqlite_file, maintain_space_reserve
from core.suspension import install_signal_handlers

BASE_SETTINGS_MODULE, WEB_SETTINGS_MODULE = "portal.settings.base", "portal.settings.web"
PROJECT_APPS = ("databases", "searches", "merges", "jobs", "accounts", "core", "portal")
ADVISORY_LOCK_ID = 0xB1A57


def load_django(with_web_apps: bool) -> None:
    """Set up Django without accessing the home directory or the SQL database."""
    os.environ["DJANGO_SETTINGS_MODULE"] = WEB_SETTINGS_MODULE if with_web_apps else BASE_SETTINGS_MODULE
    django.setup()


def start_application(with_web_apps: bool, migrate: bool = True) -> None:
    if apps.ready:
        return
    create_home()
    load_django(with_web_apps)
    install_signal_handlers()
    maintain_space_reserve()
    if connection.vendor == "sqlite":
        create_sqlite_file(Path(connection.settings_dict["NAME"]))
    if settings.EMBEDDED_BROKER:
        create_sqlite_file(settings.BROKER_FILE)
    if migrate:
        apply_pending_migrations()


def build_module_command(*arguments: str) -> list[str]:
    # -P keeps a `jobs.py` in the working directory from shadowing this project's package.
    return [sys.executable, "-P", "-m", *arguments]


def apply_pending_migrations() -> None:
    marker_path = settings.PRIVATE / "migrating"
    # The usual case takes no lock, because a suspended command could hold it indefinitely.
    if not _is_new_sqlite_file() and not _has_pending_migrations() and not marker_path.exists():
        return
    with os.fdopen(os.open(settings.PRIVATE / "lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        _call_advisory_lock_function("pg_advisory_lock")
        if _has_pending_migrations() or marker_path.exists():
            marker_path.touch(0o600)
            command = build_module_command(
                "portal", "migrate", "--no-input", "--skip-checks", "--verbosity=0"
            )
            # The child shares the lock, which therefore lasts even if this process is killed.
            if subprocess.call(command, stdout=sys.stderr, pass_fds=[lock_file.fileno()]):
                raise DepotError("Cannot migrate the portal's SQL database. See the error above.")
            marker_path.unlink()
        _call_advisory_lock_function("pg_advisory_unlock")


def _is_new_sqlite_file() -> bool:
    """Return whether the SQLite file is empty.

    Concurrent first connections fail, because SQLite does not wait to switch a file to WAL mode.
    """
    return connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).stat().st_size


def _call_advisory_lock_function(function_name: str) -> None:
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = 0")  # Another host's migration may take minutes.
            cursor.execute(f"SELECT {function_name}(%s)", [ADVISORY_LOCK_ID])


def _has_pending_migrations() -> bool:
    """Compare migration names only, because Django's check imports every migration."""
    if "django_migrations" not in connection.introspection.table_names():
        return True
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        applied_migrations = set(cursor.fetchall())
    available_migrations = {
        (app.label, file.stem)
        for app in apps.get_app_configs()
        for file in Path(app.path, "migrations").glob("[0-9]*.py")
    }
    if unknown_migrations := sorted(
        f"{app}.{name}" for app, name in applied_migrations - available_migrations if app in PROJECT_APPS
    ):
        raise DepotError(
            f"A newer BLAST Depot has migrated the portal's SQL database ({unknown_migrations[0]}). "
            "Upgrade this installation, or restore a backup from before that migration."
        )
    return bool(available_migrations - applied_migrations)
