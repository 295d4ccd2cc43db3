"""Lists and runs the jobs that the code under test has queued."""

from jobs.foreground import run_in_foreground
from jobs.models import Job


def list_queued_jobs():
    """Return (kind, subject, params) for each queued job, oldest first."""
    jobs = Job.objects.filter(state="queued").order_by("pk")
    return [(job.kind, job.subject, job.params) for job in jobs]


def run_jobs_in_foreground():
    """Run the jobs that are queued now, and return them. Jobs that they enqueue stay queued."""
    return run_in_foreground(list(Job.objects.filter(state="queued")))
