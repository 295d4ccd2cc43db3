import secrets
from datetime import date, timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.exceptions import DepotError
from databases.storage.paths import get_version_directory


def new_label() -> str:
    # The suffix is random, so that labels stay unique even after the SQL database is lost.
    return f"{timezone.localdate()}-{secrets.token_hex(3)}"


class Version(models.Model):
    class State(models.TextChoices):
        STAGING = "staging"
        FAILED = "failed"
        WAITING = "waiting"
        LIVE = "live"
        RETIRED = "retired"
        PRUNING = "pruning"
        PRUNED = "pruned"

    class Taxonomy(models.TextChoices):
        COMPLETE = "complete"
        STALE = "stale"
        PARTIAL = "partial"
        MISSING = "missing"
        OFF = "off"

    TRANSITIONS = {
        State.STAGING: {State.FAILED, State.WAITING, State.PRUNING},
        State.FAILED: {State.STAGING, State.PRUNING},
        State.WAITING: {State.LIVE, State.PRUNING},
        State.LIVE: {State.RETIRED},
        State.RETIRED: {State.LIVE, State.PRUNING},
        State.PRUNING: {State.PRUNED},
        State.PRUNED: set(),
    }
    ADOPTED = "adopted"  # The value of `release` for an adopted version.
    INCOMPLETE_STATES = (State.STAGING, State.FAILED)
    COMPLETE_STATES = (State.WAITING, State.LIVE, State.RETIRED)

    database = models.ForeignKey("Database", models.PROTECT, related_name="versions")
    label = models.CharField(max_length=40, default=new_label)
    state = models.CharField(max_length=10, choices=State, default=State.STAGING)
    snapshot = models.ForeignKey("Snapshot", models.SET_NULL, null=True, blank=True, related_name="versions")
    # A URL, a FASTA location or an adopted directory. Stored as text, so that it outlives the source's row.
    origin = models.CharField(max_length=2000, blank=True)
    release = models.CharField(max_length=100, blank=True)
    upstream_date = models.CharField("release date", max_length=10, blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    # For a FASTA build, the change token of its input files.
    input_change_token = models.CharField(max_length=64, blank=True)

    # From the upstream manifest during staging, and from the index files afterwards.
    dbtype = models.CharField("type", max_length=4, blank=True)
    title = models.TextField(blank=True)
    sequence_count = models.BigIntegerField("sequences", default=0)
    letter_count = models.BigIntegerField("letters", default=0)
    volume_count = models.BigIntegerField("volumes", default=0)
    size = models.BigIntegerField(default=0)
    file_count = models.PositiveIntegerField(default=0)
    # Bytes that staging has not written yet. Other jobs subtract them from the free space.
    reserved_bytes = models.BigIntegerField(default=0)

    taxonomy = models.ForeignKey(
        "TaxonomySet", models.SET_NULL, null=True, blank=True, related_name="versions"
    )
    taxonomy_state = models.CharField("taxonomy", max_length=10, choices=Taxonomy, default=Taxonomy.MISSING)
    shard_counts = models.JSONField(default=list, blank=True)
    pinned = models.BooleanField(default=False)
    rejected = models.BooleanField(default=False, help_text="Rolled back or rejected. No sync reinstalls it.")
    # Whether the stored manifest or the taxonomy links are outdated. The next job rewrites them.
    needs_storage_sync = models.BooleanField(default=False)
    corruption = models.TextField(blank=True)
    corrupt_since = models.DateTimeField(null=True, blank=True)
    allow_corrupt = models.BooleanField(
        default=False, help_text="A user chose to serve the version although it is corrupt."
    )
    hold_reason = models.TextField(
        blank=True, help_text="Why the version requires approval before it is published."
    )
    unverified = models.BooleanField(default=False, help_text="Adopted, and not compared with upstream yet.")
    error = models.TextField(blank=True)
    build_log = models.TextField(blank=True)

    created_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField("state changed at", default=timezone.now)
    ready_at = models.DateTimeField(null=True, blank=True)
    live_at = models.DateTimeField(null=True, blank=True)
    retired_at = models.DateTimeField(null=True, blank=True)
    verified_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["database", "label"], name="unique_version_label"),
            models.UniqueConstraint(
                fields=["database"], condition=Q(state="live"), name="unique_live_version"
            ),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def is_blocked(self) -> bool:
        """Whether searches are refused, because the version is corrupt and `allow_corrupt` is false."""
        return bool(self.corruption) and not self.allow_corrupt

    def is_newer_than(self, release_date: str) -> bool:
        """Return whether `upstream_date` is after `release_date`. False if it is unknown or in the future."""
        try:
            version_date, other_date = (
                date.fromisoformat(self.upstream_date),
                date.fromisoformat(release_date),
            )
        except ValueError:
            return False
        # A FASTA build has no release date. An adopted version has its build date, which can be a day off.
        tolerance = timedelta(days=self.release == self.ADOPTED)
        latest_valid_date = timezone.localdate() + timedelta(days=1)
        return bool(self.release) and other_date + tolerance < version_date <= latest_valid_date

    def require_searchable(self) -> None:
        if self.state not in self.COMPLETE_STATES:
            raise DepotError(f"Version {self} of {self.database} is {self.state}, so it cannot be searched.")
        if self.is_blocked:
            raise DepotError(
                f"Version {self} of {self.database} is corrupt, and BLAST may give wrong results on it: "
                f"{self.corruption} Run `blastdepot status {self.database}`."
            )

    @property
    def directory(self) -> str:
        return get_version_directory(self.database.name, self.label)

    @property
    def db_path(self) -> str:
        """The value for BLAST's -db option."""
        return self.database.storage.get_location(f"{self.directory}/{self.database.name}")

    def update_fields(self, **fields: object) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=list(fields))

    def transition_to(self, state: Version.State, **fields: object) -> None:
        source_states = [source for source, targets in self.TRANSITIONS.items() if state in targets]
        if not Version.objects.filter(pk=self.pk, state__in=source_states).update(state=state):
            self.refresh_from_db(fields=["state"])
            raise DepotError(
                f"Version {self} of {self.database} is {self.state}, so it cannot become {state}."
            )
        self.update_fields(state=state, changed_at=timezone.now(), **fields)


class LivePeriod(models.Model):
    version = models.ForeignKey(Version, models.CASCADE, related_name="periods")
    start = models.DateTimeField(default=timezone.now)
    end = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["start", "id"]

    def __str__(self) -> str:
        return f"{self.version} from {self.start}"
