from functools import cached_property

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.db.models import F, Max
from django.utils import timezone

from core.exceptions import DepotError
from databases.models.validators import validate_database_name, validate_location
from databases.models.version import Version
lazy from databases.storage.base import Storage


class DatabaseQuerySet(models.QuerySet["Database"]):
    def tracked(self) -> DatabaseQuerySet:
        return self.filter(removed_at=None)


class Database(models.Model):
    """A BLAST database that is mirrored from `source`, built from `fasta`, or adopted with neither set."""

    class InUsePolicy(models.TextChoices):
        DEFER = "defer", "Wait until the live version has no readers"
        SWITCH = "switch", "Switch immediately; readers keep the old version"

    name = models.CharField(max_length=150, unique=True, validators=[validate_database_name])
    source = models.ForeignKey("Source", models.PROTECT, null=True, blank=True, related_name="databases")
    store = models.ForeignKey("Store", models.PROTECT, related_name="databases")
    nightly = models.BooleanField("sync nightly", default=True)
    in_use_policy = models.CharField(
        "when in use", max_length=10, choices=InUsePolicy, default=InUsePolicy.DEFER
    )
    keep_count = models.PositiveIntegerField(
        "versions to keep",
        default=2,
        validators=[MinValueValidator(1)],
        help_text="Includes the live version.",
    )

    fasta = models.CharField("FASTA path or URL", max_length=2000, blank=True, validators=[validate_location])
    fasta_dbtype = models.CharField(
        "type",
        max_length=4,
        blank=True,
        choices=[("nucl", "Nucleotide"), ("prot", "Protein")],
        help_text="If empty, it is detected from the sequences.",
    )
    fasta_title = models.CharField("title", max_length=1000, blank=True)
    parse_seqids = models.BooleanField("parse sequence ids", default=False)
    taxid_map = models.CharField(max_length=2000, blank=True, validators=[validate_location])
    max_file_size = models.CharField(
        "maximum volume size",
        max_length=20,
        blank=True,
        validators=[RegexValidator(r"\A\d+([KMG]i?)?B?\Z", "Enter a size such as 500MB.")],
    )

    live = models.ForeignKey("Version", models.SET_NULL, null=True, blank=True, related_name="+")
    # The version that would be live if it were not corrupt. Kept until it is repaired or replaced.
    withdrawn = models.ForeignKey("Version", models.SET_NULL, null=True, blank=True, related_name="+")
    # Whether `live` has changed and the store's pointer has not been updated yet.
    pointer_pending = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    # A removed database keeps its rows, so that its history can still be queried.
    removed_at = models.DateTimeField(null=True, blank=True)
    checked_at = models.DateTimeField(null=True, blank=True)
    upstream_date = models.CharField(max_length=10, blank=True)
    upstream_fingerprint = models.CharField(max_length=64, blank=True)
    gone_upstream = models.BooleanField(default=False)
    # The error of the last update. A successful update clears it.
    error = models.TextField(blank=True)
    # Set with each publish, so that a crash cannot skip the publish hook.
    hook_pending = models.BooleanField(default=False)
    flat_copy_state = models.JSONField(default=dict, blank=True)

    objects = DatabaseQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        permissions = [
            ("check_database", "Can check for updates"),
            ("sync_database", "Can sync a database"),
            ("reprepare_database", "Can re-prepare a database"),
            ("backfill_database", "Can backfill taxonomy"),
            ("retry_database", "Can retry failed files"),
            ("verify_database", "Can verify a database"),
            ("install_database", "Can install an update now"),
            ("rollback_database", "Can roll a database back"),
            ("pin_database", "Can pin and unpin versions"),
            ("prune_database", "Can prune old versions"),
            ("remove_database", "Can remove a database"),
            ("shards_database", "Can create shards"),
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.taxid_map and not self.fasta:
            raise ValidationError({"taxid_map": "A taxid map requires a FASTA file."})
        if (
            self.has_stored_versions
            and Database.objects.filter(pk=self.pk).exclude(store=self.store_id).exists()
        ):
            raise ValidationError(
                f"{self} has stored versions, so its store cannot be changed. "
                f"Run `blastdepot remove {self}` first."
            )

    @property
    def has_stored_versions(self) -> bool:
        return self.pk is not None and self.versions.exclude(state="pruned").exists()

    @property
    def resource(self) -> str:
        return f"database:{self.name}"

    @property
    def intended_version(self) -> Version | None:
        """The version that updates are compared with: `withdrawn` if it is set, otherwise `live`."""
        if version := self.withdrawn or self.live:
            version.database = self
        return version

    @property
    def update_available(self) -> bool:
        version = self.intended_version
        if not self.upstream_fingerprint or version is None:
            return bool(self.upstream_fingerprint)
        is_older = not self.fasta and version.is_newer_than(self.upstream_date)
        return version.fingerprint != self.upstream_fingerprint and not is_older

    @property
    def needs_backfill(self) -> bool:
        final_states = (Version.Taxonomy.COMPLETE, Version.Taxonomy.OFF)
        live = self.live
        return bool(self.source_id and live and not live.pinned and live.taxonomy_state not in final_states)

    @property
    def is_corrupt(self) -> bool:
        return self.withdrawn_id is not None or bool(self.live and self.live.corruption)

    @cached_property
    def storage(self) -> Storage:
        return self.store.open_storage()

    def update_fields(self, **fields: object) -> None:
        """Set and save only `fields`, because a user may be editing the other fields."""
        for name, value in fields.items():
            setattr(self, name, value)
        self.save(update_fields=list(fields))

    def lock_row(self) -> None:
        """Lock the row until the transaction ends, and reload `live`, `withdrawn` and `pointer_pending`.

        The lock serializes lease acquisition, publishing and pruning.
        """
        Database.objects.filter(pk=self.pk).update(keep_count=F("keep_count"))
        self.refresh_from_db(fields=["live", "withdrawn", "pointer_pending"])

    def get_previous_version(self) -> Version | None:
        """Return the default rollback target: the intact, unrejected version that was live most recently."""
        candidates = self.versions.filter(state="retired", rejected=False, corruption="")
        # Order by the primary key of the live period, which does not depend on the system clock.
        return (
            candidates.annotate(last_period_id=Max("periods", default=0))
            .order_by("-last_period_id", "-pk")
            .first()
        )

    def get_version(self, label: str = "") -> Version:
        """Return the version with `label`, or the live version if `label` is empty."""
        if not label:
            if self.live is None and self.withdrawn:
                raise DepotError(
                    f"{self} has no live version, because version {self.withdrawn} is corrupt: "
                    f"{self.withdrawn.corruption} Run `blastdepot status {self}`."
                )
            if self.live is None:
                raise DepotError(f"{self} is not installed yet. Run `blastdepot sync {self}`.")
            self.live.database = self
            return self.live
        if version := self.versions.filter(label=label).first():
            return version
        raise DepotError(
            f"{self} has no version {label[:100]}. Run `blastdepot status {self}` to list its versions."
        )
