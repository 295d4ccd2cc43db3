from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from django_celery_beat.models import CrontabSchedule, PeriodicTask
from django_celery_beat.tzcrontab import TzAwareCrontab

from databases.models import Database, NightlyRun
from databases.scheduling import beat, nightly
from tests.support.state import get_time_days_ago

pytestmark = pytest.mark.usefixtures("disable_blast_check")


@pytest.fixture
def nightly_task(site):
    beat.install_schedule()
    site.track_database()
    Database.objects.update(created_at=get_time_days_ago(1000))
    return PeriodicTask.objects.filter(name="Nightly sync")


def test_schedule_defaults_to_0200_and_reinstall_keeps_edited_hour(nightly_task, settings):
    task = nightly_task.get()
    assert (task.enabled, task.crontab.hour, task.crontab.minute) == (True, "2", "0")
    CrontabSchedule.objects.update(hour="23")
    settings.TIME_ZONE = "Asia/Tokyo"
    beat.install_schedule()
    crontab = nightly_task.get().crontab
    assert (crontab.hour, str(crontab.timezone)) == ("23", "Asia/Tokyo")


def test_missed_nightly_runs_are_coalesced_into_one(nightly_task):
    beat.start_nightly_run_if_due()
    assert NightlyRun.objects.count() == 0
    nightly_task.update(date_changed=get_time_days_ago(9), last_run_at=get_time_days_ago(3), enabled=False)
    beat.start_nightly_run_if_due()
    assert NightlyRun.objects.count() == 0
    nightly_task.update(enabled=True)
    beat.start_nightly_run_if_due()
    beat.start_nightly_run_if_due()
    assert NightlyRun.objects.get().results.count() == 1


@pytest.mark.parametrize("start_date", [(2025, 3, 28), (2025, 10, 24)])
def test_dst_transition_neither_skips_nor_duplicates_nightly_run(
    nightly_task, settings, monkeypatch, start_date
):
    settings.TIME_ZONE = "Europe/Berlin"
    beat.install_schedule()
    now = start = datetime(*start_date, 12, tzinfo=UTC)
    nightly_task.update(date_changed=start)
    Database.objects.update(created_at=start)
    run_times = []
    monkeypatch.setattr(timezone, "now", lambda: now)
    monkeypatch.setattr(TzAwareCrontab, "nowfunc", lambda self: now.astimezone(self.tz))
    monkeypatch.setattr(nightly, "start_nightly_run", lambda: run_times.append(timezone.localtime(now)))
    for _ in range(4 * 48):
        now += timedelta(minutes=30)
        beat.start_nightly_run_if_due()
    assert [(run_time.date() - start.date()).days for run_time in run_times] == [1, 2, 3, 4]
    assert {run_time.hour for run_time in run_times} <= {2, 3}
