import json
from datetime import timedelta

import pytest
from django.utils import timezone

from databases.models import Database, LivePeriod, Source
from tests.support.mirror import make_database


def test_add_reports_peak_usage_without_downloading_volumes(site):
    assert "peak usage is" in site("add", "nt", "swissprot", "--keep", "3", "--no-nightly")
    assert list(Database.objects.values_list("keep_count", "nightly")) == [(3, False)] * 2
    assert site.mirror.count_volume_bytes() == 0


def test_policy_change_sends_no_request(installed_site):
    installed_site("add", "nt", "--when-in-use", "switch")
    assert (installed_site.get_database().in_use_policy, installed_site.get_database().source.name) == (
        "switch",
        "mirror",
    )
    assert not installed_site.mirror.requests


@pytest.mark.parametrize("name", ["../nt", "my db", "taxdb", "nt.nal", "NT"])
def test_add_rejects_unsafe_name(installed_site, name, tmp_path):
    (tmp_path / "a.fa").write_text(">a\nACGT\n")
    installed_site("add", name, "--fasta", str(tmp_path / "a.fa"), expected_status=1)
    assert Database.objects.count() == 1


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1/", "http://me:secret@127.0.0.1/", "http://127.0.0.1/?k=secret", "x"]
)
def test_source_add_rejects_invalid_url_without_printing_credentials(site, url):
    assert "secret" not in site("source", "add", "other", "--kind", "s3", "--url", url, expected_status=1)
    assert Source.objects.count() == 1


def test_source_remove_rejects_source_in_use(installed_site):
    assert "used by nt" in installed_site("source", "remove", "mirror", expected_status=1)
    installed_site("remove", "nt")
    installed_site("source", "remove", "mirror")
    assert "No default source is set" in installed_site("catalog", expected_status=1)


def test_store_change_with_versions_and_duplicate_store_path_are_rejected(installed_site, tmp_path):
    installed_site("store", "add", "big", "--kind", "filesystem", "--path", str(tmp_path / "big"))
    assert "Run `blastdepot remove nt` first" in installed_site(
        "add", "nt", "--store", "big", expected_status=1
    )
    assert "overlaps that of the store big" in installed_site(
        "store",
        "add",
        "duplicate",
        "--kind",
        "filesystem",
        "--path",
        str(tmp_path / "big"),
        expected_status=1,
    )


def test_status_at_lists_versions_live_at_given_time(installed_site, mirror):
    first_version, now = installed_site.get_live_version(), timezone.now()
    mirror.publish_release(make_database(seed=1))
    installed_site("sync", "nt")
    switch_time = (now - timedelta(days=5)).replace(hour=12)
    first_version.periods.update(start=now - timedelta(days=30), end=switch_time)
    LivePeriod.objects.filter(end=None).update(start=switch_time)

    def get_live_labels(time_argument):
        return [
            row["live"]["label"]
            for row in json.loads(installed_site("status", "--at", time_argument, "--json"))["databases"]
        ]

    assert get_live_labels(f"{now - timedelta(days=40):%F}") == []
    assert get_live_labels(f"{switch_time:%F}T11:00") == [first_version.label]
    assert get_live_labels(f"{switch_time:%F}") == [
        first_version.label,
        installed_site.get_live_version().label,
    ]
    assert "is not a date or time" in installed_site("status", "--at", "last week", expected_status=1)


def test_repeated_add_keeps_the_taxid_map_and_the_source(site, tmp_path):
    (tmp_path / "lab.fa").write_text(">a\nACGT\n")
    (tmp_path / "map.tsv").write_text("a 562\n")
    add_arguments = ["add", "lab", "--fasta", str(tmp_path / "lab.fa")]
    site(*add_arguments, "--taxid-map", str(tmp_path / "map.tsv"), "--source", "mirror")
    site(*add_arguments)
    assert (site.get_database("lab").taxid_map, site.get_database("lab").source.name) == (
        f"{tmp_path}/map.tsv",
        "mirror",
    )
    site(*add_arguments, "--taxid-map", "")
    assert site.get_database("lab").taxid_map == ""


def test_version_option_selects_version(installed_site, tmp_path):
    old_label = installed_site.get_live_version().label
    installed_site.sync_release(make_database(seed=1))
    for command in (
        ["verify"],
        ["pull", tmp_path],
        ["shards", 2],
        ["pin"],
        ["backfill"],
        ["unpin"],
        ["rollback"],
    ):
        arguments = [command[0], "nt", *map(str, command[1:]), "--version"]
        assert old_label in installed_site(*arguments, old_label)
        assert "has no version absent" in installed_site(*arguments, "absent", expected_status=1)
    [status] = json.loads(installed_site("status", "nt", "--version", old_label, "--json"))["databases"]
    assert [version["label"] for version in status["versions"]] == [old_label]
    assert "needs exactly one database" in installed_site("verify", "--version", old_label, expected_status=2)
