import signal
import socket
import sqlite3
from contextlib import closing

import psutil

from tests.support.depot import SUBMIT_SYNC_SCRIPT, restore_sigint
from tests.support.services import wait_until


def list_sync_jobs(depot):
    with closing(sqlite3.connect(depot.home / "private/depot.sqlite3", timeout=30)) as connection:
        return connection.execute("SELECT state, crash_count FROM jobs_job WHERE kind = 'sync'").fetchall()


def find_component_process(server, name):
    return next(child for child in psutil.Process(server.pid).children() if name in child.cmdline())


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_job_resumes_after_server_stop_and_worker_kill(depot, mirror):
    depot("source", "add", "local", "--kind", "archives", "--url", mirror.url)
    depot("add", "nt", "--source", "local")
    first_archive, second_archive = (mirror.get_volume_file_name("nt", volume) for volume in (0, 1))
    mirror.stall_download(second_archive, after_bytes=100, times=2)
    depot.run_python(SUBMIT_SYNC_SCRIPT)

    server = depot.start("serve", "--only", "transfer")
    wait_until(lambda: mirror.get_requests(second_archive), "the download")
    worker = find_component_process(server, "transfer")
    server.terminate()
    assert server.wait(60) == 0
    assert has_exited(worker)
    assert list_sync_jobs(depot) == [("queued", 0)]

    server = depot.start("serve", "--only", "transfer,quick,beat")
    wait_until(lambda: len(mirror.get_requests(second_archive)) == 2, "the second download")
    find_component_process(server, "transfer").kill()
    wait_until(lambda: list_sync_jobs(depot) == [("succeeded", 1)], "the job")
    assert len(mirror.get_requests(first_archive)) == 1
    assert "A scheduler is already running" in depot("serve", "--only", "beat", expected_status=1).stderr
    wait_until(
        lambda: "No recent heartbeat from compute." in depot("alive", expected_status=1).stderr,
        "the heartbeats",
    )

    child_processes = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    wait_until(lambda: all(map(has_exited, child_processes)), "the orphans to stop")


def test_sigint_cancels_sync_and_sigterm_requeues_it(depot, mirror):
    depot.env["BLASTDEPOT_STALL_SECONDS"] = "600"
    depot("source", "add", "local", "--kind", "archives", "--url", mirror.url, "--default")
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        stall = mirror.stall_download(mirror.get_volume_file_name("nt", 1), after_bytes=100)
        sync_process = depot.start("sync", "nt", preexec_fn=restore_sigint)
        stall.wait_until_stalled()
        sync_process.send_signal(stop_signal)
        assert sync_process.wait(60) == 128 + stop_signal
    assert sorted(list_sync_jobs(depot)) == [("cancelled", 0), ("queued", 0)]


def test_serve_reports_address_in_use(depot):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert f"Cannot listen on {address}" in depot("serve", "--bind", address, expected_status=1).stderr
