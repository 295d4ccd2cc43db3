from concurrent.futures import ThreadPoolExecutor

import pytest
from constance import config

from databases.jobs import submit_job
from databases.models import Source
from jobs.foreground import run_in_foreground
from jobs.models import Job
from tests.support.mirror import faults, make_database
from tests.support.services import wait_until


@pytest.mark.parametrize("action", ["rollback", "pin"])
def test_urgent_job_preempts_stalled_download(updated_site, mirror, action):
    newest = make_database(seed=2)
    stall = mirror.publish_release(newest).stall_download("nt.01.tar.gz", after_bytes=100)
    with updated_site.run_in_background("sync", "nt"):
        stall.wait_until_stalled()
        job = submit_job(action, updated_site.get_database(), "tester", dispatch=False)
        wait_until(lambda: Job.objects.get(pk=job.pk).state == "succeeded", "the urgent job")
        stall.release()
    if action == "rollback":
        assert updated_site.get_database().versions.first().state == "waiting"
        updated_site("approve", "nt")
    updated_site.inspector.assert_serves(newest)


def test_rollback_succeeds_while_transfers_are_paused(updated_site, nt):
    config.PAUSE_TRANSFERS = True
    with updated_site.run_in_background("sync", "nt"):
        wait_until(Job.objects.filter(state="running").exists, "the sync")
        updated_site.run_job("rollback")
        updated_site.inspector.assert_serves(nt)
        config.PAUSE_TRANSFERS = False


def test_manual_sync_resets_circuit_breaker_and_resumes_nightly_job(installed_site, mirror, settings):
    settings.BREAKER_SECONDS, settings.BREAKER_FAILURES = 600, 1
    mirror.inject_fault("*.json", faults.Status(503), times=1)
    nightly_job = submit_job("sync", installed_site.get_database(), "beat", dispatch=False, nightly=True)
    with ThreadPoolExecutor(1) as pool:
        nightly_future = pool.submit(run_in_foreground, [nightly_job])
        wait_until(lambda: Source.objects.get().is_paused, "the circuit breaker to open")
        assert installed_site.run_job("sync").outcome == nightly_future.result()[0].outcome == "unchanged"
