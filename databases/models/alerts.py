from django.db import models
from django.utils import timezone


class Alert(models.Model):
    """A reported condition. It is stored so that each channel is notified only once."""

    key = models.CharField(max_length=255, db_index=True)
    severity = models.CharField(max_length=10, default="warning")
    database = models.ForeignKey("Database", models.SET_NULL, null=True, blank=True, related_name="+")
    text = models.TextField()
    raised_at = models.DateTimeField(default=timezone.now)
    cleared_at = models.DateTimeField(null=True, blank=True)
    # The channels that have not been notified since the alert was raised or cleared.
    pending_channels = models.JSONField(default=list, blank=True)
    # Until this time, a delivery is in progress or is backing off after a failure.
    locked_until = models.DateTimeField("delivery locked until", default=timezone.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["key"], condition=models.Q(cleared_at=None), name="unique_open_alert_key"
            )
        ]

    def __str__(self) -> str:
        return self.key


class HookFailure(models.Model):
    """The error of the publish hook for a database's most recent publish."""

    database = models.OneToOneField("Database", models.CASCADE, related_name="+")
    text = models.TextField()

    def __str__(self) -> str:
        return self.text
