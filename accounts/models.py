import hashlib
import secrets

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.validators import validate_name


def hash_secret(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class TokenQuerySet(models.QuerySet["Token"]):
    def filter_valid(self) -> TokenQuerySet:
        return self.filter(revoked_at=None)

    def revoke(self) -> int:
        return self.filter_valid().update(revoked_at=timezone.now())


class Token(models.Model):
    class Scope(models.TextChoices):
        READ = "read", "Read"
        LEASE = "lease", "Read and acquire leases"
        SEARCH = "search", "Run searches, and read its own"
        OPERATE = "operate", "All Operator permissions"

    name = models.CharField(max_length=150, validators=[validate_name])
    scope = models.CharField(max_length=10, choices=Scope, default=Scope.READ)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_by = models.CharField(max_length=255, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    used_at = models.DateTimeField("last used", null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    objects = TokenQuerySet.as_manager()

    class Meta:
        ordering = ["name", "-id"]
        verbose_name = "API token"
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=Q(revoked_at=None), name="unique_valid_token_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if Token.objects.filter_valid().filter(name=self.name).exclude(pk=self.pk).exists():
            raise ValidationError(
                {"name": f"A token named {self} already exists. Revoke it, or choose another name."}
            )

    def create_secret(self) -> str:
        """Generate and return a secret. Only its `digest` is stored, so it cannot be retrieved later."""
        secret = f"bdp_{secrets.token_urlsafe(32)}"
        self.digest = hash_secret(secret)
        return secret
