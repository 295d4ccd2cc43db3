from django.db import models
from django.utils import timezone


class FlagChange(models.Model):
    name = models.CharField(max_length=100, db_index=True)
    # Null if the override was removed, so that the environment variable applies.
    value = models.BooleanField(null=True)
    description = models.TextField()
    changed_by = models.CharField(max_length=255)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()  # constance's permissions cover the flags and their history.

    def __str__(self) -> str:
        return f"{self.name}: {self.description}"
