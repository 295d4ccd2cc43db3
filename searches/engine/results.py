"""Assembles the outputs and the report of a search whose tasks have finished."""

import re
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from core.streams import copy_file
from searches.engine import formats
from searches.engine.documents import Part, join_documents, join_sam
from searches.engine.plan import Plan
from searches.engine.programs import MAX_WARNINGS
from searches.engine.workspace import Workspace

# About the list that this program wrote, so the user cannot act on it.
_IGNORED_WARNING = "To obtain better run time performance"


@dataclass(frozen=True)
class SearchReport:
    # Queries for which a shard reached -max_target_seqs.
    limited_query_count: int
    warnings: list[str]


def read_report(plan: Plan, workspace: Workspace) -> SearchReport:
    limited_query_count = 0
    warnings: dict[str, None] = {}
    for batch, id_offset in enumerate(_get_id_offsets(plan)):
        record = workspace.read_record(plan, plan.get_output_task(batch))
        limited_query_count += record.counts.get("queries_at_limit", 0)
        for warning in record.warnings:
            if len(warnings) < MAX_WARNINGS and _IGNORED_WARNING not in warning:
                warnings[_renumber_warning(warning, id_offset)] = None
    return SearchReport(limited_query_count, list(warnings))


def fetch_parts(plan: Plan, workspace: Workspace, outfmt_index: int, scratch: Path) -> list[Part]:
    """Return each batch's verified output in `plan.outfmts[outfmt_index]`."""
    return [
        Part(workspace.fetch_output(plan, plan.get_output_task(batch), str(outfmt_index), scratch), id_offset)
        for batch, id_offset in enumerate(_get_id_offsets(plan))
    ]


def write_output(plan: Plan, outfmt: str, parts: list[Part], command_line: str, output: BinaryIO) -> None:
    format_number = formats.get_format_number(outfmt)
    if format_number == formats.SAM:
        has_unique_references = "SR" not in outfmt.split() and "parse_deflines" not in plan.command.options
        join_sam(parts, command_line, not has_unique_references, output)
    elif len(parts) > 1 or plan.uses_archives:
        join_documents(format_number, parts, output)
    else:
        copy_file(parts[0].path, output)


def _get_id_offsets(plan: Plan) -> list[int]:
    has_generated_ids = "parse_deflines" not in plan.command.options
    return [0, *accumulate(batch.query_count * has_generated_ids for batch in plan.batches[:-1])]


def _renumber_warning(warning: str, id_offset: int) -> str:
    return re.sub(r"(?<=\] Query_)\d+", lambda match: str(int(match[0]) + id_offset), warning)
