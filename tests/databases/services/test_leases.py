import threading

import pytest
from django.db import connections

from core.exceptions import DepotError
from databases.models import Lease
from databases.services import leases
from tests.support.services import wait_until
from tests.support.state import get_time_days_ago, get_version_path, get_version_states

pytestmark = pytest.mark.usefixtures("disable_blast_check")


def test_expired_lease_is_deleted_and_unblocks_install(site):
    site.install_database()
    lease, _ = leases.acquire_lease(site.get_database(), "a node that crashed")
    new = site.sync_next_release()
    assert site.run_periodic_check() == []
    Lease.objects.filter(pk=lease.pk).update(expires_at=get_time_days_ago(2))
    assert site.run_periodic_check() == ["install"]
    assert get_version_states([new]) == ["live"]
    assert not Lease.objects.exists()


def test_hold_lease_renews_and_releases_lease(site, settings):
    site.install_database()
    settings.LEASE_SECONDS = 1
    with leases.hold_lease(site.get_database(), "pipeline") as lease:
        initial_expiry = Lease.objects.get(pk=lease.pk).expires_at
        wait_until(lambda: Lease.objects.get(pk=lease.pk).expires_at > initial_expiry, "a renewal")
    assert not Lease.objects.exists()


def test_expired_lease_is_renewable_until_version_is_pruned(site):
    old, _ = site.create_version_history(2, keep_count=1)
    lease, _ = leases.acquire_lease(site.get_database(), "disconnected node", old.label)
    Lease.objects.update(expires_at=get_time_days_ago(0.1))
    leases.renew_lease(lease)
    assert site.run_worker_job("prune").outcome == "unchanged"
    Lease.objects.update(expires_at=get_time_days_ago(0.1))
    assert site.run_worker_job("prune").outcome == "pruned"
    with pytest.raises(leases.LeaseLostError):
        leases.renew_lease(lease)
    with pytest.raises(DepotError, match="is pruned"):
        leases.acquire_lease(site.get_database(), "pipeline", old.label)


def test_acquire_lease_requires_holder_and_intact_version(site):
    site.track_database()
    with pytest.raises(DepotError, match="not installed yet"):
        leases.acquire_lease(site.get_database(), "pipeline")
    version = site.install_database()
    with pytest.raises(DepotError, match="holder is empty"):
        leases.acquire_lease(site.get_database(), " \n")
    assert leases.acquire_lease(site.get_database(), "a\x1b[2J\nb\0")[0].holder == "a?[2J b"
    version.update_fields(corruption="nt.00.nsq differs")
    with pytest.raises(DepotError, match="is corrupt"):
        leases.acquire_lease(site.get_database(), "pipeline")


def test_no_lease_is_granted_on_a_version_that_is_being_pruned(site, settings):
    settings.GRACE_DAYS = 0
    site.install_database(keep_count=1, in_use_policy="switch")
    stop_event, completeness_checks = threading.Event(), []

    def lease_oldest_version_repeatedly():
        while not stop_event.wait(0.002):
            database = site.get_database()
            oldest = database.versions.filter(state__in=("live", "retired")).last()
            try:
                lease, _ = leases.acquire_lease(database, "concurrent reader", oldest.label)
            except DepotError:
                continue
            stop_event.wait(0.005)
            completeness_checks.append(len(list(get_version_path(lease.version).glob("*.nsq"))) == 3)
            leases.release_lease(lease)
        connections.close_all()

    lease_thread = threading.Thread(target=lease_oldest_version_repeatedly)
    lease_thread.start()
    try:
        for _ in range(3):
            site.sync_next_release()
            wait_until(
                lambda: (
                    site.run_worker_job("prune")
                    and site.get_database().versions.exclude(state="pruned").count() == 1
                )
            )
    finally:
        stop_event.set()
        lease_thread.join()
    assert set(completeness_checks) == {True}
