"""Transfer one upstream file to a store in a single pass: download, verify, extract and write."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.sources import extract
from databases.sources.base import Upstream
from databases.sources.checksums import Checksum
from databases.sources.download import Download
from databases.sources.exceptions import ContentValidationError
from databases.sources.files import RemoteFile
from databases.sources.http import FILE_ATTEMPTS
from databases.storage.base import Storage, Writer


@dataclass(frozen=True)
class StoredFile:
    name: str
    size: int
    sha256: str
    verified_by: str


class FileTransfer:
    """The transfer of `remote_file` into `directory`.

    `check_interrupt` is called between chunks and may raise. `transferred_bytes` counts upstream bytes.
    """

    def __init__(
        self,
        upstream: Upstream,
        remote_file: RemoteFile,
        storage: Storage,
        directory: str,
        check_interrupt: Callable[[], None],
        *,
        concurrency: int = 1,
        max_attempts: int = FILE_ATTEMPTS,
    ) -> None:
        self._upstream = upstream
        self._remote_file = remote_file
        self._storage = storage
        self._directory = directory
        self._check_interrupt = check_interrupt
        self._concurrency = concurrency
        self._download = Download(upstream.client, remote_file, max_attempts)
        self.transferred_bytes = 0

    @property
    def retry_count(self) -> int:
        return self._download.retry_count

    def record_progress(self, byte_count: int) -> None:
        self._check_interrupt()
        self.transferred_bytes += byte_count

    def transfer_file(
        self, member_filter: Callable[[str], bool], before_commit: Callable[[list[StoredFile]], None]
    ) -> list[StoredFile]:
        """Store the file or, for an archive, the members that `member_filter` accepts.

        `before_commit` receives an archive's members before any is committed under its final name.
        """
        self.transferred_bytes = 0
        checksum = self._upstream.create_checksum(self._remote_file)
        return (
            self._extract_archive(checksum, member_filter, before_commit)
            if self._remote_file.archive
            else [self._download_file(checksum)]
        )

    def _download_file(self, checksum: Checksum) -> StoredFile:
        remote_file, digest = self._remote_file, hashlib.sha256()
        with closing(self._open_resumable_writer(remote_file.name)) as writer:
            for chunk in checksum.hash_chunks(writer.read_resumed_chunks(), self.record_progress):
                digest.update(chunk)
            with closing(self._download.iterate_chunks(self.transferred_bytes, self._concurrency)) as chunks:
                for chunk in checksum.hash_chunks(chunks, self.record_progress):
                    digest.update(chunk)
                    writer.write(chunk)
            stored_file = StoredFile(
                remote_file.name,
                self.transferred_bytes,
                digest.hexdigest(),
                self._verify_checksum(checksum, [writer]),
            )
            writer.commit(stored_file.sha256)
        return stored_file

    def _extract_archive(
        self,
        checksum: Checksum,
        member_filter: Callable[[str], bool],
        before_commit: Callable[[list[StoredFile]], None],
    ) -> list[StoredFile]:
        remote_file = self._remote_file
        members_by_writer: dict[Writer, tuple[str, int, str]] = {}
        with ExitStack() as stack:
            chunks = checksum.hash_chunks(
                stack.enter_context(closing(self._download.iterate_chunks(0, self._concurrency))),
                self.record_progress,
            )
            for name, content in extract.iterate_members(
                remote_file.name, chunks, extract.get_extraction_limit(remote_file.size)
            ):
                if member_filter(name):
                    writer = stack.enter_context(closing(self._open_member_writer(name)))
                    members_by_writer[writer] = name, *self._write_member(content, writer)
            verified_by = f"{self._verify_checksum(checksum, members_by_writer)} of {remote_file.name}"[:100]
            stored_files = [StoredFile(*member, verified_by) for member in members_by_writer.values()]
            before_commit(stored_files)
            for writer, file in zip(members_by_writer, stored_files, strict=True):
                self._check_interrupt()
                writer.commit(file.sha256)
        return stored_files

    def _open_resumable_writer(self, name: str) -> Writer:
        remote_file = self._remote_file
        identity = remote_file.checksum and f"{remote_file.name} {remote_file.size} {remote_file.checksum}"
        return self._storage.open_writer(f"{self._directory}/{name}", identity)

    def _open_member_writer(self, name: str) -> Writer:
        # Extraction restarts at offset 0, so a partial local file cannot be resumed. Azure's blocks can.
        path = f"{self._directory}/{name}"
        return (
            self._storage.open_writer(path)
            if self._storage.get_local_path(path)
            else self._open_resumable_writer(name)
        )

    def _write_member(self, content: Iterator[bytes], writer: Writer) -> tuple[int, str]:
        size, digest = 0, hashlib.sha256()
        for chunk in content:
            self._check_interrupt()
            size += len(chunk)
            digest.update(chunk)
            writer.write(chunk)
        writer.finish()
        return size, digest.hexdigest()

    def _verify_checksum(self, checksum: Checksum, writers: Iterable[Writer]) -> str:
        try:
            verified_by = checksum.verify_digest()
        except ContentValidationError:
            for writer in writers:
                writer.discard()
            raise
        self._check_interrupt()
        return verified_by


def belongs_to_database(member_name: str) -> bool:
    """Exclude an archive's taxonomy, which can be years old, and metadata, which is fetched separately."""
    return member_name not in TAXONOMY_FILES and not member_name.endswith("-metadata.json")
