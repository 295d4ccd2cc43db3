"""Stores a finished search's outputs."""

import hashlib
from collections.abc import Buffer
from contextlib import closing
from typing import Any, BinaryIO, cast

from jobs.context import JobContext
from merges.models import next_expiry
from merges.streams import CompressedResultWriter
from searches.downloads import get_file_name, list_standard_outfmts
from searches.engine import results
from searches.engine.context import SearchContext
from searches.engine.provenance import build_provenance
from searches.hits import HITS_OUTFMT, index_queries
from searches.models import HITS_FILE_NAME, Search


def list_outfmts(search: Search) -> tuple[str, ...]:
    """Return the requested outfmt, then those of the other downloads, then that of the result page."""
    if not search.all_formats:
        return (search.options["outfmt"],)
    return (*dict.fromkeys([search.options["outfmt"], *list_standard_outfmts(search.program)]), HITS_OUTFMT)


def publish_results(context: JobContext, search: Search, search_context: SearchContext) -> None:
    plan, workspace, storage = search_context.plan, search_context.workspace, search.open_storage()
    entries = []
    for index, outfmt in enumerate(plan.outfmts):
        with workspace.create_scratch_directory() as scratch:
            parts = results.fetch_parts(plan, workspace, index, scratch)
            if (
                index and index == len(plan.outfmts) - 1
            ):  # The page reads ranges of it, so it is not compressed.
                with (scratch / HITS_FILE_NAME).open("w+b") as file:
                    results.write_output(plan, outfmt, parts, "", file)
                    file.seek(0)
                    search.query_index = index_queries(file)
                storage.import_file(
                    scratch / HITS_FILE_NAME,
                    search.get_file_path(HITS_FILE_NAME),
                    lambda chunk: None,
                    can_link=True,
                )
                continue
            name = get_file_name(outfmt, is_requested=not index)
            with closing(storage.open_writer(search.get_file_path(f"{name}.gz"))) as writer:
                output = _MeasuredWriter(context, compressed_writer := CompressedResultWriter(writer))
                results.write_output(plan, outfmt, parts, " ".join(search.command), cast(BinaryIO, output))
                compressed_writer.commit()
            entries.append(
                {"name": name, "outfmt": outfmt, "size": output.size, "sha256": output.digest.hexdigest()}
            )
    provenance = build_provenance(search_context, search.command)
    search.provenance = provenance | {"output": {"sha256": entries[0]["sha256"]}}
    search.results, search.expires_at = entries, next_expiry()
    # Files are served only after this update, which a cancelled attempt cannot commit.
    with context.fenced_transaction():
        search.save(update_fields=["results", "query_index", "provenance", "expires_at"])


class _MeasuredWriter:
    """Measures and hashes the text before its compression."""

    def __init__(self, context: JobContext, writer: CompressedResultWriter) -> None:
        self._context, self._writer = context, writer
        self.size, self.digest = 0, hashlib.sha256()

    def write(self, data: Buffer) -> None:
        self._context.raise_if_interrupted()
        self.digest.update(data)
        self.size += self._writer.write(data)

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)
