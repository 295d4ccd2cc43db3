"""The flat copy: the `<db>/` prefix of a container, from which ElasticBLAST's warm-up reads a database."""

import hashlib
from collections.abc import Callable, Iterator, Mapping

from azure.core import MatchConditions

from core.concurrency import map_in_parallel
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.storage import flat_order
from databases.storage.azure.account import translate_azure_errors
from databases.storage.azure.copies import ORIGIN_METADATA_KEY, Blob
from databases.storage.azure.storage import PARALLEL_REQUESTS, AzureStorage
from jobs.exceptions import RescheduleJob

BlobsByName = Mapping[str, Blob]
BATCH_SIZE = 64


class FlatCopy:
    """`files` is listed at construction. `raise_if_interrupted` is called between batches."""

    def __init__(self, storage: AzureStorage, db: str, raise_if_interrupted: Callable[[], None]) -> None:
        self._storage = storage
        self._db = db
        self._raise_if_interrupted = raise_if_interrupted
        self.files = {
            name: blob
            for name, blob in storage.list_blobs(db).items()
            if blob.is_managed or name in TAXONOMY_FILES or flat_order.is_database_file(db, name)
        }

    @property
    def unmanaged_names(self) -> list[str]:
        return sorted(name for name, blob in self.files.items() if not blob.is_managed)

    @property
    def change_token(self) -> str:
        lines = sorted(f"{name} {blob.etag}" for name, blob in self.files.items())
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]

    def has_same_files(self, expected_blobs: BlobsByName) -> bool:
        return self.files.keys() == expected_blobs.keys() and not self._find_missing_names(expected_blobs)

    def find_obsolete_names(self, expected_blobs: BlobsByName) -> set[str]:
        """Return the files that must be deleted before `expected_blobs` are added."""
        stale_names = {
            name
            for name, blob in self.files.items()
            if name not in expected_blobs or expected_blobs[name].content_id != blob.content_id
        }
        # Entry files are deleted even if only taxonomy is stale: while the taxonomy tree is missing,
        # BLAST ignores a taxid filter and exits 0.
        missing_names = self._find_missing_names(expected_blobs) - set(TAXONOMY_FILES)
        if stale_names or not all(flat_order.is_entry_file(self._db, name) for name in missing_names):
            stale_names |= {name for name in self.files if flat_order.is_entry_file(self._db, name)}
        return stale_names

    def replace_with(self, expected_blobs: BlobsByName) -> None:
        """Make the flat copy equal `expected_blobs`.

        Raise RescheduleJob while copies are pending. A repeated call resumes from any point.
        """
        self.delete_files(self.find_obsolete_names(expected_blobs))
        self.add_files(expected_blobs)

    def delete_files(self, names: set[str]) -> None:
        for group in flat_order.get_deletion_order(self._db, names):
            for batch in self._iterate_batches(group):
                self._storage.delete_files(self._db, batch)
        self.files = {name: blob for name, blob in self.files.items() if name not in names}
        if not self.files:
            self._storage.remove_if_empty(self._db)

    def add_files(self, expected_blobs: BlobsByName) -> None:
        for group in flat_order.get_write_order(self._db, self._find_missing_names(expected_blobs)):
            pending_error = None
            for batch in self._iterate_batches(group):
                try:
                    self._storage.start_copies(
                        {name: expected_blobs[name] for name in batch}, self._db, self.files
                    )
                except RescheduleJob as error:
                    pending_error = error
            if pending_error:
                raise pending_error

    def find_addable_taxonomy(self, taxonomy_blobs: BlobsByName) -> dict[str, Blob]:
        """Return the `taxonomy_blobs` that can be added without replacing a file."""
        conflicting_names = [
            name
            for name, blob in self.files.items()
            if name not in taxonomy_blobs or taxonomy_blobs[name].content_id != blob.content_id
        ]
        return {
            name: taxonomy_blobs[name]
            for name in flat_order.get_addable_taxonomy(conflicting_names)
            & self._find_missing_names(taxonomy_blobs)
        }

    def mark_as_managed(self, compute_hashes: bool) -> None:
        """Add the origin key to unmanaged blobs. Their content and other metadata are preserved."""

        def mark_blob(name: str) -> None:
            blob = self.files[name]
            sha256 = (
                self._storage.compute_sha256(blob.path, lambda _: self._raise_if_interrupted())
                if compute_hashes
                else ""
            )
            added_metadata = {ORIGIN_METADATA_KEY: sha256 or blob.content_id} | (
                {"sha256": sha256} if compute_hashes else {}
            )
            client = self._storage.container.get_blob_client(blob.path)
            with translate_azure_errors("adopt", client.url):
                client.set_blob_metadata(
                    blob.metadata | added_metadata,
                    etag=blob.etag,
                    match_condition=MatchConditions.IfNotModified,
                )

        unhashed_names = [name for name, blob in self.files.items() if "sha256" not in blob.metadata]
        for batch in self._iterate_batches(
            sorted({*self.unmanaged_names, *(unhashed_names if compute_hashes else ())})
        ):
            map_in_parallel(mark_blob, batch, PARALLEL_REQUESTS)

    def _find_missing_names(self, expected_blobs: BlobsByName) -> set[str]:
        return {
            name for name, blob in expected_blobs.items() if not blob.has_same_content(self.files.get(name))
        }

    def _iterate_batches(self, names: list[str]) -> Iterator[list[str]]:
        for start in range(0, len(names), BATCH_SIZE):
            self._raise_if_interrupted()
            yield names[start : start + BATCH_SIZE]
