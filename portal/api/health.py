from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from jobs.models import ServiceHeartbeat


@never_cache
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    """Report only whether the SQL database is readable, because this endpoint is unauthenticated."""
    try:
        ServiceHeartbeat.objects.exists()
    except DatabaseError, InterfaceError:
        return HttpResponse("unavailable\n", "text/plain", status=503)
    return HttpResponse("ok\n", "text/plain")
