"""Celery's worker and beat.

Workers are thread pools: jobs wait on the network or run in native code, and pyarrow does not survive a fork.
"""

import logging
import os
import socket
import warnings
from collections.abc import Callable
from typing import Any

from celery import bootsteps, signals
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import Error, connection

from jobs import worker
from jobs.health import HEARTBEAT_SECONDS, record_heartbeat
from jobs.recovery import recover_jobs
from portal.celery import app
from portal.server.broker import set_polling_interval

logger = logging.getLogger(__name__)


class HeartbeatStep(bootsteps.StartStopStep):
    """Runs on the consumer's timer: it continues while all slots are busy, and stops with the consumer."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        queues = list(consumer.app.amqp.queues.consume_from)
        _call_logging_sql_errors(record_heartbeat, *queues)
        self._timer_entry = consumer.timer.call_repeatedly(
            HEARTBEAT_SECONDS, _call_logging_sql_errors, (record_heartbeat, *queues)
        )

    def stop(self, consumer: Any) -> None:
        if timer_entry := getattr(self, "_timer_entry", None):
            timer_entry.cancel()


def run_worker(name: str, queues: list[str]) -> None:
    _call_logging_sql_errors(lambda: record_heartbeat(*queues, is_ready=False))
    app.steps["consumer"].add(HeartbeatStep)
    # Requeue interrupted jobs right after a restart, without waiting for beat.
    signals.worker_ready.connect(lambda **_: _call_logging_sql_errors(recover_jobs), weak=False)
    signals.worker_shutting_down.connect(lambda **_: worker.shutdown_requested.set(), weak=False)
    _skip_celery_setup()
    set_polling_interval()
    warnings.filterwarnings("ignore", category=SecurityWarning)  # `serve` has already warned about root.
    app.Worker(
        hostname=f"{name}-{os.getpid()}@{socket.gethostname()}",
        queues=queues,
        pool_cls="threads",
        concurrency=int(settings.WORKER_SLOTS[name]),
        quiet=True,
    ).start()


def run_beat() -> None:
    _call_logging_sql_errors(record_heartbeat, "beat")
    signals.after_task_publish.connect(
        lambda **_: _call_logging_sql_errors(record_heartbeat, "beat"), sender="jobs.recover", weak=False
    )
    _skip_celery_setup()
    app.Beat(quiet=True).run()


def _skip_celery_setup() -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    signals.setup_logging.connect(lambda **_: None, weak=False)


def _call_logging_sql_errors(function: Callable[..., None], *arguments: str) -> None:
    try:
        function(*arguments)
    except Error as error:
        logger.warning("The portal's SQL database is unavailable: %s", error)
        connection.close()
