from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest
from ninja import Header, Router
from ninja.errors import HttpError
from ninja.pagination import paginate
from pydantic import Field

from accounts.authentication import get_caller, require_permissions
from core.api.pagination import OffsetPagination
from core.api.schemas import (
    RequestSchema,
    ResponseSchema,
    SafeText,
    drop_empty_filters,
    get_or_404,
)
from databases.api.lookup import convert_to_404, get_database_or_404, get_version_or_404
from databases.models import Lease
from databases.models.leases import LeaseQuerySet
from databases.services import leases

SECRET_HEADER = "X-Lease-Secret"
SECRET_PARAMETER: Any = Header("", alias=SECRET_HEADER)  # type: ignore[type-arg]
router = Router(tags=["leases"], auth=require_permissions("databases.add_lease"))


class LeaseRequest(RequestSchema):
    database: SafeText
    holder: str
    version: SafeText | None = None


class LeaseResponse(ResponseSchema):
    id: UUID
    database: str
    version: str
    holder: str
    taken_by: str
    created_at: datetime
    expires_at: datetime


class LeaseGrantResponse(LeaseResponse):
    blastdb: str
    db: str
    seconds: float


class CreatedLeaseResponse(LeaseGrantResponse):
    secret: str = Field(description=f"Send it in the header {SECRET_HEADER} to renew or release the lease.")


@router.get("", response=list[LeaseResponse], auth=require_permissions("databases.view_lease"))
@paginate(OffsetPagination, serialize=lambda request, rows: map(_serialize_lease, rows))
def list_leases(request: HttpRequest, database: SafeText = "", holder: SafeText = "") -> Iterable[Any]:
    """List the unexpired leases, oldest first."""
    rows = _get_lease_queryset().filter(
        **drop_empty_filters(version__database__name=database, holder__icontains=holder)
    )
    return rows.current()


@router.post("", response={201: CreatedLeaseResponse})
def take_lease(request: HttpRequest, body: LeaseRequest) -> dict[str, Any]:
    """Acquire a lease. Set BLASTDB to `blastdb`, and renew the lease well before `seconds` elapse."""
    database = get_database_or_404(body.database)
    label = get_version_or_404(database, body.version).label if body.version else ""
    lease, secret = leases.acquire_lease(database, body.holder, label, get_caller(request).name)
    return _serialize_grant(lease) | {"secret": secret}


@router.post("/{uuid:id}/renew", response=LeaseGrantResponse)
def post_renewal(request: HttpRequest, id: UUID, secret: str = SECRET_PARAMETER) -> dict[str, Any]:
    """Renew a lease, even an expired one if its version exists. After a 404, the files may be deleted."""
    lease = _get_authorized_lease(request, id, secret)
    with convert_to_404():
        return _serialize_grant(leases.renew_lease(lease))


@router.delete("/{uuid:id}", response={204: None})
def delete_lease(request: HttpRequest, id: UUID, secret: str = SECRET_PARAMETER) -> None:
    leases.release_lease(_get_authorized_lease(request, id, secret))


def _get_lease_queryset() -> LeaseQuerySet:
    return Lease.objects.select_related("version__database").defer("version__build_log")


def _get_authorized_lease(request: HttpRequest, id: UUID, secret: str) -> Lease:
    """Return the lease, or raise 403 if the caller may not change it. Lease IDs are not secret."""
    lease = get_or_404(
        _get_lease_queryset().filter(pk=id), f"lease {id}: it was released, or its version was pruned"
    )
    if not (
        lease.is_held_by(get_caller(request).name, secret)
        or get_caller(request).has_permission("databases.delete_lease")
    ):
        raise HttpError(403, f"Send the secret of lease {id} in the header {SECRET_HEADER}.")
    return lease


def _serialize_lease(lease: Lease) -> dict[str, Any]:
    return {
        "id": lease.id,
        "holder": lease.holder,
        "taken_by": lease.taken_by,
        "created_at": lease.created_at,
        "expires_at": lease.expires_at,
        "database": lease.version.database.name,
        "version": lease.version.label,
    }


def _serialize_grant(lease: Lease) -> dict[str, Any]:
    version = lease.version
    return _serialize_lease(lease) | {
        "blastdb": version.database.storage.get_location(version.directory),
        "db": version.db_path,
        "seconds": settings.LEASE_SECONDS,
    }
