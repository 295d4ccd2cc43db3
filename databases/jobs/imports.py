"""Jobs that create versions from files that exist already."""

from databases.jobs.base import DatabaseJob
from databases.models import Database
from databases.services.job_names import STAGES_VERSION_TAG
from jobs.context import JobContext, JobResult
from jobs.queue_names import TRANSFER_QUEUE
lazy from databases.services.imports import adopt, restore


class AdoptJob(DatabaseJob):
    name = "adopt"
    label = "Adopt"
    queue = TRANSFER_QUEUE
    tags = frozenset({STAGES_VERSION_TAG})
    prunes_afterwards = True

    # Empty for the flat copy in an Azure store.
    directory: str = ""
    root: str = ""
    move: bool = False

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return adopt.adopt_database(context, database, self.directory, self.move, self.root)


class RegisterJob(DatabaseJob):
    name = "register"
    label = "Register the store's versions"
    queue = TRANSFER_QUEUE
    reconciles_first = False  # SQL does not know the store's live version yet.

    def run_on_database(self, context: JobContext, database: Database) -> JobResult:
        return restore.register_versions(context, database)
