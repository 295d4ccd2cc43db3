import pytest

from databases.sources import download
from databases.sources.archives import ArchiveUpstream
from databases.sources.gcs import GcsUpstream
from databases.sources.s3 import S3Upstream

UPSTREAM_CLASSES = {"archives": ArchiveUpstream, "s3": S3Upstream, "gcs": GcsUpstream}


@pytest.fixture
def upstream(mirror, http_client):
    return UPSTREAM_CLASSES[mirror.kind](mirror.url, http_client)


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(download, "RANGE_BYTES", 10_000)
