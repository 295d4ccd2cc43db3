from celery import shared_task

from merges.expiry import delete_expired_files


@shared_task(name="merges.delete_expired")
def delete_expired_merges() -> None:
    delete_expired_files()
