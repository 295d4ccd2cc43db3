import gzip

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from merges.models import RESULT_FILE_NAME, Merge
from tests.support.clients import create_role_client

ADMIN_URL = "/admin/merges/merge/"
ROW_TEMPLATE = "q\t{}\t100.0\t50\t0\t0\t1\t50\t1\t50\t1e-20\t93.5\n"


def test_form_submission_produces_escaped_preview_and_download(merge_client):
    assert "2,000 MB" in merge_client.get(f"{ADMIN_URL}add/").text
    files = {f"part{number}.tsv": ROW_TEMPLATE.format(f"<b>s{number}</b>").encode() for number in (10, 2, 1)}
    form = {"files": merge_client.create_uploads(files), "name": "<i>run</i>", "max_target_seqs": 2}
    queued_response = merge_client.post(f"{ADMIN_URL}add/", form, follow=True)
    assert "<span>Queued</span>" in queued_response.text
    merge_client.run_worker()
    page = merge_client.get(queued_response.redirect_chain[0][0]).text
    for expected_text in (
        "&lt;i&gt;run",
        "&lt;b&gt;s10",
        "column 11",
        "Hits per shard",
        "part2.tsv",
        "2 of 3",
    ):
        assert expected_text in page
    assert "<b>s" not in page and "<i>run" not in page
    download = merge_client.get(f"{ADMIN_URL}{Merge.objects.get().pk}/files/{RESULT_FILE_NAME}")
    assert gzip.decompress(download.getvalue()).decode() == ROW_TEMPLATE.format(
        "<b>s10</b>"
    ) + ROW_TEMPLATE.format("<b>s2</b>")
    assert "no-store" in download["Cache-Control"]


def test_form_reports_validation_errors(merge_client):
    assert "either result files or" in merge_client.post(f"{ADMIN_URL}add/", {"name": "x"}).text
    assert "evalue and bitscore" in merge_client.post(f"{ADMIN_URL}add/", {"outfmt": "6 qseqid"}).text


def test_deletion_requires_confirmation(merge_client):
    merge = merge_client.run_merge(merge_client.read_sample_shards("xml"))
    action_data = {"action": "delete_results", "_selected_action": merge["id"]}
    assert "Delete 1 merge?" in merge_client.post(ADMIN_URL, action_data).text
    assert "Delete 1 merge?" in merge_client.get(f"{ADMIN_URL}{merge['id']}/delete/").text
    assert merge_client.matches_unsharded_search(merge, "xml")
    assert (
        "Deleted merge" in merge_client.post(ADMIN_URL, action_data | {"confirmed": "yes"}, follow=True).text
    )
    assert not Merge.objects.exists()


def test_merge_urls_enforce_role_permissions(merge_client):
    pk = merge_client.run_merge(merge_client.read_sample_shards("xml"))["id"]
    read_urls = [ADMIN_URL, f"{ADMIN_URL}{pk}/change/", f"{ADMIN_URL}{pk}/files/{RESULT_FILE_NAME}"]
    read_urls += ["/api/merges", f"/api/merges/{pk}", f"/api/merges/{pk}/files/{RESULT_FILE_NAME}"]
    write_urls = [
        f"{ADMIN_URL}add/",
        *(f"{ADMIN_URL}{pk}/{action}/" for action in ("retry", "delete", "change")),
    ]
    write_urls += ["/api/merges", f"/api/merges/{pk}/retry"]
    for client, expected_read_statuses, expected_write_statuses in [
        (Client(), {302, 401}, {302, 401}),
        (create_role_client("no role"), {403}, {403}),
        (create_role_client("Viewer"), {200, 403}, {403}),
    ]:
        assert {client.get(url).status_code for url in read_urls} == expected_read_statuses
        responses = [client.post(url, {"confirmed": "yes"}) for url in write_urls]
        assert {
            response.status_code for response in [*responses, client.delete(f"/api/merges/{pk}")]
        } == expected_write_statuses
        client.post(ADMIN_URL, {"action": "delete_results", "_selected_action": pk, "confirmed": "yes"})
    assert Merge.objects.get().has_result


def test_list_query_count_is_constant(merge_client):
    def count_queries():
        with CaptureQueriesContext(connection) as captured_queries:
            assert {merge_client.get(url).status_code for url in (ADMIN_URL, "/api/merges")} == {200}
        return len(captured_queries)

    merge_client.run_merge(merge_client.read_sample_shards("xml"))
    initial_query_count = count_queries()
    for name in "abc":
        merge_client.run_merge(merge_client.read_sample_shards("xml"), name=name)
    assert count_queries() == initial_query_count
