"""Settings for commands and workers. They omit the web apps, which triple the startup time."""

import os
import zoneinfo
from typing import Any

import environ

from core.environment import (
    get_boolean,
    get_list,
    get_number,
    get_string,
    load_settings_file,
    translate_setting_errors,
)
from core.home import get_home_path
from jobs.queue_names import COMPUTE_QUEUE, QUICK_QUEUE, SEARCH_QUEUE, SWEEP_QUEUE, TRANSFER_QUEUE

HOME = get_home_path()
PRIVATE = HOME / "private"
SCRATCH = PRIVATE / "scratch"


def _read_private_file(name: str) -> str:
    # --help must work when the home directory is missing or belongs to another user.
    return (PRIVATE / name).read_text().strip() if os.access(PRIVATE / name, os.R_OK) else ""


def _get_database_config() -> dict[str, Any]:
    url = get_string("DATABASE_URL")
    with translate_setting_errors(
        "DATABASE_URL", "a URL such as postgres://USER:PASSWORD@HOST/NAME, or sqlite:////PATH"
    ):
        if url.startswith(("postgres://", "postgresql://")):
            config: dict[str, Any] = environ.Env.db_url_config(url)
            if not config.get("NAME"):
                raise ValueError
            config["OPTIONS"] = {"connect_timeout": 10} | config.get("OPTIONS", {})
            return config | {"ENGINE": "core.backends.postgresql"}
        if url and not url.startswith("sqlite:////"):
            raise ValueError
    return {
        "ENGINE": "core.backends.sqlite",
        "NAME": url.removeprefix("sqlite:///") or str(PRIVATE / "depot.sqlite3"),
        # Without all three, concurrent writers get "database is locked".
        "OPTIONS": {
            "timeout": SQL_LOCK_SECONDS,
            "transaction_mode": "IMMEDIATE",
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        },
    }


if os.access(PRIVATE / "settings.env", os.R_OK):
    load_settings_file(PRIVATE / "settings.env")

DEBUG = False
SECRET_KEY = get_string("BLASTDEPOT_SECRET_KEY") or _read_private_file("secret_key")
SQL_LOCK_SECONDS = get_number("BLASTDEPOT_SQL_LOCK_SECONDS", 30, minimum=1)
DATABASES = {"default": _get_database_config()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = [
    "portal",
    "searches",
    "merges",
    "databases",
    "jobs",
    "accounts",
    "core",
    "constance",
    "django.contrib.auth",
    "django.contrib.contenttypes",
]

USE_I18N = False
TIME_ZONE = get_string("BLASTDEPOT_TIME_ZONE", "UTC")
with translate_setting_errors("BLASTDEPOT_TIME_ZONE", "a time zone name, such as Europe/Berlin"):
    zoneinfo.ZoneInfo(TIME_ZONE)

JOBS_CELERY_APP = "portal.celery.app"
JOBS_SILENT_SECONDS = get_number("BLASTDEPOT_JOBS_SILENT_SECONDS", 60, minimum=2)
JOBS_TURN_SECONDS = get_number("BLASTDEPOT_JOBS_TURN_SECONDS", 600)
WEB_PROCESSES = get_number("BLASTDEPOT_WEB_PROCESSES", 1, minimum=1)
WORKER_SLOTS = {
    queue: get_number(f"BLASTDEPOT_{queue.upper()}_JOBS", default, minimum=1)
    for queue, default in {TRANSFER_QUEUE: 4, COMPUTE_QUEUE: 2, QUICK_QUEUE: 2, SEARCH_QUEUE: 2}.items()
}
BREAKER_FAILURES = get_number("BLASTDEPOT_BREAKER_FAILURES", 5, minimum=1)
BREAKER_SECONDS = get_number("BLASTDEPOT_BREAKER_SECONDS", 120)
FIRST_RETRY_SECONDS = get_number("BLASTDEPOT_FIRST_RETRY_SECONDS", 1)
STALL_SECONDS = get_number("BLASTDEPOT_STALL_SECONDS", 60, minimum=0.1)
GRACE_DAYS = get_number("BLASTDEPOT_GRACE_DAYS", 7)
LEASE_SECONDS = get_number("BLASTDEPOT_LEASE_SECONDS", 300, minimum=1)
VERIFY_EVERY_DAYS = get_number("BLASTDEPOT_VERIFY_EVERY_DAYS", 30)
BUILD_SCRATCH = get_string("BLASTDEPOT_BUILD_SCRATCH")
AFTER_PUBLISH = get_string("BLASTDEPOT_AFTER_PUBLISH")
AFTER_PUBLISH_SECONDS = get_number("BLASTDEPOT_AFTER_PUBLISH_SECONDS", 600, minimum=0.1)
TICK_SECONDS = get_number("BLASTDEPOT_TICK_SECONDS", 60, minimum=1)
STALE_DAYS = get_number("BLASTDEPOT_STALE_DAYS", 30)
LOW_DISK_PERCENT = get_number("BLASTDEPOT_LOW_DISK_PERCENT", 5)
WEBHOOK_URL = get_string("BLASTDEPOT_WEBHOOK_URL")
MERGE_ROOTS = get_list("BLASTDEPOT_MERGE_ROOTS")
with translate_setting_errors(
    "BLASTDEPOT_MERGE_ROOTS", "a comma-separated list of absolute directories or STORE:PREFIX"
):
    if not all(root.startswith(("/", "~/")) or (":" in root and "://" not in root) for root in MERGE_ROOTS):
        raise ValueError
MERGE_STORE = get_string("BLASTDEPOT_MERGE_STORE")
MERGE_KEEP_DAYS = get_number("BLASTDEPOT_MERGE_KEEP_DAYS", 30, minimum=0.001)
MERGE_UPLOAD_MB = get_number("BLASTDEPOT_MERGE_UPLOAD_MB", 2000, minimum=1)
SEARCH_QUERY_MB = get_number("BLASTDEPOT_SEARCH_QUERY_MB", 100, minimum=0.001)
SEARCHES_PER_USER = get_number("BLASTDEPOT_SEARCHES_PER_USER", 4, minimum=1)
# 0 derives them from the worker's host.
SEARCH_THREADS = get_number("BLASTDEPOT_SEARCH_THREADS", 0)
SEARCH_MEMORY_GB = get_number("BLASTDEPOT_SEARCH_MEMORY_GB", 0)
DATA_UPLOAD_MAX_NUMBER_FILES = 500

ALERT_EMAILS = get_list("BLASTDEPOT_ALERT_EMAILS")
EMAIL_URL = get_string("BLASTDEPOT_EMAIL_URL")
EMAIL_TIMEOUT = 30
DEFAULT_FROM_EMAIL = get_string("BLASTDEPOT_EMAIL_FROM", "blastdepot@localhost")
if EMAIL_URL:
    with translate_setting_errors("BLASTDEPOT_EMAIL_URL", "a URL such as smtp+tls://USER:PASSWORD@HOST:587"):
        if EMAIL_URL.partition("://")[0] not in environ.Env.EMAIL_SCHEMES:
            raise ValueError
        globals().update(environ.Env.email_url_config(EMAIL_URL))

CONSTANCE_BACKEND = "constance.backends.database.DatabaseBackend"
CONSTANCE_CONFIG = {
    name: (get_boolean(name, default), description, bool)
    for name, default, description in [
        ("PREPARE_DB_INCLUDE_TAXONOMY", True, "Stage the taxonomy files with each database."),
        ("NIGHTLY_SYNC", True, "Look for updates on the schedule."),
        ("PAUSE_TRANSFERS", False, "Hold all downloads. They go on when this is switched off."),
        ("EXTENDED_OUTFMT", True, "Let merges take custom tabular columns."),
    ]
}

BROKER_FILE = PRIVATE / "broker.sqlite3"
EMBEDDED_BROKER = not get_string("CELERY_BROKER_URL")
CELERY_BROKER_URL = get_string("CELERY_BROKER_URL", f"sqla+sqlite:///{BROKER_FILE}")
with translate_setting_errors("CELERY_BROKER_URL", "a URL such as redis://HOST:6379/0"):
    if not EMBEDDED_BROKER and not CELERY_BROKER_URL.startswith(("redis://", "rediss://", "redis+socket://")):
        raise ValueError
CELERY_BROKER_TRANSPORT_OPTIONS = (
    {"connect_args": {"timeout": 30}}
    if EMBEDDED_BROKER
    else {"socket_connect_timeout": 2, "socket_timeout": 10, "global_keyprefix": "blastdepot:"}
)
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0}
CELERY_TASK_DEFAULT_QUEUE = QUICK_QUEUE
CELERY_TASK_IGNORE_RESULT = True
CELERY_RESULT_EXPIRES = None
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# Silences a Celery warning. It affects only late-acknowledged tasks, and this project has none.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
# A busy worker must not reserve a message that an idle one could take. Only Redis supports this.
CELERY_WORKER_DISABLE_PREFETCH = not EMBEDDED_BROKER
CELERY_TIMEZONE = TIME_ZONE
CELERY_BEAT_SCHEDULER = "databases.scheduling.beat:Scheduler"
CELERY_BEAT_SCHEDULE = {
    "Requeue stale jobs": {
        "task": "jobs.recover",
        "schedule": 5,
        "options": {"queue": SWEEP_QUEUE, "expire_seconds": 60},
    },
    "Run the periodic check": {
        "task": "databases.run_periodic_check",
        "schedule": TICK_SECONDS,
        "options": {"queue": SWEEP_QUEUE, "expire_seconds": 60},
    },
    "Send alerts": {
        "task": "databases.update_alerts",
        "schedule": TICK_SECONDS,
        "options": {"queue": QUICK_QUEUE, "expire_seconds": 60},
    },
    "Expire old merges": {
        "task": "merges.delete_expired",
        "schedule": 3600,
        "options": {"queue": COMPUTE_QUEUE, "expire_seconds": 3600},
    },
    "Expire old searches": {
        "task": "searches.delete_expired",
        "schedule": 3600,
        "options": {"queue": COMPUTE_QUEUE, "expire_seconds": 3600},
    },
    "Delete old jobs and messages": {
        "task": "portal.delete_old_records",
        "schedule": 3600,
        "options": {"queue": SWEEP_QUEUE, "expire_seconds": 3600},
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "ERROR"}, "jobs": {"level": "INFO"}},
}
