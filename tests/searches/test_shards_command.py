import os
import subprocess

from tests.support.depot import BLASTDEPOT


def test_generated_search_script_matches_unsharded_search(depot, mirror, nt, tmp_path):
    depot("source", "add", "m", "--kind", "archives", "--url", mirror.url, "--default")
    depot("sync", "nt")
    (tmp_path / "q.fa").write_text("".join(record.fasta for record in nt.records[::7]))
    search_command = "blastn -task blastn -query q.fa -outfmt '6 qaccver saccver staxids evalue'"
    script = f"""export PATH={BLASTDEPOT.parent}:$PATH; eval "$(blastdepot env)"
        blastdepot shards nt 3 --search "{search_command}" | bash -e > merged
        {search_command} -db nt > unsharded"""
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=os.environ | depot.env, check=True
    )
    assert (tmp_path / "merged").read_text() == (tmp_path / "unsharded").read_text() != ""
