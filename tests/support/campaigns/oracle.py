"""Checks a search of the store against the same search of the original build."""

import hashlib
import json
import os
import subprocess
from functools import cache

from tests.support.mirror import make_database, make_taxonomy


class Oracle:
    def __init__(self, store):
        self._store = store
        self._builds_by_hash = {}
        self.release_count = 0

    def create_release(self):
        """Three consecutive releases share their first volumes, so versions share files."""
        seed, extra_volumes = divmod(self.release_count, 3)
        self.release_count += 1
        build = make_database(seed=seed, volume_count=3 + extra_volumes, sequences_per_volume=4)
        self._builds_by_hash[hashlib.sha256(build.contents["nt.nos"]).hexdigest()] = build
        return build

    def get_directory(self, label):
        return self._store / ".versions/nt" / label

    def get_build(self, label):
        manifest = json.loads((self.get_directory(label) / "blastdepot-manifest.json").read_text())
        return next(
            self._builds_by_hash[file["sha256"]] for file in manifest["files"] if file["name"] == "nt.nos"
        )

    def check_search(self, label, db_values, blastdb):
        """Return whether BLAST succeeded. If it did, its rows must be those of version `label`."""
        build = self.get_build(label)
        results = [run_blast(build, db, blastdb) for db in db_values]
        if None in results:
            return False
        rows = sorted(row for result in results for row in result)
        assert rows == get_expected_rows(build), (
            f"-db {db_values} exits 0 with wrong rows for version {label}"
        )
        return True


@cache
def get_expected_rows(build):
    rows = run_blast(build, build.path, make_taxonomy().directory)
    assert len(rows) == len(build.records)
    return sorted(rows)


def run_blast(build, db, blastdb):
    """Return None if BLAST fails. Every sequence is a query, so any corrupt volume changes the rows."""
    result = subprocess.run(
        ["blastn", "-db", db, "-evalue", "1e-50", "-outfmt", "6 std ssciname"],
        input="".join(record.fasta for record in build.records),
        env=os.environ | {"BLASTDB": str(blastdb)},
        cwd="/",
        capture_output=True,
        text=True,
    )
    return None if result.returncode else result.stdout.splitlines()
