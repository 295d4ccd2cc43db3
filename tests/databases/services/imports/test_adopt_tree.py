"""Adoption of a directory tree: file selection, dependent aliases and symlinks, and source binding."""

import shutil
import subprocess

import pytest

from databases.models import Database
from databases.scheduling import maintenance, nightly
from tests.support.jobs import run_jobs_in_foreground
from tests.support.marks import all_mirror_kinds
from tests.support.mirror import faults, make_database
from tests.support.mirror.builders import run_makeblastdb


def list_tree(directory):
    return sorted(path.relative_to(directory) for path in directory.rglob("*"))


def build_custom_database(directory, name="nt"):
    directory.mkdir(exist_ok=True)
    run_makeblastdb(directory, name, "nucl", make_database(seed=5).records[:7], 10**6, title="Our strains")


def test_moved_profile_database_is_searchable(site, tmp_path):
    source_directory, query_path = tmp_path / "source", tmp_path / "query.fa"
    source_directory.mkdir()
    protein_build = make_database("swissprot", "prot", volume_count=1)
    query_path.write_text(protein_build.get_query())
    pssm_options = ["-num_iterations", "2", "-out_pssm", tmp_path / "one.smp", "-save_pssm_after_last_round"]
    subprocess.run(
        ["psiblast", "-db", protein_build.path, "-query", query_path, *pssm_options],
        capture_output=True,
        check=True,
    )
    (tmp_path / "list").write_text(f"{tmp_path}/one.smp\n")
    subprocess.run(
        ["makeprofiledb", "-in", tmp_path / "list", "-out", "domains"],
        cwd=source_directory,
        capture_output=True,
        check=True,
    )
    file_names = {path.name for path in source_directory.iterdir()}

    site("adopt", str(source_directory), "--move")

    assert (
        {"domains.rps", "domains.loo", "domains.aux", "domains.freq"}
        <= file_names
        <= site.inspector.read_files("domains").keys()
    )
    assert list_tree(source_directory) == []
    search_command = [
        shutil.which("rpsblast+") or "rpsblast",
        "-db",
        site.store.root / "domains/domains",
        "-query",
        query_path,
        "-outfmt",
        "6 qseqid",
    ]
    assert subprocess.check_output(search_command, text=True).startswith("query")


def test_unknown_extension_is_copied_and_never_deleted(site, nt, tmp_path):
    source_directory = nt.copy_to(tmp_path / "source")
    for name, content in {"nt.future": b"\0", "nt.00.idx": b"\0", "nt.fasta": b">a\nACGT\n"}.items():
        (source_directory / name).write_bytes(content)

    output = site("adopt", str(source_directory), "--move")

    assert site.inspector.read_files("nt").keys() & {"nt.future", "nt.00.idx", "nt.fasta"} == {
        "nt.future",
        "nt.00.idx",
    }
    assert sorted(path.name for path in source_directory.iterdir()) == ["nt.fasta", "nt.future"]
    assert (
        f"Skipped {source_directory}/nt.fasta" in output and "nt.future was copied but not deleted" in output
    )


@pytest.mark.parametrize("alias_entry", ["../../nt", "{source_directory}/nt.01", "nt", None])
def test_move_is_rejected_if_subdirectory_depends_on_database(site, nt, tmp_path, alias_entry):
    source_directory = nt.copy_to(tmp_path / "source")
    (subdirectory := source_directory / "project/.aliases").mkdir(parents=True)
    if alias_entry:
        (subdirectory / "subset.nal").write_text(
            f"DBLIST {alias_entry.format(source_directory=source_directory)}\n"
        )
    else:
        (subdirectory / "link.nsq").symlink_to(source_directory / "nt.00.nsq")
    original_tree = list_tree(source_directory)

    assert "a move would break it" in site("adopt", str(source_directory), "nt", "--move", expected_status=1)
    assert list_tree(source_directory) == original_tree


def test_adopt_scans_subdirectories_and_dry_run_changes_nothing(site, nt, swissprot, tmp_path):
    source_directory = nt.copy_to(tmp_path / "source")
    swissprot.copy_to(source_directory / "protein")
    make_database(seed=1).copy_to(source_directory / "backup")
    original_tree = list_tree(source_directory)

    output = site("adopt", str(source_directory), "--move", "--dry-run")
    assert "swissprot: would move" in output and "  nt.00.nsq" in output
    assert f"Skipped {source_directory}/backup/nt: another database has the same name" in output
    assert (list_tree(source_directory), Database.objects.count()) == (original_tree, 0)

    site("adopt", str(source_directory))
    site.inspector.assert_serves(nt)
    site.inspector.assert_serves(swissprot)


def test_adopt_binds_only_databases_that_match_source(site, swissprot, tmp_path):
    source_directory = swissprot.copy_to(tmp_path / "source")
    build_custom_database(source_directory, "nt")
    build_custom_database(source_directory, "strains")

    output = site("adopt", str(source_directory), "--source", "mirror")
    custom_version = site.get_live_version("nt")
    nightly.start_nightly_run(dispatch=False)

    assert "nt: not updated from mirror: its title is 'Our strains'" in output
    assert list(Database.objects.exclude(source=None).values_list("name", flat=True)) == ["swissprot"]
    assert {job.state for job in run_jobs_in_foreground()} == {"succeeded"}
    assert site.get_live_version("nt") == custom_version


def test_unreachable_source_binds_only_a_database_with_published_metadata(
    site, mirror, nt, swissprot, tmp_path
):
    source_directory = swissprot.copy_to(nt.copy_to(tmp_path / "source"))
    shutil.copy(mirror.get_path("nt-nucl-metadata.json"), source_directory)
    mirror.inject_fault("*", faults.Status(404))
    site("adopt", str(source_directory), "--source", "mirror")
    assert list(Database.objects.exclude(source=None).values_list("name", flat=True)) == ["nt"]


def test_adopting_custom_database_over_mirrored_database_detaches_source(installed_site, tmp_path):
    build_custom_database(tmp_path / "source")
    installed_site("adopt", str(tmp_path / "source"), "nt")
    assert installed_site.get_database().source is None


def test_no_source_option_detaches_source(installed_site, mirror, nt):
    installed_site("add", "nt", "--no-source")
    mirror.publish_release(make_database(seed=1))
    assert "has no source" in installed_site("sync", "nt")
    installed_site.inspector.assert_serves(nt)


@all_mirror_kinds
def test_scheduled_verification_compares_adopted_files_with_upstream(site, mirror, nt, tmp_path, mirror_kind):
    mirror.bucket.part_bytes = 1000
    source_directory = nt.copy_to(tmp_path / "source")
    for path in mirror.root.glob("nt.*.md5"):
        shutil.copy(path, source_directory)
    site("adopt", str(source_directory), "--source", "mirror")
    adopted_version = site.get_live_version()
    assert "nt: unverified" in site("verify", "nt")
    assert "unverified" in site("status", "nt")

    maintenance.queue_verifications(dispatch=False)
    run_jobs_in_foreground()
    assert "nt: unchanged" in site("sync", "nt")

    assert site.get_live_version() == adopted_version
    assert "is intact" in site("verify", "nt")
    assert bool(mirror.get_fetched_volumes()) == (mirror_kind == "archives")


@all_mirror_kinds
def test_upstream_verification_detects_and_repairs_preexisting_corruption(site, mirror, nt, tmp_path):
    source_directory = nt.copy_to(tmp_path / "source")
    content = nt.contents["nt.01.nsq"]
    (source_directory / "nt.01.nsq").write_bytes(content[:500] + bytes(200) + content[700:])
    for path in mirror.root.glob("nt.*.md5"):
        shutil.copy(path, source_directory)
    site("adopt", str(source_directory), "--source", "mirror")

    assert "nt.01.nsq differs from upstream's file" in site("verify", "nt", "--upstream", expected_status=1)
    assert "is corrupt" in site("verify", "nt", expected_status=1)
    run_jobs_in_foreground()

    site.inspector.assert_serves(nt)
    assert not site.get_live_version().unverified


def test_upstream_verification_does_not_mark_other_release_corrupt(site, tmp_path):
    site("adopt", str(make_database(seed=1).copy_to(tmp_path / "source")), "--source", "mirror")
    assert "has another release" in site("verify", "nt", "--upstream")
    assert (site.get_live_version().unverified, site.get_live_version().corruption) == (True, "")
