from django.apps import AppConfig
from django.core import checks


class PortalConfig(AppConfig):
    name = "portal"
    verbose_name = "BLAST Depot"

    def ready(self) -> None:
        from portal.checks import CHECK_TAG, check_settings

        checks.register(check_settings, CHECK_TAG)
