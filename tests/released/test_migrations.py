"""Rows that refer to renamed models, tasks or JSON keys keep their meaning after an upgrade."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.depot import Depot

# Adds the states that the recorded installation lacks.
EXTRA_ROWS = """
UPDATE jobs_job SET state = 'queued' WHERE kind = 'adopt';
UPDATE databases_database SET flat_state = '{"begun": "a", "why": "b", "waits": true, "tried": "c"}'
    WHERE name = 'nt';
UPDATE django_celery_beat_periodictask SET enabled = 0 WHERE name = 'Nightly sync';
INSERT INTO auth_user_user_permissions (user_id, permission_id)
    SELECT auth_user.id, auth_permission.id FROM auth_user, auth_permission WHERE codename = 'delete_night';
"""


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    depot = Depot(tmp_path_factory.mktemp("upgraded"))
    with tarfile.open(Path(__file__).parent / "0.1.0/sqlite.tar.xz") as archive:
        dump = archive.extractfile("./dump.sql").read().decode()
    (depot.home / "private").mkdir(mode=0o700)
    with closing(sqlite3.connect(depot.home / "private/depot.sqlite3")) as connection:
        connection.executescript(dump + EXTRA_ROWS)
    depot("migrate")
    return depot


def test_granted_permission_follows_renamed_model(upgraded):
    code = "from django.contrib.auth.models import User\nprint(*User.objects.get().get_user_permissions())"
    assert upgraded.run_python(code).split() == ["databases.delete_nightlyrun"]


def test_beat_entries_name_registered_tasks_and_keep_their_settings(upgraded):
    code = """
import json
from django.conf import settings
from portal.celery import app
app.loader.import_default_modules()
print(json.dumps([list(app.tasks), list(settings.CELERY_BEAT_SCHEDULE)]))
"""
    registered_tasks, configured_names = json.loads(upgraded.run_python(code))
    entries = upgraded.execute_sql("SELECT name, task, enabled FROM django_celery_beat_periodictask")
    assert [task for _, task, _ in entries if task not in registered_tasks] == []
    expected = dict.fromkeys(configured_names, 1) | {"Nightly sync": 0}
    del expected["Expire old searches"]  # Beat adds a new entry when it starts.
    assert {name: is_enabled for name, _, is_enabled in entries} == expected


def test_queued_job_is_found_by_the_same_request(upgraded):
    code = """
from databases.jobs.imports import AdoptJob
from databases.models import Database
from jobs.models import Job
queued = Job.objects.get(kind="adopt")
database = Database.objects.get(name=queued.subject)
print(AdoptJob(**queued.params).submit(database, "test", dispatch=False) == queued, queued.params)
"""
    assert upgraded.run_python(code) == "True {'directory': '@HOME@/old'}\n"


def test_flag_job_becomes_a_flag_change(upgraded):
    [(resource, requested_by)] = upgraded.execute_sql(
        "SELECT resource, requested_by FROM jobs_job WHERE kind = 'flag'"
    )
    changes = upgraded.execute_sql("SELECT name, value, changed_by FROM core_flagchange")
    assert changes == [(resource.removeprefix("flag:"), 0, requested_by)]


def test_json_keys_are_renamed(upgraded):
    states = dict(upgraded.execute_sql("SELECT name, flat_copy_state FROM databases_database"))
    expected = {"initial_change_token": "a", "reason": "b", "is_deferred": True, "attempted_at": "c"}
    assert json.loads(states["nt"]) == expected
    assert list(json.loads(states["swissprot"])) == ["content_key"]
    taxonomy_sets = upgraded.execute_sql("SELECT files FROM databases_taxonomyset")
    entry_keys = {key for (files,) in taxonomy_sets for entry in json.loads(files).values() for key in entry}
    assert entry_keys == {"size", "sha256", "verified_by", "change_tokens"}
