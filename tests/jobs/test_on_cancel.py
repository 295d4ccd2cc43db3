"""When `cancel_job` calls the `JobType.on_cancel` hook."""

import pytest

from jobs import attempts
from jobs.models import Job
from jobs.queue import cancel_job
from jobs.registry import JobType


@pytest.fixture
def on_cancel_calls(monkeypatch):
    """The calls to `JobType.on_cancel`, as (parameters, job id, stored value of `cancel_requested`)."""
    calls = []

    def record_call(job_type, job):
        calls.append((job_type.get_parameters(), job.pk, Job.objects.get(pk=job.pk).cancel_requested))

    monkeypatch.setattr(JobType, "on_cancel", record_call)
    return calls


@pytest.mark.parametrize("is_running", [False, True], ids=["queued", "running"])
def test_on_cancel_is_called_once_for_active_job(create_job, on_cancel_calls, is_running):
    job = create_job(force=True)
    attempt = attempts.claim_job(job.pk) if is_running else None
    job.refresh_from_db()
    assert job.state == ("running" if is_running else "queued")
    expected_calls = [({"force": True}, job.pk, True)]

    assert cancel_job(job, "tester")
    assert on_cancel_calls == expected_calls

    assert not cancel_job(job, "tester")
    if attempt:
        attempts.end_attempt(attempt, Job.State.QUEUED)
    job.refresh_from_db()
    assert job.state == "cancelled"
    assert on_cancel_calls == expected_calls


@pytest.mark.parametrize("final_state", ["succeeded", "failed", "cancelled"])
def test_on_cancel_is_not_called_for_finished_job(create_job, on_cancel_calls, final_state):
    job = create_job()
    assert attempts.end_attempt(attempts.claim_job(job.pk), final_state)

    # `job` is not refreshed, as when a job finishes after the caller has loaded it.
    assert not cancel_job(job, "tester")

    job.refresh_from_db()
    assert (job.state, on_cancel_calls) == (final_state, [])
