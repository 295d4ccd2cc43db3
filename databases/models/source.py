from datetime import timedelta

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from core.clock import get_latest_valid_time
from core.validators import validate_name
from databases.models.validators import validate_folder_url


class Source(models.Model):
    class Kind(models.TextChoices):
        ARCHIVES = "archives", "Archives (.tar.gz)"
        S3 = "s3", "S3 bucket"
        GCS = "gcs", "GCS bucket"

    name = models.CharField(max_length=150, unique=True, validators=[validate_name])
    kind = models.CharField(max_length=10, choices=Kind)
    url = models.CharField(
        "URL",
        max_length=1000,
        validators=[validate_folder_url],
        help_text="The directory that contains latest-dir (buckets) or the manifest (archives).",
    )
    max_connections = models.PositiveIntegerField(
        "maximum connections",
        default=8,
        validators=[MinValueValidator(1), MaxValueValidator(64)],
        help_text="The limit on concurrent connections, across all workers.",
    )
    is_default = models.BooleanField("default", default=False, help_text="Used when no source is specified.")

    snapshot = models.ForeignKey("Snapshot", models.SET_NULL, null=True, blank=True, related_name="+")
    checked_at = models.DateTimeField(null=True, blank=True)
    reached_at = models.DateTimeField(null=True, blank=True)
    # When `snapshot` last changed.
    changed_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    failure_count = models.PositiveIntegerField("consecutive failures", default=0)
    paused_until = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["name"]
        permissions = [("refresh_source", "Can refresh a source's catalog")]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: object, **kwargs: object) -> None:
        if self.is_default:
            Source.objects.exclude(pk=self.pk).update(is_default=False)
        super().save(*args, **kwargs)  # type: ignore[arg-type]

    @property
    def is_paused(self) -> bool:
        """Ignores a `paused_until` more than BREAKER_SECONDS ahead, which an incorrect clock wrote."""
        latest_end = get_latest_valid_time() + timedelta(seconds=settings.BREAKER_SECONDS)
        return self.paused_until is not None and timezone.now() < self.paused_until <= latest_end


class Snapshot(models.Model):
    source = models.ForeignKey(Source, models.CASCADE, related_name="snapshots")
    name = models.CharField(max_length=100)
    first_seen_at = models.DateTimeField(default=timezone.now)
    # The cached result of the last probe that found every taxonomy file.
    taxonomy_probe = models.JSONField(default=list, blank=True)
    taxonomy_probed_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["source", "name"], name="unique_snapshot_name")]

    def __str__(self) -> str:
        return self.name


class CatalogEntry(models.Model):
    """A database in a source's snapshot. Counts and sizes are upstream estimates, 0 if unknown."""

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="catalog")
    name = models.CharField(max_length=200)
    dbtype = models.CharField("type", max_length=4, blank=True)
    title = models.TextField(blank=True)
    upstream_date = models.CharField("release date", max_length=10, blank=True)
    sequence_count = models.BigIntegerField("sequences", default=0)
    letter_count = models.BigIntegerField("letters", default=0)
    volume_count = models.BigIntegerField("volumes", default=0)
    size = models.BigIntegerField(default=0)
    compressed_size = models.BigIntegerField(default=0)
    # The manifest's entry as JSON text. It lists every file, so list queries should defer it.
    manifest_entry = models.TextField()

    class Meta:
        ordering = ["name"]
        verbose_name = "catalog entry"
        verbose_name_plural = "catalog"
        constraints = [models.UniqueConstraint(fields=["snapshot", "name"], name="unique_catalog_entry_name")]

    def __str__(self) -> str:
        return self.name
