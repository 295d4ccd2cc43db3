import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone


class JobQuerySet(models.QuerySet["Job"]):
    def filter_runnable(self) -> JobQuerySet:
        """Return the queued jobs that could start now, longest waiting first."""
        busy_resources = Job.objects.filter(state=Job.State.RUNNING).values("resource")
        due_jobs = self.filter(state=Job.State.QUEUED, run_after__lte=timezone.now())
        return due_jobs.exclude(resource__in=busy_resources).order_by("run_after", "id")


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    ACTIVE_STATES = (State.QUEUED, State.RUNNING)

    kind = models.CharField(max_length=40)
    # The object that the job modifies, such as "database:nt". At most one job runs per resource.
    resource = models.CharField(max_length=255, db_index=True)
    params = models.JSONField(default=dict, blank=True)
    params_digest = models.CharField(max_length=64)
    # State that an attempt saves so that the next one can resume.
    checkpoint = models.JSONField(default=dict, blank=True)
    requested_by = models.CharField(max_length=255)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    queue = models.CharField(max_length=20)
    cancel_requested = models.BooleanField(default=False)
    crash_count = models.PositiveIntegerField(default=0)
    outcome = models.CharField(max_length=20, blank=True)
    message = models.TextField(blank=True)

    phase = models.CharField(max_length=255, blank=True)
    bytes_done = models.BigIntegerField(default=0)
    bytes_total = models.BigIntegerField(default=0)
    bytes_per_second = models.FloatField(default=0)

    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    run_after = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True, blank=True)
    started_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        permissions = [("cancel_job", "Can cancel a job")]
        constraints = [
            models.UniqueConstraint(
                fields=["resource"], condition=Q(state="running"), name="unique_running_job_resource"
            ),
            models.UniqueConstraint(
                fields=["kind", "resource", "params_digest"],
                condition=Q(state__in=["queued", "running"], cancel_requested=False),
                name="unique_active_job_request",
            ),
        ]

    def __str__(self) -> str:
        return f"job {self.pk} ({self.kind} {self.subject})"

    @property
    def subject(self) -> str:
        return self.resource.partition(":")[2]

    @property
    def active(self) -> bool:
        return self.state in self.ACTIVE_STATES

    @property
    def seconds_left(self) -> float | None:
        if self.state != self.State.RUNNING or self.bytes_per_second < 1:
            return None
        return max(self.bytes_total - self.bytes_done, 0) / self.bytes_per_second


class Attempt(models.Model):
    """One process's execution of a job. `id` is its fencing token: without this row it must not write."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    is_coordinator = models.BooleanField(default=True)
    cancelled = models.BooleanField(default=False)
    host = models.CharField(max_length=255)
    process = models.CharField(max_length=40)
    last_heartbeat_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.host} {self.process}"


class LogLine(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="log")
    created_at = models.DateTimeField(default=timezone.now)
    is_warning = models.BooleanField(default=False)
    text = models.TextField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Semaphore(models.Model):
    """A named concurrency limit. Its row lock orders the SemaphoreRequests."""

    name = models.CharField(max_length=255, primary_key=True)
    request_count = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return self.name


class SemaphoreRequest(models.Model):
    semaphore = models.ForeignKey(Semaphore, models.CASCADE)
    attempt = models.ForeignKey(Attempt, models.CASCADE)

    def __str__(self) -> str:
        return f"{self.semaphore_id} {self.pk}"


class ServiceHeartbeat(models.Model):
    """When one process last ran `service`, which is "beat" or the name of a queue."""

    service = models.CharField(max_length=40)
    host = models.CharField(max_length=255)
    process = models.CharField(max_length=40)
    # Null while the process starts.
    seen_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["service", "host", "process"], name="one_heartbeat_per_process")
        ]

    def __str__(self) -> str:
        return f"{self.service} on {self.host}"
