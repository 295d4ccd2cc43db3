import subprocess

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from databases.models import (
    CatalogEntry,
    Database,
    Lease,
    NightlyRun,
    NightlyRunResult,
    Source,
    StagedFile,
    Version,
)
from jobs.models import Job, LogLine
from tests.support.factories import create_databases_with_history
from tests.support.jobs import list_queued_jobs, run_jobs_in_foreground
from tests.support.mirror import make_database
from tests.support.pages import (
    evaluate_xpath,
    get_change_url,
    get_page_text,
    post_action,
    submit_confirmation,
)

CATALOG_URL = "/admin/databases/catalogentry/"


def list_page_urls(database):
    model_names = ("database", "version", "lease", "nightlyrun", "source", "store")
    rows = (database, database.live, database.source, NightlyRun.objects.first(), Job.objects.first())
    return [
        "/admin/",
        "/admin/jobs/job/",
        f"{CATALOG_URL}?source=generated",
        f"/admin/databases/database/{database.pk}/compare/?old={database.get_previous_version()}",
        *(f"/admin/databases/{name}/" for name in model_names),
        *map(get_change_url, rows),
    ]


def test_query_count_is_independent_of_row_count(superuser_client):
    def count_queries_per_page(names, **sizes):
        databases = create_databases_with_history(names, **sizes)
        post_action(superuser_client, "sync", *databases)
        for url in list_page_urls(databases[0]):
            with CaptureQueriesContext(connection) as captured:
                assert superuser_client.get(url).status_code == 200
            yield len(captured)

    baseline_counts = list(count_queries_per_page(["one"]))
    assert (
        list(
            count_queries_per_page(
                [f"db{number}" for number in range(8)], version_count=6, file_count=140, nightly_run_count=5
            )
        )
        == baseline_counts
    )


def test_untrusted_text_is_escaped(superuser_client, database_rows):
    markup = "<b id=x>`<b id=x>`"
    for model, fields in {
        Version: ("title", "origin", "error", "build_log"),
        CatalogEntry: ("title",),
        Database: ("error",),
        Source: ("error",),
        StagedFile: ("error",),
        Lease: ("holder", "taken_by"),
        NightlyRunResult: ("reason",),
        LogLine: ("text",),
        Job: ("message", "phase", "requested_by"),
    }.items():
        model.objects.update(**dict.fromkeys(fields, markup))
    database_rows[0].live.files.create(name=markup)
    Job.objects.filter(pk=Job.objects.first().pk).update(state="running")
    pages = [superuser_client.get(url).text for url in list_page_urls(database_rows[0])]
    assert not any("<b id" in page for page in pages)
    assert sum("&lt;b id=x&gt;" in page for page in pages) >= 10


@pytest.mark.parametrize(
    "query", ["page=x&q=%00&status=%00&role=y", "page=99&old=&count=99999999999&order=entry"]
)
def test_invalid_query_parameters_return_200(superuser_client, database_rows, query):
    database_url = f"/admin/databases/database/{database_rows[0].pk}"
    for url in (
        get_change_url(database_rows[0].live),
        f"{database_url}/compare/",
        f"{database_url}/shards/",
        CATALOG_URL,
    ):
        assert superuser_client.get(f"{url}?{query}").status_code == 200


def test_file_list_shows_failed_files_first_and_supports_filters(operator_client):
    version = create_databases_with_history(["big"], version_count=1, file_count=210)[0].live
    version.files.filter(name="big.029.nsq").update(
        status="failed", attempt_count=3, error="The download was truncated."
    )

    def list_file_names(query):
        return evaluate_xpath(
            operator_client.get(f"{get_change_url(version)}?{query}"), "//*[@id='files']//code/text()"
        )

    assert list_file_names("")[:2] == ["big.029.nsq", "big.000.nhd"] and len(list_file_names("page=3")) == 10
    assert list_file_names("status=failed") == ["big.029.nsq"] and len(list_file_names("q=.007.")) == 7
    assert "3 The download was truncated." in get_page_text(operator_client.get(get_change_url(version)))


def test_catalog_filters_by_search_and_does_not_overwrite_tracked_database(operator_client, database_rows):
    url = f"{CATALOG_URL}?source=generated"
    search_results = get_page_text(operator_client.get(f"{url}&q=SEQUENCES+bet"))
    assert "beta" in search_results and "alpha" not in search_results
    database_rows[0].update_fields(source=None, fasta="/data/own.fa")
    assert "Select at least one" in get_page_text(
        operator_client.post(url, {"name": ["alpha", "unknown"]}, follow=True)
    )
    assert Database.objects.get(name="alpha").fasta and list_queued_jobs() == []


def test_pages_show_valid_usage_snippets_changes_and_shard_layouts(
    transactional_db, operator_client, mirror_source, mirror
):
    assert operator_client.get(CATALOG_URL).status_code == 200 and mirror.requests == []
    operator_client.post(CATALOG_URL, {"refresh": ""})
    run_jobs_in_foreground()
    operator_client.post(CATALOG_URL, {"name": "nt"})
    run_jobs_in_foreground()
    database = Database.objects.get()
    mirror.publish_release(make_database("nt", seed=1, volume_count=4))
    post_action(operator_client, "sync", database)
    run_jobs_in_foreground()
    page = operator_client.get(get_change_url(database))
    export_command, _, db_option, _ = evaluate_xpath(page, "//*[@class='d-copy']/code/text()")
    script = f"{export_command}; blastdbcmd -info -db nt; blastdbcmd -info {db_option}"
    assert subprocess.check_output(["bash", "-ec", script], text=True).count("40 sequences") == 2
    changes_text = get_page_text(operator_client.get(evaluate_xpath(page, "//a[.='Changes']/@href")[0]))
    assert "Sequences 30 40 +10" in changes_text and "nt.03.nsq" in changes_text
    post_action(operator_client, "shards", database, confirmed=1, **{f"{database.pk}-count": 2})
    run_jobs_in_foreground()
    layout_page = operator_client.get(
        evaluate_xpath(operator_client.get(get_change_url(database)), "//a[.='2 shards']/@href")[0]
    )
    for db_value in evaluate_xpath(layout_page, "//*[@class='d-copy']/code/text()")[0].split():
        assert "20 sequences" in subprocess.check_output(["blastdbcmd", "-info", "-db", db_value], text=True)
    submit_confirmation(operator_client, "remove", post_action(operator_client, "remove", database))
    run_jobs_in_foreground()
    assert "Only its history is kept" in get_page_text(operator_client.get(get_change_url(database)))
    assert "No databases" in get_page_text(operator_client.get("/admin/databases/database/"))
