"""Corruption and outages in an Azure store."""

import pytest

from core.exceptions import DepotError
from databases.cli import locate
from databases.models import Store
from tests.support.clients import create_role_client
from tests.support.jobs import run_jobs_in_foreground
from tests.support.marks import s3_mirror
from tests.support.mirror import make_database
from tests.support.pages import STORE_FORM, get_change_url, get_page_text
from tests.support.state import get_alert_keys

pytestmark = pytest.mark.azure_store


def corrupt_blob(site, path):
    """Zero the content of the blob at `path` and keep its metadata, to simulate silent corruption."""
    blob = site.inspector.container.get_blob_client(path)
    properties = blob.get_blob_properties()
    blob.upload_blob(bytes(properties.size), overwrite=True, metadata=properties.metadata)


@s3_mirror
def test_copies_of_a_corrupt_blob_are_withdrawn_and_repaired(site):
    site("sync", "nt")
    first_version = site.get_live_version()
    corrupt_blob(site, f"{first_version.directory}/nt.01.nsq")
    corrupt_blob(site, "nt/nt.01.nsq")
    site.sync_release(extended_build := make_database(volume_count=4))

    assert "No version is live" in site("verify", "nt", expected_status=1)

    assert not {"nt/nt.nal", "nt/nt.01.nsq", ".live/nt.json"} & set(site.inspector.list_blob_names())
    for arguments in (["nt"], ["nt", "--version", first_version.label]):
        with pytest.raises(DepotError, match="is corrupt"):
            locate.run_path(arguments)
    run_jobs_in_foreground()
    site.inspector.assert_serves(extended_build)
    assert get_alert_keys() == []


def test_store_form_contacts_azure_outside_its_transaction(site):
    """The autouse fixture in tests/conftest.py fails this test on a request inside a transaction."""
    site("sync", "nt")
    form = STORE_FORM | {"name": "cloud", "kind": "azure", "container": "another-container"}
    response = create_role_client("superuser").post(get_change_url(Store.objects.get(name="cloud")), form)
    assert "does not contain the live version of nt" in get_page_text(response)
