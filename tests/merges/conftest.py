import pytest

from tests.support.clients import create_user_client
from tests.support.merges import MergeClient


@pytest.fixture
def merge_client(transactional_db):
    """A `MergeClient` that is signed in as an operator."""
    return create_user_client("operator", "Operator", client_class=MergeClient)


@pytest.fixture
def merge_root(settings, tmp_path):
    """An empty directory that is the only entry of `MERGE_ROOTS`."""
    directory = tmp_path / "results"
    directory.mkdir()
    settings.MERGE_ROOTS = [str(directory)]
    return directory
