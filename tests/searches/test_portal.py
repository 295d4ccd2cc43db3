"""Searches through the API and the admin, run by a worker in this process."""

import gzip
import hashlib
import io
from datetime import timedelta
from pathlib import Path

import pytest
from constance import config
from django.utils import timezone

from jobs.models import Job
from searches.engine import tasks
from searches.expiry import delete_expired_files
from searches.models import Search
from tests.support.clients import create_bearer_client, create_token, create_user_client
from tests.support.pages import evaluate_xpath, get_page_text
from tests.support.searches import build_command, make_queries, publish_families, run_plain_blast

REQUEST = {"database": "nt", "program": "blastn", "queries": make_queries("blastn")}


@pytest.fixture
def search_site(site, disable_blast_check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tasks, "RETRY_DELAY_SECONDS", 0)
    publish_families(site.mirror)
    site.install_database()
    return site


@pytest.fixture
def client(search_site):
    return create_bearer_client(create_token("search"))


def submit_search(client, expected_status=202, **fields):
    return client.send_request("POST", "searches", REQUEST | fields, expected_status).json()


def download_file(client, url):
    response = client.get(url)
    assert response.status_code == 200
    return b"".join(response.streaming_content)


@pytest.mark.parametrize("store_kind", ["filesystem", pytest.param("azure", marks=pytest.mark.azure_store)])
def test_one_search_gives_every_format(search_site, client, family_depot, settings, store_kind):
    settings.MERGE_STORE = search_site.store.name
    upload = io.BytesIO(gzip.compress(REQUEST["queries"].encode()))
    fields = {
        "database": "nt",
        "program": "blastn",
        "query_file": upload,
        "negative_taxids": "562",
        "shards": 2,
    }
    url = f"searches/{client.post('/api/searches', fields | {'outfmt': '6 std ssciname'}).json()['id']}"
    search_site.run_worker()
    search = client.get_json(url)
    assert (search["state"], search["progress"]["fraction"]) == ("succeeded", 1), search["message"]
    assert [download["outfmt"] for download in search["downloads"]] == [
        "6 std ssciname",
        "0",
        "5",
        "6",
        "7",
        "10",
        "11",
        "15",
        "17",
    ]
    for download in search["downloads"][:3]:
        content = download_file(client, download["url"])
        command = build_command("blastn", "-negative_taxids", 562, "-outfmt", download["outfmt"])
        assert content.decode() == run_plain_blast(family_depot.store_root, *command)
        assert (len(content), hashlib.sha256(content).hexdigest()) == (download["size"], download["sha256"])
    assert client.list_values(f"{url}/tasks", "kind") == ["count", "count", "search", "search", "merge"]
    counts = client.list_values(f"{url}/queries", "subject_count")
    query = client.get_json(f"{url}/queries/1")
    assert (len(counts), counts[3], counts[0]) == (8, 0, len(query["hits"]))
    assert {taxon["name"] for taxon in query["taxa"]} == {"Homo sapiens", "Mus musculus", "Bacillus subtilis"}
    assert sum(taxon["subject_count"] for taxon in query["taxa"]) == counts[0]

    row = Search.objects.get()
    storage, directory = row.open_storage(), row.storage_directory
    assert not storage.list_sizes(f"{directory}/work")
    assert delete_expired_files() == 0
    Search.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert (delete_expired_files(), storage.list_sizes(directory)) == (1, {})
    assert client.get(search["downloads"][0]["url"]).status_code == 404
    assert b'"blast_version"' in download_file(client, search["provenance_url"])


def test_invalid_requests_are_rejected(search_site, client, settings):
    settings.SEARCH_QUERY_MB = 0.01
    for fields, field, message in [
        *(
            ({"options": option}, "options", "cannot be used")
            for option in (
                "-remote",
                "-seqidlist /etc/passwd",
                "-out x",
                "-db nr",
                "-subject x",
                "-import_search_strategy x",
                "-num_threads 99",
            )
        ),
        ({"options": "-matrix ../file"}, "options", "not a value of -matrix"),
        ({"options": "-evalue 1 ; ls"}, "options", "one value"),
        ({"options": "-max_target_seqs 100001"}, "options", "at most"),
        ({"options": "'"}, "options", "Cannot parse"),
        ({"outfmt": "13"}, "outfmt", "cannot produce"),
        ({"program": "sh"}, "program", "valid choice"),
        ({"program": "blastp"}, "program", "nucleotide database"),
        ({"database": "absent"}, "database", "no installed database"),
        ({"version": "absent"}, "version", "no version"),
        ({"taxids": "Homo erectus"}, "taxids", "not a scientific name"),
        ({"taxids": "9606", "negative_taxids": "562"}, "negative_taxids", "together"),
        ({"queries": ""}, "queries", "Paste"),
        ({"queries": ">a\n" + "A" * 10_000}, "queries", "exceeds the limit of 10.0 kB"),
        ({"program": "tblastx", "shards": 2}, "shards", "cannot be sharded exactly"),
    ]:
        assert message in submit_search(client, 422, **fields)["fields"][field]
    config.EXTENDED_OUTFMT = False
    assert "EXTENDED_OUTFMT" in submit_search(client, 422, outfmt="6 sseqid")["fields"]["outfmt"]
    assert "EXTENDED_OUTFMT" in submit_search(client, 422, options="-outfmt 10")["fields"]["options"]
    assert not Search.objects.exists()
    assert submit_search(client, taxids="homo sapiens; 562 10090")["command"][-2:] == [
        "-taxids",
        "9606,562,10090",
    ]


def test_unfinished_searches_are_limited_for_each_owner(client, settings):
    settings.SEARCHES_PER_USER = 1
    search = submit_search(client)
    assert search["progress"]["lacks_worker"]
    assert submit_search(client)["id"] == search["id"]
    assert "1 unfinished search" in submit_search(client, 429, evalue=1)["detail"]
    assert submit_search(create_bearer_client(create_token("search", "other")))["id"] != search["id"]
    client.send_request("DELETE", f"searches/{search['id']}", expected_status=409)
    assert (
        client.send_request("POST", f"searches/{search['id']}/cancel", expected_status=202).json()["state"]
        == "cancelled"
    )
    submit_search(client, evalue=1)
    client.send_request("POST", f"searches/{search['id']}/retry", expected_status=429)


def test_researchers_see_only_their_own_searches(search_site):
    owner, other_user = (create_user_client(name, "Researcher") for name in ("owner", "other"))
    search_id = submit_search(owner, name="secret project", all_formats=False)["id"]
    search_site.run_worker()
    api_url, admin_url = f"/api/searches/{search_id}", f"/admin/searches/search/{search_id}"
    read_urls = [
        api_url,
        f"{api_url}/tasks",
        f"{api_url}/queries",
        f"{api_url}/files/output.tsv",
        f"{admin_url}/change/",
        f"{admin_url}/files/provenance.json",
        f"{admin_url}/delete/",
    ]
    for reader in (owner, create_user_client("operator", "Operator")):
        assert [reader.get(url).status_code for url in read_urls] == [200] * len(read_urls)
        assert "secret project" in get_page_text(reader.get("/admin/searches/search/"))
    for outsider, status in ((other_user, 404), (create_user_client("viewer", "Viewer"), 403)):
        assert {outsider.get(url).status_code for url in read_urls} == {status}
        assert {
            outsider.post(f"{url}/{action}{slash}").status_code
            for url, slash in ((api_url, ""), (admin_url, "/"))
            for action in ("cancel", "retry")
        } == {status}
        assert outsider.delete(api_url).status_code == status
    assert other_user.list_values("searches") == []
    assert "secret project" not in get_page_text(other_user.get("/admin/searches/search/"))
    assert {
        other_user.get(url).status_code
        for url in ("/api/jobs", "/api/leases", "/api/dashboard", "/api/merges")
    } == {403}
    assert other_user.list_values("searches/databases") == ["nt"]


def test_failed_search_shows_blast_message_and_resumes(search_site, blast_wrapper):
    client = create_user_client("researcher", "Researcher")
    search_id = submit_search(client, batch_size=1000, all_formats=False)["id"]
    blast_wrapper.set_action(1, "echo 'BLAST engine error: <b>private</b>' >&2; exit 3")
    search_site.run_worker()
    url = f"/admin/searches/search/{search_id}"
    page = client.get(f"{url}/change/")
    assert "BLAST engine error: <b>private</b>" in get_page_text(page)
    assert evaluate_xpath(page, "//*[@class='s-grid']//i/@class") == ["s-done", "s-failed", "s-pending"]
    assert (
        "private</b>"
        not in create_user_client("viewer", "Viewer").get(f"/api/jobs/{Job.objects.first().pk}").text
    )
    blast_wrapper.set_action(1, None)
    blast_wrapper.pop_searched_batches()
    client.post(f"{url}/retry/")
    search_site.run_worker()
    assert blast_wrapper.pop_searched_batches() == [1, 2]
    expected = run_plain_blast(search_site.store.root, *build_command("blastn", "-outfmt", 6))
    assert download_file(client, f"{url}/files/output.tsv").decode() == expected
    directory = Path(Search.objects.get().open_storage().get_location(Search.objects.get().storage_directory))
    assert directory.stat().st_mode & 0o077 == 0
    client.post(f"{url}/delete/", {"confirmed": "yes"})
    assert not Search.objects.exists() and not directory.exists()
