from celery import shared_task

from jobs.health import delete_old_heartbeats
from jobs.recovery import delete_old_jobs
from portal.server.broker import delete_consumed_messages


@shared_task(name="portal.delete_old_records")
def delete_old_records() -> None:
    delete_old_jobs()
    delete_old_heartbeats()
    delete_consumed_messages()
