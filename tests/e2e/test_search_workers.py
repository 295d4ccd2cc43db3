"""`blastdepot search --executor celery` against the real web server and three workers on Redis."""

import signal
import subprocess
from pathlib import Path

import psutil

from tests.support.depot import BLASTDEPOT, list_leases, restore_sigint
from tests.support.searches import build_command, publish_families, run_plain_blast, wait_for_exit
from tests.support.services import create_redis_server, wait_until


def test_search_survives_a_killed_worker_and_can_be_cancelled(
    depot, mirror, blast_wrapper, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    publish_families(mirror)
    depot("source", "add", "m", "--kind", "archives", "--url", mirror.url, "--default")
    depot("sync", "nt")
    token = depot("token", "create", "researcher", "--scope", "search").stdout.strip()
    command = build_command("blastn", "-outfmt", 7, "-taxidlist", "taxa")
    Path("taxa").write_text("9606\n562\n")
    arguments = [
        BLASTDEPOT,
        "search",
        "--executor",
        "celery",
        "--shards",
        "2",
        "--batch-size",
        "1000",
        "--",
        *command,
    ]
    with create_redis_server() as redis:
        depot.env |= {"CELERY_BROKER_URL": f"redis://127.0.0.1:{redis.port}/0", "BLASTDEPOT_SEARCH_JOBS": "1"}
        workers = [depot.start("serve", "--only", "search") for _ in range(3)]
        # Without beat, nothing would requeue the job of a killed coordinator.
        with depot.run_server("--only", "web,beat,quick") as url:
            monkeypatch.setenv("BLASTDEPOT_HOME", str(tmp_path / "no home"))
            monkeypatch.setenv("BLASTDEPOT_URL", url)
            monkeypatch.setenv("BLASTDEPOT_TOKEN", token)
            for batch in range(3):
                blast_wrapper.block_batch(batch)
            with subprocess.Popen([*arguments, "-out", "hits"], preexec_fn=restore_sigint) as client:
                blocked_path = blast_wrapper.directory / "blocked"
                wait_until(
                    lambda: blocked_path.exists() and len(blocked_path.read_text().split()) == 3,
                    "three tasks",
                )
                blast_processes = [psutil.Process(int(pid)) for pid in blocked_path.read_text().split()]
                assert len({process.ppid() for process in blast_processes}) == 3
                assert [holder for holder, _ in list_leases(depot)] == ["search 1"]
                client.send_signal(signal.SIGINT)
            for process in blast_processes:
                wait_for_exit(process)
            wait_until(
                lambda: depot.execute_sql("SELECT 1 FROM jobs_job WHERE state = 'cancelled'"),
                "the cancellation",
            )

            blocked_path.unlink()
            for batch in (0, 2):
                blast_wrapper.set_action(batch, None)
            once = blast_wrapper.directory / "once"
            blast_wrapper.set_action(
                1, f"! mkdir {once} 2>/dev/null || {{ echo $$ > {blocked_path}; exec sleep 120; }}"
            )
            with subprocess.Popen([*arguments, "-out", "hits"]) as client:
                blast_process = blast_wrapper.wait_for_blocked_process()
                worker = blast_process.parent()
                worker.parent().kill()
                worker.kill()
            assert client.returncode == 0
            assert sum(process.poll() is not None for process in workers) == 1
    assert Path("hits").read_text() == run_plain_blast(depot.store_root, *command)
    assert '"-taxidlist"' in Path("hits.provenance.json").read_text()
    assert depot.execute_sql("SELECT * FROM searches_search") == []
    assert not (tmp_path / "no home").exists()
