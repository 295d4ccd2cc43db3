"""Runs the commands of docker-compose.yml as local processes, with real PostgreSQL and Redis."""

import re
import shutil
import subprocess

import psutil
import psycopg
import pytest
import requests
import yaml

from tests.support.depot import SUBMIT_SYNC_SCRIPT, Depot
from tests.support.mirror import make_database
from tests.support.services import PROJECT_ROOT, create_redis_server, find_free_port, find_program, wait_until

VOLUME_COUNT = 12


def run_compose_config(directory, password):
    shutil.copy(PROJECT_ROOT / "docker-compose.yml", directory)
    env_example = (PROJECT_ROOT / ".env.example").read_text()
    (directory / ".env").write_text(re.sub(r"PASSWORD=\n", f"PASSWORD={password}\n", env_example))
    command = ["docker-compose"] if shutil.which("docker-compose") else [find_program("docker"), "compose"]
    return subprocess.run(
        [*command, "--profile", "demo", "config"], cwd=directory, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    result = run_compose_config(tmp_path_factory.mktemp("compose"), "password")
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def test_only_web_port_is_published(services):
    assert [name for name, service in services.items() if service.get("ports")] == ["web"]


def test_passwords_have_no_default(tmp_path):
    assert "set it in .env" in run_compose_config(tmp_path, "").stderr


def test_demo_profile_mirror_serves_sample(services, depot):
    *command, _ = services["mirror"]["command"][1:]
    url = depot.start(*command, "127.0.0.1:0", stdout=subprocess.PIPE).stdout.readline().strip()
    depot("source", "add", "sample", "--kind", "archives", "--url", url)
    assert "demo_prot" in depot("catalog", "--source", "sample").stdout


@pytest.fixture
def stack(services, postgres_url, tmp_path):
    with create_redis_server() as redis, psycopg.connect(postgres_url, autocommit=True) as connection:
        depot = Depot(tmp_path / "home")
        depot.env |= {"DATABASE_URL": postgres_url, "CELERY_BROKER_URL": f"redis://127.0.0.1:{redis.port}/0"}
        depot(*services["migrate"]["command"][1:])
        yield depot, redis, lambda query: [row[0] for row in connection.execute(query)]
        depot.close()


def test_sync_publishes_once_despite_worker_kill_and_redis_restart(services, stack, make_mirror, taxonomy):
    depot, redis, query_column = stack
    nt = make_database("nt", volume_count=VOLUME_COUNT)
    mirror = make_mirror().publish_release(nt, taxonomy)
    archives = [mirror.get_volume_file_name("nt", volume) for volume in range(VOLUME_COUNT)]
    stalls = [mirror.stall_download(name, after_bytes=1000) for name in archives]
    publish_log = depot.home / "published"
    depot.env["BLASTDEPOT_AFTER_PUBLISH"] = f'echo "$BLASTDEPOT_DATABASE" >> {publish_log}'
    # One transfer slot per worker, so that a single worker cannot claim every file.
    depot.env |= {"BLASTDEPOT_TRANSFER_JOBS": "1", "BLASTDEPOT_STALL_SECONDS": "600"}

    port = find_free_port()
    depot.start(*services["web"]["command"][1:-1], f"127.0.0.1:{port}")
    depot.start(*services["beat"]["command"][1:])
    workers = [depot.start(*services["workers"]["command"][1:]) for _ in range(3)]
    depot("source", "add", "local", "--kind", "archives", "--url", mirror.url)
    depot("add", "nt", "--source", "local")
    depot.run_python(SUBMIT_SYNC_SCRIPT)

    wait_until(
        lambda: len(set(query_column("SELECT process FROM jobs_attempt"))) > 1,
        "attempts in multiple processes",
    )
    for stall in stalls[1:]:
        stall.release()
    stalls[0].wait_until_stalled()
    finished_query = "SELECT name FROM databases_stagedfile WHERE role = 'archive' AND status = 'done'"
    wait_until(lambda: set(archives[1:]) <= set(query_column(finished_query)), "all archives but one")

    (claiming_process,) = query_column(
        "SELECT process FROM jobs_attempt a JOIN databases_stagedfile f ON f.claimed_by = a.id "
        f"WHERE f.name = '{archives[0]}'"
    )
    claiming_worker = psutil.Process(int(claiming_process.partition("+")[0])).parent()
    assert claiming_worker.pid in [worker.pid for worker in workers]
    redis.stop()
    for process in [claiming_worker, *claiming_worker.children()]:
        process.kill()
    redis.start()

    wait_until(
        lambda: query_column("SELECT state FROM jobs_job WHERE kind = 'sync'") == ["succeeded"], "the sync"
    )
    assert query_column("SELECT state FROM databases_version") == ["live"]
    assert publish_log.read_text() == "nt\n"
    assert [len(mirror.get_requests(name)) for name in archives] == [2] + [1] * (VOLUME_COUNT - 1)
    search_command = ["blastn", "-db", depot("path", "nt").stdout.strip(), "-outfmt", "6 sacc"]
    assert nt.records[0].accession.partition(".")[0] in subprocess.check_output(
        search_command, input=nt.get_query(0), text=True
    )

    # The remaining workers consume jobs from the restarted Redis, and every health check passes.
    depot.run_python(SUBMIT_SYNC_SCRIPT)
    wait_until(
        lambda: query_column("SELECT state FROM jobs_job WHERE kind = 'sync'") == ["succeeded"] * 2,
        "the second sync",
    )
    (path,) = re.findall(r":8000(/\w+)", services["web"]["healthcheck"]["test"][-1])
    assert requests.get(f"http://127.0.0.1:{port}{path}").ok
    for name in ("workers", "beat"):
        depot(*services[name]["healthcheck"]["test"][2:])
