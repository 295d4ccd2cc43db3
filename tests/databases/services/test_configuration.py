"""The commands and the admin forms apply the same validation to stores and sources."""

import shutil

import pytest

from databases.models import CatalogEntry, Source, Store
from databases.services.lookup import get_catalog
from merges.models import Merge
from tests.support.clients import create_role_client
from tests.support.pages import STORE_FORM, get_change_url, get_page_text


@pytest.fixture(params=["command", "form"])
def store_saver(request, site):
    """Return a function that saves a store and returns the error, which is empty on success."""

    def save_with_command(name, **fields):
        options = [
            argument
            for key, value in fields.items()
            for argument in (f"--{key.replace('directory', 'folder').replace('_', '-')}", str(value))
        ]
        output = site("store", "add", name, "--kind", "filesystem", *options, expected_status=None)
        return "" if output.startswith(("Added", "Changed")) else output

    def save_with_form(name, **fields):
        store = Store.objects.filter(name=name).first()
        url = get_change_url(store) if store else "/admin/databases/store/add/"
        response = client.post(url, STORE_FORM | {"name": name, "is_default": bool(store)} | fields)
        return "" if response.status_code == 302 else get_page_text(response)

    client = create_role_client("superuser")
    return save_with_command if request.param == "command" else save_with_form


def test_invalid_store_settings_are_rejected(store_saver, settings, tmp_path):
    (tmp_path / "link").symlink_to(settings.HOME / "blastdb")
    for fields, expected_error in [
        ({"directory_mode": "0644"}, "Use 0755"),
        ({"file_mode": "0200"}, "cannot read a file"),
        ({"group": "no-such-group"}, "no group 'no-such-group'"),
        ({"path": tmp_path / "link"}, "overlaps that of the store local"),
        ({"path": settings.HOME / "blastdb/.versions"}, "overlaps that of the store local"),
        ({"path": settings.PRIVATE}, "secrets"),
        ({"path": settings.PRIVATE / "inside"}, "secrets"),
        ({"path": "/proc/blastdb"}, "Cannot write to"),
    ]:
        assert expected_error in store_saver("other", **{"path": tmp_path / "store"} | fields)
    assert store_saver("other", path=tmp_path / "store", directory_mode="2750") == ""


def test_store_path_change_requires_versions_at_new_location(installed_site, store_saver, tmp_path):
    assert "does not contain the live version of nt" in store_saver("local", path=tmp_path / "moved")
    assert not (tmp_path / "moved").exists()
    shutil.copytree(installed_site.store.root, tmp_path / "moved", symlinks=True)
    assert store_saver("local", path=tmp_path / "moved") == ""
    installed_site("verify", "nt")


def test_source_url_change_discards_cached_catalog(installed_site, make_mirror):
    assert CatalogEntry.objects.exists()
    installed_site("source", "add", "mirror", "--kind", "archives", "--url", make_mirror().url)
    assert not get_catalog(Source.objects.get()).exists()


def test_store_with_merge_files_cannot_be_removed(site, tmp_path):
    site("store", "add", "results", "--kind", "filesystem", "--path", str(tmp_path))
    store = Merge.objects.create(store=Store.objects.get(name="results")).store
    assert "contains the files of 1 merge" in site("store", "remove", "results", expected_status=1)
    response = create_role_client("superuser").post(
        f"/admin/databases/store/{store.pk}/delete/", {"post": "yes"}
    )
    assert "contains the files of 1 merge" in get_page_text(response)
