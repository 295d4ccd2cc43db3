"""Find the files that an earlier version already has, which need no download."""

from collections import defaultdict
from dataclasses import dataclass

from databases.models import Database, StagedFile, Version
from databases.sources.files import RemoteFile


@dataclass(frozen=True)
class ReusableFile:
    version: Version
    # The file itself, or an archive's members.
    files: list[StagedFile]
    fetched_row: StagedFile


class ReusableFiles:
    def __init__(self, database: Database) -> None:
        self._files_by_name_and_checksum: dict[tuple[str, str], list[ReusableFile]] = defaultdict(list)
        for version in database.versions.filter(state__in=Version.COMPLETE_STATES) if database.pk else ():
            self._add_version(version)

    def find_matches(self, remote_file: RemoteFile) -> list[ReusableFile]:
        """Return the stored copies of `remote_file`, newest first."""
        candidates = self._files_by_name_and_checksum.get((remote_file.name, remote_file.checksum), [])
        return [
            candidate
            for candidate in candidates
            if remote_file.archive or candidate.fetched_row.size == remote_file.size
        ]

    def _add_version(self, version: Version) -> None:
        rows = list(version.files.all())
        members_by_archive = defaultdict(list)
        for row in rows:
            members_by_archive[row.archive].append(row)
        for row in rows:
            files = members_by_archive[row.name] if row.role == StagedFile.Role.ARCHIVE else [row]
            if row.checksum and files and all(file.status == StagedFile.Status.DONE for file in files):
                self._files_by_name_and_checksum[row.name, row.checksum].append(
                    ReusableFile(version, files, row)
                )
