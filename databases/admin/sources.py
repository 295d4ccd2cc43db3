from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from core.admin.base import render_live_cell
from core.templatetags.depot import render_badge, render_relative_time
from databases.admin.common import ConfigurationAdmin, render_default_badge
from databases.jobs.catalog import CatalogJob, get_catalog_url
from databases.models import Source


def get_source_health(source: Source) -> str:
    if source.is_paused:
        return "paused"
    if source.error:
        return "failing"
    return "healthy" if source.reached_at else "not contacted"


@admin.register(Source)
class SourceAdmin(ConfigurationAdmin):
    list_display = [
        "name",
        render_default_badge,
        "kind",
        "render_health",
        "render_reached_at",
        "get_database_count",
        "render_catalog_link",
    ]
    actions = ["refresh_catalogs"]
    fieldsets = [
        (None, {"fields": ["name", "kind", "url", "max_connections", "is_default"]}),
        (
            "State",
            {
                "fields": [
                    "render_health",
                    "render_reached_at",
                    "render_release",
                    "failure_count",
                    "paused_until",
                    "error",
                ]
            },
        ),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Source]:
        database_count = Count("databases", filter=Q(databases__removed_at=None))
        return Source.objects.annotate(database_count=database_count).order_by("name")

    def get_fieldsets(self, request: HttpRequest, obj: Source | None = None) -> Any:
        return self.fieldsets if obj else self.fieldsets[:1]

    def get_readonly_fields(self, request: HttpRequest, obj: Source | None = None) -> list[str]:
        return ["name", *self.fieldsets[1][1]["fields"]] if obj else []

    @admin.display(description="health")
    def render_health(self, source: Source) -> str:
        return render_live_cell(f"health-{source.pk}", render_badge(get_source_health(source)))

    @admin.display(description="last reached", ordering="reached_at")
    def render_reached_at(self, source: Source) -> str:
        return render_live_cell(f"reached-{source.pk}", render_relative_time(source.reached_at))

    @admin.display(description="release")
    def render_release(self, source: Source) -> str:
        return str(source.snapshot or "-")

    @admin.display(description="databases", ordering="database_count")
    def get_database_count(self, source: Any) -> int:
        return int(source.database_count)

    @admin.display(description="catalog")
    def render_catalog_link(self, source: Source) -> str:
        return format_html('<a class="d-link" href="{}">Browse</a>', get_catalog_url(source.name))

    def has_refresh_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm(CatalogJob.permission)

    @admin.action(description="Refresh catalog", permissions=["refresh"])
    def refresh_catalogs(self, request: HttpRequest, sources: QuerySet[Source]) -> None:
        for source in sources:
            CatalogJob().submit(source, request.user.get_username())
        messages.success(request, f"A catalog refresh is queued for {', '.join(map(str, sources))}.")
