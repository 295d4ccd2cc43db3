"""Every API route with every caller type."""

import pytest
from django.db import transaction

from databases.models import Lease
from jobs.models import Job
from merges.models import Merge
from portal.api.site import api
from tests.support.clients import CLIENT_FACTORIES
from tests.support.factories import create_failed_search

UNAUTHENTICATED, AUTHENTICATED, READ, LEASE, OPERATE = range(5)
ACCESS_LEVELS = {
    **dict.fromkeys(
        ["anonymous", "invalid token", "revoked token", "deactivated", "not staff"], UNAUTHENTICATED
    ),
    "no group": AUTHENTICATED,
    **dict.fromkeys(["read token", "viewer"], READ),
    "lease token": LEASE,
    **dict.fromkeys(["operate token", "operator", "superuser"], OPERATE),
}
ACTIONS = "prepare sync check reprepare retry backfill verify install rollback pin unpin prune remove"
# Each value is the required access level, the status for an authorized caller, and an optional request body.
# The fixture rows have no files, so some authorized requests return 404, 409 or 422.
ROUTES = {
    "GET dashboard": (READ, 200),
    "GET metrics": (READ, 200),
    "GET catalog": (READ, 200),
    "POST catalog/refresh": (OPERATE, 202),
    "GET databases": (READ, 200),
    "POST databases": (OPERATE, 201, {"name": "pdbaa"}),
    "GET databases/{name}": (READ, 200),
    "PATCH databases/{name}": (OPERATE, 200, {"keep": 3}),
    "GET databases/{name}/versions": (READ, 200),
    "GET databases/{name}/versions/{label}": (READ, 200),
    "GET databases/{name}/files": (READ, 200),
    "GET databases/{name}/shards/{count}": (READ, 409),
    "POST databases/{name}/shards": (OPERATE, 202, {"count": 2}),
    **{f"POST databases/{{name}}/{action}": (OPERATE, 202) for action in ACTIONS.split()},
    "POST databases/{name}/approve": (OPERATE, 202, {"version": "v1"}),
    "POST databases/{name}/reject": (OPERATE, 202, {"version": "v1"}),
    "GET jobs": (READ, 200),
    "GET jobs/{id}": (READ, 200),
    "GET jobs/{id}/log": (READ, 200),
    "POST jobs/{id}/cancel": (OPERATE, 202),
    "GET leases": (READ, 200),
    "POST leases": (LEASE, 201, {"database": "nt", "holder": "me"}),
    "POST leases/{id}/renew": (LEASE, 200),
    "DELETE leases/{id}": (LEASE, 204),
    "GET merges": (READ, 200),
    "POST merges": (OPERATE, 422, {}),
    "GET merges/{id}": (READ, 200),
    "GET merges/{id}/files/{name}": (OPERATE, 404),
    "POST merges/{id}/retry": (OPERATE, 202),
    "DELETE merges/{id}": (OPERATE, 204),
    "GET searches": (OPERATE, 200),
    "POST searches": (OPERATE, 422, {}),
    "GET searches/databases": (OPERATE, 200),
    **{f"GET searches/{{id}}{suffix}": (OPERATE, 200) for suffix in ("", "/tasks", "/queries")},
    "GET searches/{id}/queries/{number}": (OPERATE, 404),
    "GET searches/{id}/files/{name}": (OPERATE, 404),
    "POST searches/{id}/cancel": (OPERATE, 409),
    "POST searches/{id}/retry": (OPERATE, 202),
    "DELETE searches/{id}": (OPERATE, 204),
    "GET flags": (READ, 200),
    "GET flags/{name}": (READ, 200),
    "PUT flags/{name}": (OPERATE, 200, {"value": False}),
}
NON_SCHEMA_ROUTES = {
    "GET docs": (AUTHENTICATED, 200),
    "GET openapi.json": (AUTHENTICATED, 200),
    "GET ": (AUTHENTICATED, 404),
    "GET unknown/path": (AUTHENTICATED, 404),
    "DELETE dashboard": (AUTHENTICATED, 405),
}


def test_route_table_covers_openapi_schema():
    paths = api.get_openapi_schema()["paths"]
    schema_routes = {
        f"{method.upper()} {path.removeprefix('/api/')}" for path in paths for method in paths[path]
    }
    assert schema_routes == ROUTES.keys()


@pytest.mark.parametrize("caller", CLIENT_FACTORIES)
def test_route_status_matches_caller_access_level(database, caller):
    client, access_level = CLIENT_FACTORIES[caller](), ACCESS_LEVELS[caller]
    database.source.snapshot.catalog.create(name="pdbaa", manifest_entry="{}")
    Lease.objects.update(taken_by="token:lease")
    failed_job = Job.objects.create(kind="merge", resource="merge:1", state="failed")
    ids_by_collection = {
        "jobs": Job.objects.create(kind="check", resource="database:other").pk,
        "leases": Lease.objects.get().pk,
        "merges": Merge.objects.create(job=failed_job).pk,
        "searches": create_failed_search().pk,
    }
    expected, actual = {}, {}
    for route, (required_level, authorized_status, *body) in (ROUTES | NON_SCHEMA_ROUTES).items():
        method, path = route.split(" ")
        name = "NIGHTLY_SYNC" if path.startswith("flags") else "nt"
        path = path.format(
            name=name, label="v1", count=2, number=1, id=ids_by_collection.get(path.split("/")[0])
        )
        with transaction.atomic():
            response = client.send_request(method, path, *body)
            transaction.set_rollback(True)
        denied_status = 401 if access_level == UNAUTHENTICATED else 403
        expected[route] = authorized_status if access_level >= required_level else denied_status
        actual[route] = response.status_code
        if response.status_code >= 400:
            assert response.json().keys() == {"code", "detail", "fields"}, route
    assert actual == expected
