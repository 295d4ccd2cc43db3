from datetime import timedelta

from django.utils import timezone

from databases.models import Lease, Version
from tests.support.clients import CLIENT_FACTORIES, create_bearer_client, create_token


def test_lease_token_cannot_modify_lease_of_another_token(api_client):
    owner_client, other_client = (
        CLIENT_FACTORIES["lease token"](),
        create_bearer_client(create_token("lease", "other")),
    )
    lease = owner_client.send_request(
        "POST", "leases", {"database": "nt", "holder": "me", "version": "v1"}, 201
    ).json()
    assert lease["db"] == f"{lease['blastdb']}/nt"
    assert lease["blastdb"].endswith("/.versions/nt/v1")
    other_client.send_request("POST", f"leases/{lease['id']}/renew", expected_status=403)
    other_client.send_request("DELETE", f"leases/{lease['id']}", expected_status=403)
    api_client.send_request("DELETE", f"leases/{lease['id']}", expected_status=204)
    owner_client.send_request("POST", f"leases/{lease['id']}/renew", expected_status=404)


def test_expired_lease_is_renewable_unless_version_is_pruned(api_client):
    Lease.objects.update(expires_at=timezone.now() - timedelta(minutes=1))
    assert api_client.list_values("leases") == []
    api_client.send_request("POST", f"leases/{Lease.objects.get().pk}/renew", expected_status=200)
    assert api_client.list_values("leases", "version") == ["v2"]
    Version.objects.update(state="pruned")
    api_client.send_request("POST", f"leases/{Lease.objects.get().pk}/renew", expected_status=404)


def test_lease_secret_isolates_holders_that_share_a_token(database):
    client = create_bearer_client(create_token("lease"))
    own_lease, other_lease = (
        client.send_request("POST", "leases", {"database": "nt", "holder": name}).json() for name in "ab"
    )
    headers = {"X-Lease-Secret": own_lease["secret"]}

    assert own_lease["secret"] not in client.get("/api/leases").text
    assert client.delete(f"/api/leases/{other_lease['id']}").status_code == 403
    assert client.delete(f"/api/leases/{other_lease['id']}", headers=headers).status_code == 403
    assert client.post(f"/api/leases/{other_lease['id']}/renew", headers=headers).status_code == 403
    assert client.post(f"/api/leases/{own_lease['id']}/renew", headers=headers).status_code == 200
    assert client.delete(f"/api/leases/{own_lease['id']}", headers=headers).status_code == 204
    assert Lease.objects.filter(pk=other_lease["id"]).exists()
