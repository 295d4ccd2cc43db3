from datetime import timedelta

import pytest
from constance.test import override_config
from django.db.models import F
from django.utils import timezone

from databases.blastdb.taxonomy import TAXDB_FILES, TAXONOMY_TREE_FILE
from databases.models import Snapshot, Source
from tests.support.marks import archives_and_s3_mirrors, s3_mirror
from tests.support.mirror import faults, make_database, make_taxonomy


def select_contents(taxonomy, *names):
    return {name: taxonomy.contents[name] for name in names}


def pop_probe_count(mirror):
    """Return the number of HEAD requests for taxonomy files, and clear the request log."""
    probe_count = len(mirror.get_requests("tax*", "HEAD"))
    mirror.clear_request_log()
    return probe_count


@archives_and_s3_mirrors
def test_taxonomy_is_downloaded_once_and_linked_into_each_database_directory(site, mirror, taxonomy):
    site("sync", "nt", "swissprot")
    for db in ("nt", "swissprot"):
        assert site.inspector.read_taxonomy_files(db) == taxonomy.contents
        assert site.get_live_version(db).taxonomy_state == "complete"
    fetched_names = [
        request.name for request in mirror.get_requests("tax*") if not request.name.endswith(".md5")
    ]
    assert len(fetched_names) == len(set(fetched_names))
    assert (site.store.root / "nt/taxdb.btd").samefile(site.store.root / "swissprot/taxdb.btd")


def test_taxids_option_filters_search_results(installed_site, nt):
    assert installed_site.inspector.run_search(nt, 0, "staxid", ["-taxids", "9606"]) == [("9606",)]
    assert installed_site.inspector.run_search(nt, 0, "staxid", ["-taxids", "562"]) == []


def test_taxonomy_files_in_volume_archives_are_skipped(site, mirror, nt, taxonomy):
    mirror.publish_release(nt, extra_archive_files=make_taxonomy(9).files)
    site("sync", "nt")
    assert site.inspector.read_taxonomy_files("nt") == taxonomy.contents


def test_flag_disables_taxonomy_and_backfill_adds_it(site, mirror, nt, taxonomy):
    with override_config(PREPARE_DB_INCLUDE_TAXONOMY=False):
        site("sync", "nt")
    assert (site.inspector.read_taxonomy_files("nt"), site.get_live_version().taxonomy_state) == ({}, "off")
    assert not [request for request in mirror.requests if request.name.startswith("tax")]
    assert site.inspector.run_search(nt, columns="ssciname") == [("N/A",)]
    original_version = site.get_live_version()
    mirror.clear_request_log()
    site("backfill")
    assert (site.get_live_version(), site.get_live_version().taxonomy_state) == (original_version, "complete")
    assert site.inspector.run_search(nt, columns="ssciname") == [("Homo sapiens",)]
    assert mirror.get_volume_requests() == []
    site("verify", "nt")


def test_taxonomy_file_missing_upstream_is_skipped(site, mirror, taxonomy):
    mirror.publish_release(excluded_files=[TAXONOMY_TREE_FILE])
    site("sync", "nt")
    assert (site.inspector.read_taxonomy_files("nt"), site.get_live_version().taxonomy_state) == (
        select_contents(taxonomy, *TAXDB_FILES),
        "partial",
    )


@s3_mirror
def test_incomplete_taxdb_pair_is_not_installed(site, mirror):
    mirror.publish_release(excluded_files=["taxdb.bti", TAXONOMY_TREE_FILE])
    site("sync", "nt")
    assert (site.inspector.read_taxonomy_files("nt"), site.get_live_version().taxonomy_state) == (
        {},
        "missing",
    )


@archives_and_s3_mirrors
@pytest.mark.parametrize("status_code", [403, 503])
def test_failed_probe_is_logged_and_does_not_open_circuit_breaker(site, mirror, settings, nt, status_code):
    settings.BREAKER_FAILURES, settings.BREAKER_SECONDS = 1, 1
    mirror.inject_fault("tax*", faults.Status(status_code))
    assert f"HTTP {status_code}" in site("sync", "nt")
    site.inspector.assert_serves(nt)
    assert site.get_live_version().taxonomy_state == "missing"
    site.run_job("backfill", expected_state="failed")
    assert (Source.objects.get().failure_count, Source.objects.get().paused_until) == (0, None)


@archives_and_s3_mirrors
@pytest.mark.parametrize(
    "fault", [faults.FlippedByte(), faults.ErrorPage()], ids=["flipped byte", "HTML page"]
)
def test_invalid_taxonomy_download_keeps_previous_files_and_publishes_update(
    installed_site, mirror, taxonomy, fault
):
    mirror.publish_release(new_release := make_database(seed=1), make_taxonomy(1))
    mirror.inject_fault("tax*[!5]", fault, method="GET")
    assert "taxdb" in installed_site("sync", "nt")
    installed_site.inspector.assert_serves(new_release)
    assert (
        installed_site.inspector.read_taxonomy_files("nt"),
        installed_site.get_live_version().taxonomy_state,
    ) == (taxonomy.contents, "stale")


@s3_mirror
@pytest.mark.parametrize(
    ("missing_name", "reused_names"), [(TAXONOMY_TREE_FILE, [TAXONOMY_TREE_FILE]), ("taxdb.bti", TAXDB_FILES)]
)
def test_missing_file_is_reused_from_previous_taxonomy_with_its_pair(
    installed_site, mirror, taxonomy, missing_name, reused_names
):
    mirror.publish_release(
        make_database(seed=1), newer_taxonomy := make_taxonomy(1), excluded_files=[missing_name]
    )
    installed_site("sync", "nt")
    assert installed_site.inspector.read_taxonomy_files("nt") == newer_taxonomy.contents | select_contents(
        taxonomy, *reused_names
    )
    assert installed_site.get_live_version().taxonomy_state == "stale"


@s3_mirror
def test_mismatched_taxdb_pair_is_not_installed(installed_site, mirror, taxonomy):
    mirror.publish_release(make_database(seed=1))
    mirror.put_file("taxdb.btd", make_taxonomy(1).contents["taxdb.btd"])
    installed_site("sync", "nt")
    assert installed_site.inspector.read_taxonomy_files("nt") == taxonomy.contents


@pytest.mark.parametrize("action", ["backfill", "reprepare"])
def test_taxonomy_refresh_downloads_no_volumes(installed_site, mirror, nt, action):
    mirror.publish_release(newer_taxonomy := make_taxonomy(1))
    installed_site.run_job(action)
    assert installed_site.inspector.read_taxonomy_files("nt") == newer_taxonomy.contents
    assert installed_site.inspector.run_search(nt, columns="ssciname") == [("Homo sapiens 1",)]
    assert mirror.get_volume_requests() == []


def test_backfill_repairs_corrupt_taxonomy_file(installed_site, taxonomy):
    installed_site.inspector.corrupt_file("nt", "taxdb.btd")
    assert "taxdb.btd" in installed_site("verify", "nt", expected_status=1)
    installed_site("backfill", "nt")
    assert installed_site.inspector.read_taxonomy_files("nt") == taxonomy.contents
    assert (installed_site.store.root / "taxdb.btd").read_bytes() == taxonomy.contents["taxdb.btd"]
    installed_site("verify", "nt")


@s3_mirror
def test_complete_probe_result_is_cached_for_one_hour(site, mirror):
    mirror.publish_release(make_database("nt_euk", volume_count=1))
    site("sync", "nt")
    assert pop_probe_count(mirror) == 3
    site("sync", "swissprot")
    assert pop_probe_count(mirror) == 0
    Snapshot.objects.update(taxonomy_probed_at=F("taxonomy_probed_at") - timedelta(minutes=61))
    site("sync", "nt_euk")
    assert pop_probe_count(mirror) == 3


@s3_mirror
def test_partial_probe_result_is_not_cached(site, mirror, taxonomy):
    mirror.delete_files(TAXONOMY_TREE_FILE)
    site("sync", "nt")
    mirror.put_file(TAXONOMY_TREE_FILE, taxonomy.contents[TAXONOMY_TREE_FILE])
    site("sync", "swissprot")
    assert site.inspector.read_taxonomy_files("swissprot") == taxonomy.contents


@s3_mirror
def test_backfill_reprepare_and_catalog_refresh_bypass_probe_cache(installed_site, mirror):
    for action in ("backfill", "reprepare"):
        installed_site.run_job(action)
        assert pop_probe_count(mirror) == 3
    installed_site("catalog")
    installed_site("sync", "swissprot")
    assert pop_probe_count(mirror) == 3


def test_probes_wait_while_circuit_breaker_is_open(installed_site, mirror):
    pause_end, request_times = timezone.now() + timedelta(seconds=1), []
    Source.objects.update(failure_count=5, paused_until=pause_end)
    mirror.add_hook("*", lambda: request_times.append(timezone.now()), method=None)
    installed_site.run_job("backfill", nightly=True)
    assert request_times[0] >= pause_end
