"""An API client for merges of the demo's sample results."""

import gzip
import re

from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.queue_names import COMPUTE_QUEUE
from jobs.worker import run_queued_jobs
from merges.models import RESULT_FILE_NAME
from portal.demo.layout import SAMPLE_DIRECTORY
from tests.support.clients import ApiClient

RESULTS_DIRECTORY = SAMPLE_DIRECTORY / "results"


class MergeClient(ApiClient):
    """`files` maps file names to contents. `merge` is the API's JSON representation of a merge."""

    def read_sample_shards(self, extension="tsv"):
        names = (f"shard_{index:02}.{extension}" for index in range(2))
        return {name: (RESULTS_DIRECTORY / f"demo_nucl_{name}").read_bytes() for name in names}

    def create_uploads(self, files):
        return [SimpleUploadedFile(name, data) for name, data in files.items()]

    def submit_merge(self, files=None, **fields):
        if files is None:
            return self.post("/api/merges", fields, content_type="application/json")
        return self.post("/api/merges", {"files": self.create_uploads(files), **fields})

    def run_worker(self):
        """Run the jobs in the compute queue."""
        run_queued_jobs(0, COMPUTE_QUEUE)

    def run_merge(self, files=None, **fields):
        """Submit a merge, run its job, and return the merge."""
        response = self.submit_merge(files, **fields)
        assert response.status_code == 202, response.content
        self.run_worker()
        return self.get_json(f"merges/{response.json()['id']}")

    def download_file(self, merge, file_name=RESULT_FILE_NAME):
        assert merge["state"] == "succeeded", merge["job"]["message"]
        return self.get(merge["downloads"][file_name]).getvalue()

    def matches_unsharded_search(self, merge, extension="tsv"):
        """Return whether the result equals the search of the full database, except for the database name."""
        actual = gzip.decompress(self.download_file(merge))
        expected = (RESULTS_DIRECTORY / f"demo_nucl_whole.{extension}").read_bytes()
        return _remove_database_name(actual) == _remove_database_name(expected)


def _remove_database_name(output):
    return re.sub(rb"(# Database: |<BlastOutput_db>).*", b"", output)
