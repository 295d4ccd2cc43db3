import gzip
import hashlib
import json
import stat
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from core.flags import set_flag
from databases.models import Database, Source, Store, Version
from jobs.models import Job
from jobs.queue import cancel_job
from merges import execution, streams
from merges.expiry import delete_expired_files
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge
from merges.services import merge_in_foreground
from portal.demo.layout import SAMPLE_DIRECTORY

ROW_TEMPLATE = "q\t{}\t100.0\t50\t0\t0\t1\t50\t1\t50\t1e-20\t93.5\n"
TIED_SHARDS = {f"{name}.tsv": ROW_TEMPLATE.format(name).encode() for name in "AB"}


def list_file_names(directory):
    return sorted(path.name for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("extension", ["tsv", "xml"])
def test_merged_uploads_match_unsharded_search(merge_client, settings, extension):
    merge = merge_client.run_merge(merge_client.read_sample_shards(extension))
    assert merge_client.matches_unsharded_search(merge, extension)
    assert hashlib.sha256(merge_client.download_file(merge)).hexdigest() == merge["result_sha256"]
    assert json.loads(merge_client.download_file(merge, REPORT_FILE_NAME)) == merge["report"]
    assert merge["job"]["bytes_done"] == sum(map(len, merge_client.read_sample_shards(extension).values()))
    assert {len(row) for row in merge["preview"]["rows"]} == {len(merge["preview"]["columns"])}
    assert list_file_names(settings.PRIVATE / "merges") == [REPORT_FILE_NAME, RESULT_FILE_NAME]


def test_options_are_passed_to_engine(merge_client):
    tie_order_file = SimpleUploadedFile("order.txt", b"A\nB\n")
    merge = merge_client.run_merge(
        TIED_SHARDS | {"empty.tsv": b""}, max_target_seqs=1, tie_order=tie_order_file, drop_columns="pident"
    )
    assert gzip.decompress(merge_client.download_file(merge)).startswith(b"q\tA\t50\t")
    assert merge["report"]["ties_split_by_cut"] == 1
    assert merge["preview"]["columns"][:3] == ["qaccver", "saccver", "length"]


def test_results_in_shared_store_have_owner_only_modes(merge_client, settings, tmp_path):
    Store.objects.create(name="shared", path=str(tmp_path))
    settings.MERGE_STORE = "shared"
    assert merge_client.matches_unsharded_search(merge_client.run_merge(merge_client.read_sample_shards()))
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o700, 0o600}


def test_duplicate_request_returns_same_merge_while_active(merge_client):
    first_id, second_id = (merge_client.submit_merge(TIED_SHARDS).json()["id"] for _ in range(2))
    other_id = merge_client.submit_merge(TIED_SHARDS | {"B.tsv": ROW_TEMPLATE.format("C").encode()}).json()[
        "id"
    ]
    merge_client.run_worker()
    assert first_id == second_id != other_id
    assert merge_client.submit_merge(TIED_SHARDS).json()["id"] not in (first_id, other_id)


@pytest.mark.parametrize(
    ("fields", "invalid_field", "expected_message"),
    [
        ({"outfmt": "6 qseqid sseqid"}, "outfmt", "evalue and bitscore"),
        ({"outfmt": "17"}, "outfmt", "SAM"),
        ({"outfmt": "6", "blast_options": "-outfmt 7"}, "blast_options", "disagrees"),
        ({"max_target_seqs": "0"}, "max_target_seqs", "greater than"),
        ({"strict": "true"}, "strict", "needs a tie order"),
        ({"max_targets": "5"}, "max_targets", "not permitted"),
        ({"database": "nt"}, "version", "tracked database"),
        ({"folder": "/data"}, "folder", "BLASTDEPOT_MERGE_ROOTS"),
    ],
)
def test_invalid_request_is_rejected_on_submission(merge_client, fields, invalid_field, expected_message):
    response = merge_client.submit_merge(TIED_SHARDS, **fields)
    assert response.status_code == 422
    assert expected_message in response.json()["fields"][invalid_field]
    assert not Merge.objects.exists()


def test_only_standard_formats_are_accepted_without_extended_outfmt(merge_client):
    set_flag("EXTENDED_OUTFMT", False, "test")
    outfmts = [
        "5",
        "6",
        "6 std staxids",
        "7",
        "7 std",
        "10",
        "6 delim=; std",
        "7 sseqid evalue bitscore",
        "6 qlen std",
    ]
    status_codes = [merge_client.submit_merge(TIED_SHARDS, outfmt=outfmt).status_code for outfmt in outfmts]
    assert status_codes == [202] * 5 + [422] * 4
    assert merge_client.submit_merge(TIED_SHARDS, blast_options="-outfmt 10").status_code == 422
    merge_without_outfmt = merge_client.run_merge(
        {"a.tsv": b"qseqid\tsseqid\tevalue\tbitscore\nq\ts\t0.1\t30\n"}
    )
    assert (merge_without_outfmt["state"], merge_without_outfmt["downloads"]) == ("failed", {})
    assert "EXTENDED_OUTFMT" in merge_without_outfmt["job"]["message"]


def test_uploads_over_size_limit_are_rejected(merge_client, settings):
    settings.MERGE_UPLOAD_MB = 1
    response = merge_client.submit_merge({"big.tsv": b"\n" * 1_000_001})
    assert (response.status_code, response.json()["code"]) == (413, "too_large")
    assert "1 MB" in response.json()["detail"]


def test_invalid_input_fails_job_and_writes_no_result(merge_client, settings):
    shards = merge_client.read_sample_shards("xml")
    merge = merge_client.run_merge(shards | {"shard_01.xml": shards["shard_01.xml"][:-300]})
    assert merge["state"] == "failed"
    assert merge["job"]["message"].startswith("shard_01.xml, line ")
    assert merge_client.get(f"/api/merges/{merge['id']}/files/{RESULT_FILE_NAME}").status_code == 404
    assert list_file_names(settings.PRIVATE / "merges") == ["upload-0", "upload-1"]


@pytest.mark.parametrize("method_name", ["write", "commit"])
def test_cancelled_merge_has_no_downloads_and_can_be_retried(merge_client, monkeypatch, method_name):
    original_method = getattr(streams.CompressedResultWriter, method_name)

    def cancel_and_call_original(*arguments):
        cancel_job(Job.objects.get(kind="merge"), "tester")
        return original_method(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(streams.CompressedResultWriter, method_name, cancel_and_call_original)
        merge = merge_client.run_merge(merge_client.read_sample_shards("xml"))
    assert (merge["state"], merge["downloads"], merge["report"]) == ("cancelled", {}, {})
    assert merge_client.post(f"/api/merges/{merge['id']}/retry").status_code == 202
    merge_client.run_worker()
    assert merge_client.matches_unsharded_search(merge_client.get(f"/api/merges/{merge['id']}").json(), "xml")
    assert merge_client.post(f"/api/merges/{merge['id']}/retry").status_code == 409


def test_job_requeued_after_completion_keeps_its_result(merge_client, monkeypatch):
    merge = merge_client.run_merge(merge_client.read_sample_shards("xml"))
    Job.objects.update(state="queued")
    monkeypatch.delattr(execution, "merge_shards")
    merge_client.run_worker()
    assert merge_client.matches_unsharded_search(merge_client.get(f"/api/merges/{merge['id']}").json(), "xml")


def test_expiry_deletes_only_files_of_expired_inactive_merges(merge_client, settings):
    old_merge, recent_merge = (
        merge_client.run_merge(merge_client.read_sample_shards("xml"), name=name)
        for name in ("old", "recent")
    )
    merge_client.submit_merge(TIED_SHARDS, name="queued")
    Merge.objects.exclude(name="recent").update(expires_at=timezone.now() - timedelta(seconds=1))
    assert (delete_expired_files(), delete_expired_files()) == (1, 0)
    assert list_file_names(settings.PRIVATE / "merges") == [
        REPORT_FILE_NAME,
        RESULT_FILE_NAME,
        "upload-0",
        "upload-1",
    ]
    assert merge_client.get(old_merge["downloads"][RESULT_FILE_NAME]).status_code == 404
    assert [row["name"] for row in merge_client.get("/api/merges?state=expired").json()["items"]] == ["old"]
    assert merge_client.matches_unsharded_search(recent_merge, "xml")


def test_deletion_is_rejected_while_job_is_active_and_later_deletes_files(merge_client, settings):
    url = f"/api/merges/{merge_client.submit_merge(TIED_SHARDS).json()['id']}"
    assert merge_client.delete(url).status_code == 409
    merge_client.run_worker()
    assert merge_client.delete(url).status_code == 204
    assert not Merge.objects.exists()
    assert list((settings.PRIVATE / "merges").iterdir()) == []


def test_searched_version_is_recorded(merge_client):
    source, store = Source.objects.create(name="s", url="http://127.0.0.1:9/"), Store.objects.create(name="t")
    database = Database.objects.create(name="nt", source=source, store=store)
    Version.objects.create(database=database, label="v1", state="live", live_at=timezone.now())
    merge = merge_client.run_merge(merge_client.read_sample_shards("xml"), database="nt")
    assert merge["searched"] == "nt v1"
    assert "nt v1" in merge_client.get(f"/admin/merges/merge/{merge['id']}/change/").text


def test_merge_in_foreground_merges_demo_samples(merge_client):
    merge = merge_in_foreground(sorted((SAMPLE_DIRECTORY / "results").glob("*_shard_*.tsv")), "Sample")
    assert merge_client.matches_unsharded_search(merge_client.get(f"/api/merges/{merge.pk}").json())
