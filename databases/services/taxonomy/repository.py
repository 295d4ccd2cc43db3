"""Manage a store's taxonomy sets. Each is fetched once and validated, and has both taxdb files or neither."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.utils import timezone

from core.clock import clamp_future_times
from databases.blastdb.exceptions import CorruptDatabaseError, MixedBuildError
from databases.blastdb.taxonomy import (
    TAXDB_FILES,
    TAXDB_INDEX_FILE,
    TAXONOMY_FILES,
    TAXONOMY_TREE_FILE,
    check_taxdb_files,
    check_taxonomy_tree,
)
from databases.models import Source, Store, TaxonomySet
from databases.storage.base import Storage
from databases.storage.paths import get_taxonomy_directory
from jobs.context import JobContext

FILE_GROUPS = (TAXDB_FILES, (TAXONOMY_TREE_FILE,))
MAX_CHANGE_TOKEN_COUNT = 10
RECENT_SET_WINDOW = timedelta(days=7)


@dataclass
class TaxonomyFile:
    """A file for a new set, and the directory that currently contains it."""

    directory: str
    size: int
    sha256: str
    verified_by: str
    change_tokens: list[str] = field(default_factory=list)

    def to_entry(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "sha256": self.sha256,
            "verified_by": self.verified_by,
            "change_tokens": self.change_tokens,
        }


class TaxonomyRepository:
    """A store's taxonomy sets. If `verify_content` is true, checksums are verified as well as sizes."""

    def __init__(self, context: JobContext, store: Store, storage: Storage, verify_content: bool) -> None:
        self.storage = storage
        self._context = context
        self._store = store
        self._verify_content = verify_content
        clamp_future_times(store.taxonomy_sets.all(), "confirmed_at")
        self._sets = list(store.taxonomy_sets.all())
        self._is_intact_by_id: dict[int, bool] = {}
        self._incoming_name = f"{timezone.localdate()}-{secrets.token_hex(3)}"
        # The directory for new files. It becomes a set only if no set has the same content.
        self.incoming_directory = get_taxonomy_directory(self._incoming_name)

    def find_by_change_token(self, change_token: str) -> dict[str, TaxonomyFile]:
        """Return the files of an intact set that were stored with `change_token`."""
        for taxonomy_set in self._sets:
            names = [
                name for name, entry in taxonomy_set.files.items() if change_token in entry["change_tokens"]
            ]
            if names and self._is_intact(taxonomy_set):
                return get_set_files(taxonomy_set, names)
        return {}

    def find_last_intact(self, group: Collection[str]) -> dict[str, TaxonomyFile]:
        matching_sets = (
            taxonomy_set
            for taxonomy_set in self._sets
            if taxonomy_set.files.keys() >= set(group) and self._is_intact(taxonomy_set)
        )
        return next((get_set_files(taxonomy_set, group) for taxonomy_set in matching_sets), {})

    def validate_incoming(
        self, files: dict[str, TaxonomyFile], error_messages: list[str]
    ) -> dict[str, TaxonomyFile]:
        """Return the `files` whose group passes its format check. Append each failure to `error_messages`."""
        sizes = {name: file.size for name, file in files.items()}
        valid_files: dict[str, TaxonomyFile] = {}
        for group, check_group in zip(FILE_GROUPS, (check_taxdb_files, check_taxonomy_tree), strict=True):
            if sizes.keys() & set(group):
                try:
                    check_group(sizes, self.storage.create_reader(self.incoming_directory))
                    valid_files |= {name: files[name] for name in group}
                except (CorruptDatabaseError, MixedBuildError) as error:
                    error_messages.append(str(error))
        return valid_files

    def save_set(self, files: dict[str, TaxonomyFile], source: Source | None) -> TaxonomySet | None:
        hashes = {name: file.sha256 for name, file in files.items()}
        identical_sets = (
            candidate
            for candidate in self._sets
            if {name: entry["sha256"] for name, entry in candidate.files.items()} == hashes
        )
        saved_set = next(filter(self._is_intact, identical_sets), None)
        if saved_set or not files:
            self.storage.delete_directory(self.incoming_directory, TAXONOMY_FILES)
        else:
            self.storage.delete_files(self.incoming_directory, set(TAXONOMY_FILES) - files.keys())
            for name, file in files.items():
                if file.directory != self.incoming_directory:
                    self.storage.copy_file(f"{file.directory}/{name}", f"{self.incoming_directory}/{name}")
            saved_set = TaxonomySet(store=self._store, name=self._incoming_name)
        if saved_set:
            for name, file in files.items():
                change_tokens = [*file.change_tokens, *saved_set.files.get(name, {}).get("change_tokens", [])]
                saved_set.files[name] = file.to_entry() | {
                    "change_tokens": list(dict.fromkeys(change_tokens))[:MAX_CHANGE_TOKEN_COUNT]
                }
            saved_set.source, saved_set.confirmed_at = source or saved_set.source, timezone.now()
            with self._context.fenced_transaction():
                saved_set.save()
            self._is_intact_by_id[saved_set.pk] = True
            self._sets = [
                saved_set,
                *(taxonomy_set for taxonomy_set in self._sets if taxonomy_set != saved_set),
            ]
        return saved_set

    def find_newest(self) -> TaxonomySet | None:
        """Return the set for the store's root.

        Sources lag each other by months and taxa are only added, so the largest recent set is the newest.
        """
        latest_by_source: dict[int | None, TaxonomySet] = {}
        for taxonomy_set in self._sets:
            is_recent = taxonomy_set.confirmed_at >= self._sets[0].confirmed_at - RECENT_SET_WINDOW
            if (
                taxonomy_set.source_id not in latest_by_source
                and (is_recent or not latest_by_source)
                and self._is_intact(taxonomy_set)
            ):
                latest_by_source[taxonomy_set.source_id] = taxonomy_set
        candidates = [
            taxonomy_set for taxonomy_set in latest_by_source.values() if taxonomy_set.source_id
        ] or list(latest_by_source.values())
        return max(
            candidates,
            key=lambda candidate: (
                len(candidate.files),
                candidate.files.get(TAXDB_INDEX_FILE, {}).get("size", 0),
            ),
            default=None,
        )

    def find_intact(self, predicate: Callable[[TaxonomySet], bool]) -> TaxonomySet | None:
        return next(
            (
                taxonomy_set
                for taxonomy_set in self._sets
                if predicate(taxonomy_set) and self._is_intact(taxonomy_set)
            ),
            None,
        )

    def link_newest_to_root(self) -> None:
        if newest_set := self.find_newest():
            self.storage.set_taxonomy("", newest_set.name, newest_set.files)
        elif self._is_intact_by_id:  # Every set is corrupt.
            self.storage.set_taxonomy("", "", [])

    def _is_intact(self, taxonomy_set: TaxonomySet) -> bool:
        if taxonomy_set.pk not in self._is_intact_by_id:
            sizes = self.storage.list_sizes(taxonomy_set.directory)
            self._is_intact_by_id[taxonomy_set.pk] = all(
                sizes.get(name) == entry["size"]
                and (
                    not self._verify_content
                    or self.storage.is_intact(
                        f"{taxonomy_set.directory}/{name}", entry["sha256"], self._check_interrupt
                    )
                )
                for name, entry in taxonomy_set.files.items()
            )
            if not self._is_intact_by_id[taxonomy_set.pk]:
                self._delete_corrupt_set(taxonomy_set)
        return self._is_intact_by_id[taxonomy_set.pk]

    def _delete_corrupt_set(self, corrupt_set: TaxonomySet) -> None:
        """Delete `corrupt_set`, so that a later size-only check cannot accept it."""
        self._context.log(
            f"The stored taxonomy {corrupt_set} is corrupt, and is no longer used.", is_warning=True
        )
        self.storage.delete_directory(corrupt_set.directory, TAXONOMY_FILES)
        TaxonomySet.objects.filter(pk=corrupt_set.pk).delete()

    def _check_interrupt(self, byte_count: int) -> None:
        self._context.raise_if_interrupted()


def get_set_files(taxonomy_set: TaxonomySet, names: Collection[str]) -> dict[str, TaxonomyFile]:
    return {name: TaxonomyFile(taxonomy_set.directory, **taxonomy_set.files[name]) for name in names}
