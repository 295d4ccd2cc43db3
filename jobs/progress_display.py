"""Displays job progress on standard error: bars on a terminal, otherwise periodic lines."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskID, TextColumn

from core.formatting import PROGRESS_LINE_INTERVAL_SECONDS, format_size, replace_control_characters
from core.sql_retry import retry_sql
from jobs.models import Job, LogLine


def format_progress(job: Job) -> str:
    if job.state == Job.State.QUEUED and not job.phase:
        running_job = (
            Job.objects.filter(resource=job.resource, state=Job.State.RUNNING).exclude(pk=job.pk).first()
        )
        return f"waiting for {running_job}" if running_job else ""
    parts = [job.phase]
    if job.bytes_total:
        parts.append(f"{format_size(job.bytes_done)} of {format_size(job.bytes_total)}")
    if job.bytes_total and job.seconds_left is not None:
        parts += [
            f"{format_size(job.bytes_per_second)}/s",
            f"{timedelta(seconds=round(job.seconds_left))} left",
        ]
    return ", ".join(filter(None, parts))


class ProgressDisplay:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._subjects = {job.pk: job.subject for job in jobs}
        latest_line = LogLine.objects.filter(job__in=self._subjects).last()
        self._last_line_id = latest_line.pk if latest_line else 0
        self._next_report_at = time.monotonic() + 1
        self._bars = _ProgressBars() if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.progress.stop()
        self._print_log()

    @retry_sql
    def refresh(self) -> None:
        self._print_log()
        active_jobs = Job.objects.filter(pk__in=self._subjects, state__in=Job.ACTIVE_STATES).order_by("pk")
        if self._bars:
            self._bars.update_jobs(list(active_jobs))
        elif time.monotonic() >= self._next_report_at:
            self._next_report_at = time.monotonic() + PROGRESS_LINE_INTERVAL_SECONDS
            for job in active_jobs:
                if text := format_progress(job):
                    print(f"{job.subject}: {text}", file=sys.stderr)

    @retry_sql
    def _print_log(self) -> None:
        for line in LogLine.objects.filter(job__in=self._subjects, pk__gt=self._last_line_id):
            self._last_line_id = line.pk
            level = "warning: " if line.is_warning else ""
            print(
                f"{self._subjects[line.job_id]}: {level}{replace_control_characters(line.text)}",
                file=sys.stderr,
            )


class _ProgressBars:
    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}"),
            BarColumn(20),
            TextColumn("{task.fields[text]}", markup=False),
        )
        self.progress = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
        self.progress.start()
        self._tasks: dict[int, TaskID] = {}

    def update_jobs(self, jobs: list[Job]) -> None:
        for finished_job_id in self._tasks.keys() - {job.pk for job in jobs}:
            self.progress.remove_task(self._tasks.pop(finished_job_id))
        for job in jobs:
            if job.pk not in self._tasks:
                self._tasks[job.pk] = self.progress.add_task(job.subject, text="")
            text = format_progress(job)
            self.progress.update(
                self._tasks[job.pk],
                completed=job.bytes_done,
                total=job.bytes_total or 1,
                text=text,
                visible=bool(text),
            )
        self.progress.refresh()
