"""What the tasks of one plan share within a process: the database, its shards, and the filter's counts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from databases.blastdb.alias import get_alias_name, render_alias
from databases.blastdb.consistency import Counts
from databases.blastdb.shards import Shard
from databases.blastdb.volumes import Volume
from databases.storage.paths import get_taxonomy_directory
from databases.storage.store_index import open_storage
from databases.storage.stored_version import StoredVersion
from searches.engine.command import INPUT_FILE_OPTIONS, BlastCommand
from searches.engine.filters import FilterCounts, sum_filter_counts
from searches.engine.plan import Plan, Task, get_batch_file_name, get_input_file_name
from searches.engine.planning import list_shards
from searches.engine.programs import ProgramRunner
from searches.engine.workspace import Workspace
lazy from searches.engine.cache import ShardCache


@dataclass(frozen=True)
class SearchContext:
    plan: Plan
    workspace: Workspace
    raise_if_interrupted: Callable[[], None] = lambda: None
    # Used for an Azure store, unless BLASTDEPOT_CACHE is set.
    default_cache_directory: Path | None = None

    @cached_property
    def version(self) -> StoredVersion:
        return StoredVersion.from_store(
            open_storage(Path(), self.plan.store), self.plan.database, self.plan.label
        )

    @cached_property
    def shards(self) -> list[Shard]:
        """Empty if the search is not sharded."""
        return list_shards(self.version, self.plan.shard_count) if self.plan.shard_count > 1 else []

    @cached_property
    def filter_counts(self) -> list[FilterCounts]:
        """Empty if no filter is counted. Read it only after the `count` tasks have finished."""
        tasks = (Task("count", index) for index in range(self.plan.shard_count) if self.plan.counts_filter)
        return [FilterCounts(**self.workspace.read_record(self.plan, task).counts) for task in tasks]

    @cached_property
    def filter_total(self) -> FilterCounts | None:
        return sum_filter_counts(self.plan.command, self.filter_counts) if self.filter_counts else None

    @property
    def statistics(self) -> Counts:
        """The size that e-values are computed for."""
        return self.filter_total.size if self.filter_total else self.version.volumes.statistics

    def is_searched(self, shard_index: int) -> bool:
        return not self.filter_total or bool(self.filter_counts[shard_index].sequence_count)

    def find_taxonomy_directory(self) -> Path | None:
        """Return the taxonomy set that the search started with, if it is local and still stored."""
        name = self.plan.description["taxonomy"]["set"]
        directory = self.version.storage.get_local_path(get_taxonomy_directory(name)) if name else None
        return directory if directory and directory.is_dir() else None

    def create_runner(self, scratch: Path) -> ProgramRunner:
        return ProgramRunner(
            self.plan.command.program, scratch, self.raise_if_interrupted, self.plan.variables
        )

    def prepare_command(self, scratch: Path, batch: int | None) -> BlastCommand:
        """Return the plan's command with the queries of `batch`, and link its files into `scratch`."""
        command = self.plan.command
        names = {
            option: get_input_file_name(option) for option in INPUT_FILE_OPTIONS if option in command.options
        }
        if batch is not None and command.reads_queries:
            names["query"] = get_batch_file_name(batch)
        for name in names.values():
            if (path := self.workspace.fetch_file(name, scratch)).parent != scratch:
                (scratch / name).symlink_to(path)
        return command.with_options(**names)

    @contextmanager
    def open_database(self, scratch: Path, shard_index: int | None) -> Iterator[OpenDatabase]:
        """Open a shard, or the full database if `shard_index` is None, under the database's name."""
        shard = self.shards[shard_index] if self.shards and shard_index is not None else None
        with self._open_files(shard) as directory:
            runner = self.create_runner(scratch)
            directories = (self.find_taxonomy_directory(), directory, runner.variables.get("BLASTDB"))
            search_path = os.pathsep.join(map(str, filter(None, directories)))
            database = OpenDatabase(
                self.version,
                shard,
                directory,
                replace(runner, variables={**runner.variables, "BLASTDB": search_path}),
            )
            if shard:
                database.write_alias()
            yield database

    @contextmanager
    def _open_files(self, shard: Shard | None) -> Iterator[Path]:
        if directory := self.version.local_directory:
            yield directory
            return
        cache = ShardCache.from_environment(self.default_cache_directory)
        position = (self.shards.index(shard) + 1, len(self.shards)) if shard else None
        with cache.open_files(self.version, shard, position, self.raise_if_interrupted) as directory:
            yield directory


@dataclass(frozen=True)
class OpenDatabase:
    """BLAST looks in its working directory first, so an alias there hides a database of the same name."""

    version: StoredVersion
    shard: Shard | None
    directory: Path
    runner: ProgramRunner

    @property
    def volumes(self) -> tuple[Volume, ...]:
        return (self.shard or self.version.volumes).volumes

    @property
    def alias_path(self) -> Path:
        return self.runner.directory / get_alias_name(self.version.name, self.version.volumes.dbtype)

    def write_alias(self, *extra_lines: str) -> None:
        """Declare the full database's size, which also gives BLAST the same average sequence length."""
        names = [volume.name for volume in self.volumes] if self.shard else [self.version.name]
        sequence_count, letter_count = self.version.volumes.statistics
        paths = [str(self.directory / name) for name in names]
        alias = render_alias(self.version.volumes.title, paths, NSEQ=sequence_count, LENGTH=letter_count)
        self.alias_path.write_bytes(alias + "".join(f"{line}\n" for line in extra_lines).encode())
