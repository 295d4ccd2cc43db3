"""Blob copies within an account. A copy can be asynchronous, and its target is incomplete while pending."""

import hashlib
from dataclasses import dataclass

from azure.core import MatchConditions
from azure.storage.blob import BlobClient, BlobProperties, ContainerClient

from core.formatting import format_single_line
from databases.storage.azure.account import ignore_error_codes, redact_secrets, translate_azure_errors
from databases.storage.base import StoreError

# The metadata key on every blob that BLAST Depot copied server-side or adopted.
ORIGIN_METADATA_KEY = "blastdepot_origin"


@dataclass(frozen=True)
class Blob:
    path: str
    size: int
    etag: str
    metadata: dict[str, str]
    copy_status: str
    copy_id: str
    copy_status_description: str

    @classmethod
    def from_properties(cls, properties: BlobProperties) -> Blob:
        copy, etag = properties.copy, properties.etag.strip('"')
        metadata = {key.lower(): value for key, value in (properties.metadata or {}).items()}
        description = copy.status_description or ""
        return cls(
            properties.name,
            properties.size,
            f'"{etag}"',
            metadata,
            copy.status or "success",
            copy.id or "",
            description,
        )

    @property
    def is_complete(self) -> bool:
        return self.copy_status == "success"

    @property
    def is_directory(self) -> bool:
        return self.metadata.get("hdi_isfolder", "").lower() == "true"

    @property
    def is_managed(self) -> bool:
        """Whether the blob has the origin key. Overwriting a blob clears its metadata, including this key."""
        return ORIGIN_METADATA_KEY in self.metadata

    @property
    def content_id(self) -> str:
        """An identifier that is equal for a blob and its copies."""
        recorded_id = self.metadata.get("sha256") or self.metadata.get(ORIGIN_METADATA_KEY)
        return recorded_id or hashlib.sha256(f"{self.path} {self.etag}".encode()).hexdigest()[:32]

    def has_same_content(self, other: Blob | None) -> bool:
        return (
            other is not None
            and other.is_complete
            and (other.content_id, other.size) == (self.content_id, self.size)
        )


def advance_copy(container: ContainerClient, source: Blob, path: str, existing_blob: Blob | None) -> bool:
    """Start or poll the copy of `source` to `path`, and return whether it is complete.

    `existing_blob` is the blob that is currently at `path`, if any.
    """
    if source.has_same_content(existing_blob):
        return True
    target = container.get_blob_client(path)
    with translate_azure_errors(f"copy {source.path} to", target.url):
        if existing_blob and existing_blob.copy_status == "pending":
            if existing_blob.content_id == source.content_id:
                return False
            target.abort_copy(existing_blob.copy_id)
        elif existing_blob and existing_blob.copy_status == "failed":
            target.delete_blob()
            cause = format_single_line(redact_secrets(existing_blob.copy_status_description))
            raise StoreError(
                f"Azure failed to copy {source.path} to {path} ({cause}). The next attempt restarts the copy."
            )
        response = target.start_copy_from_url(
            container.get_blob_client(source.path).url,
            metadata=source.metadata | {ORIGIN_METADATA_KEY: source.content_id},
            source_etag=source.etag,
            source_match_condition=MatchConditions.IfNotModified,
        )
    return response["copy_status"] == "success"


def delete_blob(blob: BlobClient) -> None:
    with ignore_error_codes("PendingCopyOperation"), translate_azure_errors("delete", blob.url):
        blob.delete_blob(delete_snapshots="include")
        return
    with ignore_error_codes("NoPendingCopyOperation"), translate_azure_errors("delete", blob.url):
        blob.abort_copy(blob.get_blob_properties())
    with translate_azure_errors("delete", blob.url):
        blob.delete_blob(delete_snapshots="include")
