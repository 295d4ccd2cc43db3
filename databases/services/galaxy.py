"""Writes Galaxy's data tables of BLAST databases. Each line has a tab-separated id, caption and path."""

import os
from collections.abc import Iterator
from pathlib import Path

from core.exceptions import DepotError
from core.formatting import format_single_line
from databases.models import Store, Version
from databases.storage.filesystem.disk import Disk, translate_os_errors

TABLE_FILE_NAMES = {"nucl": "blastdb.loc", "prot": "blastdb_p.loc"}
TABLE_HEADER = "# Written by BLAST Depot, which replaces this file at each export.\n"


def render_table(dbtype: str) -> str:
    return TABLE_HEADER + "".join("\t".join(row) + "\n" for row in _iterate_rows(dbtype))


def export_tables(output_directory: Path) -> list[Path]:
    targets = {dbtype: output_directory / name for dbtype, name in TABLE_FILE_NAMES.items()}
    for target in targets.values():
        if os.path.lexists(target) and not target.read_bytes().startswith(TABLE_HEADER.encode()):
            raise DepotError(
                f"{target} already exists and was not written by BLAST Depot. "
                "Export to another directory, and list both files in Galaxy's tool_data_table_conf.xml."
            )
    for dbtype, target in targets.items():
        with translate_os_errors("write", target):
            Disk("", "", 0o755, 0o644).write_file(target, render_table(dbtype).encode())
    return list(targets.values())


def _iterate_rows(dbtype: str) -> Iterator[tuple[str, str, str]]:
    """Yield for each database a row that follows the live version, then one row per stored version."""
    versions = Version.objects.filter(
        dbtype=dbtype,
        state__in=(Version.State.LIVE, Version.State.RETIRED),
        corruption="",
        rejected=False,
        database__store__kind=Store.Kind.FILESYSTEM,
    )
    for version in versions.select_related("database__store").order_by("database__name", "state", "-pk"):
        database = version.database
        title = format_single_line(version.title)[:200]
        caption = database.name if title in ("", database.name) else f"{database}: {title}"
        if version.state == Version.State.LIVE:
            yield (
                database.name,
                f"{caption} (latest)",
                database.storage.get_location(f"{database}/{database}"),
            )
        yield f"{database}_{version}", f"{caption} ({version})", version.db_path
