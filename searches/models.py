from django.db import models
from django.utils import timezone

from databases.models import Store
from jobs.models import Job
from merges.models import new_key, next_expiry
from merges.result_storage import open_result_storage
lazy from accounts.authentication import Caller
lazy from databases.storage.base import Storage
lazy from searches.engine.command import BlastCommand

READ_ANY_PERMISSION = "searches.read_any_search"
# The names of a search's files. An id list is stored under the name of its BLAST option.
QUERY_FILE_NAME, HITS_FILE_NAME, WORK_DIRECTORY = "query", "hits.tsv", "work"


class SearchQuerySet(models.QuerySet["Search"]):
    def filter_visible(self, caller: Caller) -> SearchQuerySet:
        return self if caller.has_permission(READ_ANY_PERMISSION) else self.filter(owner=caller.principal)


class Search(models.Model):
    name = models.CharField(max_length=100, blank=True)
    job = models.OneToOneField(Job, models.SET_NULL, null=True, blank=True, related_name="search")
    requested_by = models.CharField(max_length=255)
    # The submitter's `Caller.principal`. Empty for the command line on the portal's host.
    owner = models.CharField(max_length=40, blank=True, db_index=True)
    request_digest = models.CharField(max_length=64)

    # Stored as text, so that they outlive the database's rows.
    database_name = models.CharField("database", max_length=150)
    version_label = models.CharField("version", max_length=150)
    program = models.CharField(max_length=20)
    # BLAST's options by name. The value of a flag is null.
    options = models.JSONField(default=dict)
    # Whether to render every format and the result page, besides the requested outfmt.
    all_formats = models.BooleanField(default=True)
    # `shard_count`, `batch_letters`, `job_count` and `memory_bytes`, where the request sets them.
    splitting = models.JSONField(default=dict, blank=True)
    query_count = models.BigIntegerField("queries")

    # The store of its files. If null, they are in the home's private directory.
    store = models.ForeignKey(Store, models.PROTECT, null=True, blank=True, related_name="searches")
    storage_key = models.CharField(max_length=32, default=new_key)
    # [{"name": ..., "outfmt": ..., "size": ..., "sha256": ...}], with the requested outfmt first.
    results = models.JSONField(default=list, blank=True)
    # For each query: its title, its subject count, and the offset and length of its rows in HITS_FILE_NAME.
    query_index = models.JSONField(default=list, blank=True)
    provenance = models.JSONField(default=dict, blank=True)

    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(default=next_expiry)
    expired = models.BooleanField(default=False)

    objects = SearchQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "searches"
        default_permissions = ("add", "delete", "view")
        permissions = [("read_any_search", "Can see and manage every user's searches")]

    def __str__(self) -> str:
        return self.name or f"search {self.pk}"

    @property
    def has_result(self) -> bool:
        return bool(self.results) and not self.expired

    @property
    def is_active(self) -> bool:
        return self.job is not None and self.job.active

    @property
    def state(self) -> str:
        if self.expired:
            return "expired"
        if self.job:
            return "stopping" if self.job.active and self.job.cancel_requested else str(self.job.state)
        return "succeeded" if self.results else "receiving"

    @property
    def command(self) -> list[str]:
        """The equivalent BLAST command. File options have the names that the files are stored under."""
        return BlastCommand(self.program, {"db": self.database_name, **self.options}).to_arguments()

    def open_storage(self) -> Storage:
        return open_result_storage(self.store)

    @property
    def storage_directory(self) -> str:
        return f"{'.searches' if self.store_id else 'searches'}/{self.storage_key}"

    def get_file_path(self, name: str) -> str:
        return f"{self.storage_directory}/{name}"


class SearchTask(models.Model):
    """One task of a search's plan. Workers claim these rows."""

    class State(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    search = models.ForeignKey(Search, models.CASCADE, related_name="tasks", db_index=False)
    stage = models.PositiveSmallIntegerField()
    kind = models.CharField(max_length=10)
    shard = models.PositiveIntegerField()
    batch = models.PositiveIntegerField()
    weight = models.BigIntegerField()

    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    # The ID of the attempt that runs the task. The claim is void once that attempt has ended.
    claimed_by = models.UUIDField(null=True, blank=True)
    claim_count = models.PositiveIntegerField(default=0)
    host = models.CharField(max_length=255, blank=True)
    started_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["stage", "shard", "batch"]
        default_permissions = ()
        indexes = [models.Index(fields=["search", "state"])]
        constraints = [
            models.UniqueConstraint(fields=["search", "stage", "shard", "batch"], name="unique_search_task")
        ]

    def __str__(self) -> str:
        return f"{self.kind} of shard {self.shard + 1}, batch {self.batch + 1}"
