"""A store in a file system directory, which BLAST+ searches directly."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from databases.names import MANIFEST_FILE_NAME, SHARDS_DIRECTORY
from databases.storage import paths
from databases.storage.base import CHUNK_BYTES, DiskSpace, Storage, StoreError, Writer
from databases.storage.filesystem import taxonomy_links
from databases.storage.filesystem.disk import (
    PARTIAL_DIRECTORY,
    Disk,
    flush_directory,
    list_entries,
    remove_if_empty,
    remove_tree,
    translate_os_errors,
)
from databases.storage.filesystem.pointer import VERSION_ALIAS_NAMES, FilePointer
from databases.storage.filesystem.writer import FileWriter


class FileStorage(Storage):
    def __init__(
        self,
        root: Path,
        owner: str = "",
        group: str = "",
        directory_mode: int = 0o755,
        file_mode: int = 0o644,
    ) -> None:
        self.root = Path(os.path.abspath(root))  # noqa: PTH100 (symbolic links must not be resolved)
        if re.search(r"[\s:\0]", str(self.root)):
            raise StoreError(
                f"{str(self.root)!r} is not a valid store path: BLAST splits paths at spaces and colons. "
                "Choose a directory without them."
            )
        self.disk = Disk(owner, group, directory_mode, file_mode)

    def check_writable(self) -> None:
        self.disk.resolve_owner_ids()
        probe = self.root / f".probe-{os.urandom(6).hex()}"
        with translate_os_errors("write to", self.root):
            try:
                self.disk.write_file(probe, b"probe")
                self.disk.create_symlink(probe, ".")
            finally:
                with suppress(OSError):
                    probe.unlink()

    def open_writer(self, path: str, identity: str = "") -> Writer:
        return FileWriter(self.disk, self.get_local_path(path), identity)

    def write_file(self, path: str, data: bytes) -> str:
        with translate_os_errors("write", target := self.get_local_path(path)):
            self.disk.write_file(target, data)
        return hashlib.sha256(data).hexdigest()

    def read_file(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        with translate_os_errors("read", source := self.get_local_path(path)), source.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def iterate_chunks(self, path: str, offset: int = 0) -> Iterator[bytes]:
        with (
            translate_os_errors("read", source := self.get_local_path(path)),
            source.open("rb", buffering=0) as file,
        ):
            file.seek(offset)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def list_sizes(self, directory: str) -> dict[str, int]:
        sizes = {}
        with translate_os_errors("list", local_directory := self.get_local_path(directory)):
            for entry in list_entries(local_directory):
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        sizes[entry.name] = entry.stat().st_size
        return sizes

    def list_directories(self, directory: str) -> list[str]:
        with translate_os_errors("list", local_directory := self.get_local_path(directory)):
            return sorted(
                entry.name
                for entry in list_entries(local_directory)
                if entry.is_dir() and entry.name[0] != "."
            )

    def copy_file(self, source: str, target: str) -> None:
        with translate_os_errors("copy", self.get_local_path(source)):
            self.disk.link_or_copy(self.get_local_path(source), self.get_local_path(target))

    def import_file(
        self, source: Path, path: str, on_chunk: Callable[[bytes], None], can_link: bool = False
    ) -> str:
        try:
            self.disk.share_blocks(source, self.get_local_path(path), can_link=can_link)
        except OSError:  # Another file system, or one that cannot share blocks.
            return super().import_file(source, path, on_chunk)
        digest = hashlib.sha256()
        for chunk in self.iterate_chunks(path):
            on_chunk(chunk)
            digest.update(chunk)
        return digest.hexdigest()

    def delete_files(self, directory: str, names: Collection[str]) -> None:
        for name in names:
            with translate_os_errors("delete", path := self.get_local_path(paths.join_path(directory, name))):
                path.unlink(missing_ok=True)

    def delete_directory(self, directory: str, names: Collection[str]) -> None:
        self.delete_files(
            directory, [MANIFEST_FILE_NAME, *names, *VERSION_ALIAS_NAMES.values(), paths.CORRUPTION_MARKER]
        )
        with translate_os_errors("delete", local_directory := self.get_local_path(directory)):
            taxonomy_links.link_taxonomy(self.disk, local_directory, local_directory, (), is_shared=True)
            remove_tree(local_directory / SHARDS_DIRECTORY)
            remove_tree(local_directory / PARTIAL_DIRECTORY)
        remove_if_empty(local_directory)
        if local_directory.parent.parent.name == paths.VERSIONS_DIRECTORY:
            remove_if_empty(local_directory.parent)

    def get_live_label(self, db: str) -> str | None:
        return self._get_pointer(db).get_label()

    def check_name_available(self, db: str) -> None:
        index_paths = (self.get_local_path(f"{db}.nin"), self.get_local_path(f"{db}.pin"))
        self._get_pointer(db).require_managed(*VERSION_ALIAS_NAMES, other_paths=index_paths)

    def prepare_version(self, db: str, label: str, dbtype: str) -> None:
        self._get_pointer(db).restore_aliases(label, dbtype)

    def prepare_switch(self, db: str, label: str, dbtype: str) -> AbstractContextManager[Callable[[], None]]:
        return self._get_pointer(db).prepare_switch(label, dbtype)

    def delete_pointer(self, db: str) -> None:
        self._get_pointer(db).delete()

    def set_marker(self, path: str, is_present: bool) -> None:
        with translate_os_errors("write", marker := self.get_local_path(path)):
            if not is_present:
                marker.unlink(missing_ok=True)
            elif marker.parent.is_dir() and not marker.exists():
                marker.touch()
                self.disk.apply_permissions(marker, self.disk.file_mode)
                flush_directory(marker.parent)

    def is_same_file(self, first_path: str, second_path: str) -> bool:
        with translate_os_errors("read", self.get_local_path(second_path)), suppress(FileNotFoundError):
            return self.get_local_path(first_path).samefile(self.get_local_path(second_path))
        return False

    def restore_permissions(self, directory: str) -> list[str]:
        local_directory = self.get_local_path(directory)
        with translate_os_errors("restore the permissions of", local_directory):
            parents = [parent for parent in reversed(local_directory.parents) if self.root in parent.parents]
            changed_paths = [
                path for path in (*parents, local_directory) if self.disk.restore_permissions(path)
            ]
            for parent, directory_names, file_names in local_directory.walk():
                children = (parent / name for name in (*directory_names, *file_names))
                changed_paths += filter(self.disk.restore_permissions, children)
        return list(map(str, changed_paths))

    def set_taxonomy(self, directory: str, taxonomy: str, names: Collection[str]) -> None:
        source = self.get_local_path(paths.get_taxonomy_directory(taxonomy) if names else "")
        with translate_os_errors(
            f"link the taxonomy files of {source} into", local_directory := self.get_local_path(directory)
        ):
            taxonomy_links.link_taxonomy(self.disk, local_directory, source, names, is_shared=not directory)

    def get_location(self, path: str) -> str:
        return str(self.get_local_path(path))

    def get_local_path(self, path: str) -> Path:
        return self.root / paths.validate_path(path)

    def get_space(self) -> DiskSpace:
        with translate_os_errors("measure", self.root):
            existing_ancestor = next(
                directory for directory in (self.root, *self.root.parents) if directory.exists()
            )
            usage = shutil.disk_usage(existing_ancestor)
            return DiskSpace(usage.free, usage.total, str(existing_ancestor.stat().st_dev))

    def _get_pointer(self, db: str) -> FilePointer:
        return FilePointer(self.disk, self.root, db)
