"""Every admin page with every caller type. Paths come from the URL patterns, so new ones are covered."""

import re

import pytest
from axes.models import AccessAttempt
from django.contrib import admin
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django_celery_beat.models import CrontabSchedule, PeriodicTask

from databases.admin.available_actions import ACTIONS
from databases.models import Database, NightlyRun
from jobs.models import Job
from merges.models import Merge
from tests.support.clients import CLIENT_FACTORIES, create_role_client, create_token
from tests.support.factories import MARKUP, create_failed_search

UNAUTHORIZED_CALLERS = ["anonymous", "deactivated", "not staff", "read token", "lease token", "operate token"]
OWN_ACCOUNT_PATHS = {"", "search/", "jsi18n/", "password_change/", "password_change/done/"}
SUPERUSER_PATH_PREFIXES = ("auth/", "portal/", "axes/")
OPERATOR_TABLE_PREFIXES = (
    "core_",
    "jobs_",
    "merges_",
    "searches_",
    "constance_",
    "django_celery_beat_",
    "django_admin_log",
)
OPERATOR_TABLES = {"databases_database", "databases_lease", "databases_version"}


@pytest.fixture
def rows_by_path(database):
    """Every admin path, mapped to a row of its model or to None."""
    job = Job.objects.create(kind="check", resource=database.resource)
    NightlyRun.objects.create().results.create(database=database, job=job, reason=MARKUP)
    Merge.objects.create(
        name=MARKUP, job=Job.objects.create(kind="merge", resource="merge:1", state="failed")
    )
    create_failed_search()
    PeriodicTask.objects.create(
        name="Some task", crontab=CrontabSchedule.objects.create(hour="2", minute="0")
    )
    AccessAttempt.objects.create(username=MARKUP, failures_since_start=1)
    User.objects.create(username="someone")
    create_token("read", "some")
    rows_by_model = {
        f"{model._meta.app_label}/{model._meta.model_name}": model.objects.order_by("pk").last()
        for model in admin.site._registry
        if model._meta.app_label != "constance"
    }
    assert all(rows_by_model.values())
    paths = {}
    for _, pattern, _, _ in extract_views_from_urlpatterns(admin.site.get_urls()):
        path = simplify_regex(pattern)[1:]
        row = rows_by_model.get("/".join(path.split("/")[:2]))
        if path in ("login/", "logout/") or path.endswith("object_id>/"):
            continue
        path = re.sub(r"<[^>]*(object_id|id)>", str(row and row.pk), path).replace("<app_label>", "databases")
        for name in (*ACTIONS, "cancel") if "/act/" in path else ["nt"]:
            paths[re.sub("<[^>]*>", name, path)] = row
    return paths


def build_form_data(row):
    """Return form data that triggers the write operation of any admin page for `row`."""
    fields = {name: value for name, value in vars(row or Group()).items() if isinstance(value, str | int)}
    action_fields = {
        "post": "yes",
        "confirmed": "1",
        "set": "NIGHTLY_SYNC=off",
        "refresh": "1",
        "start_time": "03:00",
        "days": 1,
    }
    selection_fields = {"_selected_action": row.pk, "database": row.pk} if row else {}
    return (
        fields | action_fields | selection_fields | {"name": "renamed", "max_connections": 2, "keep_count": 9}
    )


def post_and_roll_back(client, path, form_data):
    """POST `form_data` to `path`, roll back, and return the names of the tables that were written."""
    with transaction.atomic(), CaptureQueriesContext(connection) as queries:
        client.post(f"/admin/{path}", form_data)
        transaction.set_rollback(True)
    writes = (re.match(r'(?:INSERT.*? INTO|UPDATE|DELETE FROM) "(\w+)"', query["sql"]) for query in queries)
    return {write[1] for write in writes if write}


def list_bulk_actions(path):
    for model, model_admin in admin.site._registry.items():
        if path == f"{model._meta.app_label}/{model._meta.model_name}/":
            return [
                "delete_selected",
                *(getattr(action, "__name__", action) for action in model_admin.actions or []),
            ]
    return []


def post_to_all_pages(client, rows_by_path):
    """POST to every page, once per bulk action, and return the names of the tables that were written."""
    written_tables = set()
    for path, row in rows_by_path.items():
        for action in ["", *list_bulk_actions(path)]:
            written_tables |= post_and_roll_back(client, path, build_form_data(row) | {"action": action})
    return written_tables


def get_readable_paths(client, rows_by_path):
    """Return the paths with status 200. Assert that their HTML is escaped and loads no external asset."""
    responses = {path: client.get(f"/admin/{path}") for path in rows_by_path}
    ok_responses = {path: response for path, response in responses.items() if response.status_code == 200}
    for path, response in ok_responses.items():
        if "html" in response["Content-Type"]:
            assert MARKUP not in response.text, path
            assert not re.search(r'<(script|link|img)[^>]+(src|href)="(https?:)?//', response.text), path
    return ok_responses.keys()


@pytest.mark.parametrize("caller", UNAUTHORIZED_CALLERS)
def test_non_staff_callers_are_redirected_to_login(rows_by_path, caller):
    client = CLIENT_FACTORIES[caller]()
    client.handler.enforce_csrf_checks = False
    for path in rows_by_path:
        for response in (client.get(f"/admin/{path}"), client.post(f"/admin/{path}")):
            assert response.get("Location", "").startswith("/admin/login/"), path


def test_staff_without_group_can_only_access_own_account(rows_by_path):
    client = CLIENT_FACTORIES["no group"]()
    assert get_readable_paths(client, rows_by_path) == OWN_ACCOUNT_PATHS
    assert "v2" not in client.get("/admin/").text
    assert post_to_all_pages(client, rows_by_path) == set()


def test_viewer_has_read_only_access(rows_by_path):
    client = CLIENT_FACTORIES["viewer"]()
    readable_paths = get_readable_paths(client, rows_by_path)
    assert {"databases/database/", "jobs/job/", "merges/merge/", "constance/config/"} <= readable_paths
    assert not [
        path
        for path in readable_paths
        if path.startswith(SUPERUSER_PATH_PREFIXES) or path.endswith(("add/", "delete/"))
    ]
    assert post_to_all_pages(client, rows_by_path) == set()


def test_researcher_can_only_access_searches(rows_by_path):
    client = create_role_client("Researcher")
    assert get_readable_paths(client, rows_by_path) - OWN_ACCOUNT_PATHS == {
        "searches/search/",
        "searches/search/add/",
    }
    assert post_to_all_pages(client, rows_by_path) == set()


def test_operator_runs_actions_but_cannot_edit_sources_stores_or_accounts(rows_by_path):
    client = CLIENT_FACTORIES["operator"]()
    readable_paths = get_readable_paths(client, rows_by_path)
    assert {path for path in readable_paths if path.endswith("add/")} == {
        "merges/merge/add/",
        "searches/search/add/",
    }
    assert not [path for path in readable_paths if path.startswith(SUPERUSER_PATH_PREFIXES)]
    written_tables = post_to_all_pages(client, rows_by_path)
    assert {"jobs_job", "constance_constance", "django_celery_beat_periodictask"} <= written_tables
    assert {
        table for table in written_tables if not table.startswith(OPERATOR_TABLE_PREFIXES)
    } <= OPERATOR_TABLES


def test_superuser_can_edit_sources_stores_and_accounts(rows_by_path):
    client = CLIENT_FACTORIES["superuser"]()
    assert {"auth/user/add/", "accounts/token/add/", "databases/source/add/"} <= get_readable_paths(
        client, rows_by_path
    )
    assert {"databases_source", "databases_store", "auth_user", "accounts_token"} <= post_to_all_pages(
        client, rows_by_path
    )


@pytest.mark.parametrize(
    ("caller", "expected_location"), [("operator", "/srv/old.fa"), ("superuser", "/srv/new.fa")]
)
def test_only_superuser_can_change_fasta_location(database, caller, expected_location):
    database.update_fields(source=None, fasta="/srv/old.fa")
    form_data = {"fasta": "/srv/new.fa", "keep_count": 7, "in_use_policy": "defer"}
    CLIENT_FACTORIES[caller]().post(f"/admin/databases/database/{database.pk}/settings/", form_data)
    assert Database.objects.values_list("keep_count", "fasta").get() == (7, expected_location)


@pytest.mark.parametrize("caller", ["viewer", "operator"])
def test_fasta_url_signature_is_redacted(database, caller):
    signed_url = "https://example.org/lab.fa?sig=SIGNATURE"
    Database.objects.update(source=None, fasta=signed_url, taxid_map=signed_url)
    client = CLIENT_FACTORIES[caller]()
    for page in ("change", "settings"):
        html = client.get(f"/admin/databases/database/{database.pk}/{page}/").text
        assert "https://example.org/lab.fa" in html and "SIGNATURE" not in html
