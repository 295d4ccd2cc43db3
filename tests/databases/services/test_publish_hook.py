import psutil
import pytest

from databases.alerts.conditions import evaluate_conditions
from databases.models import Database
from tests.support.services import wait_until
from tests.support.state import get_condition_keys

pytestmark = pytest.mark.usefixtures("disable_blast_check", "disable_low_disk_alert")


def test_hook_runs_after_each_publish(site, settings, tmp_path):
    log_path = tmp_path / "log"
    settings.AFTER_PUBLISH = (
        f'ls "$BLASTDEPOT_DB.nal" && echo $BLASTDEPOT_DATABASE $BLASTDEPOT_VERSION >> {log_path}'
    )
    old, new = site.create_version_history(2)
    site.run_nightly()
    site.run_worker_job("rollback")
    assert log_path.read_text().splitlines() == [f"nt {old}", f"nt {new}", f"nt {old}"]


def test_hook_failure_raises_alert_and_keeps_version_live(site, settings):
    settings.AFTER_PUBLISH = "echo no such host >&2; exit 3"
    assert site.install_database().state == "live"
    assert ["status 3. no such host" in condition.text for condition in evaluate_conditions()] == [True]
    settings.AFTER_PUBLISH = "true"
    site.sync_next_release()
    assert get_condition_keys() == []


def test_hook_timeout_kills_child_processes(site, settings, tmp_path):
    settings.AFTER_PUBLISH, settings.AFTER_PUBLISH_SECONDS = f"sleep 600 & echo $! > {tmp_path}/pid; wait", 1
    site.install_database()
    assert get_condition_keys() == ["hook:nt"]
    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")
    assert not Database.objects.get().hook_pending
