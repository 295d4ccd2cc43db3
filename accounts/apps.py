from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate, pre_delete, pre_save


class AccountsConfig(AppConfig):
    name = "accounts"

    def ready(self) -> None:
        from accounts.roles import create_groups

        post_migrate.connect(create_groups)
        if apps.is_installed("django.contrib.admin"):  # Commands and workers do not edit accounts.
            from accounts.users import end_sessions_on_access_change, protect_audit_entries

            pre_save.connect(end_sessions_on_access_change, "auth.User")
            pre_delete.connect(protect_audit_entries, "auth.User")
