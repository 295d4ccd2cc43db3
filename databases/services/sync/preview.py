"""Describe what a sync would do, without changing any row or file."""

from collections.abc import Iterator
from contextlib import closing

from core.exceptions import DepotError
from core.formatting import format_count, format_size
from databases.models import Database, Version
from databases.services import approval, disk_space
from databases.services.imports.fasta_inputs import probe_inputs
from databases.services.sync import planning
from databases.services.sync.updating import NO_SOURCE_RESULT
from databases.services.transfer.connections import create_http_client, open_upstream
from databases.sources.files import compute_fingerprint


def preview_sync(database: Database) -> Iterator[str]:
    if database.fasta:
        yield from _preview_fasta_update(database)
    elif database.source:
        yield from _preview_source_update(database)
    else:
        yield f"{database}: {NO_SOURCE_RESULT.message}"


def _preview_source_update(database: Database) -> Iterator[str]:
    assert database.source
    with open_upstream(database.source, None) as upstream:
        release = upstream.fetch_release()
        listing = release.get_listing(database.name)
        remote_files = upstream.list_files(release, database.name)
        if skip_message := _get_skip_message(
            database, compute_fingerprint(remote_files), listing.upstream_date
        ):
            yield skip_message
            return
        estimate = planning.estimate_download(database, upstream, listing, remote_files)
    free_bytes, reserved_bytes = disk_space.get_available_space(database.store) or (0, 0)
    free_space_text = (
        f", and {format_size(max(free_bytes - reserved_bytes, 0))} is free" if free_bytes else ""
    )
    yield (
        f"{database}: would fetch {format_count(len(estimate.files_to_fetch), 'file')} "
        f"of {len(estimate.files):,}, {format_size(estimate.download_bytes)}. "
        f"That takes about {format_size(estimate.required_bytes)} of space{free_space_text}."
    )
    for file in estimate.files_to_fetch:
        yield f"  {file.name}  {'size unknown' if file.size is None else format_size(file.size)}"
    if free_bytes and estimate.required_bytes > free_bytes - reserved_bytes:
        raise DepotError(
            f"The store {database.store} has insufficient space for {database}, unless pruning frees enough."
        )


def _preview_fasta_update(database: Database) -> Iterator[str]:
    with closing(create_http_client()) as client:
        inputs = probe_inputs(database, client)
    matching_version = (
        database.versions.filter(input_change_token=inputs.change_token)
        .exclude(input_change_token="")
        .first()
    )
    skip_message = matching_version and _get_skip_message(database, matching_version.fingerprint)
    size_text = "" if inputs.fasta.size is None else f" of {format_size(inputs.fasta.size)}"
    yield (
        skip_message
        or f"{database}: would read 1 file{size_text}, and build from it if its content has changed."
    )


def _get_skip_message(database: Database, release_fingerprint: str, release_date: str = "") -> str:
    """Return why the release needs no new version, or an empty string if it needs one."""
    if not database.live or database.is_corrupt:
        return ""
    if database.live.fingerprint == release_fingerprint:
        return f"{database}: unchanged. Version {database.live} is current."
    intact_versions = database.versions.filter(fingerprint=release_fingerprint, corruption="")
    if waiting_version := intact_versions.filter(state=Version.State.WAITING).first():
        if waiting_version.hold_reason:
            return f"{database}: {approval.describe_hold(waiting_version)}"
        return (
            f"{database}: version {waiting_version} is staged, "
            "and will be published when the live version has no readers."
        )
    objection = approval.find_release_objection(database, release_fingerprint, release_date)
    return objection and f"{database}: unchanged. {objection}"
