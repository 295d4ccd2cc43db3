"""SQL failures, clock skew and unresponsive workers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import OperationalError, connections
from django.utils import timezone

from core.exceptions import DepotError
from jobs import attempts, health, queue
from jobs.context import JobContext, JobResult
from jobs.exceptions import JobInterrupted
from jobs.models import Attempt, Job, ServiceHeartbeat


def test_failed_heartbeat_does_not_interrupt_job(create_job, start_worker, monkeypatch):
    original_send_heartbeat, recovered, calls = JobContext.send_heartbeat, threading.Event(), []

    def fail_first_heartbeat(context):
        calls.append(context)
        if len(calls) == 1:
            raise OperationalError("server closed the connection unexpectedly")
        original_send_heartbeat(context)
        recovered.set()

    def wait_for_recovery(context):
        recovered.wait(10)
        context.raise_if_interrupted()
        return JobResult("done")

    monkeypatch.setattr(JobContext, "send_heartbeat", fail_first_heartbeat)
    start_worker(job := create_job(wait_for_recovery)).join()
    job.refresh_from_db()
    assert (job.state, job.crash_count, len(set(calls))) == ("succeeded", 0, 1)


def test_concurrent_jobs_on_one_resource_do_not_deadlock(create_job, monkeypatch):
    """SQL retries are disabled, so that a deadlock fails the test."""
    jobs = [create_job(index=index) for index in range(60)]
    monkeypatch.setattr("core.sql_retry.TRANSIENT_SQL_ERRORS", ())

    def run_job(job):
        while not (attempt := attempts.claim_job(job.pk)):
            pass
        context = JobContext(attempt, is_in_worker=False)
        with ThreadPoolExecutor(1) as pool:
            cancellation = pool.submit(lambda: (queue.cancel_job(job, "a test"), connections.close_all()))
            with pytest.raises(JobInterrupted):
                while True:
                    context.save_checkpoint(step=1)
            cancellation.result()
        attempts.end_attempt(attempt, Job.State.SUCCEEDED)
        connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_job, jobs))
    assert Job.objects.filter(state="succeeded").count() == len(jobs)


def test_future_timestamps_do_not_block_jobs(create_job, start_job):
    future_time = timezone.now() + timedelta(days=30)
    start_job("resource:b")
    queued_job = create_job()
    Job.objects.update(run_after=future_time, sent_at=future_time)
    Attempt.objects.update(last_heartbeat_at=future_time)

    attempts.requeue_stale_attempts()

    assert list(Job.objects.filter_runnable()) == [queued_job]
    assert Attempt.objects.get().last_heartbeat_at <= timezone.now()


@pytest.mark.parametrize("offset", [timedelta(minutes=-3), timedelta(days=30)])
def test_stale_or_future_heartbeat_is_ignored(offset):
    health.record_heartbeat("beat", "quick")
    ServiceHeartbeat.objects.update(seen_at=timezone.now() + offset)
    health.record_heartbeat("quick")
    assert health.get_running_services() == {"quick"}


def test_health_check_fails_for_unresponsive_local_worker_despite_healthy_remote_worker():
    ServiceHeartbeat.objects.create(service="quick", host="other", process="1+1", seen_at=timezone.now())
    call_command("alive", "quick")
    health.record_heartbeat("quick")
    ServiceHeartbeat.objects.exclude(host="other").update(seen_at=timezone.now() - timedelta(minutes=3))
    with pytest.raises(DepotError, match="on this host sends no heartbeat"):
        call_command("alive", "quick")
