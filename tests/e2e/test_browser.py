"""An operator's main workflow in Chromium, against the real web server, workers and beat."""

import gzip
from pathlib import Path

import pytest
from playwright.sync_api import expect

from portal.demo.layout import SAMPLE_DIRECTORY
from tests.support.browser import click_element, open_portal
from tests.support.mirror import make_database

SETUP_SCRIPT = """
from databases.models import Source

Source.objects.all().delete()
Source.objects.create(name="mirror", kind="archives", url={url!r}, is_default=True)
"""


@pytest.fixture
def page(depot, mirror):
    depot.run_python(SETUP_SCRIPT.format(url=mirror.url))
    with open_portal(depot, "Operator") as page:
        yield page


def open_menu(page, name):
    page.locator("#nav-sidebar-apps a", has_text=name).click()


def run_action_on_nt(page, action):
    page.goto("/admin/databases/database/named/nt/")
    page.locator("summary", has_text="More").click()
    click_element(page, action)


def expect_success(page, action):
    expect(page.locator("#history tr").first).to_contain_text(f"{action} succeeded")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def set_taxonomy_flag(page, is_enabled):
    open_menu(page, "Feature flags")
    click_element(page, "Include taxonomy", "switch")
    expect(page.get_by_role("switch", name="Include taxonomy")).to_be_checked(checked=is_enabled)


def track_nt_and_wait_for_sync(page, mirror):
    click_element(page, "Browse the catalog", "link")
    click_element(page, "Load the catalog")
    page.locator("[name=name][value=nt]").check()
    expect(page.locator("#space-estimate")).to_contain_text("kB now, up to")
    stall = mirror.stall_download("nt.02.tar.gz")
    page.get_by_role("button", name="Track and sync").dblclick()
    expect(page.locator("#running")).to_contain_text("kB of")
    expect(page.locator(".d-running")).to_have_count(1)
    stall.release()
    expect(page.locator("#databases")).to_contain_text("complete")


def merge_and_download(page):
    open_menu(page, "Merges")
    click_element(page, "Add merge", "link")
    page.get_by_label("Result files").set_input_files(sorted(SAMPLE_DIRECTORY.glob("results/*_shard_*.tsv")))
    click_element(page, "Merge")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download result").click()
    return gzip.decompress(Path(download.value.path()).read_bytes())


def get_hit_rows(table):
    return [line for line in table.splitlines() if not line.startswith(b"#")]


def run_bulk_verify(page):
    open_menu(page, "Databases")
    page.get_by_label("Select record").check()
    page.locator("[name=action]").select_option("verify")
    click_element(page, "Run")
    click_element(page, "nt", "link")
    expect(page.locator("#job")).to_contain_text("succeeded")


def test_workflow_from_login_to_merge_download(page, depot, mirror):
    live_link = depot.store_root / "nt"
    track_nt_and_wait_for_sync(page, mirror)
    first_version_directory = live_link.resolve()
    assert (live_link / "taxdb.btd").exists()

    set_taxonomy_flag(page, False)
    mirror.publish_release(make_database("nt", seed=1))
    run_action_on_nt(page, "Re-prepare")
    expect_success(page, "Re-prepare")
    assert live_link.resolve() != first_version_directory and not (live_link / "taxdb.btd").exists()

    set_taxonomy_flag(page, True)
    mirror.clear_request_log()
    run_action_on_nt(page, "Backfill taxonomy")
    expect_success(page, "Backfill taxonomy")
    assert (live_link / "taxdb.btd").exists() and not mirror.get_fetched_volumes()

    run_action_on_nt(page, "Roll back")
    click_element(page, "Roll back")
    expect_success(page, "Roll back")
    expect(page.locator("#live")).to_contain_text(first_version_directory.name)
    expect(page.locator("#notices")).to_contain_text("was rolled back")
    assert live_link.resolve() == first_version_directory

    click_element(page, "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == f"export BLASTDB={depot.store_root}"

    run_bulk_verify(page)
    assert get_hit_rows(merge_and_download(page)) == get_hit_rows(
        (SAMPLE_DIRECTORY / "results/demo_nucl_whole.tsv").read_bytes()
    )
