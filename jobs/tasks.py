from celery import Task, shared_task

from jobs import recovery, worker


@shared_task(name="jobs.run", bind=True)
def run_job(task: Task, job_id: int) -> None:
    worker.run_queued_jobs(job_id, task.request.delivery_info["routing_key"])


@shared_task(name="jobs.assist")
def assist_job(job_id: int) -> None:
    worker.assist_job(job_id)


@shared_task(name="jobs.recover")
def recover_jobs() -> None:
    recovery.recover_jobs()
