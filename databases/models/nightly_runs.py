from django.db import models
from django.utils import timezone


class NightlyRun(models.Model):
    started_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{timezone.localtime(self.started_at):%Y-%m-%d %H:%M}"


class NightlyRunResult(models.Model):
    nightly_run = models.ForeignKey(NightlyRun, models.CASCADE, related_name="results")
    database = models.ForeignKey("Database", models.CASCADE, related_name="nightly_results")
    job = models.ForeignKey("jobs.Job", models.SET_NULL, null=True, blank=True, related_name="+")
    # Empty until the job has ended.
    outcome = models.CharField(max_length=20, blank=True)
    reason = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.database}: {self.outcome}"
