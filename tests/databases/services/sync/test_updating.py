"""Detecting an update, and downloading all files from one release."""

from databases.models import Source
from tests.support.marks import all_mirror_kinds, archives_and_s3_mirrors, s3_mirror
from tests.support.mirror import faults, make_database


@all_mirror_kinds
def test_synced_databases_are_searchable_with_taxonomy_names(site, mirror, nt, swissprot):
    mirror.bucket.page_size, mirror.bucket.part_bytes = 7, 5000
    site("sync", "nt", "swissprot")
    for database in (nt, swissprot):
        site.inspector.assert_serves(database)
        last_record = database.records[-1]
        assert site.inspector.run_search(database, -1) == [
            (last_record.accession, str(last_record.taxid), last_record.species)
        ]
    live_version = site.get_live_version()
    assert (
        live_version.sequence_count,
        live_version.letter_count,
        live_version.volume_count,
        live_version.dbtype,
    ) == (30, 24_000, 3, "nucl")
    assert set(live_version.files.values_list("status", flat=True)) == {"done"}


@archives_and_s3_mirrors
def test_manifest_determines_catalog_and_file_list(site, mirror, nt):
    dotted_name_build = make_database("nt.38_top_level", volume_count=1)
    mirror.publish_release(make_database("nt_euk", volume_count=1), dotted_name_build)
    catalog_output = site("catalog")
    assert (
        "nt_euk" in catalog_output
        and dotted_name_build.name in catalog_output
        and "taxdb" not in catalog_output
    )
    site("sync", "nt", dotted_name_build.name)
    site.inspector.assert_serves(nt)
    site.inspector.assert_serves(dotted_name_build)
    assert not mirror.get_requests("nt_euk*")


@all_mirror_kinds
def test_new_snapshot_downloads_no_volumes_of_unchanged_database(installed_site, mirror):
    original_version = installed_site.get_live_version()
    mirror.publish_release(make_database("nt_euk", volume_count=1))
    installed_site("sync", "nt")
    assert mirror.get_volume_requests() == []
    assert list(installed_site.get_database().versions.all()) == [original_version]


@archives_and_s3_mirrors
def test_update_is_detected_by_checksum_with_unchanged_sizes_and_dates(installed_site, mirror):
    original_entry, new_release = mirror.layout.entries["nt"], make_database(seed=1)
    mirror.publish_release(new_release)
    mirror.edit_manifest_entry("nt", {key: value for key, value in original_entry.items() if key != "files"})
    installed_site("sync")
    installed_site.inspector.assert_serves(new_release)
    assert installed_site.inspector.run_search(new_release, columns="saccver") == [
        (new_release.records[0].accession,)
    ]


@s3_mirror
def test_sync_uses_planned_snapshot_when_new_release_appears(site, mirror, nt):
    mirror.add_hook("nt.00.nsq", lambda: mirror.publish_release(make_database(seed=1)))
    site("sync", "nt")
    site.inspector.assert_serves(nt)


@s3_mirror
def test_sync_keeps_matching_files_when_snapshot_is_deleted(site, mirror):
    larger_build = make_database(volume_count=4)
    Source.objects.update(max_connections=1)

    def replace_snapshot():
        mirror.publish_release(larger_build)
        mirror.delete_old_snapshots()

    mirror.inject_fault("nt.0[012].nsq", faults.Hook(replace_snapshot), times=1, skip=2)
    site("sync", "nt")
    site.inspector.assert_serves(larger_build)
    assert len([request for request in mirror.get_requests("nt.0[012].nsq") if request.status == 200]) == 3


def test_sync_installs_new_release_when_archives_change_during_download(site, mirror):
    new_release = make_database(seed=1, volume_count=2)
    mirror.add_hook("nt.01.tar.gz", lambda: mirror.publish_release(new_release))
    site("sync", "nt")
    site.inspector.assert_serves(new_release)


@archives_and_s3_mirrors
def test_sync_reports_database_removed_during_download(installed_site, mirror):
    mirror.publish_release(make_database(seed=1))

    def remove_upstream_database():
        mirror.remove_database("nt")
        mirror.delete_old_snapshots()

    mirror.add_hook(mirror.get_volume_file_name("nt", 1), remove_upstream_database)
    installed_site.assert_sync_fails("no database named nt")
