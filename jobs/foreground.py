"""Runs jobs in the calling process, showing their progress and log on standard error."""

import getpass
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from django.db import connections

from core.sql_retry import retry_sql
from jobs import attempts
from jobs.models import Job
from jobs.progress_display import ProgressDisplay
from jobs.queue import cancel_job
from jobs.worker import execute_attempt

MAX_CONCURRENT_JOBS = 4


def get_command_user() -> str:
    try:
        return f"{getpass.getuser()} (command)"
    except KeyError, OSError:
        return "command"


def run_in_foreground(jobs: Sequence[Job]) -> list[Job]:
    """Run `jobs` and return them when all have finished. Poll those that another process has claimed."""
    stop_requested = threading.Event()
    attempts.requeue_stale_attempts()
    with (
        _exit_on_sigterm(),
        ThreadPoolExecutor(MAX_CONCURRENT_JOBS) as pool,
        ProgressDisplay(jobs) as display,
    ):
        futures = [pool.submit(_run_until_finished, job, stop_requested) for job in jobs]
        try:
            while wait(futures, 0.25).not_done:
                display.refresh()
        except KeyboardInterrupt:
            # Only Ctrl-C cancels the jobs. After any other termination, a worker resumes them.
            for job in Job.objects.filter(pk__in=[job.pk for job in jobs], requested_by=get_command_user()):
                cancel_job(job, get_command_user())
            raise
        finally:
            stop_requested.set()
    return [future.result() for future in futures]


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Raise SystemExit on SIGTERM, so that stack unwinding requeues the jobs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run_until_finished(job: Job, stop_requested: threading.Event) -> Job:
    try:
        while job.active and not stop_requested.is_set():
            if attempt := attempts.claim_job(job.pk):
                execute_attempt(attempt, is_in_worker=False, stop_requested=stop_requested)
            else:
                time.sleep(0.2)
                attempts.requeue_stale_attempts()
            job = retry_sql(Job.objects.get)(pk=job.pk)
        return job
    finally:
        connections.close_all()
