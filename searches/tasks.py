from celery import shared_task

from searches.expiry import delete_expired_files


@shared_task(name="searches.delete_expired")
def delete_expired_searches() -> None:
    delete_expired_files()
