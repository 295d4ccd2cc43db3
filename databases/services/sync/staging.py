"""Stage a version's files in parallel. One thread runs all SQL, and other workers may claim files too."""

import math
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from uuid import UUID

from django.conf import settings
from django.db.models import F, Sum

from core.exceptions import describe_error
from databases.models import StagedFile, Version
from databases.services import failover, integrity
from databases.services.sync import planning
from databases.services.sync.fetching import FileFetch
from databases.services.sync.reuse import ReusableFiles
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import open_upstream
from databases.services.transfer.file_transfer import StoredFile
from databases.sources.base import Upstream
from databases.sources.exceptions import UpstreamMismatchError
from jobs import attempts
from jobs.context import JobContext
from jobs.exceptions import RescheduleJob
from jobs.queue import dispatch_job

MAX_CONCURRENT_FILES = 8
MAX_ASSISTANT_COUNT = 8
REPORT_INTERVAL_SECONDS = 0.5
ASSISTANT_DISPATCH_INTERVAL_SECONDS = 20
Status = StagedFile.Status


def stage_version(context: JobContext, version: Version) -> None:
    source = version.database.source
    assert source
    if context.attempt.is_coordinator:
        _reset_invalid_files(context, version)
    limiter = SharedRequestLimiter(context, source, is_pausable=True)
    with open_upstream(source, limiter) as upstream:
        Stager(context, version, upstream, limiter).stage_files()


def _reset_invalid_files(context: JobContext, version: Version) -> None:
    """Reset the files that failed, and those whose stored size is wrong, so that they are fetched again."""
    size_mismatches = integrity.find_size_mismatches(version)
    with context.fenced_transaction():
        version.files.filter(status=Status.FAILED).update(status=Status.PENDING)
        rows = version.files.stored().filter(name__in=size_mismatches)
        planning.reset_files(version, {row.archive or row.name for row in rows})
        rows.filter(role=StagedFile.Role.METADATA).delete()


class Stager:
    def __init__(
        self, context: JobContext, version: Version, upstream: Upstream, limiter: SharedRequestLimiter
    ) -> None:
        self._context = context
        self._version = version
        self._upstream = upstream
        self._limiter = limiter
        self._is_coordinator = context.attempt.is_coordinator
        self._rows = version.files.fetched()
        self._reusable_files = ReusableFiles(version.database)
        self._thread_count = min(upstream.client.max_connections, MAX_CONCURRENT_FILES)
        self._queued_rows: deque[StagedFile] = deque()
        self._running_fetches: dict[Future[list[StoredFile]], FileFetch] = {}
        # If not empty, no further fetch starts. One is raised after the running fetches finish.
        self._stop_errors: list[BaseException] = []
        self._pending_copies: dict[int, RescheduleJob] = {}
        self._remaining_bytes = self._initial_remaining_bytes = 0
        self._initial_reserved_bytes = version.reserved_bytes
        self._last_report_time = self._last_dispatch_time = -math.inf

    def stage_files(self) -> None:
        pool = ThreadPoolExecutor(self._thread_count)
        try:
            while True:
                if time.monotonic() - self._last_report_time >= REPORT_INTERVAL_SECONDS:
                    self._report_progress()
                self._start_fetches(pool)
                if self._running_fetches:
                    finished_futures = wait(
                        self._running_fetches, REPORT_INTERVAL_SECONDS, FIRST_COMPLETED
                    ).done
                    self._record_corrupt_reusable_files()
                    self._record_results(finished_futures)
                elif self._is_coordinator and not self._stop_errors and self._has_unfinished_files():
                    self._context.sleep(0.1)
                    attempts.requeue_stale_attempts()
                else:
                    break
        finally:
            pool.shutdown(wait=False)
        if self._is_coordinator:
            self._finish_staging()

    def _finish_staging(self) -> None:
        # Replanning changes the rows, so wait until no assistant has one claimed.
        while (
            self._stop_errors
            and self._rows.filter(status=Status.RUNNING, claimed_by__in=self._get_attempt_ids()).exists()
        ):
            if not isinstance(self._stop_errors[0], UpstreamMismatchError):
                break
            self._context.sleep(0.2)
            attempts.requeue_stale_attempts()
        self._report_progress()
        errors = [*self._stop_errors, *self._pending_copies.values()]
        if errors:
            raise min(
                errors,
                key=lambda error: (
                    isinstance(error, RescheduleJob),
                    isinstance(error, UpstreamMismatchError),
                ),
            )

    def _get_attempt_ids(self) -> list[UUID]:
        return list(self._context.job.attempts.values_list("pk", flat=True))

    def _has_unfinished_files(self) -> bool:
        return self._rows.exclude(status=Status.DONE).exclude(pk__in=self._pending_copies).exists()

    def _start_fetches(self, pool: ThreadPoolExecutor) -> None:
        if self._stop_errors or len(self._running_fetches) >= self._thread_count:
            return
        claimed_rows: list[StagedFile] = []
        with self._context.fenced_transaction():
            if not self._queued_rows:
                self._queue_unclaimed_files()
            while self._queued_rows and len(self._running_fetches) + len(claimed_rows) < self._thread_count:
                row = self._queued_rows.popleft()
                if self._rows.filter(pk=row.pk, status=Status.PENDING, url=row.url).update(
                    status=Status.RUNNING,
                    claimed_by=self._context.attempt.pk,
                    attempt_count=F("attempt_count") + 1,
                ):
                    claimed_rows.append(row)
        for row in claimed_rows:
            reusable_files = self._reusable_files.find_matches(planning.to_remote_file(row))
            fetch = FileFetch(
                self._context,
                self._version,
                row,
                self._upstream,
                reusable_files,
                self._get_file_concurrency(row),
            )
            self._running_fetches[pool.submit(fetch)] = fetch

    def _queue_unclaimed_files(self) -> None:
        abandoned_rows = self._rows.filter(status=Status.RUNNING).exclude(
            claimed_by__in=self._get_attempt_ids()
        )
        abandoned_rows.update(status=Status.PENDING)
        unclaimed_rows = self._rows.filter(status=Status.PENDING).exclude(pk__in=self._pending_copies)
        # Largest first, so that the fetches finish together. Failed files go last, so they block no others.
        self._queued_rows.extend(sorted(unclaimed_rows, key=lambda row: (bool(row.error), -(row.size or 0))))

    def _get_file_concurrency(self, row: StagedFile) -> int:
        """Return the connection count for `row`, in proportion to its share of the remaining bytes."""
        max_connections = self._upstream.client.max_connections
        return max(
            1, min(max_connections, round(max_connections * (row.size or 0) / max(self._remaining_bytes, 1)))
        )

    def _record_corrupt_reusable_files(self) -> None:
        for fetch in self._running_fetches.values():
            while fetch.corrupt_files:
                version, name = fetch.corrupt_files.popleft()
                version.refresh_from_db(fields=["state", "corruption"])
                if version.state in Version.COMPLETE_STATES:  # Otherwise it was pruned concurrently.
                    integrity.record_corruption(self._context, version, {name: integrity.CHECKSUM_MISMATCH})
                    failover.apply_to_store(self._context, self._version.database)

    def _record_results(self, finished_futures: set[Future[list[StoredFile]]]) -> None:
        if not finished_futures:
            return
        with self._context.fenced_transaction():
            for future in finished_futures:
                fetch = self._running_fetches.pop(future)
                claimed_row = self._rows.filter(pk=fetch.row.pk, claimed_by=self._context.attempt.pk)
                error = future.exception()
                changes = (
                    self._handle_failure(fetch, error)
                    if error
                    else self._handle_success(fetch, future.result())
                )
                claimed_row.update(attempt_count=F("attempt_count") + fetch.transfer.retry_count, **changes)

    def _handle_success(self, fetch: FileFetch, stored_files: list[StoredFile]) -> dict[str, object]:
        row = fetch.row
        changes = {"status": Status.DONE, "reused": fetch.is_reused, "error": ""}
        if row.role != StagedFile.Role.ARCHIVE:
            return changes | vars(stored_files[0]) | {"bytes_done": stored_files[0].size}
        self._version.files.filter(archive=row.name).update(bytes_done=F("size"), **changes)
        size = row.size or fetch.transfer.transferred_bytes
        return changes | {"size": size, "bytes_done": size, "verified_by": row.checksum.partition(":")[0]}

    def _handle_failure(self, fetch: FileFetch, error: BaseException) -> dict[str, object]:
        if isinstance(error, RescheduleJob):
            self._pending_copies[fetch.row.pk] = error
            return {"status": Status.PENDING}
        if not isinstance(error, Exception):
            raise error
        self._stop_errors.append(error)
        # An assistant returns the file to the coordinator, because only the coordinator fails the job.
        return {
            "status": Status.FAILED if self._is_coordinator else Status.PENDING,
            "error": describe_error(error),
        }

    def _report_progress(self) -> None:
        self._last_report_time = time.monotonic()
        with self._context.fenced_transaction():
            for fetch in self._running_fetches.values():
                transferred_bytes = min(
                    fetch.transfer.transferred_bytes, fetch.row.size or fetch.transfer.transferred_bytes
                )
                self._rows.filter(pk=fetch.row.pk, status=Status.RUNNING).update(bytes_done=transferred_bytes)
            byte_totals = self._rows.aggregate(
                done=Sum("bytes_done", default=0), total=Sum("size", default=0)
            )
            self._remaining_bytes = max(byte_totals["total"] - byte_totals["done"], 0)
            self._initial_remaining_bytes = self._initial_remaining_bytes or self._remaining_bytes
            if self._is_coordinator:
                self._version.update_fields(
                    reserved_bytes=self._initial_reserved_bytes
                    * self._remaining_bytes
                    // (self._initial_remaining_bytes or 1)
                )
        self._context.report_progress(byte_totals["done"], byte_totals["total"])
        self._context.phase = self._limiter.pause_reason or "downloading"
        if self._is_coordinator:
            self._dispatch_assistants()
        if self._queued_rows and not self._stop_errors and self._context.should_yield():
            self._stop_errors.append(RescheduleJob("yielding to other jobs"))

    def _dispatch_assistants(self) -> None:
        if (
            settings.EMBEDDED_BROKER
            or not self._context.is_in_worker
            or self._last_report_time - self._last_dispatch_time < ASSISTANT_DISPATCH_INTERVAL_SECONDS
        ):
            return
        self._last_dispatch_time = self._last_report_time
        backlog_count = (
            self._rows.filter(status=Status.PENDING).count() - self._thread_count + len(self._running_fetches)
        )
        assistant_count = min(
            math.ceil(backlog_count / self._thread_count),
            MAX_ASSISTANT_COUNT,
            self._upstream.client.max_connections,
        )
        for _ in range(assistant_count - (len(self._get_attempt_ids()) - 1)):
            dispatch_job(self._context.job, "jobs.assist")
