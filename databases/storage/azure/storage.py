"""A store in an Azure Blob container. The SDK is slow to import, so import this module lazily."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any

from azure.core import MatchConditions
from azure.storage.blob import BlobClient, BlobProperties, ContainerClient

from core.concurrency import map_in_parallel
from core.formatting import format_count
from databases.blastdb.taxonomy import TAXDB_INDEX_FILE, TAXONOMY_FILES
from databases.names import MANIFEST_FILE_NAME, SHARDS_DIRECTORY
from databases.storage import paths
from databases.storage.azure.account import (
    DEFAULT_SECRET_VARIABLE,
    AzureRequestError,
    create_container_client,
    ignore_error_codes,
    translate_azure_errors,
    validate_account_settings,
)
from databases.storage.azure.blocks import BlockWriter, CopySource, SlotAcquirer, fetch_blocks
from databases.storage.azure.copies import Blob, advance_copy, delete_blob
from databases.storage.base import MissingFileError, Storage, StoreError, Writer
from jobs.exceptions import RescheduleJob

POINTER_PREFIX = ".live"
PARALLEL_REQUESTS = 8
COPY_POLL_SECONDS = 15


class AzureStorage(Storage):
    def __init__(
        self,
        container: str,
        account_url: str = "",
        secret_variable: str = DEFAULT_SECRET_VARIABLE,
    ) -> None:
        validate_account_settings(container, account_url, secret_variable)
        self._account_settings = container, account_url, secret_variable
        self._is_container_verified = False

    @cached_property
    def container(self) -> ContainerClient:
        return create_container_client(*self._account_settings)

    def check_writable(self) -> None:
        probe = self._get_blob_client(f".probe-{os.urandom(6).hex()}")
        self._is_container_verified = False
        self._ensure_container(retry_total=0, connection_timeout=10, read_timeout=20)
        self.write_file(probe.blob_name, b"probe")
        try:
            self.read_file(probe.blob_name)
            self.list_directories(POINTER_PREFIX)
        finally:
            self.delete_files("", [probe.blob_name])

    def open_writer(self, path: str, identity: str = "") -> Writer:
        self._ensure_container()
        return BlockWriter(self._get_blob_client(path))

    def copy_from_url(
        self, path: str, source: CopySource, on_progress: Callable[[int], None], acquire_slot: SlotAcquirer
    ) -> None:
        """Copy `source` to `path` server-side."""
        self._ensure_container()
        fetch_blocks(self._get_blob_client(path), source, on_progress, acquire_slot)

    def read_file(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        return b"" if length == 0 else b"".join(self._download_chunks(path, offset, length))

    def iterate_chunks(self, path: str, offset: int = 0) -> Iterator[bytes]:
        return self._download_chunks(path, offset, None)

    def create_reader(self, directory: str) -> Callable[[str, int, int], bytes]:
        """Cache the last read at offset 0, because a small file's later reads fall in the same range."""
        cached_headers: dict[str, bytes] = {}

        def read_range(name: str, offset: int, length: int) -> bytes:
            if offset + length <= len(header := cached_headers.get(name, b"")):
                return header[offset : offset + length]
            data = self.read_file(f"{directory}/{name}", offset, length)
            if not offset:
                cached_headers.clear()
                cached_headers[name] = data
            return data

        return read_range

    def is_intact(self, path: str, sha256: str, on_progress: Callable[[int], None]) -> bool:
        blob = self.get_blob(path)
        if blob is None or not blob.is_complete:
            return False
        if not sha256:  # A server-side copy, which is intact unless it was overwritten.
            return blob.is_managed
        if "sha256" not in blob.metadata:
            return super().is_intact(path, sha256, on_progress)
        on_progress(blob.size)
        return blob.metadata["sha256"] == sha256

    def get_blob(self, path: str) -> Blob | None:
        client = self._get_blob_client(path)
        with suppress(MissingFileError), translate_azure_errors("read", client.url):
            return Blob.from_properties(client.get_blob_properties())
        return None

    def list_blobs(self, prefix: str) -> dict[str, Blob]:
        """Return the blobs directly under `prefix` by name, including pending and failed copies."""
        blobs = (
            Blob.from_properties(item)
            for item in self._list_entries(prefix)
            if isinstance(item, BlobProperties)
        )
        return {blob.path.rpartition("/")[2]: blob for blob in blobs if not blob.is_directory}

    def list_sizes(self, directory: str) -> dict[str, int]:
        return {
            name: blob.size for name, blob in self.list_blobs(directory).items() if blob.is_complete and name
        }

    def list_directories(self, directory: str) -> list[str]:
        names = (
            item.name.split("/")[-2]
            for item in self._list_entries(directory)
            if not isinstance(item, BlobProperties)
        )
        return sorted(name for name in names if name[:1] not in ("", "."))

    def copy_file(self, source: str, target: str) -> None:
        blob = self._get_complete_blob(source)
        prefix, _, name = target.rpartition("/")
        copy_blobs = (
            self.copy_synchronously
            if source.startswith(f"{paths.TAXONOMY_DIRECTORY}/")
            else self.start_copies
        )
        copy_blobs(
            {name: blob}, prefix, {name: existing_blob} if (existing_blob := self.get_blob(target)) else {}
        )

    def start_copies(
        self, sources: Mapping[str, Blob], prefix: str, existing_blobs: Mapping[str, Blob]
    ) -> None:
        """Start each copy that is still needed, then raise RescheduleJob if any is pending."""

        def advance_blob_copy(name: str) -> bool:
            target = paths.validate_path(paths.join_path(prefix, name))
            return advance_copy(self.container, sources[name], target, existing_blobs.get(name))

        if pending_count := map_in_parallel(advance_blob_copy, sources, PARALLEL_REQUESTS).count(False):
            raise RescheduleJob(
                f"Azure is still copying {format_count(pending_count, 'file')} to {prefix}.",
                COPY_POLL_SECONDS,
            )

    def copy_synchronously(
        self, sources: Mapping[str, Blob], prefix: str, existing_blobs: Mapping[str, Blob]
    ) -> None:
        """Copy `sources`, falling back to download and upload if Azure leaves a copy pending.

        For taxonomy files: a pending copy would leave an empty file in a live version, possibly for days.
        """
        for name, source in sources.items():
            with suppress(RescheduleJob):
                self.start_copies({name: source}, prefix, existing_blobs)
                continue
            self.delete_files(prefix, [name])
            with closing(self.open_writer(f"{prefix}/{name}")) as writer:
                for chunk in self.iterate_chunks(source.path):
                    writer.write(chunk)
                writer.commit(source.content_id)

    def delete_files(self, directory: str, names: Collection[str]) -> None:
        def delete_file(name: str) -> None:
            client = self._get_blob_client(paths.join_path(directory, name))
            with suppress(MissingFileError):
                delete_blob(client)

        map_in_parallel(delete_file, names, PARALLEL_REQUESTS)

    def delete_directory(self, directory: str, names: Collection[str]) -> None:
        self.delete_files(directory, [MANIFEST_FILE_NAME])
        self.delete_files(directory, {*names, *TAXONOMY_FILES, paths.CORRUPTION_MARKER})
        shards_prefix = f"{directory}/{SHARDS_DIRECTORY}"
        for layout_prefix in (
            f"{shards_prefix}/{shard_count}" for shard_count in self.list_directories(shards_prefix)
        ):
            self.delete_files(layout_prefix, self.list_blobs(layout_prefix))
            self.remove_if_empty(layout_prefix)
        self.remove_if_empty(shards_prefix)
        self.remove_if_empty(directory)
        if directory.startswith(f"{paths.VERSIONS_DIRECTORY}/"):
            self.remove_if_empty(directory.rpartition("/")[0])

    def remove_if_empty(self, prefix: str) -> None:
        """Delete the directory blob at `prefix` if empty. Only a hierarchical namespace has such blobs."""
        if (blob := self.get_blob(prefix)) and blob.is_directory and not self._list_entries(prefix):
            with suppress(MissingFileError), translate_azure_errors("delete", self.get_location(prefix)):
                self._get_blob_client(prefix).delete_blob()

    def get_live_label(self, db: str) -> str | None:
        return self._read_pointer(db)[0]

    def check_name_available(self, db: str) -> None:
        self._read_pointer(db)

    @contextmanager
    def prepare_switch(self, db: str, label: str, dbtype: str) -> Iterator[Callable[[], None]]:
        current_label, etag = self._read_pointer(db)
        yield lambda: None if current_label == label else self._write_pointer(db, label, dbtype, etag)

    def set_marker(self, path: str, is_present: bool) -> None:
        if is_present:
            self.write_file(path, b"")
        else:
            self.delete_files("", [path])

    def has_file(self, path: str) -> bool:
        return self.get_blob(path) is not None

    def _write_pointer(self, db: str, label: str, dbtype: str, etag: str) -> None:
        text = json.dumps(
            {"version": label, "dbtype": dbtype, "folder": paths.get_version_directory(db, label)}
        )
        precondition: dict[str, Any] = {"etag": etag, "match_condition": MatchConditions.IfNotModified}
        client = self._get_blob_client(_get_pointer_path(db))
        try:
            with translate_azure_errors("publish", client.url):
                client.upload_blob(
                    text, overwrite=bool(etag), validate_content=True, **precondition if etag else {}
                )
        except AzureRequestError as error:
            if error.code not in ("ConditionNotMet", "BlobAlreadyExists"):
                raise
            if self.get_live_label(db) != label:  # A retried request conflicts with its first attempt.
                raise StoreError(
                    f"Cannot publish {db}: {self.get_location(client.blob_name)} was modified concurrently. "
                    "Check that only one portal uses this container, and try again."
                ) from None

    def delete_pointer(self, db: str) -> None:
        if self.get_live_label(db):
            self.delete_files("", [_get_pointer_path(db)])

    def set_taxonomy(self, directory: str, taxonomy: str, names: Collection[str]) -> None:
        if not directory:  # No search reads a container's root.
            return
        source_blobs = {
            name: self._get_complete_blob(f"{paths.get_taxonomy_directory(taxonomy)}/{name}")
            for name in names
        }
        existing_blobs = {
            name: blob for name in TAXONOMY_FILES if (blob := self.get_blob(f"{directory}/{name}"))
        }
        stale_names = existing_blobs.keys() - source_blobs.keys()
        # Delete the old index first and copy the new one last, so that it is never paired with the
        # names file of another set.
        if (
            TAXDB_INDEX_FILE in source_blobs
            and TAXDB_INDEX_FILE in existing_blobs
            and not source_blobs[TAXDB_INDEX_FILE].has_same_content(existing_blobs[TAXDB_INDEX_FILE])
        ):
            stale_names.add(TAXDB_INDEX_FILE)
        self.delete_files(directory, stale_names)
        existing_blobs = {name: blob for name, blob in existing_blobs.items() if name not in stale_names}
        for name in sorted(source_blobs, key=TAXDB_INDEX_FILE.__eq__):
            self.copy_synchronously({name: source_blobs[name]}, directory, existing_blobs)

    def get_location(self, path: str) -> str:
        return (self._get_blob_client(path) if path else self.container).url.partition("?")[0]

    def _get_blob_client(self, path: str) -> BlobClient:
        return self.container.get_blob_client(paths.validate_path(path))

    def _get_complete_blob(self, path: str) -> Blob:
        blob = self.get_blob(path)
        if blob is None or not blob.is_complete:
            raise MissingFileError(f"{self.get_location(path)} is missing, or its copy has not finished.")
        return blob

    def _ensure_container(self, **options: Any) -> None:
        if self._is_container_verified:
            return
        url = self.container.url
        # A SAS for one container cannot read the container's properties.
        try:
            with suppress(MissingFileError), translate_azure_errors("connect to", url):
                self._get_blob_client(f"{POINTER_PREFIX}/absent").download_blob(0, 1, **options)
        except AzureRequestError as error:
            if error.code != "ContainerNotFound":
                raise
            with (
                ignore_error_codes("ContainerAlreadyExists"),
                translate_azure_errors("create the missing container", url),
            ):
                self.container.create_container()
        self._is_container_verified = True

    def _download_chunks(self, path: str, offset: int, length: int | None) -> Iterator[bytes]:
        client = self._get_blob_client(path)
        with ignore_error_codes("InvalidRange"), translate_azure_errors("read", client.url):
            yield from client.download_blob(offset, length, decompress=False).chunks()
            return
        self._get_complete_blob(path)  # A pending copy also causes InvalidRange.

    def _list_entries(self, prefix: str) -> list[Any]:
        name_prefix = paths.join_path(paths.validate_path(prefix), "")
        with suppress(MissingFileError), translate_azure_errors("list", self.get_location(prefix)):
            return list(self.container.walk_blobs(name_prefix, include=["metadata", "copy"]))
        return []

    def _read_pointer(self, db: str) -> tuple[str | None, str]:
        client = self._get_blob_client(_get_pointer_path(db))
        try:
            with translate_azure_errors("read", client.url):
                download = client.download_blob(0, 1 << 16)
                return str(json.loads(download.readall())["version"]), download.properties.etag
        except MissingFileError:
            return None, ""
        except ValueError, LookupError, TypeError:
            raise StoreError(
                f"{self.get_location(client.blob_name)} conflicts with the pointer of {db}, "
                "and was not created by BLAST Depot. Move it, or use another container."
            ) from None


def _get_pointer_path(db: str) -> str:
    return f"{POINTER_PREFIX}/{db}.json"
