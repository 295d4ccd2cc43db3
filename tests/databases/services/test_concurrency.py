"""Concurrent changes and store failures during a publish."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from django.db import connections

from databases.models import Database, Version
from databases.scheduling import periodic
from databases.services import tracking
from databases.services.lookup import find_source
from databases.storage.base import StoreError
from databases.storage.filesystem.storage import FileStorage
from tests.support.jobs import run_jobs_in_foreground
from tests.support.mirror import make_database


def test_tracking_change_during_a_publish_keeps_the_new_live_version(installed_site, monkeypatch):
    has_published = False
    original_full_clean = Database.full_clean

    def publish_once_and_validate(database, **options):
        nonlocal has_published
        if not has_published:
            has_published = True
            installed_site.sync_release(make_database(seed=1))
        original_full_clean(database, **options)

    monkeypatch.setattr(Database, "full_clean", publish_once_and_validate)
    tracking.track_database("nt", keep_count=5)

    assert (installed_site.get_database().keep_count, installed_site.get_live_version()) == (
        5,
        Version.objects.get(state="live"),
    )
    assert Version.objects.count() == 2
    installed_site("verify", "nt")


def test_concurrent_adds_of_one_name_all_succeed(site):
    barrier = threading.Barrier(4)

    def track_after_barrier(keep_count):
        barrier.wait()
        try:
            return tracking.track_database("nt", find_source(), keep_count=keep_count).pk
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(track_after_barrier, range(1, 5)))) == 1


def test_superseded_switch_cannot_move_the_pointer(installed_site):
    first_version = installed_site.get_live_version()
    second_version = installed_site.sync_release(make_database(seed=1))
    storage = installed_site.get_database().storage
    with storage.prepare_switch("nt", first_version.label, "nucl") as commit_superseded_switch:
        with storage.prepare_switch("nt", second_version.label, "nucl") as commit_current_switch:
            commit_current_switch()
        with pytest.raises(StoreError):
            commit_superseded_switch()
    assert storage.get_live_label("nt") == second_version.label


def test_periodic_check_retries_failed_pointer_switch(installed_site, mirror, nt, monkeypatch, settings):
    settings.GRACE_DAYS = 0
    tracking.track_database("nt", keep_count=1)

    def fail_to_commit():
        raise StoreError("The store is not available.")

    with monkeypatch.context() as patch:
        patch.setattr(FileStorage, "prepare_switch", lambda *_: nullcontext(fail_to_commit))
        mirror.publish_release(newer := make_database(seed=1))
        assert "The next job on nt moves its pointer" in installed_site("sync", "nt", expected_status=1)
        installed_site("prune", "nt")
    installed_site.inspector.assert_serves(nt)
    assert "serves the previous version" in installed_site("status", "nt")

    periodic.run_periodic_check(dispatch=False)
    run_jobs_in_foreground()

    installed_site.inspector.assert_serves(newer)
    assert not installed_site.get_database().pointer_pending
