from typing import Any

from django.apps import AppConfig, apps
from django.db.models.signals import post_delete, post_migrate, post_save
from django.dispatch import receiver

from databases.models import Store
lazy from databases.scheduling import beat
lazy from databases.services.configuration import write_store_index


@receiver([post_save, post_delete], sender=Store)
def update_store_index(**_: object) -> None:
    write_store_index()


@receiver(post_migrate)
def create_schedule(app_config: AppConfig, **kwargs: Any) -> None:
    if app_config.label == "django_celery_beat" and app_config.label in kwargs.get("apps", apps).all_models:
        beat.install_schedule()
