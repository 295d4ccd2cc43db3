"""Maintenance of the embedded broker, which consists of kombu's tables in an SQLite file."""

import sqlite3
from contextlib import closing

from django.conf import settings
lazy from kombu import Connection
lazy from kombu.transport.sqlalchemy import Transport

from jobs.queue_names import ALL_QUEUES

POLL_INTERVAL_SECONDS = 0.2


def prepare_embedded_broker() -> None:
    """Create the tables and queues up front, because processes that start together would race to do it."""
    if not settings.EMBEDDED_BROKER:
        return
    _execute_sql("PRAGMA journal_mode=WAL")
    options = settings.CELERY_BROKER_TRANSPORT_OPTIONS
    with Connection(settings.CELERY_BROKER_URL, transport_options=options) as broker:
        for queue in ALL_QUEUES:
            broker.default_channel.queue_declare(queue)


def set_polling_interval() -> None:
    """Shorten kombu's one-second polling interval. Setting it as a transport option crashes kombu."""
    if settings.EMBEDDED_BROKER:
        Transport.polling_interval = POLL_INTERVAL_SECONDS


def delete_consumed_messages() -> None:
    if settings.EMBEDDED_BROKER:
        _execute_sql("DELETE FROM kombu_message WHERE NOT visible")


def _execute_sql(statement: str) -> None:
    with closing(sqlite3.connect(settings.BROKER_FILE, timeout=30, isolation_level=None)) as connection:
        connection.execute(statement)
