from django.apps import AppConfig


class MergesConfig(AppConfig):
    name = "merges"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from merges import jobs  # noqa: F401
