"""A researcher's search in Chromium."""

from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import click_element, open_portal
from tests.support.searches import build_command, make_queries, publish_families, run_plain_blast


def test_search_from_form_to_download(depot, mirror, blast_wrapper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish_families(mirror)
    depot("source", "add", "m", "--kind", "archives", "--url", mirror.url, "--default")
    depot("sync", "nt", "nr")
    blast_wrapper.set_action(0, f"while [ ! -e {tmp_path}/continue ]; do sleep 0.1; done")
    with open_portal(depot, "Researcher", "--only", "web,search") as page:
        click_element(page, "New search", "link")
        expect(page.get_by_label("Program")).to_have_value("blastp")
        page.get_by_label("Database").select_option("nt")
        expect(page.get_by_label("Program")).to_have_value("blastn")
        page.get_by_label("Queries").fill(make_queries("blastn"))
        page.get_by_label("Or exclude these taxa").fill("Mus muscles")
        page.get_by_text("Other options, format").click()
        page.get_by_label("Shards").fill("2")
        click_element(page, "Search")
        expect(page.locator("#id_negative_taxids_error")).to_contain_text("not a scientific name")
        page.get_by_label("Or exclude these taxa").fill("Mus musculus")
        click_element(page, "Search")
        expect(page.locator(".s-grid .s-running")).to_have_count(2)
        expect(page.locator("#tasks")).to_contain_text("2 of 5 tasks finished")
        (tmp_path / "continue").touch()

        command = build_command("blastn", "-negative_taxids", 10090)
        rows = [
            line.split("\t")
            for line in run_plain_blast(depot.store_root, *command, "-outfmt", 6).splitlines()
        ]
        subjects = list(dict.fromkeys(row[1] for row in rows if row[0] == "first"))
        subject_cells = page.locator("#hits tbody td:nth-child(2)")
        expect(subject_cells).to_have_text(subjects)
        expect(page.locator(".s-overview i")).to_have_count(sum(row[0] == "first" for row in rows))
        expect(page.locator("#hits")).to_contain_text(", <b>")
        click_element(page, "Subject", "link")
        expect(subject_cells).to_have_text(sorted(subjects))
        click_element(page, "Homo sapiens", "link")
        expect(page.locator("#hits")).not_to_contain_text("Bacillus")
        page.get_by_label("Query", exact=True).select_option("4")
        click_element(page, "Show")
        expect(page.locator("#overview")).to_contain_text("no hit")
        with page.expect_download() as download:
            click_element(page, "Alignments", "link")
        assert Path(download.value.path()).read_text() == run_plain_blast(depot.store_root, *command)
        page.set_viewport_size({"width": 390, "height": 800})
        click_element(page, "Next", "link")
        expect(page.locator("#overview h3")).to_contain_text("<long>")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
