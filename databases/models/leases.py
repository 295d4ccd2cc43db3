import hashlib
import secrets
import uuid

from django.db import models
from django.utils import timezone


class LeaseQuerySet(models.QuerySet["Lease"]):
    def current(self) -> LeaseQuerySet:
        return self.filter(expires_at__gt=timezone.now())


class Lease(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    version = models.ForeignKey("Version", models.CASCADE, related_name="leases")
    holder = models.CharField(max_length=255)
    # The account or token that acquired the lease through the API.
    taken_by = models.CharField(max_length=255, blank=True)
    # The SHA-256 of the secret that renews and releases it. Empty for a lease from version 0.1.0.
    secret_digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField("since", default=timezone.now)
    expires_at = models.DateTimeField()

    objects = LeaseQuerySet.as_manager()

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return self.holder

    def create_secret(self) -> str:
        """Generate and return a secret. Only `secret_digest` is stored, so it cannot be retrieved later."""
        secret = secrets.token_urlsafe(32)
        self.secret_digest = _hash_secret(secret)
        return secret

    def is_held_by(self, caller_name: str, secret: str) -> bool:
        if not self.secret_digest:
            return self.taken_by == caller_name
        return secrets.compare_digest(self.secret_digest, _hash_secret(secret))


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
