from urllib.parse import urlencode

lazy from django.urls import reverse

from databases.jobs.base import resume_source
from databases.models import Source
from jobs.context import JobContext, JobResult
from jobs.models import Job
from jobs.queue import enqueue_job
from jobs.queue_names import QUICK_QUEUE
from jobs.registry import JobType
lazy from databases.services import catalog


def get_catalog_url(source_name: str) -> str:
    return f"{reverse('admin:databases_catalogentry_changelist')}?{urlencode({'source': source_name})}"


class CatalogJob(JobType):
    name = "catalog"
    label = "Refresh catalog"
    queue = QUICK_QUEUE
    permission = "databases.refresh_source"

    # Keeps the cached taxonomy probe, for a command that only looks up a name.
    names_only: bool = False

    def run(self, context: JobContext) -> JobResult:
        return catalog.refresh_catalog(context, self.names_only)

    def submit(self, source: Source, requested_by: str, *, dispatch: bool = True) -> Job:
        resume_source(source.pk)
        return enqueue_job(
            self.name, f"source:{source.name}", self.get_parameters(), requested_by, dispatch=dispatch
        )

    @classmethod
    def get_subject_url(cls, job: Job) -> str:
        return get_catalog_url(job.subject)
