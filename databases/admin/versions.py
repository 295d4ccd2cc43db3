from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Case, Count, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from core.admin.base import DetailPageAdmin, ReadOnlyAdmin, get_query_parameter, render_link
from core.formatting import format_size
from core.templatetags.depot import render_badge, render_relative_time
from databases import selectors
from databases.admin import available_actions
from databases.admin.database_pages import format_db_argument
from databases.models import StagedFile, Version
from jobs.models import Job
from jobs.selectors import list_active_jobs

FILES_PER_PAGE = 100
FILE_STATUS_ORDER = Case(
    *(
        When(status=status, then=rank)
        for rank, status in enumerate(("failed", "damaged", "running", "pending"))
    ),
    default=4,
)


@admin.register(Version)
class VersionAdmin(DetailPageAdmin, ReadOnlyAdmin):
    list_display = [
        "label",
        "render_database",
        "render_state",
        "upstream_date",
        "render_size",
        "render_taxonomy",
        "render_created_at",
    ]
    list_filter = ["state", "pinned", "database"]
    search_fields = ["label", "database__name"]
    search_help_text = "Database or version"
    empty_message = "A sync creates a version when it finds a new release."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Version]:
        return Version.objects.select_related("database__store").defer("build_log")

    @admin.display(description="database", ordering="database__name")
    def render_database(self, version: Version) -> str:
        return render_link(version.database)

    @admin.display(description="state", ordering="state")
    def render_state(self, version: Version) -> str:
        return format_html("{} {}", render_badge(version.state), render_badge("pinned" * version.pinned))

    @admin.display(description="size", ordering="size")
    def render_size(self, version: Version) -> str:
        return format_size(version.size) if version.ready_at else ""

    @admin.display(description="taxonomy", ordering="taxonomy_state")
    def render_taxonomy(self, version: Version) -> str:
        return render_badge(version.taxonomy_state) if version.ready_at else ""

    @admin.display(description="created", ordering="created_at")
    def render_created_at(self, version: Version) -> str:
        return render_relative_time(version.created_at)

    def detail_view(self, request: HttpRequest, version: Version) -> HttpResponse:
        is_searchable = version.state in Version.COMPLETE_STATES and not version.is_blocked
        return self.render_page(
            request,
            "databases/version.html",
            str(version),
            original=version,
            version=version,
            database=version.database,
            jobs=list_active_jobs(Job.objects.filter(resource=version.database.resource)),
            actions=available_actions.get_version_actions(request, version),
            db_path=format_db_argument(version) if is_searchable else "",
            citation=selectors.format_citation(version) if version.live_at else "",
            **_build_files_context(request, version),
        )


def _build_files_context(request: HttpRequest, version: Version) -> dict[str, Any]:
    status_counts = dict(version.files.order_by().values_list("status").annotate(Count("status")))
    status, role, search_term = (get_query_parameter(request, name) for name in ("status", "role", "q"))
    files = version.files.order_by(FILE_STATUS_ORDER, "name", "archive")
    if status:
        files = files.filter(status=status)
    if role:
        files = files.filter(role=role)
    if search_term:
        files = files.filter(name__icontains=search_term)
    return {
        "files": Paginator(files, FILES_PER_PAGE).get_page(request.GET.get("page")),
        "status_counts": [
            (value, status_counts[value]) for value in StagedFile.Status.values if value in status_counts
        ],
        "file_count": sum(status_counts.values()),
        "roles": StagedFile.Role.values,
    }
