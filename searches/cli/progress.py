"""Shows a search's progress on standard error: a bar on a terminal, otherwise periodic lines."""

import sys
import time
from datetime import timedelta
from typing import Self

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

from core.formatting import PROGRESS_LINE_INTERVAL_SECONDS


class ProgressDisplay:
    def __init__(self) -> None:
        self._started_at = time.monotonic()
        self._next_line_at = self._started_at + 1
        self._initial_fraction: float | None = None
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            columns = (BarColumn(20), TextColumn("{task.description}", markup=False))
            self._bar = Progress(
                *columns,
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
            )
            self._task_id = self._bar.add_task("", total=1)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def show_progress(self, finished_count: int, task_count: int, fraction: float) -> None:
        """`fraction` is the finished share of the work. Its first value is not timed."""
        now = time.monotonic()
        self._initial_fraction = fraction if self._initial_fraction is None else self._initial_fraction
        text = f"{finished_count:,} of {task_count:,} tasks finished"
        if (timed_fraction := fraction - self._initial_fraction) > 0.001:
            seconds_left = (now - self._started_at) * (1 - fraction) / timed_fraction
            text += f", {timedelta(seconds=round(seconds_left))} left"
        if self._bar:
            self._bar.update(self._task_id, completed=fraction, description=text, refresh=True)
        elif now >= self._next_line_at:
            # A search can run for days, so the lines become less frequent.
            self._next_line_at = now + max(PROGRESS_LINE_INTERVAL_SECONDS, (now - self._started_at) / 10)
            print(text, file=sys.stderr)
