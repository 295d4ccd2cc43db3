from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Router, Status
from ninja.pagination import paginate
from pydantic import Field

from accounts.authentication import get_caller, require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import RequestSchema, ResponseSchema, SafeText, drop_empty_filters, get_or_404
from core.api.uploads import describe_upload_body, parse_upload_body
from searches import downloads, hits, selectors, services
from searches.forms import ID_LIST_FIELDS, SearchForm, get_searchable_databases
from searches.models import Search, SearchQuerySet

router = Router(tags=["searches"], auth=require_permissions("searches.view_search"))
SUBMITTER_AUTH = require_permissions("searches.add_search")
FILE_FIELDS = ("query_file", *ID_LIST_FIELDS)


class SearchRequest(RequestSchema):
    database: SafeText
    program: SafeText
    queries: str = Field("", description="FASTA text. Larger queries go in the multipart field `query_file`.")
    name: str = ""
    version: SafeText = Field("", description="The default is the live version.")
    taxids: str = Field("", description="Taxids or scientific names, separated by commas.")
    negative_taxids: str = ""
    evalue: float | None = None
    max_target_seqs: int | None = None
    options: str = Field("", description="Other BLAST options, as on the command line. None can name a file.")
    outfmt: str = Field("", description="The format of the first download. The default is 6.")
    all_formats: bool = Field(
        True, description="Also store the other formats and the hits, for up to 1,000 queries."
    )
    shards: int | None = None
    batch_size: int | None = Field(None, description="The minimum number of query letters in a task.")
    jobs: int | None = Field(None, description="The number of tasks that may run at once.")
    memory: int | None = Field(None, description="A worker's memory in bytes. A larger database is sharded.")
    resume: bool = Field(
        False, description="Return your identical search if it has succeeded, or else resume it."
    )


class SearchSummaryResponse(ResponseSchema):
    id: int
    name: str
    state: str
    active: bool
    message: str
    requested_by: str
    program: str
    database: str
    version: str
    query_count: int
    created_at: datetime
    expires_at: datetime


class SearchResponse(SearchSummaryResponse):
    command: list[str]
    progress: dict[str, Any]
    downloads: list[dict[str, Any]]
    provenance: dict[str, Any] | None
    provenance_url: str | None


@router.get("", response=list[SearchSummaryResponse])
@paginate(OffsetPagination, serialize=lambda request, rows: map(selectors.serialize_summary, rows))
def list_searches(
    request: HttpRequest,
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "expired"] | None = None,
    database: SafeText = "",
) -> Iterable[Any]:
    """List the caller's searches, newest first. An Operator sees those of all users."""
    searches = _get_queryset(request).filter(**drop_empty_filters(database_name=database))
    if state:
        searches = (
            searches.filter(expired=True)
            if state == "expired"
            else searches.filter(expired=False, job__state=state)
        )
    return searches.defer("query_index", "provenance", "options")


@router.post(
    "",
    response={202: SearchResponse},
    auth=SUBMITTER_AUTH,
    openapi_extra=describe_upload_body(SearchRequest, "SearchUpload", FILE_FIELDS),
)
def create_search(request: HttpRequest) -> dict[str, Any]:
    """Send JSON with `queries`, or a multipart form with `query_file`."""
    payload, caller = parse_upload_body(request, SearchRequest, FILE_FIELDS), get_caller(request)
    with SearchForm(payload.model_dump(), request.FILES) as form:
        if not form.is_valid():
            raise ValidationError(form.errors.as_data())
        return selectors.serialize_search(
            services.submit_search(form, caller.name, caller.principal, resume=payload.resume)
        )


@router.get("/databases", response=list[dict[str, Any]])
@paginate(OffsetPagination)
def list_searchable_databases(request: HttpRequest) -> list[dict[str, Any]]:
    """List the databases that can be searched, with their live versions."""
    return [
        {
            "name": database.name,
            "version": live.label,
            "dbtype": live.dbtype,
            "title": live.title,
            "sequences": live.sequence_count,
        }
        for database in get_searchable_databases()
        if (live := database.live)
    ]


@router.get("/{int:id}", response=SearchResponse)
def get_search(request: HttpRequest, id: int) -> dict[str, Any]:
    """Return a search. Poll until `active` is false."""
    return selectors.serialize_search(_get_search_or_404(request, id))


@router.get("/{int:id}/tasks", response=list[dict[str, Any]])
@paginate(OffsetPagination)
def list_search_tasks(request: HttpRequest, id: int) -> list[dict[str, Any]]:
    search = _get_search_or_404(request, id)
    return [selectors.serialize_task(task, search.is_active) for task in search.tasks.all()]


@router.get("/{int:id}/queries", response=list[dict[str, Any]])
@paginate(OffsetPagination)
def list_search_queries(request: HttpRequest, id: int) -> list[dict[str, Any]]:
    """List the queries and their numbers of subjects. It is empty unless the search stored all formats."""
    return hits.list_queries(_get_search_or_404(request, id))


@router.get("/{int:id}/queries/{int:number}")
def get_search_query(request: HttpRequest, id: int, number: int) -> dict[str, Any]:
    """Return one query's hits, and its hits by taxon. Queries count from 1."""
    return hits.read_query_hits(_get_search_or_404(request, id), number)


@router.get("/{int:id}/files/{name}")
def download_search_file(request: HttpRequest, id: int, name: str) -> StreamingHttpResponse:
    """Download one of the search's `downloads`, or provenance.json."""
    return downloads.create_download_response(_get_search_or_404(request, id), name)


@router.post("/{int:id}/cancel", response={202: SearchResponse}, auth=SUBMITTER_AUTH)
def cancel_search(request: HttpRequest, id: int) -> dict[str, Any]:
    services.cancel_search(_get_search_or_404(request, id), get_caller(request).name)
    return get_search(request, id)


@router.post("/{int:id}/retry", response={202: SearchResponse}, auth=SUBMITTER_AUTH)
def retry_search(request: HttpRequest, id: int) -> dict[str, Any]:
    """Resume a failed or cancelled search. Its finished tasks are not repeated."""
    return selectors.serialize_search(
        services.retry_search(_get_search_or_404(request, id), get_caller(request).name)
    )


@router.delete("/{int:id}", response={204: None}, auth=require_permissions("searches.delete_search"))
def delete_search(request: HttpRequest, id: int) -> Status[None]:
    services.delete_search(_get_search_or_404(request, id))
    return Status(204, None)


def _get_queryset(request: HttpRequest) -> SearchQuerySet:
    return Search.objects.filter_visible(get_caller(request)).select_related("job")


def _get_search_or_404(request: HttpRequest, id: int) -> Search:
    return get_or_404(_get_queryset(request).filter(pk=id), f"search {id}")
