from urllib.parse import quote

from core.exceptions import DepotError
from databases.cli.lease_grant import LeaseGrant
from databases.cli.portal_client import RETRY_POLICY, PortalClient, PortalError
from databases.services.lease_renewal import LeaseLostError


def acquire_remote_lease(client: PortalClient, name: str, holder: str, label: str) -> LeaseGrant:
    body = {"database": name, "holder": holder} | ({"version": label} if label else {})
    # If a retry acquires a duplicate lease, the duplicate expires.
    response = client.send_request("POST", "leases", RETRY_POLICY, json=body)

    def send_lease_request(method: str, suffix: str = "") -> None:
        try:
            client.send_request(method, lease_path + suffix, headers=headers)
        except PortalError as error:
            raise (LeaseLostError(str(error)) if error.status_code in (404, 409) else error) from None

    try:
        lease = response.json()
        lease_path = "leases/" + quote(str(lease["id"]), safe="")
        headers = {"X-Lease-Secret": str(lease.get("secret", ""))}  # A 0.1.0 portal sends none.
        return LeaseGrant(
            str(lease["database"]),
            str(lease["version"]),
            str(lease["db"]),
            max(float(lease["seconds"]), 1),
            renew=lambda: send_lease_request("POST", "/renew"),
            release=lambda: send_lease_request("DELETE"),
        )
    except ValueError, KeyError, TypeError, AttributeError:
        raise DepotError(
            f"{client.url} did not return a lease. Check that BLASTDEPOT_URL is the portal's URL."
        ) from None
