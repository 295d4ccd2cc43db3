"""Runs commands and jobs in the test's process. `depot.Depot` runs them in subprocesses."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from django.core.management import CommandError, call_command
from django.db import connections

from core.exceptions import DepotError
from databases.jobs import submit_job
from databases.models import Database, Store
from databases.scheduling import nightly, periodic
from databases.services import tracking
from jobs.foreground import run_in_foreground
from jobs.models import Job
from jobs.worker import run_queued_jobs
from tests.support.mirror import make_database
from tests.support.state import get_time_days_ago


class Site:
    """An installation whose default `source` is `mirror`. `inspector` reads the default `store`."""

    def __init__(self, mirror, source, store, inspector, capsys):
        self.mirror, self.source = mirror, source
        self.store, self.inspector = store, inspector
        self._capsys = capsys
        self._last_seed = 0

    # Rows

    def get_database(self, db="nt"):
        return Database.objects.get(name=db)

    def get_live_version(self, db="nt"):
        return self.get_database(db).live

    def track_database(self, db="nt", **fields):
        return tracking.track_database(db, self.source, **fields)

    def configure_store(self, **fields):
        Store.objects.filter(pk=self.store.pk).update(**fields)
        self.store.refresh_from_db()

    # Commands and jobs in the foreground

    def __call__(self, *arguments, expected_status=0):
        """Run a command and return its output. Check its exit status unless `expected_status` is None."""
        status, error_message = 0, ""
        try:
            call_command(*arguments, skip_checks=True)
        except (CommandError, DepotError) as error:
            status, error_message = getattr(error, "returncode", 1), str(error)
        output = self.read_output() + error_message
        assert expected_status in (None, status), output
        assert "Internal error" not in output, output
        return output

    def read_output(self):
        """Return the stdout and stderr that were captured since the previous call."""
        return "".join(self._capsys.readouterr())

    @contextmanager
    def run_in_background(self, *arguments, **options):
        """Run a command in a thread and yield its future. On exit, clear the mirror's faults and join."""

        def run_command():
            try:
                return self(*arguments, **options)
            finally:
                connections.close_all()

        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(run_command)
            try:
                yield future
            finally:
                self.mirror.clear_faults()
            future.result()

    def run_job(self, action, db="nt", expected_state="succeeded", **params):
        """Submit `action` and run only that job, in the foreground, until it has finished."""
        [job] = run_in_foreground([self._submit_job(action, db, params)])
        assert job.state == expected_state, job.message
        return job

    def sync_release(self, build):
        """Publish `build` on the mirror, run the `sync` command, and return the live version."""
        self.mirror.publish_release(build)
        self("sync", build.name)
        return self.get_live_version(build.name)

    def assert_sync_fails(self, *expected_texts, db="nt"):
        """Assert that `sync` exits with 1, prints `expected_texts`, and leaves the live version unchanged."""
        version, files = self.get_live_version(db), self.inspector.read_files(db)
        output = self("sync", db, expected_status=1)
        for expected_text in expected_texts:
            assert expected_text in output, output
        assert (self.get_live_version(db), self.inspector.read_files(db)) == (version, files)
        return output

    # Jobs in a worker

    def run_worker(self):
        """Run the runnable jobs of every queue. A job that is rescheduled to a later time stays queued."""
        while job := Job.objects.filter_runnable().first():
            run_queued_jobs(job.pk, job.queue)

    def run_worker_job(self, action, db="nt", expected_state="succeeded", **params):
        """Submit `action`, call `run_worker`, and return the submitted job."""
        job = self._submit_job(action, db, params)
        self.run_worker()
        job.refresh_from_db()
        assert job.state == expected_state, f"{job.message} {list(job.log.all())}"
        return job

    def install_database(self, db="nt", **fields):
        """Track `db` with `fields`, sync it, and return its live version."""
        self.track_database(db, **fields)
        self.run_worker_job("sync", db)
        return self.get_database(db).get_version()

    def publish_next_release(self):
        """Publish a build of nt with the next seed on the mirror, and return the build."""
        self._last_seed += 1
        self.mirror.publish_release(build := make_database("nt", seed=self._last_seed))
        return build

    def sync_next_release(self):
        """Publish and sync the next release of nt. Return the new version, which is live or waiting."""
        self.publish_next_release()
        self.run_worker_job("sync")
        return self.get_database().versions.first()

    def create_version_history(self, version_count, **fields):
        """Return `version_count` versions of nt, oldest first. Retired ones are past the grace period."""
        versions = [self.install_database(**fields)]
        versions += [self.sync_next_release() for _ in range(version_count - 1)]
        for index, version in enumerate(reversed(versions[:-1])):
            version.update_fields(retired_at=get_time_days_ago(10 + index))
        return versions

    def run_nightly(self):
        """Run a nightly run and one periodic check. Return the run's results by database name."""
        nightly_run = nightly.start_nightly_run(dispatch=False)
        self.run_worker()
        self.run_periodic_check()
        return {result.database.name: result for result in nightly_run.results.all()}

    def run_periodic_check(self):
        """Run the periodic check and then the queued jobs. Return the sorted kinds of those jobs."""
        periodic.run_periodic_check(dispatch=False)
        job_kinds = sorted(Job.objects.filter(state="queued").values_list("kind", flat=True))
        self.run_worker()
        return job_kinds

    def _submit_job(self, action, db, params):
        return submit_job(action, self.get_database(db), "tester", dispatch=False, **params)
