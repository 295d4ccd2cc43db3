import subprocess

import pytest
from django.core.management import call_command

from core.exceptions import DepotError
from databases.models import Version

pytestmark = pytest.mark.usefixtures("disable_blast_check")


def test_galaxy_export_lists_paths_that_blast_can_open(site, tmp_path):
    old, live = site.create_version_history(2)
    protein_version = site.install_database("swissprot")
    Version.objects.update(title="a\ttitle\nof two lines")
    for _ in range(2):
        call_command("galaxy", tmp_path)
    expected_ids_by_file = {
        "blastdb.loc": ["nt", f"nt_{live}", f"nt_{old}"],
        "blastdb_p.loc": ["swissprot", f"swissprot_{protein_version}"],
    }
    for file_name, expected_ids in expected_ids_by_file.items():
        rows = [
            line.split("\t") for line in (tmp_path / file_name).read_text().splitlines() if line[0] != "#"
        ]
        assert [row[0] for row in rows] == expected_ids
        for _, _, path in rows:
            subprocess.run(["blastdbcmd", "-db", path, "-info"], check=True, stdout=subprocess.DEVNULL)


def test_galaxy_export_does_not_overwrite_unmanaged_table(site, tmp_path):
    (tmp_path / "blastdb_p.loc").write_text("unmanaged")
    with pytest.raises(DepotError, match="was not written by BLAST Depot"):
        call_command("galaxy", tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["unmanaged"]
