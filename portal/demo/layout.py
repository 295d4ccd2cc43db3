"""Write databases to a directory in the layout that NCBI publishes: as archives, or as a bucket."""

import gzip
import hashlib
import json
import os
import shutil
import tarfile
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from core.concurrency import map_in_parallel
from databases.blastdb.discovery import find_databases
from databases.blastdb.index import create_directory_reader
from databases.blastdb.metadata import get_metadata_name, render_metadata
from databases.blastdb.names import get_stem
from databases.blastdb.taxonomy import TAXONOMY_FILES
from databases.blastdb.volumes import inspect_volumes
from databases.sources.catalog import MANIFEST_NAME, TAXONOMY_ARCHIVE

SOURCE_KINDS = ("archives", "s3", "gcs")
SAMPLE_DIRECTORY = Path(__file__).parent / "sample"
FIRST_SNAPSHOT = "2026-07-21-01-05-02"
ManifestEntry = dict[str, Any]


class Layout:
    """One release. Clients see it once its manifest is written."""

    def __init__(self, root: Path, kind: str = "archives", snapshot: str = FIRST_SNAPSHOT) -> None:
        self.root, self.kind, self.snapshot = root, kind, snapshot
        self.directory = root if kind == "archives" else root / snapshot
        self.directory.mkdir(parents=True, exist_ok=True)
        self.entries: dict[str, ManifestEntry] = {}

    def add_database(
        self, database_name: str, files: Sequence[Path], extra_files: Sequence[Path] = ()
    ) -> None:
        files = [file for file in files if not file.name.endswith("-metadata.json")]
        sizes = {file.name: file.stat().st_size for file in files}
        volume_set = inspect_volumes(database_name, sizes, create_directory_reader(files[0].parent))
        updated_at = datetime.fromtimestamp(max(file.stat().st_mtime for file in files), UTC)
        entry = json.loads(render_metadata(database_name, volume_set, sizes, updated_at))
        if self.kind == "archives":
            archives = _group_by_archive([volume.name for volume in volume_set.volumes], files)
            map_in_parallel(
                lambda name: self.write_archive(name, [*archives[name], *extra_files]),
                archives,
                os.process_cpu_count() or 1,
            )
            entry["bytes-total-compressed"] = sum((self.directory / name).stat().st_size for name in archives)
            entry["files"] = self._build_urls(archives)
        else:
            entry["files"] = self._build_urls(self._copy_files(files))
        self.entries[database_name] = entry
        self.write_file(
            get_metadata_name(database_name, volume_set.dbtype), json.dumps(entry, indent=2).encode()
        )

    def add_taxonomy(self, files: Sequence[Path]) -> None:
        if self.kind == "archives":
            self.write_archive(TAXONOMY_ARCHIVE, files)
        self.entries["taxdb"] = {
            "dbname": "taxdb",
            "version": "1.1",
            "description": "Taxonomy database",
            "number-of-letters": 0,
            "number-of-sequences": 0,
            "files": self._build_urls(
                [TAXONOMY_ARCHIVE] if self.kind == "archives" else self._copy_files(files)
            ),
            "bytes-total": sum(file.stat().st_size for file in files),
        }

    def write_manifest(self) -> None:
        self.write_file(MANIFEST_NAME, json.dumps(list(self.entries.values()), indent=2).encode())
        if self.kind != "archives":
            _write_atomically(self.root / "latest-dir", self.snapshot.encode())

    def write_archive(self, name: str, files: Iterable[Path]) -> None:
        """Write a reproducible archive and its MD5 file. An unchanged database keeps its checksums."""
        temporary_path = self.directory / f".{name}"
        with (
            gzip.GzipFile(temporary_path, "wb", compresslevel=6, mtime=0) as gzip_file,
            tarfile.open(fileobj=gzip_file, mode="w", format=tarfile.GNU_FORMAT) as archive,
        ):
            for file in files:
                member = tarfile.TarInfo(file.name)
                member.size = file.stat().st_size
                with file.open("rb") as content:
                    archive.addfile(member, content)
        temporary_path.replace(self.directory / name)
        self.write_checksum(name)

    def write_checksum(self, name: str) -> None:
        with (self.directory / name).open("rb") as file:
            self.write_file(
                f"{name}.md5", f"{hashlib.file_digest(file, 'md5').hexdigest()}  {name}\n".encode()
            )

    def write_file(self, name: str, content: bytes) -> None:
        _write_atomically(self.directory / name, content)

    def _copy_files(self, files: Sequence[Path]) -> list[str]:
        for file in files:
            shutil.copyfile(file, self.directory / file.name)
        return [file.name for file in files]

    def _build_urls(self, names: Iterable[str]) -> list[str]:
        base_url = {
            "archives": "ftp://mirror.invalid/blast/db",
            "s3": f"s3://mirror.invalid/{self.snapshot}",
            "gcs": f"gs://mirror.invalid/{self.snapshot}",
        }[self.kind]
        return [f"{base_url}/{name}" for name in sorted(names, reverse=True)]  # NCBI's are not sorted either.


def publish_directory(input_directory: Path, root: Path, kind: str = "archives") -> Layout:
    """Publish every database and the taxonomy files in the flat directory `input_directory`."""
    layout = Layout(root, kind)
    for database_name, file_names in find_databases(input_directory).items():
        layout.add_database(database_name, [input_directory / name for name in file_names])
    if taxonomy_files := [
        input_directory / name for name in TAXONOMY_FILES if (input_directory / name).exists()
    ]:
        layout.add_taxonomy(taxonomy_files)
    layout.write_manifest()
    return layout


def publish_sample(root: Path, kind: str = "archives") -> Layout:
    return publish_directory(SAMPLE_DIRECTORY / "databases", root, kind)


def _group_by_archive(volume_names: Sequence[str], files: Sequence[Path]) -> dict[str, list[Path]]:
    """Group `files` into one archive per volume.

    The first archive also contains the database-wide files, and every archive contains the alias file.
    """
    archives = {}
    for volume in volume_names:
        volume_files = [file for file in files if get_stem(file.name) == volume]
        shared_files = [file for file in files if get_stem(file.name) not in volume_names]
        alias_files = [file for file in shared_files if file.suffix in (".nal", ".pal")]
        archives[f"{volume}.tar.gz"] = volume_files + (
            shared_files if volume == volume_names[0] else alias_files
        )
    return archives


def _write_atomically(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".{path.name}")
    temporary_path.write_bytes(content)
    temporary_path.replace(path)
