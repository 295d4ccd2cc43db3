"""Start nightly runs from the schedule in SQL, not from a message, so that no broker outage loses one."""

import json
import logging
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import Error, connection, transaction
from django.db.models import Min
from django.utils import timezone
from django_celery_beat.models import CrontabSchedule, PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

from core.clock import is_future
from databases.models import Database
from databases.scheduling import nightly

logger = logging.getLogger(__name__)
NIGHTLY_TASK_NAME = "databases.start_nightly_run"


def install_schedule() -> None:
    """Create the nightly schedule if it is missing. Keep staff's edits, but apply a changed TIME_ZONE."""
    time_zone_header = json.dumps({"configured_zone": settings.TIME_ZONE})
    tasks = PeriodicTask.objects.filter(task=NIGHTLY_TASK_NAME)
    if not tasks.exists():
        crontab = CrontabSchedule.objects.create(minute="0", hour="2", timezone=settings.TIME_ZONE)
        description = "Updates the tracked databases. A missed run starts when the scheduler next starts."
        tasks.create(
            name="Nightly sync",
            task=NIGHTLY_TASK_NAME,
            crontab=crontab,
            headers=time_zone_header,
            description=description,
        )
    outdated_tasks = tasks.exclude(headers=time_zone_header)
    CrontabSchedule.objects.filter(pk__in=outdated_tasks.values("crontab")).update(
        timezone=settings.TIME_ZONE
    )
    outdated_tasks.update(headers=time_zone_header)


def start_nightly_run_if_due() -> None:
    for task in PeriodicTask.objects.filter(task=NIGHTLY_TASK_NAME, enabled=True):
        if _is_due(task):
            with transaction.atomic():
                # save() would update `date_changed`. The condition lets only one scheduler claim the run.
                unclaimed_task = PeriodicTask.objects.filter(pk=task.pk, total_run_count=task.total_run_count)
                if unclaimed_task.update(
                    last_run_at=timezone.now(), total_run_count=task.total_run_count + 1
                ):
                    nightly.start_nightly_run()


def _is_due(task: PeriodicTask) -> bool:
    first_tracked_at = Database.objects.tracked().aggregate(earliest=Min("created_at"))["earliest"]
    if first_tracked_at is None:
        return False
    # Rescheduling to a time earlier today does not count as a missed run.
    timestamps = [
        timestamp for timestamp in (task.last_run_at, task.date_changed, first_tracked_at) if timestamp
    ]
    # With no valid time, the last run is unknown, so one is due.
    reference_time = max((timestamp for timestamp in timestamps if not is_future(timestamp)), default=None)
    return reference_time is None or bool(task.schedule.is_due(reference_time).is_due)


class Scheduler(DatabaseScheduler):
    def setup_schedule(self) -> None:
        install_schedule()
        super().setup_schedule()

    def enabled_models(self) -> list[PeriodicTask]:
        return [task for task in super().enabled_models() if task.task != NIGHTLY_TASK_NAME]

    def tick(self, *args: Any, **kwargs: Any) -> Any:
        try:
            start_nightly_run_if_due()
            self._reset_future_run_times()
        except Error as error:
            logger.warning("Cannot start the nightly run, and will retry: %s", error)
            connection.close()
        return super().tick(*args, **kwargs)

    def _reset_future_run_times(self) -> None:
        if future_entries := [entry for entry in self.schedule.values() if is_future(entry.last_run_at)]:
            for entry in future_entries:
                entry.last_run_at = entry.model.last_run_at = timezone.now()
            self.populate_heap()


def get_nightly_task() -> PeriodicTask:
    return PeriodicTask.objects.filter(task=NIGHTLY_TASK_NAME).select_related("crontab").first()


def get_next_run_time(task: PeriodicTask) -> datetime | None:
    if not (task.enabled and task.crontab):
        return None
    schedule = task.crontab.schedule
    start, delta, _ = schedule.remaining_delta(timezone.now().astimezone(schedule.tz))
    return start + delta  # type: ignore[no-any-return]
