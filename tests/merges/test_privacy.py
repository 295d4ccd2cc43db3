"""Access to the contents of merges under the default settings."""

import pytest
from django.contrib.auth.models import User

from jobs.models import Job
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge
from tests.support.clients import CLIENT_FACTORIES, create_user_client

PRIVATE_TEXT = "patient-4711"
REPORT_FIELDS = {"counted": "subjects", "shards": [], "format": 6, "resolved_columns": {}}


def create_merges(owner=""):
    """Create a succeeded and a failed merge, and return the URLs that can expose their contents."""
    urls = ["/api/merges", "/api/jobs", "/admin/merges/merge/", "/admin/jobs/job/"]
    result_fields = {
        "report": REPORT_FIELDS | {"warnings": [f"query {PRIVATE_TEXT}"]},
        "preview": {"columns": ["query"], "rows": [[PRIVATE_TEXT]]},
        "result_sha256": "0" * 64,
        "result_size": len(PRIVATE_TEXT),
    }
    for state, message, fields in [("succeeded", "", result_fields), ("failed", f"row {PRIVATE_TEXT}", {})]:
        job = Job.objects.create(kind="merge", resource="merge:1", state=state, message=message)
        job.log.create(text=PRIVATE_TEXT)
        merge = Merge.objects.create(job=job, owner=owner, **fields)
        urls += [f"/api/jobs/{job.pk}", f"/api/jobs/{job.pk}/log", f"/api/merges/{merge.pk}"]
        urls += [f"/admin/jobs/job/{job.pk}/{page}/" for page in ("change", "log")]
        urls.append(f"/admin/merges/merge/{merge.pk}/change/")
        for name in (RESULT_FILE_NAME, REPORT_FILE_NAME) if fields else ():
            merge.open_storage().write_file(merge.get_file_path(name), PRIVATE_TEXT.encode())
            urls += [f"{prefix}/{merge.pk}/files/{name}" for prefix in ("/api/merges", "/admin/merges/merge")]
    return urls


def find_urls_with_private_text(client, urls):
    return [url for url in urls if PRIVATE_TEXT.encode() in client.get(url).getvalue()]


@pytest.mark.parametrize("caller", ["viewer", "read token", "lease token"])
def test_merge_contents_are_hidden_from_other_callers(db, caller):
    assert find_urls_with_private_text(CLIENT_FACTORIES[caller](), create_merges()) == []


def test_operator_can_read_contents_of_every_merge(db):
    urls = create_merges()
    # One job has no message.
    assert len(find_urls_with_private_text(CLIENT_FACTORIES["operator"](), urls)) == len(urls) - 1


def test_submitter_can_read_own_merge_but_recreated_account_cannot(db):
    submitter = create_user_client("sam", "Viewer")
    urls = [url for url in create_merges(f"user:{User.objects.get().pk}") if "/merges" in url]
    assert find_urls_with_private_text(submitter, urls) == urls
    User.objects.get().delete()
    assert find_urls_with_private_text(create_user_client("sam", "Viewer"), urls) == []
