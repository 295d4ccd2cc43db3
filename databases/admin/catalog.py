from typing import Any

from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import reverse

from core.admin.base import SinglePageAdmin, get_query_parameter, redirect_back, require_permission
from core.exceptions import DepotError
from core.formatting import replace_control_characters
from databases.admin.stores import get_store_space
from databases.jobs.catalog import CatalogJob
from databases.jobs.updates import SyncJob
from databases.models import CatalogEntry, Database, Source, Store
from databases.services import tracking
from databases.services.lookup import find_store, get_catalog
from jobs.models import Job
from jobs.selectors import serialize_job

MAX_LISTED_ENTRIES = 300
ORDER_FIELDS = {"name": "name", "size": "-size", "updated": "-upstream_date"}


@admin.register(CatalogEntry)
class CatalogAdmin(SinglePageAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require_permission(request, "databases.view_catalogentry")
        sources = Source.objects.order_by("-is_default", "name")
        name = get_query_parameter(request, "source")
        source = get_object_or_404(sources, name=name) if name else sources.first()
        if source and request.method == "POST":
            return (
                _submit_refresh(request, source)
                if "refresh" in request.POST
                else _track_selected_databases(request, source)
            )
        context = _build_listing_context(request, source) if source else {}
        return self.render_page(
            request,
            "databases/catalog.html",
            "Catalog",
            opts=None,
            source=source,
            sources=sources,
            **context,
        )


def _build_listing_context(request: HttpRequest, source: Source) -> dict[str, Any]:
    entries = get_catalog(source).order_by(
        ORDER_FIELDS.get(get_query_parameter(request, "order"), "name"), "name"
    )
    for search_term in get_query_parameter(request, "q").split()[:10]:
        entries = entries.filter(Q(name__icontains=search_term) | Q(title__icontains=search_term))
    if dbtype := get_query_parameter(request, "type"):
        entries = entries.filter(dbtype=dbtype)
    database_ids = dict(Database.objects.tracked().values_list("name", "pk"))
    job = Job.objects.filter(resource=f"source:{source.name}", state__in=Job.ACTIVE_STATES).first()
    return {
        "entries": [(entry, database_ids.get(entry.name)) for entry in entries[:MAX_LISTED_ENTRIES]],
        "max_entry_count": MAX_LISTED_ENTRIES,
        "job": job and serialize_job(job),
        "stores": [
            {
                "name": store.name,
                "space": get_store_space(store),
                "copy_count": tracking.estimate_peak_space(1, store),
            }
            for store in Store.objects.order_by("-is_default", "name")
        ],
    }


def _submit_refresh(request: HttpRequest, source: Source) -> HttpResponse:
    require_permission(request, CatalogJob.permission)
    CatalogJob().submit(source, request.user.get_username())
    return HttpResponseRedirect(request.get_full_path())


def _track_selected_databases(request: HttpRequest, source: Source) -> HttpResponse:
    require_permission(request, "databases.add_database")
    require_permission(request, SyncJob.permission)
    catalog_names = get_catalog(source).values_list("name", flat=True)
    # Tracking a name again would replace its source.
    selected_names = set(request.POST.getlist("name")) - set(
        Database.objects.tracked().values_list("name", flat=True)
    )
    names = [name for name in catalog_names if name in selected_names]
    if not names:
        messages.warning(request, "Select at least one database that is not tracked yet.")
    tracked_names = [name for name in names if _track_and_sync(request, name, source)]
    if not tracked_names:
        return redirect_back(request, request.get_full_path())
    messages.success(request, f"Tracking {', '.join(tracked_names)}. The first sync is queued.")
    return HttpResponseRedirect(reverse("admin:index"))


def _track_and_sync(request: HttpRequest, name: str, source: Source) -> bool:
    try:
        store = find_store(replace_control_characters(request.POST.get("store", "")))
        database = tracking.track_database(name, source, store)
    except DepotError as error:
        messages.error(request, str(error))
        return False
    admin.site.get_model_admin(Database).log_addition(request, database, f"Tracked from {source}.")
    SyncJob().submit(database, request.user.get_username())
    return True
