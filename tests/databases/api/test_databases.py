from databases.models import Database, StagedFile
from jobs.models import Job
from tests.support.factories import create_database


def test_lists_are_paginated(api_client):
    first_page, last_page = (
        api_client.get_json("databases/nt/files?limit=2"),
        api_client.get_json("databases/nt/files?limit=2&offset=2"),
    )
    assert (first_page["count"], first_page["next_offset"], last_page["next_offset"]) == (3, 2, None)
    assert [file["name"] for file in first_page["items"] + last_page["items"]] == [
        f"nt.000{index}.nsq" for index in range(3)
    ]


def test_lists_are_filtered(api_client, source):
    create_database("pdbaa", source).update_fields(live=None)
    source.snapshot.catalog.create(name="nr", dbtype="prot", title="All Proteins", manifest_entry="{}")
    StagedFile.objects.filter(name="nt.0001.nsq", version__label="v1").update(status="failed")
    api_client.send_request("POST", "databases/nt/check")
    assert (
        api_client.list_values("databases?q=PDB")
        == api_client.list_values("databases?installed=false")
        == ["pdbaa"]
    )
    assert (
        api_client.list_values("databases?source=ncbi")
        == api_client.list_values("databases/nt/files?status=failed")
        == []
    )
    assert api_client.list_values("databases/nt/files?status=failed&version=v1") == ["nt.0001.nsq"]
    assert api_client.list_values("databases/nt/versions?state=retired", "label") == ["v1"]
    assert (
        api_client.list_values("catalog?q=proteins")
        == api_client.list_values("catalog?tracked=false")
        == ["nr"]
    )
    assert api_client.list_values("catalog?dbtype=nucl") == ["nt", "pdbaa"]
    assert api_client.list_values("jobs?database=nt", "kind") == ["check", "sync"]
    assert (
        api_client.list_values("jobs?active=true", "kind")
        == api_client.list_values("jobs?state=queued", "kind")
        == ["check"]
    )
    assert api_client.list_values("leases?database=pdbaa", "database") == ["pdbaa"]


def test_duplicate_submission_creates_one_cancellable_job(api_client):
    job = api_client.send_request("POST", "databases/nt/prepare", expected_status=202).json()
    assert (job["kind"], job["state"], job["requested_by"]) == ("sync", "queued", "token:operate")
    assert api_client.send_request("POST", "databases/nt/sync", {}).json()["id"] == job["id"]
    assert api_client.send_request("POST", f"jobs/{job['id']}/cancel").json()["state"] == "cancelled"
    assert api_client.list_values(f"jobs/{job['id']}/log", "text") == ["Cancelled by token:operate."]
    api_client.send_request(
        "POST", f"jobs/{Job.objects.get(state='succeeded').pk}/cancel", expected_status=409
    )


def test_patch_updates_only_submitted_fields(api_client, database):
    api_client.send_request("PATCH", "databases/nt", {"nightly": False}, 200)
    api_client.send_request("PATCH", "databases/nt", {"keep": 5}, 200)
    assert Database.objects.values_list("nightly", "keep_count", "source").get() == (
        False,
        5,
        database.source_id,
    )
