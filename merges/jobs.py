lazy from django.urls import reverse

from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue_names import COMPUTE_QUEUE
from jobs.registry import JobType
from merges.models import READ_ANY_PERMISSION
lazy from merges.execution import run_merge


class MergeJob(JobType):
    name = "merge"
    label = "Merge"
    queue = COMPUTE_QUEUE
    permission = "merges.add_merge"
    details_permission = READ_ANY_PERMISSION

    def run(self, context: JobContext) -> JobResult:
        return run_merge(context)

    @classmethod
    def get_subject_url(cls, job: Job) -> str:
        return reverse("admin:merges_merge_change", args=[job.subject])
