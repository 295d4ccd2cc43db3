from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from core.admin.base import ReadOnlyAdmin, render_link
from core.templatetags.depot import render_relative_time
from databases.models import Lease


@admin.register(Lease)
class LeaseAdmin(ReadOnlyAdmin):
    list_display = fields = [
        "holder",
        "render_database",
        "render_version",
        "taken_by",
        "render_created_at",
        "render_expires_at",
    ]
    search_fields = ["holder", "version__database__name"]
    search_help_text = "Holder or database"
    empty_message = "A search under “blastdepot use” holds a lease, which protects its version from pruning."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Lease]:
        return Lease.objects.current().select_related("version__database")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("databases.delete_lease")

    @admin.display(description="database")
    def render_database(self, lease: Lease) -> str:
        return render_link(lease.version.database)

    @admin.display(description="version")
    def render_version(self, lease: Lease) -> str:
        return render_link(lease.version)

    @admin.display(description="since", ordering="created_at")
    def render_created_at(self, lease: Lease) -> str:
        return render_relative_time(lease.created_at)

    @admin.display(description="expires", ordering="expires_at")
    def render_expires_at(self, lease: Lease) -> str:
        return render_relative_time(lease.expires_at)
