lazy from django.urls import reverse

from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue_names import SEARCH_QUEUE
from jobs.registry import JobType
from searches.models import READ_ANY_PERMISSION, SearchTask
lazy from searches.execution.coordinator import assist_search, run_search


class SearchJob(JobType):
    name = "search"
    label = "Search"
    queue = SEARCH_QUEUE
    permission = "searches.add_search"
    details_permission = READ_ANY_PERMISSION

    def run(self, context: JobContext) -> JobResult:
        return run_search(context)

    def assist_coordinator(self, context: JobContext) -> JobResult:
        assist_search(context)
        return super().assist_coordinator(context)

    def on_cancel(self, job: Job) -> None:
        """Release the running tasks. Each worker stops its BLAST process at its next heartbeat."""
        running_tasks = SearchTask.objects.filter(search__job=job, state=SearchTask.State.RUNNING)
        running_tasks.update(state=SearchTask.State.PENDING, claimed_by=None)

    @classmethod
    def get_subject_url(cls, job: Job) -> str:
        return reverse("admin:searches_search_change", args=[job.subject])
