import json
import shutil

import pytest
from django.db import transaction

from databases import models
from databases.names import MANIFEST_FILE_NAME
from tests.support.mirror import make_database


def delete_sql_rows():
    with transaction.atomic():
        for model in (models.Version, models.Database, models.TaxonomySet, models.Source):
            model.objects.all().delete()


def get_database_statuses(site, *arguments):
    # A manifest has millisecond precision, and Django omits the fraction if microsecond is 0.
    return json.loads(site("status", *arguments, "--json").replace(".000Z", "Z"))["databases"]


def get_history(site):
    [database_status] = get_database_statuses(site, "nt")
    for version in (database_status["live"], *database_status["versions"]):
        del version["verified_at"]
    periods = get_database_statuses(site, "--at", database_status["live"]["live_at"][:10])
    return (
        database_status["source"],
        database_status["keep"],
        database_status["versions"],
        [(period["from"], period["live"]["label"]) for period in periods],
    )


@pytest.fixture
def site_with_history(site, mirror, settings):
    """`site` with three versions of nt: one pruned, one live and pinned, and one rolled back."""
    settings.GRACE_DAYS = 0
    for seed in range(3):
        mirror.publish_release(make_database(seed=seed))
        site("sync", "nt")
    site("rollback", "nt")
    site("pin", "nt")
    site("shards", "nt", "2")
    mirror.clear_request_log()
    return site


def test_adopt_restores_store_with_version_history(site_with_history, mirror):
    expected_history = get_history(site_with_history)
    delete_sql_rows()
    assert "nt: registered" in site_with_history("adopt", str(site_with_history.store.root))
    assert get_history(site_with_history) == expected_history
    assert not mirror.requests
    site_with_history("verify", "nt", "--deep")
    assert "rolled back" in site_with_history("sync", "nt")
    assert mirror.count_volume_bytes() == 0
    assert site_with_history.get_database().nightly


def test_store_registration_is_idempotent(site_with_history):
    expected_history = get_history(site_with_history)
    site_with_history("adopt", "--store", "local")
    assert get_history(site_with_history) == expected_history


def test_adopt_registers_moved_store_by_directory(site_with_history, tmp_path):
    delete_sql_rows()
    shutil.move(site_with_history.store.root, tmp_path / "shared")
    site_with_history("adopt", str(tmp_path / "shared"))
    assert site_with_history.get_database().store.name == "shared"
    site_with_history("verify", "nt")


def test_sync_rejects_store_with_unregistered_versions(site_with_history, mirror):
    live_files = site_with_history.inspector.read_files("nt")
    delete_sql_rows()
    site_with_history("source", "add", "mirror", "--kind", "archives", "--url", mirror.url, "--default")
    assert "blastdepot adopt --store local" in site_with_history("sync", "nt", expected_status=1)
    assert site_with_history.inspector.read_files("nt") == live_files
    site_with_history("adopt", "--store", "local")
    assert site_with_history.get_live_version().pinned


def test_adopt_restores_removed_database_with_pruned_versions(installed_site):
    installed_site("remove", "nt")
    delete_sql_rows()
    installed_site("adopt", str(installed_site.store.root))
    assert installed_site.get_database().removed_at
    assert [version.state for version in models.Version.objects.all()] == ["pruned"]


def test_adopt_reports_missing_file_and_sync_repairs_it(installed_site):
    delete_sql_rows()
    (installed_site.store.root / "nt" / "nt.01.nsq").unlink()
    assert "nt.01.nsq is missing" in installed_site(
        "adopt", str(installed_site.store.root), expected_status=1
    )
    assert "updated" in installed_site("sync", "nt")


@pytest.mark.parametrize(
    "corrupt_manifest",
    [
        lambda document: document.update(format=2),
        lambda document: document.update(sequences="many"),
        lambda document: document.update(files=None),
        lambda document: document.pop("created_at"),
        lambda document: document["files"][0].update(name="../../../outside"),
    ],
    ids=["unknown format", "non-integer count", "null files", "missing created_at", "path traversal"],
)
def test_adopt_reports_invalid_manifest_and_changes_no_files(installed_site, corrupt_manifest):
    path = installed_site.store.root / "nt" / MANIFEST_FILE_NAME
    corrupt_manifest(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    live_files = installed_site.inspector.read_files("nt")
    delete_sql_rows()
    assert f"{MANIFEST_FILE_NAME} cannot be read" in installed_site(
        "adopt", str(installed_site.store.root), expected_status=1
    )
    assert installed_site.inspector.read_files("nt") == live_files
