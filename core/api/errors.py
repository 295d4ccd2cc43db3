"""Converts every error under /api/ to an ErrorResponse."""

import logging
from http import HTTPStatus

from django.core import exceptions as django
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from ninja import errors as ninja

from core.api.schemas import ErrorResponse
from core.exceptions import DepotError, LimitExceededError

logger = logging.getLogger(__name__)
AUTHENTICATION_HINT = "Sign in as staff, or send the header `Authorization: Bearer TOKEN`."
# Explicit, because the HTTPStatus names of 413 and 422 differ between Python versions.
ERROR_CODES = {413: "too_large", 422: "invalid"}


def build_error_response(status: int, detail: str, fields: dict[str, str] | None = None) -> HttpResponse:
    code = ERROR_CODES.get(status) or HTTPStatus(status).name.lower()
    body = ErrorResponse(code=code, detail=detail, fields=fields or {})
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return JsonResponse(body.model_dump(), status=status, headers=headers)


def handle_exception(request: HttpRequest, error: Exception) -> HttpResponse:
    match error:
        case ninja.AuthenticationError():
            return build_error_response(401, AUTHENTICATION_HINT)
        case ninja.HttpError(__cause__=django.RequestDataTooBig()) | django.RequestDataTooBig():
            return build_error_response(413, "The request body is too large.")
        case ninja.HttpError():
            return build_error_response(error.status_code, error.message)
        case ninja.ValidationError():
            return _build_validation_response(
                {
                    str(field_error["loc"][-1]): field_error["msg"].removeprefix("Value error, ")
                    for field_error in error.errors
                }
            )
        case django.ValidationError():
            messages_by_field = (
                error.message_dict if hasattr(error, "error_dict") else {"__all__": error.messages}
            )
            return _build_validation_response(
                {field: " ".join(messages) for field, messages in messages_by_field.items()}
            )
        case Http404():
            return build_error_response(404, str(error))
        case django.PermissionDenied():
            return build_error_response(403, str(error) or "Permission denied.")
        case django.SuspiciousOperation() | django.BadRequest() | MultiPartParserError():
            return build_error_response(400, str(error))
        case LimitExceededError():
            return build_error_response(429, str(error))
        case DepotError():
            return build_error_response(409, str(error))
    logger.error("%s %r failed", request.method, request.path, exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        return build_error_response(503, "The portal's SQL database is unavailable. Retry later.")
    return build_error_response(500, "Internal error. See the portal's log for details.")


def _build_validation_response(fields: dict[str, str]) -> HttpResponse:
    sentences = (
        message if field == "__all__" else f"{field}: {message}" for field, message in fields.items()
    )
    return build_error_response(422, " ".join(sentence.rstrip(".") + "." for sentence in sentences), fields)
