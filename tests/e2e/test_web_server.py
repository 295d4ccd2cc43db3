"""The API and single sign-on, against a `blastdepot serve` process."""

import re
import shutil

import pytest
import requests

from tests.support.depot import Depot
from tests.support.oidc import CLIENT_ID, CLIENT_SECRET, OidcProvider
from tests.support.services import wait_until

SSO_ENV = {"BLASTDEPOT_OIDC_CLIENT_ID": CLIENT_ID, "BLASTDEPOT_OIDC_CLIENT_SECRET": CLIENT_SECRET}
PROXY_ENV = {"BLASTDEPOT_TLS_PROXY": "true", "BLASTDEPOT_ALLOWED_HOSTS": "blast.example.org"}
CREATE_ACCOUNTS_SCRIPT = """
from django.contrib.auth.models import Group, User
for name, is_staff in [("ada@example.org", True), ("bob@example.org", True), ("guest@example.org", False)]:
    User.objects.create(username=name, is_staff=is_staff).groups.add(Group.objects.get(name="Viewer"))
"""


@pytest.fixture(scope="module")
def provider():
    with OidcProvider() as server:
        yield server


@pytest.fixture(scope="module")
def served_depot(provider, migrated_home, tmp_path_factory):
    depot = Depot(shutil.copytree(migrated_home, tmp_path_factory.mktemp("served") / "home"))
    depot.env |= SSO_ENV | {"BLASTDEPOT_OIDC_ISSUER": provider.url}
    try:
        with depot.run_server() as depot.url:
            depot.run_python(CREATE_ACCOUNTS_SCRIPT)
            yield depot
    finally:
        depot.close()


def test_api_workflow_from_tracking_to_remote_search(served_depot, mirror, nt, tmp_path):
    served_depot("source", "add", "mirror", "--kind", "archives", "--url", mirror.url)
    token = served_depot("token", "create", "robot", "--scope", "operate").stdout.strip()

    def call_api(method, path, **body):
        headers = {"Authorization": f"Bearer {token}"}
        response = requests.request(
            method, f"{served_depot.url}/api/{path}", json=body or None, headers=headers
        )
        assert response.ok, response.text
        return response.json()

    def run_job(path, **body):
        job_path = f"jobs/{call_api('POST', path, **body)['id']}"
        wait_until(lambda: not call_api("GET", job_path)["active"], job_path)
        assert call_api("GET", job_path)["state"] == "succeeded", call_api("GET", f"{job_path}/log")

    run_job("catalog/refresh", source="mirror")
    assert [entry["name"] for entry in call_api("GET", "catalog?source=mirror")["items"]] == [
        "nt",
        "swissprot",
    ]
    assert call_api("POST", "databases", name="nt", source="mirror")["live"] is None
    run_job("databases/nt/prepare")
    run_job("databases/nt/shards", count=2)
    assert nt.contents.keys() <= {file["name"] for file in call_api("GET", "databases/nt/files")["items"]}
    plan = call_api("GET", "databases/nt/shards/2")
    assert plan["made"]

    node = Depot(tmp_path / "no home")
    node.env |= {"BLASTDEPOT_URL": served_depot.url, "BLASTDEPOT_TOKEN": token}
    for db in ("nt", plan["shards"][0]["db"]):
        search_command = ["blastn", "-db", db, "-outfmt", "6 saccver ssciname"]
        output = node("use", "nt", "--", *search_command, input=nt.get_query(0)).stdout
        assert output == f"{nt.records[0].accession}\tHomo sapiens\n"
    assert call_api("GET", "leases")["count"] == 0


def sign_in_with_sso(served_depot, provider, **claims):
    """Return the HTML of the final page, and whether the session is authenticated."""
    provider.claims, session = claims, requests.Session()
    page = session.get(f"{served_depot.url}/admin/")
    [action] = re.findall(r'action="(/oidc/[^"]+)"', page.text)
    page = session.post(served_depot.url + action, {"csrfmiddlewaretoken": session.cookies["csrftoken"]})
    assert page.status_code == 200
    return page.text, session.get(f"{served_depot.url}/api/jobs").ok


def test_sso_links_staff_account_to_first_identity(served_depot, provider):
    ada_claims = {"email": "Ada@example.org", "email_verified": True}
    assert sign_in_with_sso(served_depot, provider, sub="1", **ada_claims)[1]
    assert sign_in_with_sso(served_depot, provider, sub="1", email="renamed@example.org")[1]
    assert not sign_in_with_sso(served_depot, provider, sub="2", **ada_claims)[1]


@pytest.mark.parametrize(
    ("claims", "expected_message"),
    [
        ({"sub": "3", "email": "new@example.org", "email_verified": True}, "No active staff account"),
        ({"sub": "4", "email": "guest@example.org", "email_verified": True}, "No active staff account"),
        ({"sub": "5", "email": "bob@example.org"}, "No active staff account"),
        ({"sub": "6", "email": "bob@example.org", "email_verified": True, "aud": "other"}, "failed"),
        ({}, "cancelled"),
    ],
)
def test_sso_rejects_unauthorized_identity(served_depot, provider, claims, expected_message):
    page, is_signed_in = sign_in_with_sso(served_depot, provider, **claims)
    assert expected_message in page
    assert not is_signed_in


def test_deployment_check_passes_behind_proxy(served_depot):
    result = served_depot("check", "--deploy", "--fail-level", "WARNING", env=PROXY_ENV)
    assert "no issues (0 silenced)" in result.stdout
