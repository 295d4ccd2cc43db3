"""Running, interrupting and resuming `blastdepot search` on one host."""

import gzip
import hashlib
import json
import signal
import subprocess
from pathlib import Path

import pytest

from databases.models import Lease
from searches.engine import tasks
from tests.support.depot import BLASTDEPOT
from tests.support.mirror import make_database, make_taxonomy
from tests.support.searches import build_command, publish_families, run_plain_blast, wait_for_exit

OPTIONS = ("search", "--jobs", "1", "--batch-size", "1000", "--")


@pytest.fixture(autouse=True)
def _skip_retry_delay(monkeypatch):
    monkeypatch.setattr(tasks, "RETRY_DELAY_SECONDS", 0)


def list_files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_interrupted_search_stops_blast_and_resumes(store_root, run_cli, blast_wrapper, signal_number):
    command = build_command("blastn", "-outfmt", 6)
    arguments = [*OPTIONS, *command, "-out", "hits"]
    blast_wrapper.block_batch(1)
    with subprocess.Popen([BLASTDEPOT, *arguments]) as process:
        blast_process = blast_wrapper.wait_for_blocked_process()
        run_cli(*arguments, error="Another search with the same output is running")
        process.send_signal(signal_number)
    wait_for_exit(blast_process)
    assert blast_wrapper.pop_searched_batches() == [0, 1]
    assert "hits" not in list_files()
    blast_wrapper.set_action(1, None)
    assert "Resuming" in run_cli("search", "--jobs", 2, *arguments[3:]).stderr
    assert sorted(blast_wrapper.pop_searched_batches()) == [1, 2]
    assert Path("hits").read_text() == run_plain_blast(store_root, *command)
    assert list_files() == ["blastn.fa", "hits", "hits.provenance.json"]


@pytest.mark.parametrize("change", ["queries", "option", "list", "stored result"])
def test_old_results_are_not_reused_after_a_change(store_root, run_cli, blast_wrapper, change):
    command = build_command("blastn", "-outfmt", 6, "-taxidlist", "taxa")
    Path("taxa").write_text("9606\n")
    Path("hits").write_text("previous")
    blast_wrapper.set_action(2, "echo 'BLAST engine error: out of memory' >&2; exit 4")
    run_cli(
        *OPTIONS,
        *command,
        "-out",
        "hits",
        error="failed 3 times. blastn failed (exit code 4): BLAST engine error: out of memory",
    )
    assert blast_wrapper.pop_searched_batches() == [0, 1, 2, 2, 2]
    assert Path("hits").read_text() == "previous"
    blast_wrapper.set_action(2, None)
    if change == "queries":
        Path("blastn.fa").write_text(Path("blastn.fa").read_text().replace(">first", ">other"))
    elif change == "option":
        command += ["-evalue", "1e-100"]
    elif change == "list":
        Path("taxa").write_text("562\n")
    else:
        next(Path().glob(".blastdepot-search-*/search-0-0.*.out")).write_text("")
        run_cli(*OPTIONS, *command, "-out", "hits", error="is corrupt, and was discarded")
    run_cli(*OPTIONS, *command, "-out", "hits")
    assert blast_wrapper.pop_searched_batches() == ([2, 0] if change == "stored result" else [0, 1, 2])
    assert Path("hits").read_text() == run_plain_blast(store_root, *command)
    assert not list(Path().glob(".*"))


def test_failed_task_is_retried_and_shards_are_read_in_order(store_root, run_cli, blast_wrapper):
    command = build_command("blastn", "-outfmt", 6)
    blast_wrapper.set_action(1, f"rm {blast_wrapper.directory}/batch-1.fa.sh; kill -9 $$")
    assert run_cli("search", "--shards", 2, *OPTIONS[1:], *command).stdout == run_plain_blast(
        store_root, *command
    )
    assert blast_wrapper.pop_searched_batches() == [0, 1, 1, 2, 0, 1, 2]


def test_compressed_queries_on_standard_input(store_root):
    command = build_command("blastn", "-outfmt", 7)
    queries = gzip.compress(Path("blastn.fa").read_bytes())
    result = subprocess.run(
        [BLASTDEPOT, *OPTIONS, *command[:3], *command[5:]], input=queries, capture_output=True, check=True
    )
    assert result.stdout.decode() == run_plain_blast(store_root, *command)
    assert list_files() == ["blastn.fa"]


def test_provenance_and_citation(store_root, run_cli):
    command = build_command(
        "blastn", "-outfmt", 6, "-evalue", "1e-5", "-out", "hits.tsv", db=run_cli("path", "nt").stdout.strip()
    )
    run_cli("search", "--", *command)
    provenance = json.loads(Path("hits.tsv.provenance.json").read_text())
    label = (store_root / "nt").readlink().name
    assert (provenance["command"], provenance["database"]["version"]) == (command, label)
    for key, name in (("queries", "blastn.fa"), ("output", "hits.tsv")):
        assert provenance[key]["sha256"] == hashlib.sha256(Path(name).read_bytes()).hexdigest()
    assert (
        provenance["taxonomy"]["sha256"]["taxdb.btd"]
        == hashlib.sha256((store_root / "taxdb.btd").read_bytes()).hexdigest()
    )
    assert provenance["blast_version"] in subprocess.check_output(["blastn", "-version"], text=True)
    sentence = run_cli("cite", "hits.tsv.provenance.json").stdout
    assert "(options -evalue 1e-5) against the nt database (released 20" in sentence
    assert sentence.partition("against")[2] == run_cli("cite", "nt").stdout.partition("against")[2]
    assert label in sentence
    run_cli("cite", "blastn.fa", error="not a provenance file")


def test_search_leases_pins_and_keeps_its_version(site, run_cli, blast_wrapper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish_families(site.mirror)
    version = site.install_database()
    command = build_command("blastn", "-outfmt", 6)
    expected = run_plain_blast(site.store.root, *command)
    blast_wrapper.set_action(1, "exit 1")
    run_cli(*OPTIONS, *command, error="failed 3 times")
    site.sync_release(make_database(seed=1, sequences_per_volume=40))
    blast_wrapper.set_action(1, None)
    leased_labels, run_task = [], tasks.run_task

    def record_leases(*arguments):
        leased_labels.extend(Lease.objects.values_list("version__label", flat=True))
        run_task(*arguments)

    monkeypatch.setattr("searches.engine.executors.local.run_task", record_leases)
    assert run_cli("search", "--pin", *OPTIONS[1:], *command).stdout == expected
    version.refresh_from_db()
    assert (leased_labels, version.pinned, Lease.objects.exists()) == ([version.label] * 2, True, False)
    assert run_cli("search", "--", *command).stdout == ""
    assert run_cli("search", "--version", version.label, "--", *command).stdout == expected
    blast_wrapper.set_action(0, f"touch {site.store.root / version.directory}/.corrupt")
    assert run_cli("search", "--version", version.label, "--", *command, error="is corrupt").stdout == ""


def test_resumed_search_keeps_its_taxonomy(site, run_cli, blast_wrapper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish_families(site.mirror)
    version = site.install_database()
    command = build_command("blastn", "-outfmt", "6 qseqid ssciname")
    expected = run_plain_blast(site.store.root, *command)
    blast_wrapper.set_action(1, "exit 1")
    run_cli(*OPTIONS, *command, "-out", "hits", error="failed 3 times")
    blast_wrapper.set_action(1, None)
    site.mirror.publish_release(make_taxonomy(revision=2))
    site("backfill", "nt")
    assert "Homo sapiens 2" in run_plain_blast(site.store.root, *command)
    run_cli(*OPTIONS, *command, "-out", "hits")
    assert Path("hits").read_text() == expected
    assert json.loads(Path("hits.provenance.json").read_text())["taxonomy"]["set"] == version.taxonomy.name


@pytest.mark.azure_store
def test_azure_shards_use_a_bounded_verified_cache(
    site, run_cli, family_depot, azure_proxy, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    publish_families(site.mirror)
    version = site.install_database("nr")
    site("store", "list")  # Writes the store index.
    monkeypatch.setenv("BLASTDEPOT_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("BLASTDEPOT_CACHE_GB", str((version.size - 5000) / 1e9))
    monkeypatch.setenv("BATCH_SIZE", "600")
    command = build_command("blastp", "-outfmt", "7 std sallseqid sscinames", "-negative_taxids", 562)
    expected = run_plain_blast(family_depot.store_root, *command)
    arguments = ("search", "--shards", 2, "--batch-size", 1, "--", *command)
    assert run_cli(*arguments).stdout == expected
    [entry] = cache.glob("*.entry")
    for path in entry.with_suffix("").glob("*.psq"):
        path.write_bytes(bytes(path.stat().st_size))
    azure_proxy.requests.clear()
    monkeypatch.delenv("BLASTDEPOT_CACHE_GB")
    assert run_cli(*arguments).stdout == expected
    volume_reads = [request.blob for request in azure_proxy.requests if request.blob.endswith(".psq")]
    assert len(volume_reads) == len(set(volume_reads)) == version.volume_count
    monkeypatch.setenv("BLASTDEPOT_CACHE_GB", str((version.size - 5000) / 1e9))
    run_cli("search", "--", *command, error="Raise BLASTDEPOT_CACHE_GB")
