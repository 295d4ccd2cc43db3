from django.apps import AppConfig


class SearchesConfig(AppConfig):
    name = "searches"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from searches import jobs  # noqa: F401
