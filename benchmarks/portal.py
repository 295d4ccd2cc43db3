"""Benchmark admin pages and API lists over HTTP, with 40 databases and 560,000 file rows."""

import json
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import requests

from benchmarks.measure import DISCARD_OUTPUT, BenchmarkResult, Timing
from benchmarks.volumes import build_database
from tests.support.depot import Depot
from tests.support.mirror import Mirror, make_taxonomy

DATABASE_COUNT = 40
VERSIONS_PER_DATABASE = 4
FILES_PER_VERSION = 3_500
NIGHTLY_RUN_COUNT = 365
SYNC_BYTES = 300 * 10**6
REPEAT_COUNT = 11
SETUP_SCRIPT = """
import json
from django.contrib.auth.models import User
from django.test import Client
from tests.support.factories import create_databases_with_history

names = [f"db{{index:02d}}" for index in range({database_count})]
database = create_databases_with_history(
    names, {version_count}, {file_count}, {nightly_run_count}, {url!r}
)[0]
client = Client()
client.force_login(User.objects.create_superuser("benchmark"))
cookies = {{name: cookie.value for name, cookie in client.cookies.items()}}
path_parameters = {{
    "database_id": database.pk,
    "live_id": database.live_id,
    "previous_label": database.get_previous_version().label,
}}
print(json.dumps({{"cookies": cookies, "path_parameters": path_parameters}}))
"""
ADMIN_PATHS = [
    "",
    "databases/catalogentry/?source=generated",
    "databases/database/",
    "databases/database/{database_id}/change/",
    "databases/database/{database_id}/compare/?old={previous_label}",
    "databases/version/",
    "databases/version/{live_id}/change/",
    "databases/version/{live_id}/change/?status=done&page=3",
    "databases/nightlyrun/",
    "databases/lease/",
    "databases/source/",
    "databases/store/",
    "jobs/job/",
    "jobs/job/?q=db07",
    "constance/config/",
]
API_PATHS = [
    "dashboard",
    "catalog?source=generated",
    "databases",
    "databases/db00/versions",
    "databases/db00/files",
    "jobs",
    "leases",
    "merges",
    "flags",
]


def run_suite(scratch: Path, scale: float) -> Iterator[BenchmarkResult]:
    file_count = max(int(FILES_PER_VERSION * scale), 7)
    note = f"{DATABASE_COUNT} databases, {DATABASE_COUNT * VERSIONS_PER_DATABASE * file_count:,} file rows"
    depot = Depot(scratch / "home")
    db = build_database(scratch / "large", "large", "prot", int(SYNC_BYTES * scale), 8)
    with Mirror(scratch / "mirror", "archives") as mirror:
        mirror.publish_release(db, make_taxonomy())
        setup_script = SETUP_SCRIPT.format(
            database_count=DATABASE_COUNT,
            version_count=VERSIONS_PER_DATABASE,
            file_count=file_count,
            nightly_run_count=max(int(NIGHTLY_RUN_COUNT * scale), 1),
            url=mirror.url,
        )
        fixture = json.loads(depot.run_python(setup_script))
        with depot.run_server(**DISCARD_OUTPUT) as url, requests.Session() as session:
            depot.wait_for_workers()
            session.cookies.update(fixture["cookies"])
            admin_paths = [path.format(**fixture["path_parameters"]) for path in ADMIN_PATHS]
            urls_by_label = {
                "Slowest admin page": [f"{url}/admin/{path}" for path in admin_paths],
                "Slowest API list": [f"{url}/api/{path}" for path in API_PATHS],
            }
            for label, urls in urls_by_label.items():
                yield _benchmark_urls(label, session, urls, note, lambda: None)
            sync = BackgroundSync(depot)
            for label, urls in urls_by_label.items():
                yield _benchmark_urls(f"{label} during a sync", session, urls, note, sync.restart_if_finished)
            sync.process.wait()
    shutil.rmtree(depot.home)


class BackgroundSync:
    """Generates load by repeating an initial sync from the loopback mirror, without a rate limit."""

    def __init__(self, depot: Depot) -> None:
        self.depot = depot
        self.start_sync()

    def restart_if_finished(self) -> None:
        if self.process.poll() is not None:
            assert self.process.returncode == 0, f"`sync` exited with status {self.process.returncode}"
            self.depot("remove", "large", "--yes")
            self.start_sync()

    def start_sync(self) -> None:
        self.depot("add", "large", "--source", "generated")
        self.process = self.depot.start("sync", "large", **DISCARD_OUTPUT)
        while self.process.poll() is None and not any(self.depot.store_root.glob(".versions/large/*/*")):
            time.sleep(0.02)


def _benchmark_urls(
    label: str, session: requests.Session, urls: list[str], note: str, before_request: Callable[[], None]
) -> BenchmarkResult:
    """Return the highest median response time among `urls`."""

    def measure_request(url: str) -> float:
        before_request()
        start = time.perf_counter()
        response = session.get(url, allow_redirects=False)
        assert response.status_code == 200, f"{url}: expected status 200, actual {response.status_code}"
        return time.perf_counter() - start

    medians = {url: statistics.median(measure_request(url) for _ in range(REPEAT_COUNT)) for url in urls}
    slowest_url = max(urls, key=medians.__getitem__)
    median_ms = statistics.median(medians.values()) * 1000
    note = f"`/{slowest_url.split('/', 3)[3]}`; median of all URLs {median_ms:.0f} ms; {note}"
    return BenchmarkResult(label, Timing(medians[slowest_url]), note=note)
