from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from core.admin.base import ExternalCheckAdmin, get_admin_url, is_superuser, redirect_back
from core.exceptions import DepotError
from core.formatting import format_size
from databases.admin.common import ConfigurationAdmin, render_default_badge
from databases.models import Store, Version
from databases.services.configuration import check_storage
from databases.storage.base import DiskSpace

FILESYSTEM_FIELDS = ["path", "owner", "group", "directory_mode", "file_mode"]
AZURE_FIELDS = [
    "container",
    "account_url",
    "secret_variable",
    "flat_copy_enabled",
    "window_start",
    "window_hours",
    "server_side_copy",
]


def get_store_space(store: Store) -> DiskSpace | None:
    """Return the disk space, or None if it cannot be read. Return None for Azure without a request."""
    try:
        return store.open_storage().get_space() if store.kind == Store.Kind.FILESYSTEM else None
    except DepotError, OSError:
        return None


def get_stores_with_sizes() -> QuerySet[Any]:
    is_complete = Q(databases__versions__state__in=Version.COMPLETE_STATES)
    stored_bytes = Sum("databases__versions__size", filter=is_complete, default=0)
    return Store.objects.annotate(stored_bytes=stored_bytes).order_by("name")


@admin.register(Store)
class StoreAdmin(ExternalCheckAdmin, ConfigurationAdmin):
    list_display = [
        "name",
        render_default_badge,
        "kind",
        "location",
        "render_stored_size",
        "render_free_space",
    ]
    fields = ["name", "kind", "is_default", *FILESYSTEM_FIELDS, *AZURE_FIELDS]
    conditional_fields = dict.fromkeys(FILESYSTEM_FIELDS, "kind == 'filesystem'") | dict.fromkeys(
        AZURE_FIELDS, "kind == 'azure'"
    )
    change_form_outer_before_template = "databases/store_test.html"
    actions = ["test_connections"]

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.test_connection_view))
        return [path("<int:object_id>/test/", view, name=self.get_url_name("test")), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Store]:
        return get_stores_with_sizes()

    def get_fields(self, request: HttpRequest, obj: Store | None = None) -> list[str]:
        if obj and not is_superuser(request):
            return [
                "name",
                "kind",
                "is_default",
                *(AZURE_FIELDS if obj.kind == Store.Kind.AZURE else FILESYSTEM_FIELDS),
            ]
        return self.fields

    def check_external(self, form: Any) -> None:
        check_storage(form.instance, form.changed_data)

    @admin.display(description="size of versions", ordering="stored_bytes")
    def render_stored_size(self, store: Any) -> str:
        return format_size(store.stored_bytes)

    @admin.display(description="free space")
    def render_free_space(self, store: Store) -> str:
        return format_size(space.free) if (space := get_store_space(store)) else "-"

    @admin.action(description="Test connection", permissions=["change"])
    def test_connections(self, request: HttpRequest, stores: Any) -> None:
        for store in stores:
            try:
                store.open_storage().check_writable()
            except DepotError as error:
                messages.error(request, f"{store}: {error}")
            else:
                messages.success(request, f"{store} is reachable and writable.")

    def test_connection_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        store = self.get_visible_object(request, object_id)
        self.test_connections(request, [store])
        return redirect_back(request, get_admin_url(store))
