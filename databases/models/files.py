from django.db import models
from django.utils import timezone

from databases.storage.paths import get_taxonomy_directory


class StagedFileQuerySet(models.QuerySet["StagedFile"]):
    def stored(self) -> StagedFileQuerySet:
        """Return the files that are stored in the version's directory, which excludes archives."""
        return self.exclude(role=StagedFile.Role.ARCHIVE)

    def fetched(self) -> StagedFileQuerySet:
        """Return the files that have an upstream URL, which excludes archive members."""
        return self.exclude(url="")


class StagedFile(models.Model):
    class Role(models.TextChoices):
        DATA = "data"
        ARCHIVE = "archive"
        METADATA = "metadata"
        TAXONOMY = "taxonomy"

    class Status(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CORRUPT = "damaged"

    version = models.ForeignKey("Version", models.CASCADE, related_name="files", db_index=False)
    name = models.CharField(max_length=200)
    role = models.CharField(max_length=10, choices=Role, default=Role.DATA)
    # The archive that contained the file. Several archives can contain the same name.
    archive = models.CharField(max_length=200, blank=True)
    url = models.CharField("URL", max_length=2000, blank=True)
    size = models.BigIntegerField(null=True, blank=True)
    checksum = models.CharField("upstream checksum", max_length=200, blank=True)
    etag = models.CharField(max_length=500, blank=True)
    sha256 = models.CharField("SHA-256", max_length=64, blank=True)
    verified_by = models.CharField(max_length=100, blank=True)
    reused = models.BooleanField(
        default=False, help_text="Reused from an earlier version instead of downloaded."
    )

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    bytes_done = models.BigIntegerField(default=0)
    attempt_count = models.PositiveIntegerField("attempts", default=0)
    error = models.TextField(blank=True)
    # The ID of the attempt that transfers the file. The claim is void once that attempt has ended.
    claimed_by = models.UUIDField(null=True, blank=True)

    objects = StagedFileQuerySet.as_manager()

    class Meta:
        verbose_name = "file"
        indexes = [
            models.Index(fields=["version", "status", "size"]),
            models.Index(fields=["version", "archive"]),
        ]
        constraints = [
            models.UniqueConstraint(fields=["version", "name", "archive"], name="unique_version_file")
        ]

    def __str__(self) -> str:
        return self.name


class TaxonomySet(models.Model):
    """A consistent set of taxonomy files, stored once per store and shared by its versions."""

    store = models.ForeignKey("Store", models.CASCADE, related_name="taxonomy_sets")
    name = models.CharField(max_length=40)
    source = models.ForeignKey("Source", models.SET_NULL, null=True, blank=True, related_name="+")
    # By file name: size, sha256, verified_by, and the change tokens of its upstream files.
    files = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    # When the set was last confirmed to match upstream.
    confirmed_at = models.DateTimeField("last matched upstream at", default=timezone.now)

    class Meta:
        ordering = ["-confirmed_at", "-id"]
        constraints = [models.UniqueConstraint(fields=["store", "name"], name="unique_taxonomy_set_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def directory(self) -> str:
        return get_taxonomy_directory(self.name)
