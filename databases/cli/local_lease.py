from collections.abc import Callable

from databases.cli.lease_grant import LeaseGrant


def acquire_local_lease(name: str, holder: str, label: str, start_django: Callable[[], None]) -> LeaseGrant:
    from django.db import Error, connections

    from core.exceptions import DepotError

    try:
        start_django()
        from django.conf import settings

        from databases.services import leases
        from databases.services.lookup import find_database

        lease, _ = leases.acquire_lease(find_database(name), holder, label)
        db_path = lease.version.db_path
    except Error as error:
        raise DepotError(
            f"Cannot acquire a lease on {name}: the portal's SQL database failed: {error}"
        ) from None
    connections.close_all()
    return LeaseGrant(
        name,
        lease.version.label,
        db_path,
        settings.LEASE_SECONDS,
        renew=lambda: leases.renew_and_disconnect(lease),
        release=lambda: leases.release_lease(lease),
    )
