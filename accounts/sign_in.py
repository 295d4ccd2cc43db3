"""Limits on unauthenticated clients: request body size and failed sign-in attempts."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from core.clock import clamp_future_times

MAX_FAILURES_PER_USERNAME = 5
MAX_FAILURES_PER_ADDRESS = 30

View = Callable[[HttpRequest], HttpResponse]


def restrict_uploads_to_staff(get_response: View) -> View:
    """Redirect large non-staff requests to the login page, because the admin's CSRF check saves uploads.

    That check runs before authentication. The API is exempt, because it authenticates first.
    """

    def handle_request(request: HttpRequest) -> HttpResponse:
        content_length = str(request.META.get("CONTENT_LENGTH") or 0)
        is_within_limit = (
            content_length.isdecimal() and float(content_length) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        )
        if is_within_limit or request.path_info.startswith("/api/") or request.user.is_staff:
            return get_response(request)
        return redirect_to_login(request.path)

    return handle_request


def get_client_address(request: HttpRequest) -> str | None:
    if settings.TLS_PROXY:
        # The trusted proxy appends the last entry. The client can forge the others.
        last_entry = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
        # Azure's gateway adds the port.
        for candidate in (last_entry, last_entry.rpartition(":")[0].strip("[]")):
            with suppress(ValueError):
                return str(ip_address(candidate))
    return request.META.get("REMOTE_ADDR") or None


def get_failure_limit(request: HttpRequest, credentials: object) -> int:
    """Return the failure limit per username, or 0 once the address reaches MAX_FAILURES_PER_ADDRESS."""
    clamp_future_times(AccessAttempt.objects.all(), "attempt_time")
    window_start = timezone.now() - settings.AXES_COOLOFF_TIME
    recent_attempts = AccessAttempt.objects.filter(
        ip_address=get_client_address(request), attempt_time__gte=window_start
    )
    failure_count = recent_attempts.aggregate(all=Sum("failures_since_start", default=0))["all"]
    return MAX_FAILURES_PER_USERNAME if failure_count < MAX_FAILURES_PER_ADDRESS else 0
