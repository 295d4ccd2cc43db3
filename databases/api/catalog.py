from collections.abc import Iterable
from typing import Any, Literal

from django.db.models import Exists, OuterRef, Q
from django.http import HttpRequest
from ninja import Router
from ninja.pagination import paginate

from accounts.authentication import get_caller, require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import RequestSchema, ResponseSchema, SafeText, drop_empty_filters
from databases.api.lookup import convert_to_404
from databases.jobs.catalog import CatalogJob
from databases.models import Database, Source
from databases.selectors import serialize_catalog_entry
from databases.services.lookup import find_source, get_catalog
from jobs.api import JobResponse
from jobs.models import Job

router = Router(tags=["catalog"], auth=require_permissions("databases.view_catalogentry"))


class CatalogEntryResponse(ResponseSchema):
    name: str
    dbtype: str
    title: str
    updated: str
    sequences: int
    letters: int
    volumes: int
    size: int
    compressed_size: int
    tracked: bool


class CatalogPagination(OffsetPagination):
    class Output(OffsetPagination.Output):
        source: str
        snapshot: str | None

    def paginate_queryset(self, queryset: Any, pagination: Any, request: HttpRequest, **params: Any) -> Any:
        source = _get_source_or_404(params["source"])
        page = super().paginate_queryset(queryset, pagination, request, **params)
        return page | {"source": source.name, "snapshot": source.snapshot and source.snapshot.name}


class CatalogRefreshRequest(RequestSchema):
    source: SafeText = ""


@router.get("", response=list[CatalogEntryResponse])
@paginate(CatalogPagination, serialize=lambda request, entries: map(_serialize_entry, entries))
def list_catalog(
    request: HttpRequest,
    source: SafeText = "",
    q: SafeText = "",
    dbtype: Literal["nucl", "prot"] | None = None,
    tracked: bool | None = None,
) -> Iterable[Any]:
    """List the source's catalog as of its last refresh. `snapshot` is null before the first refresh."""
    selected_source = _get_source_or_404(source)
    entries = get_catalog(selected_source).annotate(
        tracked=Exists(Database.objects.tracked().filter(name=OuterRef("name")))
    )
    return entries.filter(
        Q(name__icontains=q) | Q(title__icontains=q), **drop_empty_filters(dbtype=dbtype, tracked=tracked)
    )


@router.post("/refresh", response={202: JobResponse}, auth=require_permissions(CatalogJob.permission))
def refresh_catalog(request: HttpRequest, body: CatalogRefreshRequest = CatalogRefreshRequest()) -> Job:  # noqa: B008
    return CatalogJob().submit(_get_source_or_404(body.source), get_caller(request).name)


def _get_source_or_404(name: str) -> Source:
    with convert_to_404():
        return find_source(name)


def _serialize_entry(entry: Any) -> dict[str, Any]:
    return serialize_catalog_entry(entry) | {"tracked": entry.tracked}
