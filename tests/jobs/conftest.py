import threading

import pytest
from django.db import connections

from jobs import attempts, queue, worker
from jobs.context import JobContext
from jobs.queue_names import TRANSFER_QUEUE
from jobs.registry import JOB_TYPES, JobType


@pytest.fixture(autouse=True)
def sent_messages(transactional_db, monkeypatch):
    """The messages that were sent to the broker, as (task name, job id, queue name)."""
    messages = []
    monkeypatch.setattr(worker, "HEARTBEAT_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(
        "portal.celery.app.send_task", lambda task, args, queue: messages.append((task, *args, queue))
    )
    yield messages
    worker.shutdown_requested.clear()


@pytest.fixture
def create_job(monkeypatch):
    """A function that registers a job type that calls `handler`, and enqueues a job of that type."""

    def create_job(handler=None, resource="resource:a", queue_name=TRANSFER_QUEUE, **params):
        kind = f"test-{queue_name}-{id(handler)}"
        methods = dict.fromkeys(("run", "assist"), lambda self, context: handler(context))
        fields = {"__annotations__": dict.fromkeys(params, object)}
        job_type = type("TestJob", (JobType,), {"label": kind, "queue": queue_name, **methods, **fields})
        monkeypatch.setitem(JOB_TYPES, kind, job_type)
        return queue.enqueue_job(kind, resource, params, "tester")

    return create_job


@pytest.fixture
def start_job(create_job):
    """A function that enqueues and claims a job, and returns its `JobContext`."""
    contexts = []

    def start_job(resource="resource:a", **options):
        attempt = attempts.claim_job(create_job(resource=resource, **options).pk)
        contexts.append(JobContext(attempt, is_in_worker=True))
        return contexts[-1]

    yield start_job
    for context in contexts:
        context.close()


@pytest.fixture
def start_worker():
    """A function that runs `job` and the rest of its queue in a new thread, and returns the thread."""
    threads = []

    def run_worker(job):
        worker.run_queued_jobs(job.pk, job.queue)
        connections.close_all()

    def start_worker(job):
        threads.append(threading.Thread(target=run_worker, args=[job]))
        threads[-1].start()
        return threads[-1]

    yield start_worker
    worker.shutdown_requested.set()
    for thread in threads:
        thread.join()
