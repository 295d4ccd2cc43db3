from contextlib import suppress
from pathlib import Path, PurePath

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from core.exceptions import DepotError
from core.validators import convert_to_validation_error, validate_name
from databases.models.validators import validate_folder_url
from databases.storage import store_index
from databases.storage.base import Storage
from databases.storage.filesystem.disk import Disk

_validate_mode = RegexValidator(r"\A[0-7]{3,4}\Z", "Enter an octal mode, such as 0644.")
_validate_variable_name = RegexValidator(
    r"\A[A-Z_][A-Z0-9_]*\Z", "Enter the name of the environment variable, not its value."
)


class Store(models.Model):
    class Kind(models.TextChoices):
        FILESYSTEM = "filesystem", "File system"
        AZURE = "azure", "Azure Blob Storage"

    name = models.CharField(max_length=150, unique=True, validators=[validate_name])
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.FILESYSTEM)
    is_default = models.BooleanField("default", default=False, help_text="Used when no store is specified.")

    path = models.CharField(
        max_length=1000, blank=True, help_text="Absolute, or relative to BLASTDEPOT_HOME."
    )
    owner = models.CharField(max_length=100, blank=True)
    group = models.CharField(max_length=100, blank=True)
    directory_mode = models.CharField(max_length=4, default="0755", validators=[_validate_mode])
    file_mode = models.CharField(max_length=4, default="0644", validators=[_validate_mode])

    container = models.CharField(max_length=63, default="blast-db")
    account_url = models.CharField(
        "account URL", max_length=500, blank=True, validators=[validate_folder_url]
    )
    secret_variable = models.CharField(
        max_length=100,
        default="AZURE_STORAGE_CONNECTION_STRING",
        validators=[_validate_variable_name],
        help_text="The environment variable that contains the connection string or, "
        "with an account URL, a SAS.",
    )
    flat_copy_enabled = models.BooleanField(
        "keep flat copies",
        default=True,
        help_text="Keep a copy of the live version under the <db>/ prefix, for ElasticBLAST.",
    )
    window_start = models.TimeField(
        null=True,
        blank=True,
        help_text="The start of the daily maintenance window, in which flat copies are replaced.",
    )
    window_hours = models.PositiveIntegerField(
        default=2, validators=[MinValueValidator(1), MaxValueValidator(24)]
    )
    server_side_copy = models.BooleanField(
        default=False,
        help_text="Azure copies files directly from the source bucket. No SHA-256 is recorded for them.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: object, **kwargs: object) -> None:
        if self.is_default:
            Store.objects.exclude(pk=self.pk).update(is_default=False)
        super().save(*args, **kwargs)  # type: ignore[arg-type]

    def clean(self) -> None:
        if self.kind == self.Kind.FILESYSTEM and not self.path:
            raise ValidationError({"path": "A file system store requires a directory path."})
        with convert_to_validation_error():
            self.open_storage()
        saved_store = Store.objects.filter(pk=self.pk).first()
        if saved_store and saved_store.kind != self.kind and self.databases.exists():
            raise ValidationError({"kind": "A store that has databases cannot change its kind."})
        if self.kind == self.Kind.FILESYSTEM:
            self._validate_access()
        if saved_store is None or saved_store.location != self.location:
            self._validate_location()

    def _validate_access(self) -> None:
        directory_mode, file_mode = int(self.directory_mode, 8), int(self.file_mode, 8)
        search_bits = (directory_mode & 0o444) >> 2
        if (usable_mode := directory_mode | search_bits | 0o700) != directory_mode:
            message = f"A directory with mode {self.directory_mode} cannot be used. Use {usable_mode:04o}."
            raise ValidationError({"directory_mode": message})
        if not file_mode & 0o400:
            message = f"The owner cannot read a file with mode {self.file_mode}. Use {file_mode | 0o600:04o}."
            raise ValidationError({"file_mode": message})
        with convert_to_validation_error():
            Disk(self.owner, self.group, directory_mode, file_mode).resolve_owner_ids()

    def _validate_location(self) -> None:
        location = self._resolve_location()
        if self.kind == self.Kind.FILESYSTEM:
            private_directory = Path(settings.PRIVATE).resolve()
            if location.is_relative_to(private_directory) or location == private_directory.parent:
                raise ValidationError(
                    {"path": f"{private_directory} contains the portal's secrets. Use another path."}
                )
        for other in Store.objects.filter(kind=self.kind).exclude(pk=self.pk):
            other_location = other._resolve_location()
            if location.is_relative_to(other_location) or other_location.is_relative_to(location):
                raise ValidationError(f"The location overlaps that of the store {other} ({other.location}).")

    def _resolve_location(self) -> PurePath:
        """Return a value that is equal for all spellings of one location. Makes no network request."""
        if self.kind == self.Kind.FILESYSTEM:
            return self.root.resolve()
        if not self.account_url:
            with suppress(DepotError):  # This process may lack the connection string.
                return PurePath(self.open_storage().get_location("").lower())
        return PurePath(self.location.lower())

    @property
    def root(self) -> Path:
        return Path(settings.HOME, self.path)

    @property
    def location(self) -> str:
        if self.kind == self.Kind.FILESYSTEM:
            return str(self.root)
        return f"{self.account_url.rstrip('/') or '$' + self.secret_variable}/{self.container}"

    def open_storage(self) -> Storage:
        access = store_index.FileAccess(
            self.owner, self.group, int(self.directory_mode, 8), int(self.file_mode, 8)
        )
        return store_index.open_storage(settings.HOME, self.serialize_index_entry(), access)

    def serialize_index_entry(self) -> dict[str, str]:
        """Return the store's entry in stores.json. The keys are part of the released interface."""
        return {
            "name": self.name,
            "kind": self.kind,
            "path": self.path,
            "container": self.container,
            "account_url": self.account_url,
            "secret_variable": self.secret_variable,
        }
