"""The plan of a search: everything that a worker on any host needs in order to run one of its tasks."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from searches.engine import formats
from searches.engine.command import BlastCommand
from searches.engine.exceptions import SearchError
from searches.engine.queries import Batch

PLAN_FORMAT = 1
PLAN_FILE_NAME = "plan.json"


class Task(NamedTuple):
    """`count` applies a filter to a shard, `search` runs BLAST, and `merge` formats a batch's archives."""

    kind: Literal["count", "search", "merge"]
    shard: int = 0
    batch: int = 0

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.shard}-{self.batch}"

    def __str__(self) -> str:
        shard, batch = f"shard {self.shard + 1}", f"batch {self.batch + 1}"
        return {
            "count": f"the filter of {shard}",
            "search": f"the search of {shard}, {batch}",
            "merge": f"the merge of {batch}",
        }[self.kind]


@dataclass(frozen=True)
class Plan:
    # Random, so that no result or Slurm job of another plan can be taken for one of this plan.
    id: str
    # Covers the command, the queries and every other input.
    request_digest: str
    command: BlastCommand
    outfmts: tuple[str, ...]
    blast_version: str
    variables: dict[str, str]
    # An entry of the store index.
    store: dict[str, Any]
    database: str
    label: str
    # The database's and the taxonomy's entries of the provenance. A version's taxonomy can be refreshed
    # later.
    description: dict[str, Any]
    shard_count: int
    batches: tuple[Batch, ...]
    query_sha256: str
    # Whether each task also formats its own rows, so that the merge does not need the database.
    formats_rows_by_shard: bool

    @property
    def uses_archives(self) -> bool:
        return self.shard_count > 1 or len(self.outfmts) > 1

    @property
    def query_count(self) -> int:
        return sum(batch.query_count for batch in self.batches)

    @property
    def has_archive_output(self) -> bool:
        return formats.ARCHIVE in map(formats.get_format_number, self.outfmts)

    @property
    def counts_filter(self) -> bool:
        return self.uses_archives and self.command.filter_option is not None

    def list_stages(self) -> list[list[Task]]:
        """Return the tasks in stages that run one after another. A shard's tasks are consecutive."""
        shards, batches = range(self.shard_count), range(len(self.batches))
        stages = [
            [Task("count", shard) for shard in shards if self.counts_filter],
            [Task("search", shard, batch) for shard in shards for batch in batches],
            [Task("merge", 0, batch) for batch in batches if self.uses_archives],
        ]
        return list(filter(None, stages))

    def get_output_task(self, batch: int) -> Task:
        return Task("merge" if self.uses_archives else "search", 0, batch)

    def get_weight(self, task: Task) -> int:
        """Return the task's estimated share of the run time, in arbitrary units."""
        return 1 + (self.batches[task.batch].letter_count if task.kind == "search" else 0)

    def to_json(self) -> bytes:
        return json.dumps({"format": PLAN_FORMAT, **asdict(self)}, indent=1).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Plan:
        try:
            fields = json.loads(data)
            if fields.pop("format") != PLAN_FORMAT:
                raise ValueError
            fields["command"] = BlastCommand(**fields["command"])
            fields["outfmts"] = tuple(fields["outfmts"])
            fields["batches"] = tuple(Batch(*batch) for batch in fields["batches"])
            return cls(**fields)
        except ValueError, TypeError, KeyError, AttributeError:
            raise SearchError(
                "The search's plan is corrupt, or is from another version of BLAST Depot."
            ) from None


def get_batch_file_name(batch: int) -> str:
    return f"batch-{batch}.fa"


def get_input_file_name(option: str) -> str:
    return f"{option}.list"
