from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from core.admin.base import (
    DetailPageAdmin,
    ExternalCheckAdmin,
    get_admin_url,
    is_superuser,
    render_live_cell,
    require_permission,
)
from core.formatting import replace_control_characters
from core.templatetags.depot import format_bytes, render_badge
from databases.admin import database_pages
from databases.admin.action_views import cancel_database_jobs, run_action
from databases.admin.available_actions import ACTIONS, filter_permitted_actions
from databases.admin.forms import FASTA_FIELDS, POLICY_FIELDS, FastaForm, SettingsForm
from databases.admin.status import get_statuses
from databases.jobs.updates import SyncJob
from databases.models import Database
from databases.services import tracking
from databases.services.manifest import redact_location

CANCEL_ACTION, CANCEL_PERMISSION = "cancel", "jobs.cancel_job"
# A URL's query string can contain a signature, so it is redacted for everyone except superusers.
REDACTED_FASTA_FIELDS = [
    f"render_redacted_{name}" if name in ("fasta", "taxid_map") else name for name in FASTA_FIELDS
]


class TrackedFilter(admin.SimpleListFilter):
    title = "tracking"
    parameter_name = "show"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("removed", "Removed")]

    def choices(self, changelist: Any) -> Any:
        tracked, removed = super().choices(changelist)
        return [tracked | {"display": "Tracked"}, removed]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Database]) -> QuerySet[Database]:
        return queryset.filter(removed_at__isnull=self.value() != "removed")


@admin.register(Database)
class DatabaseAdmin(DetailPageAdmin, ExternalCheckAdmin):
    list_display = [
        "render_name",
        "render_status",
        "render_live_version",
        "render_size",
        "render_taxonomy",
        "render_origin",
        "render_update_mode",
    ]
    list_filter = [TrackedFilter, "source", "store", "nightly"]
    search_fields = ["name", "live__title"]
    search_help_text = "Name or title"
    list_per_page = 50
    empty_message = "Select databases to track in the catalog."
    change_list_template = "databases/database_list.html"
    change_form_template = "databases/database_form.html"

    def get_urls(self) -> list[URLPattern]:
        routes = [
            ("act/<slug:name>/", "act", require_POST(self.action_view)),
            ("named/<str:name>/", "named", self.redirect_by_name_view),
            ("<int:object_id>/settings/", "settings", self.settings_view),
            ("<int:object_id>/compare/", "compare", self.compare_view),
            ("<int:object_id>/shards/", "shards", self.shards_view),
        ]
        custom_urls = [
            path(url, self.admin_site.admin_view(view), name=self.get_url_name(name))
            for url, name, view in routes
        ]
        return [*custom_urls, *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Database]:
        return Database.objects.select_related("live", "source", "store").defer("live__build_log")

    def has_add_permission(self, request: HttpRequest) -> bool:
        """Allow only superusers. The add form is for FASTA builds; other databases come from the catalog."""
        return is_superuser(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Return false. The Remove action deletes the files, and keeps the row for its history."""
        return False

    # Changelist

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        for database, status in zip(
            changelist.result_list, get_statuses(changelist.result_list), strict=True
        ):
            database.serialized_status = status
        return changelist

    @admin.display(description="database", ordering="name")
    def render_name(self, database: Database) -> str:
        title = database.live.title if database.live else ""
        return format_html(
            '<span class="d-link">{}</span><div class="d-muted d-small d-truncate">{}</div>', database, title
        )

    @admin.display(description="status")
    def render_status(self, database: Any) -> str:
        status = database.serialized_status
        return render_live_cell(
            f"status-{database.pk}", render_badge(status["state"]), is_busy=bool(status["job"])
        )

    @admin.display(description="live version", ordering="live__upstream_date")
    def render_live_version(self, database: Database) -> str:
        return render_live_cell(
            f"live-{database.pk}", format_html('<span class="d-nowrap">{}</span>', database.live or "-")
        )

    @admin.display(description="size", ordering="live__size")
    def render_size(self, database: Database) -> str:
        return render_live_cell(
            f"size-{database.pk}", format_bytes(database.live.size) if database.live else ""
        )

    @admin.display(description="taxonomy")
    def render_taxonomy(self, database: Database) -> str:
        return render_live_cell(
            f"taxonomy-{database.pk}", render_badge(database.live.taxonomy_state) if database.live else ""
        )

    @admin.display(description="origin", ordering="source__name")
    def render_origin(self, database: Database) -> str:
        return str(database.source or ("FASTA" if database.fasta else "adopted"))

    @admin.display(description="updates", ordering="nightly")
    def render_update_mode(self, database: Database) -> str:
        return "nightly" if database.nightly else "manual"

    # Actions

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        def run_on_selection(
            _: object, request: HttpRequest, rows: QuerySet[Database], name: str
        ) -> HttpResponse:
            return self._run_action(request, name, list(rows), request.get_full_path())

        labels = {
            bound_action.name: bound_action.label
            for bound_action in filter_permitted_actions(request, ACTIONS.values())
        }
        if request.user.has_perm(CANCEL_PERMISSION):
            labels[CANCEL_ACTION] = "Cancel jobs"
        return {name: (partial(run_on_selection, name=name), name, label) for name, label in labels.items()}

    def action_view(self, request: HttpRequest, name: str) -> HttpResponse:
        if name not in (*ACTIONS, CANCEL_ACTION):
            raise Http404
        require_permission(
            request, ACTIONS[name].job_type.permission if name in ACTIONS else CANCEL_PERMISSION
        )
        databases = [
            self.get_visible_object(request, pk) for pk in dict.fromkeys(request.POST.getlist("database"))
        ]
        return self._run_action(request, name, databases, reverse("admin:databases_database_changelist"))

    def _run_action(
        self, request: HttpRequest, name: str, databases: list[Database], default_url: str
    ) -> HttpResponse:
        if name == CANCEL_ACTION:
            return cancel_database_jobs(request, databases, default_url)
        return run_action(self, request, ACTIONS[name], databases, default_url)

    # Pages

    def redirect_by_name_view(self, request: HttpRequest, name: str) -> HttpResponse:
        require_permission(request, "databases.view_database")
        return HttpResponseRedirect(
            get_admin_url(get_object_or_404(Database, name=replace_control_characters(name)))
        )

    def detail_view(self, request: HttpRequest, database: Database) -> HttpResponse:
        return self._render_database_page(
            request, "database", database, database_pages.build_overview_context(request, database)
        )

    def compare_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        database = self.get_visible_object(request, object_id)
        return self._render_database_page(
            request, "compare", database, database_pages.build_comparison_context(request, database)
        )

    def shards_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        database = self.get_visible_object(request, object_id)
        return self._render_database_page(
            request, "shards", database, database_pages.build_shards_context(request, database)
        )

    def _render_database_page(
        self, request: HttpRequest, page_name: str, database: Database, context: dict[str, Any]
    ) -> HttpResponse:
        template = f"databases/{page_name}.html"
        return self.render_page(
            request, template, database.name, original=database, database=database, **context
        )

    # Forms

    def settings_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        return self.changeform_view(request, str(object_id))  # type: ignore[no-any-return]

    def get_form(self, request: HttpRequest, obj: Database | None = None, **kwargs: Any) -> Any:
        return super().get_form(request, obj, **kwargs | {"form": SettingsForm if obj else FastaForm})

    def get_fieldsets(self, request: HttpRequest, obj: Database | None = None) -> list[Any]:
        is_fasta_build = obj is None or bool(obj.fasta)
        fasta_fields = FASTA_FIELDS if is_superuser(request) else REDACTED_FASTA_FIELDS
        return [
            (None, {"fields": ["name", *(fasta_fields if is_fasta_build else ["source"]), "store"]}),
            ("Updates", {"fields": POLICY_FIELDS}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Database | None = None) -> list[str]:
        if obj is None:
            return []
        return [
            "name",
            *(["store"] if obj.has_stored_versions else []),
            *([] if is_superuser(request) else REDACTED_FASTA_FIELDS),
        ]

    @admin.display(description="FASTA path or URL")
    def render_redacted_fasta(self, database: Database) -> str:
        return redact_location(database.fasta)

    @admin.display(description="taxid map")
    def render_redacted_taxid_map(self, database: Database) -> str:
        return redact_location(database.taxid_map)

    def check_external(self, form: Any) -> None:
        tracking.check_tracking(**form.get_tracking_arguments())

    def save_model(self, request: HttpRequest, obj: Database, form: Any, change: bool) -> None:
        database = tracking.save_tracking(**form.get_tracking_arguments())
        if not change:
            obj.pk = database.pk
            SyncJob().submit(database, request.user.get_username())

    def response_post_save_add(self, request: HttpRequest, obj: Database) -> HttpResponse:
        return HttpResponseRedirect(get_admin_url(obj))

    response_post_save_change = response_post_save_add
