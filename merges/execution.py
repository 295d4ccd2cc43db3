"""The job that runs a merge."""

import json
from contextlib import closing
from typing import BinaryIO, cast

from core.exceptions import DepotError
from core.formatting import format_count
from databases.storage.base import Storage
from jobs.context import JobContext, JobResult
from merges.engine.inputs import InputFile, create_shard_per_file
from merges.engine.merge import merge as merge_shards
from merges.engine.outfmt import parse_outfmt
from merges.models import REPORT_FILE_NAME, RESULT_FILE_NAME, Merge, next_expiry
from merges.options import build_engine_options, require_allowed_outfmt
from merges.preview import build_preview
from merges.roots import resolve_results_location
from merges.streams import CompressedResultWriter, create_stored_input


def run_merge(context: JobContext) -> JobResult:
    merge = Merge.objects.filter(job=context.job, expired=False).select_related("store").first()
    if merge is None:
        raise DepotError(f"Merge {context.job.subject} has expired or been deleted.")
    storage = merge.open_storage()
    if not merge.has_result:  # An earlier attempt can have crashed just after it stored the result.
        _merge_and_store_result(context, merge, storage)
    try:
        storage.delete_files(merge.storage_directory, merge.upload_names)
    except DepotError as error:
        context.log(
            f"Could not delete the uploads, which are kept until the merge expires: {error}", is_warning=True
        )
    return JobResult("merged", _format_summary(merge))


def _format_summary(merge: Merge) -> str:
    report = merge.report
    output_count, input_count = (report[f"{report['counted']}_{direction}"] for direction in ("out", "in"))
    return (
        f"Kept {output_count:,} of {input_count:,} {report['counted']} "
        f"from {format_count(len(report['shards']), 'shard')}."
    )


def _merge_and_store_result(context: JobContext, merge: Merge, storage: Storage) -> None:
    context.phase = "listing"
    uploads: dict[str, list[InputFile]] = {}
    for stored_name, upload in zip(merge.upload_names, merge.uploads, strict=True):
        file = create_stored_input(storage, merge.get_file_path(stored_name), upload["name"], upload["size"])
        uploads.setdefault(upload["role"], []).append(file)
    tie_order, query = (uploads[role][0] if role in uploads else None for role in ("tie_order", "query"))
    options = build_engine_options(vars(merge), tie_order, query)
    shards = (
        resolve_results_location(merge.results_directory).list_shards()
        if merge.results_directory
        else create_shard_per_file(uploads["files"])
    )

    def report_progress(bytes_read: int, total_bytes: int) -> None:
        context.raise_if_interrupted()
        context.report_progress(bytes_read, total_bytes)

    context.phase = "merging"
    with closing(storage.open_writer(merge.get_file_path(RESULT_FILE_NAME))) as writer:
        result_writer = CompressedResultWriter(writer)
        report = merge_shards(shards, cast(BinaryIO, result_writer), options, report_progress)
        # The outfmt was detected from the files, so it is not checked yet.
        if options.declared_outfmt is None:
            require_allowed_outfmt(parse_outfmt(report.outfmt))
        context.raise_if_interrupted()
        merge.result_sha256 = result_writer.commit()
    report_json = _dump_utf8_json(report.to_json())
    storage.write_file(merge.get_file_path(REPORT_FILE_NAME), report_json.encode())
    for warning in report.warnings:
        context.log(warning, is_warning=True)
    merge.report = json.loads(report_json)
    merge.preview = build_preview(result_writer.head, report.outfmt, options.drop_columns)
    merge.result_size, merge.expires_at = result_writer.size, next_expiry()
    # Files are served only after this update, which a cancelled attempt cannot commit.
    with context.fenced_transaction():
        merge.save(update_fields=["report", "preview", "result_size", "result_sha256", "expires_at"])


def _dump_utf8_json(value: object) -> str:
    """Serialize `value`, replacing the lone surrogates of non-UTF-8 file names, which SQL rejects."""
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="replace").decode() + "\n"
