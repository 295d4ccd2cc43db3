"""The upload size limit and the download response."""

from collections.abc import Callable
from itertools import chain

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header

from accounts.authentication import Caller
from databases.storage.base import MissingFileError
from merges.models import READ_ANY_PERMISSION, REPORT_FILE_NAME, RESULT_FILE_NAME, Merge

CONTENT_TYPES = {RESULT_FILE_NAME: "application/gzip", REPORT_FILE_NAME: "application/json"}

View = Callable[[HttpRequest], HttpResponseBase]


def get_max_upload_bytes() -> int:
    return int(settings.MERGE_UPLOAD_MB * 10**6)


def limit_uploads(get_response: View) -> View:
    """Reject an oversized request. As middleware, it runs before the CSRF check saves the request body."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        content_length = str(request.META.get("CONTENT_LENGTH", ""))
        if not content_length.isdecimal() or (
            len(content_length) < 20 and int(content_length) <= get_max_upload_bytes()
        ):
            return get_response(request)
        message = (
            f"Uploads are limited to {settings.MERGE_UPLOAD_MB:,} MB. "
            "Compress the files with gzip, or merge them from a results directory."
        )
        if request.path_info.startswith("/api/"):
            return JsonResponse({"code": "too_large", "detail": message, "fields": {}}, status=413)
        return HttpResponse(message, "text/plain", status=413)

    return middleware


def create_download_response(merge: Merge, name: str, caller: Caller) -> StreamingHttpResponse:
    if not merge.is_readable_by(caller):
        raise PermissionDenied(f"Only its submitter, or a holder of {READ_ANY_PERMISSION}, may read a merge.")
    if name not in CONTENT_TYPES:
        raise Http404(f"A merge has only {RESULT_FILE_NAME} and {REPORT_FILE_NAME}.")
    if not merge.has_result:
        raise Http404(f"Merge {merge.pk} has no result: its state is {merge.state}.")
    chunks = merge.open_storage().iterate_chunks(merge.get_file_path(name))
    try:
        first_chunk = next(chunks)  # Fail before the headers are sent.
    except MissingFileError:
        raise Http404(f"The files of merge {merge.pk} are missing from their store.") from None
    response = StreamingHttpResponse(chain([first_chunk], chunks), content_type=CONTENT_TYPES[name])
    response["Content-Disposition"] = str(content_disposition_header(True, name))
    response["Cache-Control"] = "private, no-store"
    if name == RESULT_FILE_NAME:
        response["Content-Length"] = merge.result_size
    return response
