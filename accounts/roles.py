"""Permissions of the built-in groups and of the token scopes."""

from typing import Any

from django.apps import AppConfig, apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission

# Excludes `accounts`: a user who can create tokens can obtain the permissions of any scope.
APP_LABELS = ("databases", "merges", "jobs")


def get_viewer_permissions() -> set[str]:
    return {
        *(f"{meta.app_label}.view_{meta.model_name}" for meta in _get_model_options()),
        "constance.view_config",
        "django_celery_beat.view_periodictask",
    }


def get_lease_permissions() -> set[str]:
    return get_viewer_permissions() | {"databases.add_lease"}


def get_researcher_permissions() -> set[str]:
    """They apply only to the caller's own searches."""
    return {"searches.add_search", "searches.view_search", "searches.delete_search", "databases.add_lease"}


def get_operator_permissions() -> set[str]:
    return (
        get_lease_permissions()
        | get_researcher_permissions()
        | {
            "searches.read_any_search",
            *(
                f"{meta.app_label}.{codename}"
                for meta in _get_model_options()
                for codename, _ in meta.permissions
            ),
            "databases.add_database",
            "databases.change_database",
            "databases.delete_lease",
            "merges.add_merge",
            "merges.delete_merge",
            "constance.change_config",
            "django_celery_beat.change_periodictask",
        }
    )


PERMISSION_GETTERS_BY_GROUP = {
    "Researcher": get_researcher_permissions,
    "Viewer": get_viewer_permissions,
    "Operator": get_operator_permissions,
}
PERMISSION_GETTERS_BY_SCOPE = {
    "read": get_viewer_permissions,
    "lease": get_lease_permissions,
    "search": get_researcher_permissions,
    "operate": get_operator_permissions,
}


def _get_model_options() -> list[Any]:
    return [model._meta for label in APP_LABELS for model in apps.get_app_config(label).get_models()]


def create_groups(app_config: AppConfig, **signal_arguments: Any) -> None:
    """Create the groups on the last app's `post_migrate`, when all permissions exist. Remove none."""
    if app_config is not [app for app in apps.get_app_configs() if app.models_module][-1]:
        return
    if "auth" not in signal_arguments.get("apps", apps).all_models:
        return
    create_permissions(app_config, **signal_arguments)
    rows = Permission.objects.values_list("content_type__app_label", "codename", "pk")
    ids_by_permission = {f"{app_label}.{codename}": pk for app_label, codename, pk in rows}
    for name, get_permissions in PERMISSION_GETTERS_BY_GROUP.items():
        group, _ = Group.objects.get_or_create(name=name)
        group.permissions.add(
            *(ids_by_permission[permission] for permission in get_permissions() & ids_by_permission.keys())
        )
