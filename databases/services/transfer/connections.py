"""Create the HTTP client and the Upstream for a source."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings

from databases.models import Source
from databases.sources.archives import ArchiveUpstream
from databases.sources.base import Upstream
from databases.sources.gcs import GcsUpstream
from databases.sources.http import HttpClient, RequestLimiter, TimeoutConfig
from databases.sources.s3 import S3Upstream

UPSTREAM_CLASSES: dict[str, type[Upstream]] = {
    "archives": ArchiveUpstream,
    "s3": S3Upstream,
    "gcs": GcsUpstream,
}


def create_http_client(limiter: RequestLimiter | None = None, max_connections: int = 4) -> HttpClient:
    return HttpClient(
        limiter, TimeoutConfig(settings.FIRST_RETRY_SECONDS, settings.STALL_SECONDS), max_connections
    )


@contextmanager
def open_upstream(source: Source, limiter: RequestLimiter | None) -> Iterator[Upstream]:
    with closing(create_http_client(limiter, source.max_connections)) as client:
        yield UPSTREAM_CLASSES[source.kind](source.url, client)
