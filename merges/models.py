import secrets
from datetime import datetime, timedelta

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from databases.models import Store, Version
from jobs.models import Job
from jobs.privacy import redact_job
from merges.engine.inputs import MAX_SHARDS
from merges.result_storage import open_result_storage
lazy from accounts.authentication import Caller
lazy from databases.storage.base import Storage

READ_ANY_PERMISSION = "merges.read_any_merge"
RESULT_FILE_NAME = "merged_results.out.gz"
REPORT_FILE_NAME = "merge-report.json"


def new_key() -> str:
    return secrets.token_hex(16)


def next_expiry() -> datetime:
    return timezone.now() + timedelta(days=settings.MERGE_KEEP_DAYS)


class Merge(models.Model):
    class RankBy(models.TextChoices):
        EVALUE = "evalue", "E-value, as BLAST does"
        SCORE = "score", "Score, for shards searched with their own statistics"

    class Ties(models.TextChoices):
        BLAST = "blast", "As BLAST does"
        ACCESSION = "accession", "By accession"

    name = models.CharField(max_length=100, blank=True, help_text="Optional: a name to search for.")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, blank=True, related_name="merge")
    requested_by = models.CharField(max_length=255)
    # The submitter's `Caller.principal`. Empty for the command line.
    owner = models.CharField(max_length=40, blank=True)
    # Set while the merge is unfinished, so that a duplicate request returns the same merge.
    request_digest = models.CharField(max_length=64, null=True, blank=True, unique=True)

    results_directory = models.CharField(max_length=1000, blank=True)
    # [{"role": "files", "name": ..., "size": ...}], with the shards in order.
    uploads = models.JSONField(default=list, blank=True)
    outfmt = models.CharField(
        max_length=1000,
        blank=True,
        help_text="As given to BLAST, such as 6 std score. Leave it empty for XML, format 7 and plain 6.",
    )
    max_target_seqs = models.PositiveIntegerField(
        "subjects per query",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(2**31 - 1)],
        help_text="BLAST's -max_target_seqs. Empty means 500.",
    )
    expect_shards = models.PositiveIntegerField(
        "number of shards",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_SHARDS)],
        help_text="Optional: the merge fails if it finds more or fewer.",
    )
    blast_options = models.CharField(
        "BLAST options",
        max_length=4000,
        blank=True,
        help_text="The search's options, to read -outfmt and -max_target_seqs from.",
    )
    rank_by = models.CharField(max_length=10, choices=RankBy, default=RankBy.EVALUE)
    ties = models.CharField(max_length=10, choices=Ties, default=Ties.BLAST)
    strict = models.BooleanField(
        default=False, help_text="Drop the subjects that the tie order does not list."
    )
    drop_columns = models.CharField(
        max_length=500, blank=True, help_text="Columns to omit from the result, such as score,sseqid."
    )
    version = models.ForeignKey(
        Version,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="merges",
        verbose_name="database version",
        help_text="Optional: the version that was searched. Informational only.",
    )
    # Stored as text, so that it outlives the version's row.
    searched_version = models.CharField(max_length=255, blank=True)

    # The store of its files. If null, they are in the home's private directory.
    store = models.ForeignKey(Store, models.PROTECT, null=True, blank=True, related_name="merges")
    storage_key = models.CharField(max_length=32, default=new_key)
    report = models.JSONField(default=dict, blank=True)
    preview = models.JSONField(default=dict, blank=True)
    result_size = models.BigIntegerField(default=0)
    result_sha256 = models.CharField(max_length=64, blank=True)

    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(default=next_expiry)
    expired = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]
        default_permissions = ("add", "delete", "view")
        permissions = [("read_any_merge", "Can read the contents of every merge")]

    def __str__(self) -> str:
        return self.name or f"merge {self.pk}"

    @property
    def has_result(self) -> bool:
        return bool(self.result_sha256) and not self.expired

    @property
    def is_active(self) -> bool:
        return self.job is not None and self.job.active

    @property
    def state(self) -> str:
        if self.expired:
            return "expired"
        if self.job:
            return str(self.job.state)
        return "succeeded" if self.has_result else "receiving"

    def is_readable_by(self, caller: Caller) -> bool:
        return self.owner == caller.principal or caller.has_permission(READ_ANY_PERMISSION)

    def redact_for(self, caller: Caller) -> Merge:
        """Remove, in memory only, all text that can quote the results. Keep the report's counts."""
        if not self.is_readable_by(caller):
            self.preview = {}
            self.report = self.report and self.report | {"warnings": []}
        return self.redact_job_for(caller)

    def redact_job_for(self, caller: Caller) -> Merge:
        """Redact only the job. This suffices for a list, which shows neither the report nor the preview."""
        if self.job and not self.is_readable_by(caller):
            redact_job(self.job, caller.has_permission)
        return self

    def open_storage(self) -> Storage:
        return open_result_storage(self.store)

    @property
    def storage_directory(self) -> str:
        return f"{'.merges' if self.store_id else 'merges'}/{self.storage_key}"

    def get_file_path(self, name: str) -> str:
        return f"{self.storage_directory}/{name}"

    @property
    def upload_names(self) -> list[str]:
        """The names of the uploads in storage. A user-supplied file name never becomes a path."""
        return [f"upload-{index}" for index in range(len(self.uploads))]
