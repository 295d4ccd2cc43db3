import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from databases.models import Database, Source, Store
from portal.dashboard.overview import get_overview
from tests.support.jobs import list_queued_jobs
from tests.support.pages import get_change_url, get_page_text

ADD_URL = "/admin/databases/database/add/"
SCHEDULES_URL = "/admin/django_celery_beat/periodictask/"
POLICY_FORM = {"nightly": "on", "in_use_policy": "defer", "keep_count": 3}
STORE_FORM = {
    "kind": "filesystem",
    "directory_mode": "0755",
    "file_mode": "0644",
    "container": "blast-db",
    "secret_variable": "UNSET",
    "window_hours": 2,
}


def save_settings(client, database, **fields):
    return client.post(f"/admin/databases/database/{database.pk}/settings/", POLICY_FORM | fields)


def test_settings_form_updates_policy_and_ignores_other_fields(operator_client, database_rows):
    alpha = database_rows[0]
    other_store = Store.objects.create(name="other", path="other")
    response = save_settings(
        operator_client, alpha, source=alpha.source_id, name="x", live="", store=other_store.pk, error="x"
    )
    assert response.url == get_change_url(alpha)
    saved_database = Database.objects.get(pk=alpha.pk)
    assert (
        saved_database.keep_count,
        saved_database.name,
        saved_database.live,
        saved_database.store,
        saved_database.error,
    ) == (
        3,
        "alpha",
        alpha.live,
        alpha.store,
        "",
    )


def test_only_superuser_can_change_fasta_location(operator_client, superuser_client, database_rows):
    database_rows[0].update_fields(source=None, fasta="/data/own.fa")
    for client, expected in ((operator_client, "/data/own.fa"), (superuser_client, "/data/new.fa")):
        assert save_settings(client, database_rows[0], fasta="/data/new.fa").status_code == 302
        assert Database.objects.get(name="alpha").fasta == expected


@pytest.mark.parametrize("name", ["own", "beta"])
def test_add_form_tracks_and_syncs_fasta_database_with_new_or_removed_name(
    superuser_client, database_rows, name
):
    database_rows[1].update_fields(removed_at=timezone.now())
    response = superuser_client.post(
        ADD_URL, POLICY_FORM | {"name": name, "fasta": "/data/own.fa", "store": database_rows[0].store_id}
    )
    added_database = Database.objects.tracked().get(
        name=name, fasta="/data/own.fa", source=None, keep_count=3
    )
    assert response.url == get_change_url(added_database) and list_queued_jobs() == [("sync", name, {})]


@pytest.mark.parametrize(
    ("name", "fasta", "expected_error"),
    [
        ("alpha", "/data/own.fa", "already tracked"),
        ("ALPHA", "/data/own.fa", "only in case"),
        ("../up", "/data/own.fa", "not a valid name"),
        ("own", "own.fa", "absolute path"),
        ("own", "", "required"),
    ],
)
def test_add_form_rejects_invalid_name_or_fasta(superuser_client, database_rows, name, fasta, expected_error):
    assert expected_error in get_page_text(
        superuser_client.post(
            ADD_URL, POLICY_FORM | {"name": name, "fasta": fasta, "store": database_rows[0].store_id}
        )
    )
    assert Database.objects.exclude(fasta="").count() == 0 and list_queued_jobs() == []


def test_source_is_deletable_only_without_databases(superuser_client, database_rows):
    source = database_rows[0].source
    delete_url = f"/admin/databases/source/{source.pk}/delete/"
    assert "alpha" in get_page_text(superuser_client.post(delete_url, {"post": "yes"}))
    Database.objects.update(source=None)
    superuser_client.post(delete_url, {"post": "yes"})
    assert not Source.objects.filter(pk=source.pk) and database_rows[0].versions.count() == 4


def test_changing_source_url_clears_catalog(superuser_client, database_rows):
    source = database_rows[0].source
    superuser_client.post(
        get_change_url(source), {"kind": "archives", "url": f"{source.url}other/", "max_connections": 2}
    )
    source.refresh_from_db()
    assert (source.snapshot, source.max_connections) == (None, 2)


def test_store_in_use_cannot_be_deleted_or_relocated(superuser_client, database_rows):
    store = database_rows[0].store
    superuser_client.post(
        "/admin/databases/store/", {"action": "delete_selected", "_selected_action": store.pk, "post": "yes"}
    )
    response = superuser_client.post(
        get_change_url(store), STORE_FORM | {"name": "local", "path": "other-path"}
    )
    assert "does not contain the live version of alpha" in get_page_text(response)
    assert Store.objects.get(pk=store.pk).path == store.path


def test_store_connection_test_reports_success_and_failure(superuser_client, database_rows, tmp_path):
    (tmp_path / "file").touch()
    unwritable_store = Store.objects.create(name="unwritable", path=str(tmp_path / "file/store"))
    for store, expected_text in (
        (database_rows[0].store, "is reachable and writable"),
        (unwritable_store, str(tmp_path / "file")),
    ):
        assert expected_text in get_page_text(
            superuser_client.post(f"/admin/databases/store/{store.pk}/test/", follow=True)
        )


def test_pages_render_when_azure_secret_is_unset(superuser_client, database_rows):
    azure_store = Store.objects.create(name="azure", kind="azure", secret_variable="UNSET")
    Database.objects.update(store=azure_store)
    for url in (
        "/admin/",
        "/admin/databases/store/",
        get_change_url(database_rows[0]),
        get_change_url(database_rows[0].live),
    ):
        assert superuser_client.get(url).status_code == 200
    assert "UNSET" in get_page_text(
        superuser_client.post(f"/admin/databases/store/{azure_store.pk}/test/", follow=True), "//ul"
    )


def test_schedule_form_sets_time_and_days_and_ignores_task_fields(operator_client):
    operator_client.post(
        SCHEDULES_URL, {"start_time": "03:30", "days": [6, 0], "task": "jobs.run", "args": "[1]"}
    )
    task = PeriodicTask.objects.get()
    assert (task.task, task.args) == ("databases.start_nightly_run", "[]")
    next_run = get_overview()["nightly"]["next_run"]
    assert f"{next_run:%a %H:%M}" in ("Sat 03:30", "Sun 03:30") and 0 <= (next_run - timezone.now()).days < 7
    assert LogEntry.objects.get().user == operator_client.user
    assert "valid time" in get_page_text(
        operator_client.post(SCHEDULES_URL, {"start_time": "25:00", "days": [1]})
    )
    operator_client.post(SCHEDULES_URL, {"start_time": "03:30"})
    assert get_overview()["nightly"] == {"enabled": False, "next_run": None, "last": None}
