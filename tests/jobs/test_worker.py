import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from core.exceptions import DepotError
from jobs import attempts, worker
from jobs.context import JobResult
from jobs.exceptions import RescheduleJob
from jobs.foreground import run_in_foreground
from jobs.models import Attempt, Job, SemaphoreRequest
from jobs.queue import cancel_job
from jobs.queue_names import COMPUTE_QUEUE, QUICK_QUEUE, TRANSFER_QUEUE
from jobs.semaphore import acquire_slot
from tests.support.services import wait_until


def return_success(context):
    return JobResult("done", "The job succeeded.")


def loop_until_interrupted(context):
    context.phase = "looping"
    context.report_progress(5, 10)
    while True:
        context.sleep(0.01)


def create_failing_handler(error):
    def handle_job(context):
        raise error

    return handle_job


def wait_for_job(job, **expected_fields):
    return wait_until(
        Job.objects.filter(pk=job.pk, **expected_fields).first, f"{job} to have {expected_fields}", timeout=20
    )


def test_one_message_runs_all_jobs_on_its_queue(create_job):
    jobs = [
        create_job(return_success, "resource:a"),
        create_job(return_success, "resource:b"),
        create_job(return_success, "resource:c", queue_name=COMPUTE_QUEUE),
    ]
    worker.run_queued_jobs(jobs[1].pk, TRANSFER_QUEUE)
    assert list(Job.objects.order_by("pk").values_list("outcome", flat=True)) == ["done", "done", ""]


@pytest.mark.parametrize(
    ("error", "expected_message", "has_traceback"),
    [
        (DepotError("nt.00.nsq is short\0\udcff."), "nt.00.nsq is short?.", False),
        (OSError(28, "No space left on device"), "[Errno 28] No space left on device", False),
        (KeyError("x"), "Internal error: KeyError('x'). See the job log for details.", True),
    ],
)
def test_handler_error_is_recorded(create_job, error, expected_message, has_traceback):
    (job,) = run_in_foreground([create_job(create_failing_handler(error))])
    assert (job.state, job.message) == ("failed", expected_message)
    assert job.log.filter(text__contains="Traceback").exists() == has_traceback


def test_transient_sql_error_is_retried(create_job):
    def handle_job(context):
        if not context.job.crash_count:
            raise OperationalError("deadlock detected")
        return return_success(context)

    (job,) = run_in_foreground([create_job(handle_job)])
    assert job.state == "succeeded"
    assert "deadlock detected" in job.log.get().text


def test_persistent_sql_error_fails_job(create_job, monkeypatch):
    monkeypatch.setattr(attempts, "MAX_CRASHES", 2)
    (job,) = run_in_foreground([create_job(create_failing_handler(OperationalError("disk is full")))])
    assert (job.state, job.crash_count) == ("failed", 1)


def test_job_of_unknown_kind_fails(create_job):
    job = create_job()
    Job.objects.update(kind="newer")
    assert "does not support the job kind 'newer'" in run_in_foreground([job])[0].message


def test_job_rescheduled_to_another_queue_is_not_run_by_original_queue(create_job, sent_messages):
    job = create_job(create_failing_handler(RescheduleJob("building", queue=COMPUTE_QUEUE)))
    worker.run_queued_jobs(job.pk, TRANSFER_QUEUE)
    assert sent_messages[-1] == ("jobs.run", job.pk, COMPUTE_QUEUE)
    initial_run_after = wait_for_job(job, state="queued", phase="building").run_after
    worker.run_queued_jobs(job.pk, TRANSFER_QUEUE)
    assert wait_for_job(job).run_after == initial_run_after


def test_foreground_run_resumes_rescheduled_job_from_checkpoint(create_job, capsys):
    def handle_job(context):
        if not context.job.checkpoint:
            context.save_checkpoint(step=2)
            context.log("Pausing\x1b[2J", is_warning=True)
            raise RescheduleJob("paused", delay_seconds=0.1)
        return JobResult("done", f"step {context.job.checkpoint['step']}")

    assert run_in_foreground([create_job(handle_job)])[0].message == "step 2"
    assert "a: warning: Pausing?[2J\n" in capsys.readouterr().err


def test_progress_is_recorded_and_cancellation_interrupts_handler(create_job, start_worker):
    job = create_job(loop_until_interrupted)
    thread = start_worker(job)
    wait_for_job(job, phase="looping", bytes_done=5, bytes_total=10)
    cancel_job(job, "tester")
    thread.join()
    assert wait_for_job(job, state="cancelled").message == "Cancelled by tester."


def test_cancellation_does_not_wait_for_blocked_handler(create_job, start_worker, monkeypatch):
    monkeypatch.setattr(worker, "GRACE_SECONDS", 0.05)
    unblocked = threading.Event()
    job = create_job(lambda context: unblocked.wait())
    start_worker(job)
    wait_for_job(job, state="running")
    cancel_job(job, "tester")
    assert wait_for_job(job, state="cancelled")
    unblocked.set()


def test_shutdown_requeues_running_job_and_claims_no_other(create_job, start_worker):
    job, other_job = create_job(loop_until_interrupted), create_job(return_success, "resource:b")
    thread = start_worker(job)
    wait_for_job(job, state="running")
    worker.shutdown_requested.set()
    thread.join()
    assert wait_for_job(job, state="queued").crash_count == 0
    assert wait_for_job(other_job).started_at is None
    assert not Attempt.objects.exists()


def test_job_yields_after_its_time_slice(start_job, create_job, settings):
    context = start_job()
    create_job(resource="resource:b")
    Job.objects.update(run_after=timezone.now() - timedelta(seconds=5))
    assert not context.should_yield()
    settings.JOBS_TURN_SECONDS = 0
    assert context.should_yield()


def test_job_yields_immediately_to_quick_job_on_its_resource(start_job, create_job):
    context = start_job()
    create_job(resource="resource:b", queue_name=QUICK_QUEUE)
    assert not context.should_yield()
    create_job(queue_name=QUICK_QUEUE)
    assert context.should_yield()


def test_semaphore_enforces_limit_across_jobs(start_job):
    contexts, slot_holders, holder_counts = [start_job("resource:a"), start_job("resource:b")], [], []
    limit_barrier = threading.Barrier(3, timeout=20)

    def hold_slot(context):
        with acquire_slot(context, "source", limit=3):
            slot_holders.append(context)
            limit_barrier.wait()
            time.sleep(0.02)
            holder_counts.append(len(slot_holders))
            slot_holders.pop()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(hold_slot, contexts * 6))
    assert (max(holder_counts), len(holder_counts), SemaphoreRequest.objects.count()) == (3, 12, 0)


def test_ended_attempt_releases_semaphore_slot(start_job):
    ended_context, waiting_context = start_job("resource:a"), start_job("resource:b")
    with acquire_slot(ended_context, "source"):
        attempts.end_attempt(ended_context.attempt, Job.State.QUEUED)
        with acquire_slot(waiting_context, "source"):
            assert SemaphoreRequest.objects.get().attempt == waiting_context.attempt
