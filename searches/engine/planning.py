"""Splits a search into shards and query batches, and writes its inputs to a workspace."""

import hashlib
import json
import math
import os
import secrets
import shutil
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from core.streams import compute_sha256
from databases.blastdb.names import get_stem
from databases.blastdb.shards import Shard, split_into_shards
from databases.storage.stored_version import StoredVersion
from searches.engine import formats
from searches.engine.citation import describe_database
from searches.engine.command import SEQID_OPTIONS, TAXID_OPTIONS, BlastCommand
from searches.engine.exceptions import SearchError
from searches.engine.id_lists import write_id_list
from searches.engine.plan import PLAN_FILE_NAME, Plan, get_batch_file_name, get_input_file_name
from searches.engine.queries import Batch, QueryFile
from searches.engine.validation import get_unshardable_reason, validate_search
from searches.engine.workspace import Workspace

MAX_SEARCH_TASKS = 20_000
MAX_BATCHES = 2_000
MAX_SHARDS = 900
# The remainder is for BLAST's own memory.
SHARD_MEMORY_SHARE = 0.75
BATCHES_PER_JOB = 4
DEFAULT_CLUSTER_JOB_COUNT = 16
# BLAST searches its queries in internal batches of this many letters, which a task never divides: the linking
# of HSPs depends on a batch's average query length. blastn adapts its batches, and by default links no HSPs.
INTERNAL_BATCH_LETTERS = {"blastx": 10_002, "tblastx": 10_002, "tblastn": 20_000, "blastn": 1}
DEFAULT_INTERNAL_BATCH_LETTERS = 10_000
# Larger batches would lose too much work when a task is interrupted.
MAX_BATCH_LETTERS = {"blastn": 20_000_000}
DEFAULT_MAX_BATCH_LETTERS = 200_000


@dataclass(frozen=True)
class SearchRequest:
    # Without -db, -query, -out and -num_threads.
    command: BlastCommand
    outfmts: tuple[str, ...]
    # None if a profile replaces the queries.
    queries: QueryFile | None
    # The paths of the options that name an input file.
    input_files: Mapping[str, Path]
    blast_version: str
    variables: dict[str, str] = field(default_factory=dict)
    shard_count: int | None = None
    batch_letters: int | None = None

    def compute_digest(self, *identity: object) -> str:
        """Hash every input that affects the result or its splitting. `identity` selects the database."""
        file_digests = {option: compute_sha256(path) for option, path in self.input_files.items()}
        values = [
            self.command.program,
            {**self.command.options, **file_digests},
            [self.outfmts, self.queries and self.queries.sha256, self.blast_version, self.variables],
            [self.shard_count, self.batch_letters, identity],
        ]
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Capacity:
    job_count: int
    memory_bytes: int


def create_plan(
    request: SearchRequest,
    request_digest: str,
    store: dict[str, Any],
    version: StoredVersion,
    capacity: Capacity,
    workspace: Workspace | None,
) -> Plan:
    """Plan the search of `version`. Store the plan and its inputs in `workspace`, unless that is None."""
    validate_search(request.command, version, request.blast_version)
    shard_count = _choose_shard_count(request, version, capacity.memory_bytes)

    def split_queries(open_batch: Callable[[int], BinaryIO]) -> Plan:
        sizes = _choose_batch_letters(request, version, shard_count, capacity.job_count)
        batches = request.queries.split_into_batches(*sizes, open_batch) if request.queries else [Batch(1, 1)]
        return Plan(
            id=secrets.token_hex(8),
            request_digest=request_digest,
            command=request.command,
            outfmts=request.outfmts,
            blast_version=request.blast_version,
            variables=request.variables,
            store=store,
            database=version.name,
            label=version.label,
            description=describe_database(version),
            shard_count=shard_count,
            batches=tuple(batches),
            query_sha256=request.queries.sha256 if request.queries else "",
            formats_rows_by_shard=shard_count > 1 and _needs_rows_by_shard(request, version),
        )

    if workspace is None:
        return split_queries(lambda _: Path(os.devnull).open("wb"))
    with workspace.create_scratch_directory() as scratch:
        for option, path in request.input_files.items():
            copy_input_file(option, path, scratch / get_input_file_name(option))
        plan = split_queries(lambda index: (scratch / get_batch_file_name(index)).open("wb"))
        for path in list(scratch.iterdir()):
            workspace.publish_file(path, path.name)
    workspace.write_file(PLAN_FILE_NAME, plan.to_json())
    return plan


def copy_input_file(option: str, source: Path, target: Path) -> None:
    if option not in (*TAXID_OPTIONS, *SEQID_OPTIONS):
        shutil.copyfile(source, target)
        return
    with target.open("wb") as output:
        write_id_list(option, source, output)


def list_shards(version: StoredVersion, shard_count: int) -> list[Shard]:
    return split_into_shards(version.name, version.volumes, version.files, shard_count)


def require_shardable(
    command: BlastCommand, outfmts: Sequence[str], version: StoredVersion, shard_count: int
) -> None:
    if reason := get_unshardable_reason(command, outfmts, version):
        raise SearchError(
            f"This search cannot be sharded exactly, because {reason}. Run it without --shards."
        )
    if shard_count > MAX_SHARDS:
        raise SearchError(f"A search can have up to {MAX_SHARDS} shards, not {shard_count:,}.")
    list_shards(version, shard_count)


def get_scanned_bytes(version: StoredVersion, shard: Shard | None = None) -> int:
    """Return the size of the volumes. BLAST reads only small parts of the database's other files."""
    names = {volume.name for volume in (shard or version.volumes).volumes}
    return sum(
        file.size
        for name, file in version.files.items()
        if get_stem(name) in names and name[-2:] in ("sq", "in", "hr")
    )


def _choose_shard_count(request: SearchRequest, version: StoredVersion, memory_bytes: int) -> int:
    if request.shard_count and request.shard_count > 1:
        require_shardable(request.command, request.outfmts, version, request.shard_count)
        return request.shard_count
    reason = get_unshardable_reason(request.command, request.outfmts, version)
    if request.shard_count or reason or get_scanned_bytes(version) <= memory_bytes:
        return 1

    def fits_in_memory(shard_count: int) -> bool:
        largest_size = max(get_scanned_bytes(version, shard) for shard in list_shards(version, shard_count))
        return largest_size <= memory_bytes * SHARD_MEMORY_SHARE

    max_shard_count = min(len(version.volumes.volumes), MAX_SHARDS)
    return 1 + bisect_left(range(1, max_shard_count), True, key=fits_in_memory)


def _choose_batch_letters(
    request: SearchRequest, version: StoredVersion, shard_count: int, job_count: int
) -> tuple[int, int]:
    """Return the minimum size of a batch, and the size of BLAST's internal batches."""
    assert request.queries
    program, letter_count = request.command.program_name, request.queries.letter_count
    if request.queries.has_untitled_query or not request.command.can_split_queries(request.outfmts):
        return letter_count + 1, 1
    internal_letters = int(request.variables.get("BATCH_SIZE", 0)) or INTERNAL_BATCH_LETTERS.get(
        program, DEFAULT_INTERNAL_BATCH_LETTERS
    )
    min_letters = math.ceil(letter_count / min(MAX_BATCHES, MAX_SEARCH_TASKS // shard_count))
    if request.batch_letters:
        return max(request.batch_letters, min_letters), internal_letters
    if program == "blastn":
        # Each run scans the shard, however few queries it has, and needs a few scans to adapt its batch size.
        min_letters = max(
            min_letters, min(version.volumes.letter_count // shard_count // 500, 5_000_000), 10_000
        )
    batch_count = math.ceil(job_count * BATCHES_PER_JOB / shard_count)
    max_letters = MAX_BATCH_LETTERS.get(program, DEFAULT_MAX_BATCH_LETTERS)
    batch_letters = max(min(math.ceil(letter_count / batch_count), max_letters), min_letters)
    # Equal batches, so that the last is not a small remainder.
    return math.ceil(letter_count / max(round(letter_count / batch_letters), 1)), internal_letters


def _needs_rows_by_shard(request: SearchRequest, version: StoredVersion) -> bool:
    """On Azure, no host needs the full database if the output is a table and its ids are not ordinals."""
    [first_outfmt, *other_outfmts] = request.outfmts
    has_parsed_ids = f"{version.name}.{version.volumes.dbtype[0]}os" in version.files
    is_table = not other_outfmts and formats.get_format_number(first_outfmt) in formats.TABLE_FORMATS
    return version.local_directory is None and is_table and has_parsed_ids
