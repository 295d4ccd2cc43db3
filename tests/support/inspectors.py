"""Read and modify a store without the storage classes under test."""

import fnmatch
import json
import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path

from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.names import MANIFEST_FILE_NAME


class StoreInspector(ABC):
    @abstractmethod
    def read_files(self, db):
        """Return the contents of the files that the store serves as `db`, by file name."""

    @abstractmethod
    def assert_serves(self, build):
        """Assert that the store serves exactly the files of `build`, apart from metadata and taxonomy."""

    def read_taxonomy_files(self, db):
        return {name: data for name, data in self.read_files(db).items() if name in TAXONOMY_FILES}


class FilesystemInspector(StoreInspector):
    def __init__(self, root):
        self._root = root

    def read_files(self, db):
        return {path.name: path.read_bytes() for path in (self._root / db).glob("[!.]*") if path.is_file()}

    def assert_serves(self, build):
        metadata_names = {MANIFEST_FILE_NAME, f"{build.name}-{build.dbtype}-metadata.json"}
        files = self.read_files(build.name)
        assert files.keys() - set(TAXONOMY_FILES) == build.contents.keys() | metadata_names
        assert [name for name, data in build.contents.items() if files[name] != data] == []

    def run_search(self, build, record_index=0, columns="saccver staxid ssciname", options=()):
        """Search the live version for `build.records[record_index]`, and return the rows as tuples."""
        result = subprocess.run(
            [build.program, "-db", build.name, "-evalue", "1e-50", "-outfmt", f"6 {columns}", *options],
            input=build.get_query(record_index),
            env=os.environ | {"BLASTDB": str(self._root)},
            cwd=self._root.parent,
            capture_output=True,
            text=True,
            check=True,
        )
        return [tuple(line.split("\t")) for line in result.stdout.splitlines()]

    def corrupt_file(self, db, file_name):
        """Flip one bit of a live file in place, which also affects its hard links."""
        with (self._root / db / file_name).open("r+b") as file:
            file.seek(-20, os.SEEK_END)
            byte = file.read(1)[0]
            file.seek(-20, os.SEEK_END)
            file.write(bytes([byte ^ 1]))


class ContainerInspector(StoreInspector):
    """Uses the Azure SDK's `container` client. The prefix `{db}/` is the flat copy of a database."""

    def __init__(self, container, download_directory):
        self.container = container
        self._download_directory = download_directory

    def read_files(self, prefix):
        names = self.list_blob_names(f"{prefix}/")
        return {name: self.container.download_blob(f"{prefix}/{name}").readall() for name in names}

    def assert_serves(self, build, taxonomy=None):
        """If `taxonomy` is given, also assert that the taxonomy files are its files."""
        files = self.read_files(build.name)
        metadata = json.loads(files.pop(f"{build.name}-{build.dbtype}-metadata.json"))
        assert metadata["number-of-sequences"] == len(build.records)
        taxonomy_files = taxonomy.contents if taxonomy else self.read_taxonomy_files(build.name)
        assert files == build.contents | taxonomy_files

    def list_blob_names(self, prefix=""):
        """Return the names that start with `prefix`, without `prefix`."""
        return [name.removeprefix(prefix) for name in self.container.list_blob_names(name_starts_with=prefix)]

    def upload_files(self, prefix, files):
        for name, data in files.items():
            self.container.upload_blob(f"{prefix}/{name}", data, overwrite=True)

    def download_files(self, prefix, patterns="*"):
        """Return a new directory with the files that match `patterns`, which are separated by semicolons."""
        directory = Path(tempfile.mkdtemp(dir=self._download_directory))
        for name, data in self.read_files(prefix).items():
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split(";")):
                (directory / name).write_bytes(data)
        return directory
