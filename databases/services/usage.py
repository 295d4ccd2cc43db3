"""Finds the readers of a version: lease holders, and processes on this host."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import psutil
from django.utils import timezone

from core.formatting import format_single_line
from core.processes import get_host_id
from databases.models import Lease, Store, Version
from databases.services import process_scan
from jobs.models import Attempt

HIDDEN_PROCESSES_NOTE = (
    "Processes of other users or containers are not visible to this process. "
    "They count as readers only under `blastdepot use`."
)
WORKER_TOOL_NAMES = ("blastdbcmd", "makeblastdb")


@dataclass(frozen=True)
class Reader:
    name: str
    since: datetime
    kind: str = "lease"  # or "process"

    def __str__(self) -> str:
        return f"{self.name} since {timezone.localtime(self.since):%Y-%m-%d %H:%M}"


def get_readers(version: Version) -> list[Reader]:
    return get_readers_by_version([version])[version.pk]


def get_readers_by_version(versions: Iterable[Version]) -> dict[int, list[Reader]]:
    """Return the readers by version primary key, oldest first.

    Only the leases are queried, unless the process scan finds a reader.
    """
    versions_by_pk = {version.pk: version for version in versions}
    readers_by_pk: dict[int, list[Reader]] = {pk: [] for pk in versions_by_pk}
    if versions_by_pk:
        for lease in Lease.objects.current().filter(version__in=versions_by_pk):
            readers_by_pk[lease.version_id].append(Reader(lease.holder, lease.created_at))
        for pk, reader in _find_reading_processes(list(versions_by_pk.values())):
            readers_by_pk[pk].append(reader)
    return {pk: sorted(readers, key=lambda reader: reader.since) for pk, readers in readers_by_pk.items()}


def has_hidden_processes() -> bool:
    """Return whether this host may have readers that the process scan cannot see."""
    return not process_scan.can_see_all_processes()


def format_readers(readers: list[Reader]) -> str:
    remainder_text = f" and {len(readers) - 3:,} more" if len(readers) > 3 else ""
    return ", ".join(map(str, readers[:3])) + remainder_text


def _find_reading_processes(versions: list[Version]) -> Iterator[tuple[int, Reader]]:
    readers_by_directory = process_scan.scan_processes()
    labels = {directory.rpartition("/")[2] for directory in readers_by_directory}
    if not (candidate_pks := [version.pk for version in versions if version.label in labels]):
        return
    worker_processes = Attempt.objects.filter(host=get_host_id()).values_list("process", flat=True)
    worker_pids = {int(process.partition("+")[0]) for process in worker_processes}
    local_versions = Version.objects.filter(pk__in=candidate_pks, database__store__kind=Store.Kind.FILESYSTEM)
    for version in local_versions.select_related("database__store"):
        local_directory = version.database.store.root / version.directory
        pids = {
            pid
            for pid, path in readers_by_directory.get(version.directory, [])
            if process_scan.is_same_directory(pid, path, local_directory)
        }
        for pid in pids - worker_pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if not (process.ppid() in worker_pids and process.name() in WORKER_TOOL_NAMES):
                    yield version.pk, _build_process_reader(process)


def _build_process_reader(process: psutil.Process) -> Reader:
    name = format_single_line(process.name()).encode(errors="replace").decode()
    since = datetime.fromtimestamp(process.create_time(), UTC)
    return Reader(f"{name} (pid {process.pid}, {process.username()})", since, "process")
