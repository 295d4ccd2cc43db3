import subprocess

from tests.support.mirror import make_database


def test_shards_partition_their_version_and_are_unaffected_by_update(installed_site, nt, mirror):
    shard_paths = [line for line in installed_site("shards", "nt", "2").splitlines() if line.startswith("/")]
    mirror.publish_release(make_database(seed=1))
    installed_site("sync", "nt")
    shard_outputs = [
        subprocess.check_output(["blastdbcmd", "-db", db, "-entry", "all", "-outfmt", "%a"], text=True)
        for db in shard_paths
    ]
    assert "".join(shard_outputs).split() == [record.accession for record in nt.records]
    assert "Request 1 to 3" in installed_site("shards", "nt", "4", expected_status=1)


def test_verify_repairs_modified_shard_alias(installed_site):
    installed_site("shards", "nt", "2")
    alias_path = installed_site.store.root / "nt/shards/2/nt_shard_01.nal"
    expected_text = alias_path.read_text()
    alias_path.write_text(expected_text.replace("STATS_NSEQ 30", "STATS_NSEQ 3"))
    assert "nt_shard_01.nal" in installed_site("verify", "nt")
    assert alias_path.read_text() == expected_text
