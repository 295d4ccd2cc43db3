import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections, transaction
from django.utils import timezone
from kombu.exceptions import OperationalError

from jobs import attempts, recovery
from jobs.exceptions import JobInterrupted
from jobs.models import Attempt, Job
from jobs.queue import cancel_job


def reload_job(job):
    return Job.objects.get(pk=job.pk)


def get_past_time(**duration):
    return timezone.now() - timedelta(**duration)


def test_enqueue_deduplicates_equal_requests(create_job):
    assert create_job(force=True) == create_job(force=True) != create_job(force=False)


def test_enqueuing_duplicate_clears_backoff(create_job):
    job = create_job()
    Job.objects.update(run_after=get_past_time(hours=-1))
    assert attempts.claim_job(job.pk) is None
    assert attempts.claim_job(create_job().pk)


def test_job_is_dispatched_after_commit(create_job, sent_messages):
    with transaction.atomic():
        job = create_job()
        assert sent_messages == []
    assert sent_messages == [("jobs.run", job.pk, "transfer")]


def test_only_one_concurrent_claim_on_resource_succeeds(create_job):
    job_ids = [create_job(index=index).pk for index in range(4)] * 3

    def claim_job(job_id):
        try:
            return attempts.claim_job(job_id)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(job_ids)) as pool:
        assert len(list(filter(None, pool.map(claim_job, job_ids)))) == 1
    assert Job.objects.filter(state="running").count() == Attempt.objects.count() == 1


def test_stale_attempt_is_replaced_and_fenced(start_job):
    stale_context = start_job()
    attempts.requeue_stale_attempts()
    assert reload_job(stale_context.job).state == "running"
    Attempt.objects.update(last_heartbeat_at=get_past_time(seconds=61))
    attempts.requeue_stale_attempts()
    assert attempts.claim_job(stale_context.job.pk)
    with pytest.raises(JobInterrupted), stale_context.fenced_transaction():
        pass
    assert not attempts.end_attempt(stale_context.attempt, Job.State.SUCCEEDED)
    assert (reload_job(stale_context.job).state, reload_job(stale_context.job).crash_count) == ("running", 1)


def test_exited_process_is_detected_immediately_only_on_its_host(start_job):
    local_context, remote_context = start_job("resource:a"), start_job("resource:b")
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        Attempt.objects.update(process=f"{process.pid}+0")
    remote_context.job.attempts.update(host="remote")
    attempts.requeue_stale_attempts()
    assert [reload_job(context.job).state for context in (local_context, remote_context)] == [
        "queued",
        "running",
    ]


def test_job_fails_after_max_crashes(create_job):
    job = create_job()
    for _ in range(attempts.MAX_CRASHES):
        assert attempts.claim_job(job.pk)
        Attempt.objects.update(last_heartbeat_at=get_past_time(hours=1))
        attempts.requeue_stale_attempts()
    assert reload_job(job).state == "failed"
    assert "out of memory" in reload_job(job).message


def test_cancelled_job_cannot_publish(start_job):
    context = start_job()
    assert cancel_job(context.job, "tester")
    with pytest.raises(JobInterrupted), context.fenced_transaction():
        pass
    assert attempts.join_job(context.job.pk) is None
    assert not cancel_job(context.job, "tester")


def test_cancelled_request_can_be_enqueued_again(create_job):
    job = create_job()
    cancel_job(job, "tester")
    assert reload_job(job).state == "cancelled"
    assert attempts.claim_job(job.pk) is None
    assert create_job() != job


def test_ending_coordinator_ends_assistants_but_not_vice_versa(start_job):
    context = start_job()
    assistant_attempt, _ = attempts.join_job(context.job.pk), attempts.join_job(context.job.pk)
    attempts.end_attempt(assistant_attempt, Job.State.FAILED)
    assert (reload_job(context.job).state, Attempt.objects.count()) == ("running", 2)
    attempts.end_attempt(context.attempt, Job.State.SUCCEEDED)
    assert not Attempt.objects.exists()


def test_recovery_dispatches_job_again_once_per_interval(create_job, sent_messages):
    create_job()
    recovery.recover_jobs()
    assert len(sent_messages) == 1
    Job.objects.update(sent_at=get_past_time(minutes=2))
    recovery.recover_jobs()
    recovery.recover_jobs()
    assert len(sent_messages) == 2


def test_recovery_limits_dispatches_for_backlog(create_job, sent_messages):
    for index in range(20):
        create_job(resource=f"resource:{index}")
    sent_messages.clear()
    Job.objects.update(sent_at=None)
    recovery.recover_jobs()
    recovery.recover_jobs()
    assert len(sent_messages) == recovery.MAX_DISPATCHES


def test_recovery_dispatches_queued_job_when_resource_is_released(start_job, create_job, sent_messages):
    context, queued_job = start_job(), create_job(second=True)
    sent_messages.clear()
    recovery.recover_jobs()
    assert sent_messages == []
    attempts.end_attempt(context.attempt, Job.State.SUCCEEDED)
    recovery.recover_jobs()
    assert sent_messages == [("jobs.run", queued_job.pk, "transfer")]


def test_job_enqueued_during_broker_outage_is_dispatched_by_recovery(create_job, sent_messages, monkeypatch):
    def raise_connection_error(*args, **options):
        raise OperationalError("Connection refused")

    with monkeypatch.context() as patch:
        patch.setattr("portal.celery.app.send_task", raise_connection_error)
        job = create_job()
    recovery.recover_jobs()
    assert sent_messages == [("jobs.run", job.pk, "transfer")]


def test_delete_old_jobs_deletes_only_jobs_finished_before_retention_period(create_job):
    old_job, recent_job, queued_job = (create_job(index=index) for index in range(3))
    Job.objects.update(created_at=get_past_time(days=900))
    Job.objects.filter(pk=old_job.pk).update(finished_at=get_past_time(days=500))
    Job.objects.filter(pk=recent_job.pk).update(finished_at=get_past_time(days=5))
    recovery.delete_old_jobs()
    assert set(Job.objects.all()) == {recent_job, queued_job}
