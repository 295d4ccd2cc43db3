"""An installation that a release wrote opens unchanged. scripts/record_release.py made the archives."""

import gzip
import json
import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest
import requests
from azure.storage.blob import ContainerClient

from tests.released.archive import Installation
from tests.released.client import MERGED_ROWS, PortalClient
from tests.support.depot import Depot

# These depend on the current time, or on the installation's running processes.
VOLATILE_KEYS = {"in_use"}


def find_differences(expected, actual, path):
    """Yield each released value that changed. New keys are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected.keys() - VOLATILE_KEYS:
            yield from find_differences(expected[key], actual.get(key, "<missing>"), f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(*pair, f"{path}[{index}]")
    elif expected != actual:
        yield f"{path}: expected {expected!r}, got {actual!r}"


def get_live_labels(depot):
    databases = json.loads(depot("status", "--json").stdout)["databases"]
    return {database["name"]: database["live"]["label"] for database in databases}


def list_species(blastdb, database):
    command = ["blastdbcmd", "-db", database, "-entry", "all", "-outfmt", "%S"]
    return subprocess.check_output(
        command, env=os.environ | {"BLASTDB": str(blastdb)}, text=True
    ).splitlines()


def assert_operator_signs_in(url):
    with requests.Session() as session:
        form = session.get(f"{url}/admin/login/?next=/admin/")
        credentials = {"username": "operator", "password": "operator-password"}
        csrf_token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
        session.post(form.url, credentials | {"csrfmiddlewaretoken": csrf_token})
        assert session.get(f"{url}/admin/merges/merge/add/", allow_redirects=False).status_code == 200
        assert session.get(f"{url}/api/merges/1/files/merged_results.out.gz").status_code == 200


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_released_installation_opens_and_downloads_nothing(engine, request, azurite, make_mirror, tmp_path):
    mirror, depot = make_mirror(), Depot(tmp_path / "home")
    request.addfinalizer(depot.close)
    postgres_url = request.getfixturevalue("postgres_url") if engine == "postgresql" else ""
    container = ContainerClient.from_connection_string(azurite, f"released-{uuid.uuid4().hex}")
    request.addfinalizer(container.delete_container)
    installation = Installation(depot.home, mirror.root, mirror.url, container, postgres_url)
    expected = installation.restore(Path(__file__).parent / f"0.1.0/{engine}.tar.xz", tmp_path / "archive")
    depot.env |= {"DATABASE_URL": postgres_url, "AZURE_STORAGE_CONNECTION_STRING": azurite}
    tokens = expected["tokens"]

    with depot.run_server("--only", "web") as url:
        client = PortalClient(url, tokens["operate"])
        responses = {path: client.get_json(path) for path in expected["responses"]}
        assert list(find_differences(expected["responses"], responses, "")) == []
        assert_operator_signs_in(url)
        result = client.call("GET", "merges/1/files/merged_results.out.gz").content
        assert gzip.decompress(result).decode() == MERGED_ROWS
        PortalClient(url, tokens["revoked"]).call("GET", "databases", expected_status=401)
        PortalClient(url, tokens["lease"]).call("POST", f"leases/{expected['lease_id']}/renew")

        workers = depot.start("serve", "--only", "workers")
        for job_id in expected["queued_job_ids"]:
            assert client.wait_until_inactive(f"jobs/{job_id}")["state"] == "succeeded"
        workers.terminate()
        workers.wait(60)

    live_labels = get_live_labels(depot)
    assert depot("sync").stdout.count(": unchanged.") == len(live_labels) == 4
    assert [
        logged.name for logged in mirror.requests if logged.name.endswith(".tar.gz") and logged.bytes_sent
    ] == []
    assert get_live_labels(depot) == live_labels
    depot("verify")
    depot("prune")
    for name in ("nt", "swissprot"):
        [pinned] = [v for v in responses[f"databases/{name}/versions"]["items"] if v["pinned"]]
        depot("rollback", name, pinned["label"])
        pulled = depot("pull", name, tmp_path / name).stdout.strip()
        assert list_species(tmp_path / name, pulled)[0] == "Homo sapiens"
    assert list_species(depot.store_root, "nt") == list_species(tmp_path / "nt", "nt")
