"""A workspace in the portal's result storage, which workers on several hosts share."""

import shutil
from pathlib import Path

from django.conf import settings

from databases.storage.base import MissingFileError
from jobs.models import Job
from searches.engine.workspace import Workspace
from searches.models import WORK_DIRECTORY, Search


class StoredWorkspace(Workspace):
    def __init__(self, search: Search, directory_name: str = WORK_DIRECTORY) -> None:
        super().__init__(_get_scratch_root() / str(search.pk))
        self._scratch_root.mkdir(0o700, parents=True, exist_ok=True)
        self._storage, self._directory = (
            search.open_storage(),
            search.get_file_path(directory_name).rstrip("/"),
        )

    def list_names(self) -> set[str]:
        return set(self._storage.list_sizes(self._directory))

    def read_file(self, name: str) -> bytes:
        return self._storage.read_file(f"{self._directory}/{name}")

    def fetch_file(self, name: str, scratch: Path) -> Path:
        if local_path := self._storage.get_local_path(f"{self._directory}/{name}"):
            return local_path
        try:
            with (scratch / name).open("wb") as file:
                file.writelines(self._storage.iterate_chunks(f"{self._directory}/{name}"))
        except MissingFileError as error:
            raise FileNotFoundError(str(error)) from None
        return scratch / name

    def publish_file(self, path: Path, name: str) -> None:
        self._storage.import_file(path, f"{self._directory}/{name}", lambda chunk: None, can_link=True)

    def delete_file(self, name: str) -> None:
        self._storage.delete_files(self._directory, [name])


def delete_stale_scratch_directories() -> None:
    """Delete what killed workers on this host left behind."""
    directories = list(_get_scratch_root().glob("[0-9]*"))
    active_ids = set(
        map(str, Search.objects.filter(job__state__in=Job.ACTIVE_STATES).values_list("pk", flat=True))
    )
    for directory in directories:
        if directory.name not in active_ids:
            shutil.rmtree(directory, ignore_errors=True)


def _get_scratch_root() -> Path:
    return Path(settings.SCRATCH, "searches")
