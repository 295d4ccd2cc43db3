"""Saves and restores an installation: its SQL database, home, Azure container and mirror."""

import json
import re
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psycopg
from azure.storage.blob import ContainerClient

from tests.support.services import find_program


@dataclass
class Installation:
    home: Path
    mirror_directory: Path
    mirror_url: str
    container: ContainerClient
    postgres_url: str = ""

    @property
    def _placeholders(self):
        return {
            "@HOME@": str(self.home),
            "@MIRROR@": self.mirror_url,
            "@CONTAINER_URL@": self.container.url,
            "'@CONTAINER@'": f"'{self.container.container_name}'",
            '"@CONTAINER@"': f'"{self.container.container_name}"',
        }

    def save(self, archive_path, expected, scratch):
        """`expected` is a JSON document to keep with the installation."""
        subprocess.run(["cp", "-a", self.home, scratch / "home"], check=True)  # Preserves hard links.
        for path in scratch.glob("home/private/*.sqlite3*"):
            path.unlink()
        shutil.copytree(self.mirror_directory, scratch / "mirror")
        metadata = {}
        for blob in self.container.list_blobs(include=["metadata"]):
            path = scratch / "container" / blob.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.container.download_blob(blob.name).readall())
            metadata[blob.name] = blob.metadata
        (scratch / "blobs.json").write_text(json.dumps(metadata))
        (scratch / "expected.json").write_text(json.dumps(expected))
        (scratch / "dump.sql").write_text(self._dump_sql())
        _replace_strings(scratch, {value: name for name, value in self._placeholders.items()})
        with tarfile.open(archive_path, "w:xz") as archive:
            archive.add(scratch, ".", filter=_clear_owner)

    def restore(self, archive_path, scratch):
        """Return the document that was saved as `expected`."""
        with tarfile.open(archive_path) as archive:
            archive.extractall(scratch)
        _replace_strings(scratch, self._placeholders)
        (scratch / "home").rename(self.home)
        shutil.copytree(scratch / "mirror", self.mirror_directory, dirs_exist_ok=True)
        self.container.create_container()
        for name, metadata in json.loads((scratch / "blobs.json").read_text()).items():
            self.container.upload_blob(name, (scratch / "container" / name).read_bytes(), metadata=metadata)
        self._load_sql((scratch / "dump.sql").read_text())
        return json.loads((scratch / "expected.json").read_text())

    def _dump_sql(self):
        if not self.postgres_url:
            with closing(sqlite3.connect(self.home / "private/depot.sqlite3")) as connection:
                return "\n".join(connection.iterdump())
        pg_dump = find_program("pg_dump", *Path("/usr/lib/postgresql").glob("*/bin"))
        dump = subprocess.check_output([pg_dump, "--inserts", "--no-owner", self.postgres_url], text=True)
        return re.sub(r"(?m)^\\(un)?restrict .*", "", dump)  # psql meta-commands.

    def _load_sql(self, script):
        if self.postgres_url:
            with psycopg.connect(self.postgres_url) as connection:
                connection.execute(script)
        else:
            with closing(sqlite3.connect(self.home / "private/depot.sqlite3")) as connection:
                connection.executescript(script)


def _clear_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _replace_strings(directory, replacements):
    """Edit the SQL dump, the expected values and the manifests. No checksum covers these files."""
    manifests = ("**/blastdepot-manifest.json", "**/.history/*/*.json")
    for pattern in ("dump.sql", "expected.json", "home/stores.json", *manifests):
        for path in directory.glob(pattern):
            text = path.read_text()
            for old, new in replacements.items():
                text = text.replace(old, new)
            path.write_text(text)
