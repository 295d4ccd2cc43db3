from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers

from accounts.authentication import require_permissions
from accounts.sign_in import View
from core.api.errors import AUTHENTICATION_HINT, build_error_response, handle_exception


def normalize_api_responses(get_response: View) -> View:
    """Return an ErrorResponse for a path or method that matches no route, with 401 if unauthenticated."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/"):
            return get_response(request)
        if options_error := _check_request_options(request):
            return _check_authentication(request) or options_error
        response = get_response(request)
        if response.status_code in (404, 405) and "json" not in response.get("Content-Type", ""):
            response = _check_authentication(request) or _build_routing_error(request, response)
        add_never_cache_headers(response)
        return response

    return handle_request


def require_authentication(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Require authentication for `view`. For the API documentation, which ninja serves without `auth`."""
    return lambda request, **path_parameters: (
        _check_authentication(request) or view(request, **path_parameters)
    )


def _check_authentication(request: HttpRequest) -> HttpResponse | None:
    authenticate_bearer, _ = require_permissions()
    try:
        return (
            None
            if authenticate_bearer(request) or request.user.is_staff
            else build_error_response(401, AUTHENTICATION_HINT)
        )
    except Exception as error:
        return handle_exception(request, error)


def _check_request_options(request: HttpRequest) -> HttpResponse | None:
    """Reject a chunked body or a query string, which an action would ignore, running with its defaults."""
    if "Transfer-Encoding" in request.headers:
        return build_error_response(
            411, "Transfer-Encoding is not supported. Send the body with a Content-Length header."
        )
    if request.method not in ("GET", "HEAD") and request.META.get("QUERY_STRING"):
        return build_error_response(
            400, f"Send the options of a {request.method} in its body, not in the URL."
        )
    return None


def _build_routing_error(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if response.status_code == 404:
        return build_error_response(
            404, "There is no such route. See /api/docs. Routes have no trailing slash."
        )
    error_response = build_error_response(
        405, f"Method {request.method} is not allowed. Allowed methods: {response['Allow']}."
    )
    error_response["Allow"] = response["Allow"]
    return error_response
