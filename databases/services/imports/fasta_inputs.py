"""Detect changes to the inputs of a FASTA database, and get a local copy of each."""

import hashlib
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from django.utils import timezone

from databases.models import Database
from databases.services.transfer.circuit_breaker import SharedRequestLimiter
from databases.services.transfer.connections import create_http_client
from databases.sources.download import Download
from databases.sources.exceptions import UpstreamChangedError
from databases.sources.fasta import probe_input
from databases.sources.files import RemoteFile, hash_lines
from databases.sources.http import HttpClient
from databases.sources.urls import is_url, redact_url
from databases.storage.filesystem.storage import FileStorage
from jobs.context import JobContext


@dataclass(frozen=True)
class FastaInputs:
    fasta: RemoteFile
    taxid_map: RemoteFile | None
    options: str

    @property
    def files(self) -> dict[str, RemoteFile]:
        return {"fasta": self.fasta} | ({"taxids": self.taxid_map} if self.taxid_map else {})

    @property
    def change_token(self) -> str:
        """Empty if any input has no change token, in which case only its content can show a change."""
        change_tokens = {role: file.checksum for role, file in self.files.items()}
        return self.compute_digest(change_tokens) if all(change_tokens.values()) else ""

    def compute_digest(self, values_by_role: dict[str, str]) -> str:
        return hash_lines([self.options, *(f"{role} {value}" for role, value in values_by_role.items())])


def probe_inputs(database: Database, client: HttpClient) -> FastaInputs:
    taxid_map = probe_input(database.taxid_map, client) if database.taxid_map else None
    # Part of the fingerprint: a change to this representation rebuilds every FASTA database.
    options = repr(
        [database.fasta_dbtype, database.fasta_title, database.parse_seqids, database.max_file_size]
    )
    return FastaInputs(probe_input(database.fasta, client), taxid_map, options)


def check_inputs(context: JobContext, database: Database) -> tuple[FastaInputs, str]:
    """Return the inputs, and the fingerprint of a version with the same change token or an empty string."""
    context.phase = "checking the input"
    with closing(create_http_client(SharedRequestLimiter(context, None))) as client:
        inputs = probe_inputs(database, client)
    matching_version = (
        database.versions.filter(input_change_token=inputs.change_token)
        .exclude(input_change_token="")
        .first()
    )
    previous_fingerprint = matching_version.fingerprint if matching_version else ""
    database.update_fields(
        checked_at=timezone.now(), upstream_fingerprint=previous_fingerprint or inputs.change_token
    )
    return inputs, previous_fingerprint


def get_local_copy(
    context: JobContext, scratch_storage: FileStorage, role: str, file: RemoteFile
) -> tuple[Path, str]:
    """Return the local path and SHA-256 of `file`, downloading it first if it is remote."""
    if not is_url(file.url):
        with Path(file.url).open("rb") as stream:
            return Path(file.url), hashlib.file_digest(stream, "sha256").hexdigest()
    # Keep the file name, because error messages quote it.
    name = re.sub(r"[^\w.-]|^\.|^$", "_", urlsplit(file.url).path.rpartition("/")[2][-100:], flags=re.ASCII)
    path = f"{role}/{name}"
    change_token, sha256 = context.job.checkpoint.get(role, (None, ""))
    if change_token != file.checksum or not scratch_storage.is_intact(
        path, sha256, lambda _: context.raise_if_interrupted()
    ):
        sha256 = _download_input(context, scratch_storage, path, file)
        context.save_checkpoint(**{role: (file.checksum, sha256)})
    return scratch_storage.get_local_path(path), sha256


def require_unchanged(file: RemoteFile, client: HttpClient) -> None:
    if probe_input(file.url, client).checksum != file.checksum:
        redacted_location = redact_url(file.url) if is_url(file.url) else file.url
        raise UpstreamChangedError(
            f"{redacted_location} changed while it was being read. Sync again once it is complete."
        )


def _download_input(context: JobContext, scratch_storage: FileStorage, path: str, file: RemoteFile) -> str:
    limiter, digest, received_bytes = (
        SharedRequestLimiter(context, None, is_pausable=True),
        hashlib.sha256(),
        0,
    )
    with (
        closing(create_http_client(limiter)) as client,
        closing(scratch_storage.open_writer(path, file.checksum)) as writer,
    ):
        for chunk in writer.read_resumed_chunks():
            digest.update(chunk)
            received_bytes += len(chunk)
        is_resumed, download = received_bytes > 0, Download(client, file)
        context.phase = "downloading"
        with closing(download.iterate_chunks(received_bytes)) as chunks:
            for chunk in chunks:
                digest.update(chunk)
                writer.write(chunk)
                received_bytes += len(chunk)
                context.report_progress(received_bytes, file.size or 0)
        # Without an ETag, only Last-Modified shows that the resumed parts belong to the same file.
        if is_resumed or download.retry_count:
            require_unchanged(file, client)
        writer.commit(digest.hexdigest())
    return digest.hexdigest()
