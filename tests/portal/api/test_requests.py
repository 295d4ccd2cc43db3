import re

import pytest
from django.contrib.staticfiles import finders
from django.db import connection
from django.test.utils import CaptureQueriesContext

from databases.models import Database, Lease
from jobs.models import Job
from merges.models import Merge
from tests.support.factories import create_database


def test_query_count_is_independent_of_row_count(api_client, source):
    def count_queries(path):
        api_client.send_request("GET", path)
        with CaptureQueriesContext(connection) as captured:
            api_client.send_request("GET", path, expected_status=200)
        return len(captured)

    list_paths = ["dashboard", "metrics", "catalog", "databases", "jobs", "leases", "merges", "flags"]
    Merge.objects.create(job=Job.objects.get())
    baseline_counts = [
        count_queries(path)
        for path in (*list_paths, "databases/nt", "databases/nt/versions", "databases/nt/files")
    ]
    for name in "abcde":
        database = create_database(name, source, version_count=6, file_count=20)
        Merge.objects.create(job=Job.objects.get(resource=database.resource), version=database.live)
        api_client.send_request("POST", f"databases/{name}/sync")
    assert [
        count_queries(path)
        for path in (*list_paths, "databases/e", "databases/e/versions", "databases/e/files")
    ] == baseline_counts


@pytest.mark.parametrize(
    ("request_line", "body", "expected_status", "expected_detail"),
    [
        ("GET databases/ntt", None, 404, "Did you mean nt?"),
        ("GET databases/nt/versions/v9", None, 404, "no version v9"),
        ("GET databases/", None, 404, "slash"),
        ("GET databases/a%00b", None, 422, "name"),
        ("GET catalog?source=x", None, 404, "Available sources: "),
        ("GET jobs?limit=1001", None, 422, "limit"),
        ("GET jobs?state=done", None, 422, "succeeded"),
        (f"GET jobs/{10**30}", None, 404, "no job"),
        ("GET flags/DEBUG", None, 404, "NIGHTLY_SYNC"),
        ("PUT flags/NIGHTLY_SYNC", {}, 422, "value"),
        ("GET databases/nt/prune", None, 405, "POST"),
        ("POST databases/nt/rollback", {"versoin": "v1"}, 422, "versoin"),
        ("POST databases/nt/rollback", {"version": "v9"}, 404, "no version v9"),
        ("POST databases/nt/rollback?version=v1", None, 400, "not in the URL"),
        ("POST databases/nt/remove", {"version": "v1"}, 422, "version"),
        ("POST databases/nt/rollback", ["v1"], 422, "body"),
        ("POST databases/nt/shards", {"count": 0}, 422, "count"),
        ("POST databases", {"name": "nt"}, 409, "already tracked"),
        ("POST databases", {"name": "ntt"}, 404, "Did you mean nt?"),
        ("POST databases", {"name": "../x"}, 422, "not a valid name"),
        ("POST databases", {"name": "x", "fasta": "/srv/x.fa"}, 422, "fasta"),
        ("PATCH databases/nt", {"fasta": "/srv/x.fa"}, 422, "fasta"),
        ("POST leases", {"database": "nt", "holder": " "}, 409, "holder"),
        ("POST leases", {"database": "\ud800", "holder": "me"}, 422, "database"),
        ("POST leases", {"database": "nt", "holder": "x" * 3_000_000}, 413, "too large"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_invalid_request_returns_error_and_changes_nothing(
    api_client, request_line, body, expected_status, expected_detail
):
    assert (
        expected_detail
        in api_client.send_request(*request_line.split(), body, expected_status).json()["detail"]
    )
    assert (Job.objects.count(), Database.objects.count(), Lease.objects.count()) == (1, 1, 1)


@pytest.mark.parametrize("body", ["{", "version=v1", "[" * 100_000], ids=["truncated", "form", "nested"])
def test_invalid_json_body_is_rejected(api_client, body):
    response = api_client.generic(
        "POST", "/api/databases/nt/rollback", body, "application/x-www-form-urlencoded"
    )
    assert (response.status_code, response.json()["code"]) == (400, "bad_request")


def test_chunked_body_is_rejected_with_411(api_client):
    assert (
        api_client.generic(
            "POST", "/api/databases/nt/rollback", headers={"Transfer-Encoding": "chunked"}
        ).status_code
        == 411
    )


def test_unhandled_exception_is_logged_but_not_returned(api_client, monkeypatch, caplog):
    monkeypatch.setattr("portal.api.site.get_overview", lambda: {}["secret"])
    assert "secret" not in api_client.send_request("GET", "dashboard", expected_status=500).text
    assert "secret" in caplog.text


def test_api_docs_load_only_local_assets(api_client):
    assets = re.findall(r'(?:src|href)="([^"]+)"', api_client.send_request("GET", "docs").text)
    assert any(asset.endswith(".js") for asset in assets)
    assert all(asset.startswith("/static/") and finders.find(asset[8:]) for asset in assets)
