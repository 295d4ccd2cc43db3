"""Runs the site's after-publish command at least once for each publish, even across a crash."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress

from django.conf import settings

from core.formatting import format_single_line, sanitize_for_sql
from databases.models import Database, HookFailure, Version
from databases.services.leased_versions import LEASED_VERSIONS_VARIABLE
from jobs.context import JobContext

MAX_OUTPUT_BYTES = 4000


def run_pending_hook(context: JobContext, database: Database) -> None:
    """Run the command if `hook_pending` is set.

    A failure is logged and raises an alert. It neither fails the job nor undoes the publish.
    """
    database.refresh_from_db(fields=["hook_pending", "pointer_pending", "live", "withdrawn"])
    if not database.hook_pending or database.pointer_pending:
        return
    error_message = (
        _run_hook(context, database.get_version()) if settings.AFTER_PUBLISH and database.live else ""
    )
    with context.fenced_transaction():
        database.update_fields(hook_pending=False)
        HookFailure.objects.filter(database=database).delete()
        if error_message:
            HookFailure.objects.create(database=database, text=sanitize_for_sql(error_message))


def _run_hook(context: JobContext, version: Version) -> str:
    context.is_interruptible = False  # The command may itself submit an urgent job.
    context.phase = "running the after-publish command"
    with tempfile.TemporaryFile() as output_file:
        try:
            failure = _wait_for_exit(context, _start_process(version, output_file.fileno()))
        except OSError as error:
            failure = f"could not be started ({error.strerror})"
        output_file.seek(max(output_file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES, 0))
        output_tail = output_file.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()
    summary = f"The after-publish command {failure or 'succeeded'}."
    context.log(f"{summary}\n{output_tail}".strip(), is_warning=bool(failure))
    return f"{summary} {format_single_line(output_tail)[-300:]}".strip() if failure else ""


def _start_process(version: Version, output_descriptor: int) -> subprocess.Popen[bytes]:
    # Names reach the shell as variables, never as part of the command.
    environment = os.environ | {
        "BLASTDEPOT_HOME": str(settings.HOME),
        "BLASTDEPOT_DATABASE": version.database.name,
        "BLASTDEPOT_VERSION": version.label,
        "BLASTDEPOT_DBTYPE": version.dbtype,
        "BLASTDEPOT_DB": version.db_path,
    }
    for name in ("DJANGO_SETTINGS_MODULE", "BLASTDEPOT_LEASED", LEASED_VERSIONS_VARIABLE):
        environment.pop(name, None)
    return subprocess.Popen(
        settings.AFTER_PUBLISH,
        shell=True,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output_descriptor,
        stderr=output_descriptor,
        start_new_session=True,
    )


def _wait_for_exit(context: JobContext, process: subprocess.Popen[bytes]) -> str:
    """Wait for `process`. Return a description of its failure, or an empty string if it succeeded."""
    deadline = time.monotonic() + settings.AFTER_PUBLISH_SECONDS
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                return f"timed out after {settings.AFTER_PUBLISH_SECONDS} seconds"
            context.sleep(0.02)
        return f"exited with status {process.returncode}" if process.returncode else ""
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
