"""Unattended nightly runs with real beat and worker processes."""

import subprocess

import psutil

from tests.support.mirror import make_database
from tests.support.services import create_redis_server, wait_until

BACKDATE_SCHEDULE_SCRIPT = """
from datetime import timedelta
from django.utils import timezone
from django_celery_beat.models import PeriodicTask
from databases.models import Database
three_days_ago = timezone.now() - timedelta(days=3)
Database.objects.update(created_at=three_days_ago)
assert PeriodicTask.objects.filter(name="Nightly sync").update(date_changed=three_days_ago)
"""


def track_with_missed_nightly_run(depot, mirror, *names):
    depot.env["BLASTDEPOT_TICK_SECONDS"] = "1"
    depot("source", "add", "mirror", "--kind", mirror.kind, "--url", mirror.url, "--default")
    depot("add", *names)
    depot.run_python(BACKDATE_SCHEDULE_SCRIPT)


def get_outcomes(depot):
    joined_tables = "databases_nightlyrunresult JOIN databases_database AS d ON d.id = database_id"
    return dict(depot.execute_sql(f"SELECT name, outcome FROM {joined_tables} WHERE outcome != ''"))


def is_live(depot, build):
    return all(
        (depot.store_root / "nt" / name).read_bytes() == content for name, content in build.contents.items()
    )


def test_missed_nightly_run_starts_on_startup_and_deferred_update_installs_after_last_reader(
    depot, mirror, nt
):
    track_with_missed_nightly_run(depot, mirror, "nt", "swissprot")
    depot("sync", "nt")
    mirror.publish_release(newer_build := make_database("nt", seed=1))
    command = ["blastn", "-db", "nt", "-outfmt", "6 saccver"]
    search = depot.start("use", "nt", "--", *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    wait_until(lambda: depot.execute_sql("SELECT 1 FROM databases_lease"), "the lease")
    with depot.run_server():
        wait_until(lambda: len(get_outcomes(depot)) == 2, "the nightly run")
        assert get_outcomes(depot) == {"nt": "deferred", "swissprot": "updated"}
        assert "blastn" in depot("nightly", "--last").stdout
        mirror.clear_request_log()
        assert search.communicate(nt.get_query(3))[0].split() == [nt.records[3].accession]
        wait_until(lambda: is_live(depot, newer_build), "the install")
    assert mirror.get_fetched_volumes() == []
    assert len(depot.execute_sql("SELECT id FROM databases_nightlyrun")) == 1


def test_nightly_run_resumes_after_worker_and_broker_are_killed(depot, mirror, nt):
    track_with_missed_nightly_run(depot, mirror, "nt", "swissprot")
    stall = mirror.stall_download("nt.02.tar.gz", after_bytes=500)
    with create_redis_server() as redis:
        depot.env["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{redis.port}/0"
        with depot.run_server():
            stall.wait_until_stalled()
            wait_until(
                lambda: get_outcomes(depot) == {"swissprot": "updated"}, "swissprot to finish before nt"
            )
            [(process_identity,)] = depot.execute_sql("SELECT process FROM jobs_attempt WHERE is_coordinator")
            [worker] = [
                child
                for child in psutil.Process().children(True)
                if child.pid == int(process_identity.split("+")[0])
            ]
            redis.stop()
            worker.kill()
            assert not (depot.store_root / "nt").exists()
            redis.start()
            wait_until(lambda: get_outcomes(depot).get("nt") == "updated", "the sync of nt to resume")
    assert is_live(depot, nt)
