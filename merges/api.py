from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

import pydantic
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Router, Status
from ninja.pagination import paginate

from accounts.authentication import get_caller, require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import (
    RequestSchema,
    ResponseSchema,
    SafeText,
    drop_empty_filters,
    get_or_404,
)
from core.api.uploads import describe_upload_body, parse_upload_body
from databases.models import Version
from jobs.api import JobResponse
from merges import services, web
from merges.forms import MergeForm
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge

router = Router(tags=["merges"], auth=require_permissions("merges.view_merge"))
API_FIELD_NAMES = {"results_directory": "folder"}
FILE_FIELDS = ("files", "tie_order", "query")


class MergeRequest(RequestSchema):
    """The options are those of `blastdepot merge`."""

    name: str = ""
    folder: str = pydantic.Field("", description="An absolute path or STORE:PREFIX, under a configured root.")
    outfmt: str = ""
    blast_options: str = ""
    max_target_seqs: int | None = None
    expect_shards: int | None = None
    rank_by: Literal["evalue", "score"] = "evalue"
    ties: Literal["blast", "accession"] = "blast"
    strict: bool = False
    drop_columns: str = ""
    database: SafeText = pydantic.Field("", description="The database that was searched. Informational only.")
    version: SafeText = pydantic.Field("", description="Its version. The default is the live one.")


class MergeSummaryResponse(ResponseSchema):
    id: int
    name: str
    state: str
    active: bool = pydantic.Field(validation_alias="is_active")
    requested_by: str
    searched: str = pydantic.Field(validation_alias="searched_version")
    result_size: int
    created_at: datetime
    expires_at: datetime
    job: JobResponse | None


class MergeResponse(MergeSummaryResponse):
    folder: str = pydantic.Field(validation_alias="results_directory")
    uploads: list[dict[str, Any]]
    outfmt: str
    max_target_seqs: int | None
    result_sha256: str
    report: dict[str, Any]
    preview: dict[str, Any]
    downloads: dict[str, str] = {}


@router.get("", response=list[MergeSummaryResponse])
@paginate(
    OffsetPagination,
    serialize=lambda request, rows: (row.redact_job_for(get_caller(request)) for row in rows),
)
def list_merges(
    request: HttpRequest,
    state: Literal["queued", "running", "succeeded", "failed", "cancelled", "expired"] | None = None,
    requested_by: SafeText = "",
    database: SafeText = "",
) -> Iterable[Any]:
    """List merges, newest first."""
    merges = _get_queryset().filter(
        **drop_empty_filters(requested_by=requested_by, version__database__name=database)
    )
    if state:
        merges = (
            merges.filter(expired=True)
            if state == "expired"
            else merges.filter(expired=False, job__state=state)
        )
    return merges.defer("report", "preview", "uploads")


@router.post(
    "",
    response={202: MergeResponse},
    auth=require_permissions("merges.add_merge"),
    openapi_extra=describe_upload_body(MergeRequest, "MergeUpload", FILE_FIELDS, ["files"]),
)
def create_merge(request: HttpRequest) -> MergeResponse:
    """Send JSON that names a `folder`, or a multipart form with one `files` part for each shard, in order."""
    payload = parse_upload_body(request, MergeRequest, FILE_FIELDS)
    form = MergeForm(
        payload.model_dump() | {"version": _resolve_version(payload), "results_directory": payload.folder},
        request.FILES,
    )
    if not form.is_valid():
        errors = form.errors.as_data().items()
        raise ValidationError(
            {API_FIELD_NAMES.get(field, field): field_errors for field, field_errors in errors}
        )
    return _serialize_merge(
        request, services.submit_merge(form, get_caller(request).name, owner=get_caller(request).principal)
    )


@router.get("/{int:id}", response=MergeResponse)
def get_merge(request: HttpRequest, id: int) -> MergeResponse:
    """Return a merge. Poll until `active` is false. To cancel a merge, cancel its job."""
    return _serialize_merge(request, _get_merge_or_404(id))


@router.get("/{int:id}/files/{name}")
def download_merge_file(request: HttpRequest, id: int, name: str) -> StreamingHttpResponse:
    """Download merged_results.out.gz or merge-report.json."""
    return web.create_download_response(_get_merge_or_404(id), name, get_caller(request))


@router.post("/{int:id}/retry", response={202: MergeResponse}, auth=require_permissions("merges.add_merge"))
def retry_merge(request: HttpRequest, id: int) -> MergeResponse:
    return _serialize_merge(request, services.retry_merge(_get_merge_or_404(id), get_caller(request).name))


@router.delete("/{int:id}", response={204: None}, auth=require_permissions("merges.delete_merge"))
def delete_merge(request: HttpRequest, id: int) -> Status[None]:
    services.delete_merge(_get_merge_or_404(id))
    return Status(204, None)


def _get_queryset() -> QuerySet[Merge]:
    return Merge.objects.select_related("job")


def _get_merge_or_404(id: int) -> Merge:
    return get_or_404(_get_queryset().filter(pk=id), f"merge {id}")


def _serialize_merge(request: HttpRequest, merge: Merge) -> MergeResponse:
    response = MergeResponse.model_validate(merge.redact_for(get_caller(request)))
    if merge.has_result and merge.is_readable_by(get_caller(request)):
        response.downloads = {
            name: f"/api/merges/{merge.pk}/files/{name}" for name in (RESULT_FILE_NAME, REPORT_FILE_NAME)
        }
    return response


def _resolve_version(payload: MergeRequest) -> Version | None:
    if not payload.database and not payload.version:
        return None
    version_filter = {"label": payload.version} if payload.version else {"state": Version.State.LIVE}
    if version := Version.objects.filter(database__name=payload.database, **version_filter).first():
        return version
    raise ValidationError(
        {"version": "Specify a tracked database and one of its versions (default: the live version)."}
    )
