from typing import Any

from django.contrib import admin
from django.http import Http404, HttpRequest

from core.admin.base import SuperuserOnlyAdmin
from core.exceptions import DepotError
from core.formatting import replace_control_characters
from core.templatetags.depot import render_badge
from databases.models import Database, Version
from databases.services.configuration import delete_configuration, find_deletion_blocker, save_configuration


def get_version_or_404(database: Database, label: str) -> Version:
    try:
        return database.get_version(replace_control_characters(label))
    except DepotError as error:
        raise Http404(str(error)) from error


@admin.display(description="", ordering="is_default")
def render_default_badge(row: Any) -> str:
    return render_badge("default" * row.is_default)


class ConfigurationAdmin(SuperuserOnlyAdmin):
    """Saves and deletes sources and stores through the same services as the commands."""

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        save_configuration(obj, form.changed_data)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        # Catalog entries and taxonomy sets are deleted by cascade, and need no separate permission.
        model_counts = {str(self.opts.verbose_name_plural): len(objs)}
        return list(map(str, objs)), model_counts, set(), list(filter(None, map(find_deletion_blocker, objs)))

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        delete_configuration(obj)

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for row in queryset:
            delete_configuration(row)
