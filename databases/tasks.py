from celery import shared_task

from databases.alerts import delivery
from databases.scheduling import nightly, periodic


@shared_task(name="databases.start_nightly_run")
def start_nightly_run() -> None:
    nightly.start_nightly_run()


@shared_task(name="databases.run_periodic_check")
def run_periodic_check() -> None:
    periodic.run_periodic_check()


@shared_task(name="databases.update_alerts")
def update_alerts() -> None:
    delivery.update_alerts()
