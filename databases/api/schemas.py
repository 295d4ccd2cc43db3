"""Response schemas. Databases and versions match `blastdepot status --json`. Sizes are in bytes."""

from datetime import datetime

from pydantic import ConfigDict, Field

from core.api.schemas import ResponseSchema
from databases.models import Database, StagedFile, Version


class ExtensibleResponse(ResponseSchema):
    model_config = ConfigDict(extra="allow")


class VersionResponse(ExtensibleResponse):
    label: str
    state: Version.State
    db: str | None = Field(description="The value for BLAST's -db option. Null if it is unavailable.")
    dbtype: str
    title: str
    sequences: int
    letters: int
    volumes: int
    size: int
    file_count: int
    taxonomy: Version.Taxonomy
    shard_counts: list[int]
    origin: str
    release: str
    upstream_date: str
    fingerprint: str
    pinned: bool
    rejected: bool
    damage: str
    allow_corrupt: bool = Field(description="A user chose to serve the version although it is corrupt.")
    hold_reason: str = Field(description="Why the version requires approval before it is published.")
    unverified: bool = Field(description="The version was adopted, and has not been compared with upstream.")
    error: str
    created_at: datetime
    ready_at: datetime | None
    live_at: datetime | None
    retired_at: datetime | None
    verified_at: datetime | None


class ReaderResponse(ExtensibleResponse):
    who: str
    kind: str
    since: datetime | None
    version: str


class JobProgressResponse(ExtensibleResponse):
    id: int
    kind: str
    state: str
    phase: str
    bytes_done: int
    bytes_total: int
    bytes_per_second: float
    seconds_left: float | None


class DatabaseResponse(ExtensibleResponse):
    name: str
    state: str = Field(examples=["current"])
    source: str | None
    from_fasta: bool
    store: str
    nightly: bool
    in_use_policy: Database.InUsePolicy
    keep: int
    live: VersionResponse | None
    waiting: VersionResponse | None
    withdrawn: VersionResponse | None = Field(description="A corrupt version that would otherwise be live.")
    pointer_pending: bool = Field(description="The store's pointer has not been updated to `live` yet.")
    in_use: list[ReaderResponse]
    update_available: bool
    upstream_date: str
    gone_upstream: bool
    checked_at: datetime | None
    error: str
    job: JobProgressResponse | None


class VersionFileResponse(ResponseSchema):
    name: str
    role: StagedFile.Role
    archive: str
    size: int | None
    sha256: str
    checksum: str
    verified_by: str
    reused: bool
    status: StagedFile.Status
    bytes_done: int
    attempts: int
    error: str


class PlannedShardResponse(ExtensibleResponse):
    name: str
    db: str
    letters: int
    volumes: list[str]
    files: list[str] = Field(description="The files in the version's directory that the shard requires.")


class ShardPlanResponse(ResponseSchema):
    version: str
    made: bool
    shards: list[PlannedShardResponse]
