"""`blastdepot search --executor celery` submits the search to the portal, and downloads its output."""

import argparse
import hashlib
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from core.exceptions import DepotError
from searches.cli import databases
from searches.cli.arguments import is_regular_output
from searches.cli.output import publish_output
from searches.cli.progress import ProgressDisplay
from searches.engine.command import BlastCommand
from searches.engine.exceptions import SearchError
lazy from searches.cli.local_portal import LocalPortal
lazy from searches.cli.remote_portal import RemotePortal

MAX_POLL_INTERVAL_SECONDS = 5


def run_in_portal(
    options: argparse.Namespace,
    command: BlastCommand,
    input_files: dict[str, Path],
    output_path: Path | None,
    start_django: Callable[[], None],
) -> None:
    choice = databases.DatabaseChoice.from_command(command, options.version, options.store)
    blast_options = command.without_options(
        "db", "query", "out", "outfmt", "num_threads", "mt_mode", *input_files
    )
    fields = {
        "database": choice.name,
        "version": choice.label,
        "program": command.program_name,
        "options": shlex.join(blast_options.to_arguments()[1:]),
        "outfmt": command.outfmt,
        "all_formats": False,
        "resume": True,
        **{name: getattr(options, name) for name in ("shards", "batch_size", "jobs", "memory")},
    }
    for option in input_files:
        if option != "query" and not option.endswith(("taxidlist", "seqidlist")):
            raise SearchError(f"-{option} cannot be used with --executor celery.")
    portal = databases.connect_to_portal("--executor celery", start_django)
    files = {"query_file" if name == "query" else name: path for name, path in input_files.items()}
    if (search := portal.submit_search(fields, files))["state"] == "stopping":
        _wait_for_search(portal, search)
        search = portal.submit_search(fields, files)
    try:
        if options.pin:
            portal.pin_version(search["database"], search["version"])
        search = _wait_for_search(portal, search)
    except BaseException:
        with suppress(DepotError):
            portal.cancel_search(search["id"])
        raise
    if search["state"] != "succeeded":
        raise SearchError(search["message"] or f"Search {search['id']} is {search['state']}.")
    provenance = search["provenance"] | {"command": command.to_arguments()}
    publish_output(
        output_path,
        lambda output: _download_output(portal, search, output, is_regular_output(output_path)),
        provenance,
    )
    portal.delete_search(search["id"])


def _wait_for_search(portal: LocalPortal | RemotePortal, search: dict[str, Any]) -> dict[str, Any]:
    started_at, has_warned = time.monotonic(), False
    with ProgressDisplay() as display:
        while search["active"]:
            progress = search["progress"]
            if progress["lacks_worker"] and not has_warned:
                has_warned = True
                print(
                    f"Search {search['id']} is queued, and no worker is running for searches.",
                    file=sys.stderr,
                )
            if progress["task_count"]:
                display.show_progress(
                    progress["finished_task_count"], progress["task_count"], progress["fraction"]
                )
            time.sleep(min(max((time.monotonic() - started_at) / 20, 0.2), MAX_POLL_INTERVAL_SECONDS))
            search = portal.get_search(search["id"])
    return search


def _download_output(
    portal: LocalPortal | RemotePortal, search: dict[str, Any], output: BinaryIO, is_atomic: bool
) -> None:
    if not is_atomic:  # A stream must receive nothing until the checksum has matched.
        with tempfile.TemporaryFile() as file:
            _download_output(portal, search, file, is_atomic=True)
            file.seek(0)
            shutil.copyfileobj(file, output)
        return
    download, digest = search["downloads"][0], hashlib.sha256()
    for chunk in portal.iterate_result(search["id"], download["name"]):
        digest.update(chunk)
        output.write(chunk)
    if digest.hexdigest() != download["sha256"]:
        raise SearchError(
            f"The download of search {search['id']} does not match its checksum. Run the command again."
        )
