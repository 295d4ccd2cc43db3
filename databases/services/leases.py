"""Leases register readers of a version. The database's row lock serializes them with switches and prunes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connections, transaction
from django.utils import timezone

from core.clock import clamp_future_times
from core.exceptions import DepotError
from core.formatting import format_single_line, sanitize_for_sql
from databases.models import Database, Lease, Version
from databases.services.lease_renewal import LeaseLostError, renew_in_background

__all__ = [
    "LeaseLostError",
    "acquire_lease",
    "delete_expired_leases",
    "hold_lease",
    "limit_expiry_times",
    "release_lease",
    "renew_lease",
]

MAX_LEASES = 100_000
# During this period, a holder that lost its connection to the portal can still renew an expired lease.
EXPIRED_LEASE_RETENTION = timedelta(days=1)


@transaction.atomic
def acquire_lease(database: Database, holder: str, label: str = "", taken_by: str = "") -> tuple[Lease, str]:
    """Lease the live version, or the one with `label`. Return the lease and its secret."""
    if not (holder := format_single_line(sanitize_for_sql(holder))[:255]):
        raise DepotError("The lease's holder is empty. Give a name that identifies the reader.")
    database.lock_row()
    version = database.get_version(label)
    version.require_searchable()
    if version.leases.count() >= MAX_LEASES:
        raise DepotError(f"{database} has reached the limit of {MAX_LEASES:,} leases. Release unused leases.")
    lease = Lease(version=version, holder=holder, taken_by=taken_by[:255], expires_at=_compute_expiry_time())
    secret = lease.create_secret()
    lease.save(force_insert=True)
    return lease, secret


@transaction.atomic
def renew_lease(lease: Lease) -> Lease:
    """Extend `lease`, even if it has expired. Raise LeaseLostError if it or its version is unusable."""
    database = lease.version.database
    database.lock_row()
    if database.get_version(lease.version.label).is_blocked:
        raise LeaseLostError(f"Version {lease.version} of {database} was found corrupt while it was leased.")
    expires_at = _compute_expiry_time()
    if not Lease.objects.filter(pk=lease.pk, version__state__in=Version.COMPLETE_STATES).update(
        expires_at=expires_at
    ):
        raise LeaseLostError(
            f"The lease on {database} was released, or it expired and its version was pruned."
        )
    lease.expires_at = expires_at
    return lease


def release_lease(lease: Lease) -> None:
    Lease.objects.filter(pk=lease.pk).delete()


@contextmanager
def hold_lease(database: Database, holder: str, label: str = "", taken_by: str = "") -> Iterator[Lease]:
    lease, _ = acquire_lease(database, holder, label, taken_by)
    try:
        with renew_in_background(lambda: renew_and_disconnect(lease), settings.LEASE_SECONDS):
            yield lease
    finally:
        release_lease(lease)


def renew_and_disconnect(lease: Lease) -> None:
    """Renew `lease` and close the SQL connection, so that idle holders do not each keep one open."""
    try:
        renew_lease(lease)
    finally:
        connections.close_all()


def limit_expiry_times() -> None:
    """Clamp `expires_at`, so that a wrong clock cannot make a lease outlast its holder by days.

    A running holder is unaffected, because it renews its lease.
    """
    clamp_future_times(Lease.objects.all(), "expires_at", timedelta(seconds=settings.LEASE_SECONDS))


def delete_expired_leases() -> None:
    Lease.objects.filter(expires_at__lt=timezone.now() - EXPIRED_LEASE_RETENTION).delete()


def _compute_expiry_time() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
