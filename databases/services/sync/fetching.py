"""Fetch one file of a version by the cheapest method: reuse, server-side copy or download."""

from collections import deque

from django.utils import timezone

from databases.models import StagedFile, Store, Version
from databases.services.sync.planning import to_remote_file
from databases.services.sync.reuse import ReusableFile
from databases.services.transfer.file_transfer import FileTransfer, StoredFile, belongs_to_database
from databases.sources.base import Upstream
from databases.storage.base import MissingFileError
from jobs.context import JobContext
lazy from databases.services.transfer import server_side_copy


class FileFetch:
    """A task that the Stager creates and runs on a pool thread."""

    def __init__(
        self,
        context: JobContext,
        version: Version,
        row: StagedFile,
        upstream: Upstream,
        reusable_files: list[ReusableFile],
        concurrency: int,
    ) -> None:
        self.row = row
        self.is_reused = False
        # Files of earlier versions that failed verification. The Stager records them.
        self.corrupt_files: deque[tuple[Version, str]] = deque()
        self._context = context
        self._version = version
        self._reusable_files = reusable_files
        self._client = upstream.client
        self._remote_file = to_remote_file(row)
        self._storage = version.database.storage
        self.transfer = FileTransfer(
            upstream,
            self._remote_file,
            self._storage,
            version.directory,
            context.raise_if_interrupted,
            concurrency=concurrency,
        )
        store = version.database.store
        self._uses_server_side_copy = (
            store.kind == Store.Kind.AZURE and store.server_side_copy and not self._remote_file.archive
        )

    def __call__(self) -> list[StoredFile]:
        for reusable_file in self._reusable_files:
            if stored_files := self._copy_reusable_file(reusable_file):
                self.is_reused = True
                return stored_files
        if self._uses_server_side_copy:
            path = f"{self._version.directory}/{self.row.name}"
            on_progress = self.transfer.record_progress
            verified_by = server_side_copy.copy_from_url(
                self._storage, self._remote_file, path, on_progress, self._client
            )
            return [StoredFile(self.row.name, self.row.size or 0, "", verified_by)]
        return self.transfer.transfer_file(belongs_to_database, self._record_members)

    def _copy_reusable_file(self, reusable_file: ReusableFile) -> list[StoredFile]:
        if not all(self._is_intact(reusable_file.version, file) for file in reusable_file.files):
            return []
        # An adopted file has no `verified_by`. It is reusable because its MD5 equals upstream's.
        stored_files = [
            StoredFile(file.name, file.size or 0, file.sha256, file.verified_by or "md5")
            for file in reusable_file.files
        ]
        if self._remote_file.archive:
            self._record_members(stored_files)
        try:
            for file in stored_files:
                self._storage.copy_file(
                    f"{reusable_file.version.directory}/{file.name}", f"{self._version.directory}/{file.name}"
                )
        except MissingFileError:
            return []  # The earlier version was pruned concurrently.
        return stored_files

    def _is_intact(self, version: Version, file: StagedFile) -> bool:
        job_started_at = self._context.job.started_at
        if job_started_at and version.verified_at and job_started_at <= version.verified_at <= timezone.now():
            return True
        if self._storage.is_intact(
            f"{version.directory}/{file.name}", file.sha256, self.transfer.record_progress
        ):
            return True
        self.corrupt_files.append((version, file.name))
        self._context.log(
            f"{file.name} of version {version} is corrupt, so it is fetched again.", is_warning=True
        )
        return False

    def _record_members(self, members: list[StoredFile]) -> None:
        def replace_member_rows() -> None:
            with self._context.fenced_transaction():
                self._version.files.filter(archive=self.row.name).delete()
                StagedFile.objects.bulk_create(self._build_member_row(member) for member in members)

        self._context.run_sql(replace_member_rows)

    def _build_member_row(self, member: StoredFile) -> StagedFile:
        status = StagedFile.Status.RUNNING
        return StagedFile(version=self._version, archive=self.row.name, status=status, **vars(member))
